"""Whether two back ends find the same boxes."""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from casa_perception.errors import CasaError
from casa_perception.inference.backend import Backend
from casa_perception.inference.cells import STRIDES_PX, Detections
from casa_perception.inference.model_file import ModelInfo
from casa_perception.inference.networks import Networks
from casa_perception.inference.tiles import box_areas, shared_parts

_MIN_SCORE, _SURE_SHARE = 0.01, 0.2
_MIN_IOU, _MAX_SCORE_GAP = 0.5, 0.25
# Where two cells nearly tie, rounding alone decides whose box the max filter lets through.
_MAX_UNMATCHED_SHARE = 0.1


class Agreement(NamedTuple):
    box_count: int
    """Of both back ends together."""
    matched_count: int
    mean_iou: float
    mean_score_gap: float


def _ious(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    shared = box_areas(shared_parts(box[None], others))
    return shared / (box_areas(box[None]) + box_areas(others) - shared)


def _partner(box: np.ndarray, score: float, others: Detections) -> tuple[float, float] | None:
    """The IoU and the gap in score of the best box that is the same within rounding."""
    ious, gaps = _ious(box, others.boxes), np.abs(others.scores - score)
    alike = (ious >= _MIN_IOU) & (gaps <= _MAX_SCORE_GAP)
    return max(zip(ious[alike].tolist(), gaps[alike].tolist(), strict=True), default=None)


def compare_boxes(first: Backend, second: Backend, info: ModelInfo) -> Agreement:
    """Raises unless the boxes that either is sure of are also the other's.

    The frames are the model's reference and two shifted copies, so a stale answer fails too.
    """
    # A box that barely reaches its threshold may give way to a neighbour by rounding alone.
    sure_scores = [threshold + (1 - threshold) * _SURE_SHARE for threshold in info.thresholds]
    partners, unmatched = [], []
    for shift_px in ((0, 0), (STRIDES_PX[-1], 0), (0, STRIDES_PX[-1])):
        frame = np.roll(info.reference.frame(), shift_px, axis=(0, 1))
        seen = [
            (each, Networks(each).find_boxes(frame, False, _MIN_SCORE)) for each in (first, second)
        ]
        for (finder, found), (other, others) in permutations(seen):
            sure = found.reaching(sure_scores)
            for box, score, class_id in zip(sure.boxes, sure.scores, sure.class_ids, strict=True):
                partner = _partner(box, score, others[others.class_ids == class_id])
                if partner:
                    partners.append(partner)
                else:
                    unmatched.append(
                        f"{finder.description} finds '{info.class_names[class_id]}' at "
                        f"{box.round().tolist()} with a score of {score:.2f}, and "
                        f"{other.description} finds nothing like it"
                    )
    box_count = len(partners) + len(unmatched)
    if len(unmatched) > _MAX_UNMATCHED_SHARE * box_count:
        raise CasaError(
            f"The back ends disagree on {len(unmatched)} of {box_count} boxes. For one, "
            f"{unmatched[0]}. Do not fly this engine."
        )
    mean_iou, mean_score_gap = np.mean(partners or [(0, 0)], axis=0).tolist()
    return Agreement(box_count, len(partners), mean_iou, mean_score_gap)
