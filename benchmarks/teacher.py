"""How far DINOv2 base gets on AgroPest-12, and which training boxes it finds fault with.

The teacher is frozen. Linear classifiers read its features, and learn from the training split.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy import ndimage

from casa_perception.datasets.photos import LabelledPhoto, read_bgr
from casa_perception.datasets.reading import read_dataset
from casa_perception.inference.detector import Detector
from casa_perception.scoring.detection_scores import SCORING_MIN_SCORE, Compared, score_detections
from casa_perception.training.animal_features import teacher_tokens

_CELLS = 10
_SIDE_PX = 14 * _CELLS
_RIDGE = 3000.0
_SHARPNESS = 10.0
# In the overlap of the boxes with where the teacher sees an animal.
_LEAST_MIRROR_GAIN = 0.25
_SURE_SCORE, _LEAST_MISSED_CELLS = 0.6, 3


def _tokens(photos: Sequence[LabelledPhoto]) -> torch.Tensor:
    """Each photo is stretched to a square, so that a cell is the same share of any photo."""
    size_px = _SIDE_PX, _SIDE_PX
    squares = [cv2.resize(read_bgr(p.path), size_px, interpolation=cv2.INTER_AREA) for p in photos]
    return teacher_tokens([square[..., ::-1] for square in squares])


def _cover(boxes: np.ndarray) -> np.ndarray:
    """The share of each cell that each box covers. Boxes are shares of the photo."""
    edges = np.arange(_CELLS + 1)
    across, down = (
        np.diff(edges.clip(boxes[:, [axis]] * _CELLS, boxes[:, [axis + 2]] * _CELLS))
        for axis in (0, 1)
    )
    return down[:, :, None] * across[:, None]


class _Linear:
    """Ridge regression."""

    def __init__(self, inputs: torch.Tensor, wanted: np.ndarray) -> None:
        inputs, answers = inputs.float(), torch.tensor(wanted).float()
        self._mean, self._usual = inputs.mean(0), answers.mean(0)
        inputs -= self._mean
        gram = inputs.T @ inputs + _RIDGE * torch.eye(inputs.shape[1])
        self._weights = torch.linalg.solve(gram, inputs.T @ answers)

    def __call__(self, inputs: torch.Tensor) -> torch.Tensor:
        return (inputs.float() - self._mean) @ self._weights + self._usual


def _box_features(tokens: torch.Tensor, boxes: np.ndarray) -> torch.Tensor:
    cover = torch.tensor(_cover(boxes)).float().flatten(1)
    inside = cover / cover.sum(1, keepdim=True).clamp(min=1e-6) @ tokens[1:].float()
    return torch.cat([tokens[0].float().expand(len(boxes), -1), inside], dim=1)


def _overlap(seen: np.ndarray, labelled: np.ndarray) -> float:
    return float(np.minimum(seen, labelled).sum() / np.maximum(seen, labelled).sum().clip(1e-6))


def _print_doubts(photos: Sequence[LabelledPhoto], tokens: torch.Tensor) -> None:
    covers = np.stack([_cover(photo.boxes).max(0, initial=0) for photo in photos])
    is_animal = _Linear(tokens[::2, 1:].flatten(0, 1), covers[::2].reshape(-1, 1))
    for photo, own, cover in zip(photos, tokens, covers, strict=True):
        seen = is_animal(own[1:]).reshape(_CELLS, _CELLS).clamp(0, 1).numpy()
        mirrored = max(_overlap(seen, np.flip(cover, axes)) for axes in (0, 1, (0, 1)))
        missed = (seen > _SURE_SCORE) & ~ndimage.binary_dilation(cover > 0)
        if mirrored > _overlap(seen, cover) + _LEAST_MIRROR_GAIN:
            print(f"Perhaps mirrored: {photo.path.name}")
        elif missed.sum() >= _LEAST_MISSED_CELLS:
            print(f"Perhaps a box is missing: {photo.path.name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="AgroPest-12.")
    parser.add_argument("--model", default="pests")
    given = parser.parse_args()
    detector = Detector(given.model, min_score=SCORING_MIN_SCORE)
    class_count = len(detector.info.class_names)
    data = read_dataset(given.data).numbered_as(detector.info.class_names)
    tokens = _tokens(data.train)
    _print_doubts(data.train, tokens)
    classifier = _Linear(
        torch.cat([_box_features(t, p.boxes) for t, p in zip(tokens, data.train, strict=True)]),
        np.eye(class_count)[np.concatenate([photo.class_ids for photo in data.train])],
    )
    own, renamed, is_right = [], [], []
    for photo, tokens_of_photo in zip(data.valid, _tokens(data.valid), strict=True):
        named = classifier(_box_features(tokens_of_photo, photo.boxes)).argmax(1).numpy()
        is_right += (named == photo.class_ids).tolist()
        bgr = read_bgr(photo.path)
        found = detector.detect(bgr, bgr=True)
        own.append(Compared(photo.boxes_px(bgr), photo.class_ids, found))
        # A cell gives its box for several classes. Together they say how sure it is of the box.
        boxes, which = np.unique(found.boxes, axis=0, return_inverse=True)
        opinions = classifier(_box_features(tokens_of_photo, boxes / np.tile(bgr.shape[1::-1], 2)))
        shares, class_ids = (part.numpy() for part in (_SHARPNESS * opinions).softmax(1).topk(2))
        scores = (np.bincount(which.ravel(), found.scores)[:, None] * shares).ravel()
        taught = replace(
            found, boxes=boxes.repeat(2, 0), scores=scores, class_ids=class_ids.ravel()
        )
        renamed.append(own[-1]._replace(found=taught))
    print(f"The teacher names {np.mean(is_right):.1%} of the validation boxes rightly.")
    for title, frames in (("its own classes", own), ("the teacher's classes", renamed)):
        print(f"{given.model} with {title}: {score_detections(frames, class_count).map50:.3f}")


if __name__ == "__main__":
    main()
