"""What a back end must give for a model's reference frame, and how nearly."""

import base64
from collections.abc import Iterator

import cv2
import numpy as np
import onnx

from casa_perception.inference.cells import STRIDES_PX, cell_grid, first_class_column, guess_count
from casa_perception.inference.reference import Probe, Reference, mean_error
from casa_perception.training.plain_runtime import plain_runner
from casa_perception.training.reference_frame import DETECTION_COUNT

_JPEG_OPTIONS = (
    *(cv2.IMWRITE_JPEG_QUALITY, 90),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
)
_OVERALL_CELLS, _CELLS_PER_LEVEL, _CELLS_PER_CLASS = 128, 256, 24
# Changing pixels by one grey level rounds every layer anew, as another sound back end does.
_DITHERED_RUNS = 12
_ALLOWED_TIMES_ROUNDING = 2
_LEAST_DISTANCE_LIMIT, _LEAST_LOGIT_LIMIT, _LEAST_CLASS_LIMIT = 0.02, 0.5, 0.15
_RANKS = ("first", "second", "third", "fourth")


def _probe(
    subject: str, runs: np.ndarray, chosen: np.ndarray, columns: list[int], least_limit: float
) -> Probe:
    rows, stored = chosen.tolist(), runs[0, chosen][:, columns].astype(float)
    rounding = max(mean_error(dithered, rows, columns, stored) for dithered in runs[1:])
    return Probe(
        subject=subject,
        cell_indices=rows,
        columns=columns,
        values=stored.round(3).tolist(),
        max_error=round(max(_ALLOWED_TIMES_ROUNDING * rounding, least_limit), 3),
    )


def _strongest(runs: np.ndarray, column: int) -> np.ndarray:
    """All cells, by their lowest logit in any run, so that those with a near rival come late."""
    return np.argsort(-runs[..., column].min(axis=0), kind="stable")


def _of_each_class(runs: np.ndarray, column: int) -> np.ndarray:
    """As many cells of a rare class as of a common one, of those whose class is steady."""
    # The other half of the runs then measures the rounding without bias.
    class_ids = runs[: len(runs) // 2, :, column]
    cells = _strongest(runs, 4)
    steady = cells[(class_ids == class_ids[0]).all(axis=0)[cells]]
    cells = steady if len(steady) else cells
    stored = class_ids[0, cells]
    return np.concatenate([cells[stored == each][:_CELLS_PER_CLASS] for each in np.unique(stored)])


def _probes(runs: np.ndarray, strides_px: np.ndarray, attends: bool) -> Iterator[Probe]:
    """`runs` has the cells of the stored frame, and then of its dithered copies."""
    detections = _strongest(runs, 4)[:DETECTION_COUNT]
    yield _probe("the detections' logits", runs, detections, [4], _LEAST_LOGIT_LIMIT)
    for stride_px in np.unique(strides_px):
        level = np.flatnonzero(strides_px == stride_px)
        chosen = np.random.default_rng(0).permutation(level)[:_CELLS_PER_LEVEL]
        note = ", which show attention," if attends and stride_px == STRIDES_PX[-1] else ""
        subject = f"the boxes at stride {stride_px:.0f}{note}"
        yield _probe(subject, runs, chosen, [0, 1, 2, 3], _LEAST_DISTANCE_LIMIT)
    if guess_count(runs) == 1:
        return
    for guess in range(guess_count(runs)):
        rank = _RANKS[guess] if guess < len(_RANKS) else f"no. {guess + 1}"
        if guess > 0:
            chosen = _strongest(runs, 4 + guess)[:_CELLS_PER_CLASS]
            yield _probe(
                f"the {rank} classes' logits", runs, chosen, [4 + guess], _LEAST_LOGIT_LIMIT
            )
        column = first_class_column(runs) + guess
        chosen = _of_each_class(runs, column)
        yield _probe(f"the {rank} classes", runs, chosen, [column], _LEAST_CLASS_LIMIT)


def _stored_and_run(model: onnx.ModelProto, frame: np.ndarray) -> tuple[str, np.ndarray]:
    """The frame as it is stored, and the cells of that and then of its dithered copies."""
    jpeg = cv2.imencode(".jpg", frame[..., ::-1], _JPEG_OPTIONS)[1]
    stored = base64.b64encode(jpeg.data).decode()
    frame_only = Reference(frame_jpeg_base64=stored, cell_indices=[], cells=[])
    frame, run = frame_only.frame(), plain_runner(model)
    dither = np.random.default_rng(0).integers(-1, 2, (_DITHERED_RUNS, *frame.shape), np.int16)
    copies = (frame + dither).clip(0, 255).astype(np.uint8)
    return stored, np.stack([run(canvas)[0][0] for canvas in (frame, *copies)])


def namer_reference_for(model: onnx.ModelProto, look: np.ndarray) -> Reference:
    stored, runs = _stored_and_run(model, look)
    columns = list(range(runs.shape[2]))
    probe = _probe("the namer's logits", runs, np.zeros(1, int), columns, _LEAST_LOGIT_LIMIT)
    return Reference(frame_jpeg_base64=stored, cell_indices=[], cells=[], probes=[probe])


def reference_for(model: onnx.ModelProto, frame: np.ndarray) -> Reference:
    stored, runs = _stored_and_run(model, frame)
    cells = runs[0]
    # Denser towards the end, where the few cells of the coarse levels are.
    spread = len(cells) - np.geomspace(1, len(cells), _OVERALL_CELLS).astype(int)
    chosen = np.union1d(_strongest(runs, 4)[:_OVERALL_CELLS], spread)
    strides_px = cell_grid(*frame.shape[:2])[-len(cells) :, 2]
    attends = any(node.name.startswith("/dasa") for node in model.graph.node)
    return Reference(
        frame_jpeg_base64=stored,
        cell_indices=chosen.tolist(),
        cells=cells[chosen, :5].astype(float).round(3).tolist(),
        class_ids=cells[chosen, first_class_column(cells) :][:, :1].astype(int).ravel().tolist(),
        probes=list(_probes(runs, strides_px, attends)),
    )
