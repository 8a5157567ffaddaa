"""The shipped model that is the best start for a data set."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from casa_perception.datasets.photos import LabelledPhoto
from casa_perception.inference.cells import Detections
from casa_perception.inference.detector import Detector
from casa_perception.scoring.detection_scores import SCORING_MIN_SCORE, score_photos

STARTS = ("weeds", "leaf-spot", "pests")
IMAGENET = "imagenet"
"""What --from is given for none of them."""
_SAMPLED_PHOTOS = 24
_LEAST_AP50 = 0.05


def _any_class(detector: Detector, bgr: np.ndarray) -> Detections:
    """A cell gives the same box for each of its likeliest classes, and that is one object."""
    found = detector.detect(bgr, bgr=True)
    found = found[np.sort(np.unique(found.boxes, axis=0, return_index=True)[1])]
    return replace(found, class_ids=0 * found.class_ids)


def ap50_of_any_class(model: str, photos: Sequence[LabelledPhoto]) -> float:
    detect = partial(_any_class, Detector(model, "openvino", SCORING_MIN_SCORE))
    return score_photos(detect, [replace(p, class_ids=0 * p.class_ids) for p in photos], 1).map50


def best_start(photos: Sequence[LabelledPhoto]) -> str | None:
    """The one that already finds these objects best, unless none finds them."""
    boxed = [photo for photo in photos if len(photo.boxes)]
    sampled = boxed[:: max(1, len(boxed) // _SAMPLED_PHOTOS)][:_SAMPLED_PHOTOS]
    ap50, model = max((ap50_of_any_class(model, sampled), model) for model in STARTS)
    return model if ap50 >= _LEAST_AP50 else None
