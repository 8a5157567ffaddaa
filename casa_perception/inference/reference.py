"""The proof that a back end computes a model rightly: a stored frame and its known answers."""

import base64

import cv2
import numpy as np
from pydantic import BaseModel

from casa_perception.errors import CasaError
from casa_perception.inference.cells import first_class_column

# Sound INT8 kernels differ by rounding alone, by about half of these at most.
_MAX_MEAN_LOGIT_ERROR, _MAX_MEAN_DISTANCE_ERROR, _MAX_OTHER_CLASS_SHARE = 0.6, 0.25, 0.3
# Below this lie cells that the max filter has silenced, which multiplies their rounding errors.
_LEAST_COMPARED_LOGIT = -10.0


def mean_error(cells: np.ndarray, rows: list[int], columns: list[int], stored: np.ndarray) -> float:
    """Of that part of the cells. For class ids it is the share that differ."""
    found, are_classes = cells[np.ix_(rows, columns)], columns[0] >= first_class_column(cells)
    errors = found != stored if are_classes else np.abs(found - stored)
    return float(errors.mean())


class Probe(BaseModel, frozen=True):
    """One part of the output, compared alone so that the rest cannot dilute its error."""

    subject: str
    cell_indices: list[int]
    columns: list[int]
    values: list[list[float]]
    max_error: float

    def error(self, cells: np.ndarray) -> float:
        return mean_error(cells, self.cell_indices, self.columns, np.array(self.values))


class Reference(BaseModel, frozen=True):
    """A frame, and what some of the graph's cells gave for it at export."""

    frame_jpeg_base64: str
    cell_indices: list[int]
    cells: list[tuple[float, float, float, float, float]]
    """A namer has no boxes, and so only probes."""
    class_ids: list[int] = []
    """Each of those cells' likeliest class, where the model has several."""
    probes: list[Probe] = []
    """Older files have none."""

    def frame(self) -> np.ndarray:
        jpeg = np.frombuffer(base64.b64decode(self.frame_jpeg_base64), np.uint8)
        return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))[..., ::-1]

    def check(self, cells: np.ndarray, runner: str) -> None:
        if faults := self._overall_faults(cells) + self._probe_faults(cells):
            raise CasaError(
                f"{runner} does not reproduce the model's stored reference ({'; '.join(faults)}). "
                "Either the model file is damaged or this back end computes it wrongly."
            )

    def _overall_faults(self, cells: np.ndarray) -> list[str]:
        if not self.cells:
            return [] if self.probes else ["it holds no answers"]
        found, stored = cells[self.cell_indices], np.array(self.cells)
        distance_error = np.abs(found[:, :4] - stored[:, :4]).mean()
        logits = np.maximum([found[:, 4], stored[:, 4]], _LEAST_COMPARED_LOGIT)
        logit_error = np.abs(logits[0] - logits[1]).mean()
        other_class_share = (
            (found[:, first_class_column(cells)] != self.class_ids).mean() if self.class_ids else 0
        )
        if (
            logit_error < _MAX_MEAN_LOGIT_ERROR
            and distance_error < _MAX_MEAN_DISTANCE_ERROR
            and other_class_share < _MAX_OTHER_CLASS_SHARE
        ):
            return []
        return [
            f"logits are off by {logit_error:.2f}, boxes by {distance_error:.2f} cells, and "
            f"{other_class_share:.0%} of classes"
        ]

    def _probe_faults(self, cells: np.ndarray) -> list[str]:
        return [
            f"{probe.subject} are off by {error:.3f}, where the limit is {probe.max_error:.3f}"
            for probe in self.probes
            if not (error := probe.error(cells)) <= probe.max_error  # NaN fails too.
        ]
