"""COCO scores of detections against labelled boxes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from casa_perception.datasets.photos import LabelledPhoto, read_bgr
from casa_perception.inference.cells import MAX_DETECTIONS, Detections

SCORING_MIN_SCORE = 0.005
_UNTESTED_THRESHOLD = 0.5


@dataclass(frozen=True)
class DetectionScores:
    map50: float
    map50_95: float
    best_thresholds: list[float]
    """Per class, the score with the best F1 at IoU 0.5."""


def _annotation(image_id: int, box: np.ndarray, class_id: int) -> dict[str, object]:
    width, height = (box[2:] - box[:2]).tolist()
    bbox = [float(box[0]), float(box[1]), width, height]
    return {
        "image_id": image_id,
        "category_id": int(class_id),
        "bbox": bbox,
        "area": width * height,
    }


def score_detections(
    frames: Iterable[tuple[np.ndarray, np.ndarray, Detections]], class_count: int
) -> DetectionScores:
    """Each frame is its labelled boxes in pixels, their class ids, and what was detected."""
    images, labels, found = [], [], []
    for image_id, (boxes, class_ids, detections) in enumerate(frames):
        images.append({"id": image_id})
        labels += [_annotation(image_id, *label) for label in zip(boxes, class_ids, strict=True)]
        found += [
            _annotation(image_id, box, class_id) | {"score": float(score)}
            for box, class_id, score in zip(
                detections.boxes, detections.class_ids, detections.scores, strict=True
            )
        ]
    if not labels or not found:
        return DetectionScores(0.0, 0.0, [_UNTESTED_THRESHOLD] * class_count)
    truth = COCO(
        {
            "images": images,
            "categories": [{"id": class_id} for class_id in range(class_count)],
            "annotations": [label | {"id": n, "iscrowd": 0} for n, label in enumerate(labels, 1)],
        }
    )
    evaluation = COCOeval_faster(
        truth, truth.loadRes(found), "bbox", print_function=lambda *_: None
    )
    evaluation.params.maxDets = [MAX_DETECTIONS]
    evaluation.evaluate()
    evaluation.accumulate()
    # Axes: IoU, recall, class. A class without labels is all -1.
    precision = evaluation.eval["precision"][..., 0, 0]
    labelled = precision[0, 0] >= 0
    recall = np.asarray(evaluation.params.recThrs)[:, None]
    f1 = precision[0] * recall / np.maximum(precision[0] + recall, 1e-9)
    best = evaluation.eval["scores"][0, f1.argmax(0), np.arange(class_count), 0, 0]
    return DetectionScores(
        float(precision[0][:, labelled].mean()),
        float(precision[..., labelled].mean()),
        np.where(f1.max(0) > 0, best, _UNTESTED_THRESHOLD).tolist(),
    )


def score_photos(
    detect_bgr: Callable[[np.ndarray], Detections],
    photos: Sequence[LabelledPhoto],
    class_count: int,
) -> DetectionScores:
    images = ((photo, read_bgr(photo.path)) for photo in photos)
    frames = (
        (photo.boxes_px(image), photo.class_ids, detect_bgr(image)) for photo, image in images
    )
    return score_detections(frames, class_count)
