"""Every plant or spot that a frame may hold, each with features to compare it by."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from casa_perception.files import replacing
from casa_perception.inference.cells import Detections
from casa_perception.inference.detector import Detector
from casa_perception.teaching.blobs import green_blobs, unlike_blobs
from casa_perception.teaching.boxes import (
    common_areas,
    crop_window,
    cut,
    overlaps,
    sides_px,
    squares,
)
from casa_perception.teaching.dino import Eye

GROUND_RANK = -1
"""Of a sample of bare ground, which shows what is none of the classes."""
_MAX_PER_FINDER = 100
_SAME_THING_IOU = 0.4
LEAST_SIDE_PX = 3
_CROP_PX, _CROP_MARGIN, _LEAST_WINDOW_PX = 84, 1.3, 32
_GROUND_SAMPLES, _GROUND_TRIES, _GROUND_SIDES_PX = 3, 30, (16, 96)
_PROPOSED_SCORE, _SURE_SCORE = 0.15, 0.3
# A model knows this ground if it agrees with the blobs on this share of its boxes and of theirs.
_TRUSTED_PRECISION, _TRUSTED_RECALL = 0.5, 0.3


class Proposals(NamedTuple):
    boxes: np.ndarray
    ranks: np.ndarray
    """Of the finder that gave each. Where two overlap, the lower rank is the better box."""
    features: np.ndarray
    colours: np.ndarray
    """The mean and the spread of each box's CIELAB, beside the frame's usual colour."""

    @classmethod
    def of(cls, eye: Eye, rgb: np.ndarray, boxes: np.ndarray, ranks: np.ndarray) -> "Proposals":
        windows = (crop_window(box, _CROP_MARGIN, _LEAST_WINDOW_PX) for box in boxes)
        crops = np.array([cut(rgb, window, _CROP_PX, cv2.BORDER_REFLECT) for window in windows])
        return cls(boxes, ranks, eye.crops(crops).astype(np.float16), _colours(rgb, boxes))

    def save(self, path: Path) -> None:
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, **self._asdict())

    @classmethod
    def load(cls, path: Path) -> "Proposals":
        with np.load(path) as arrays:
            return cls(**arrays)


def _colours(rgb: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    lab: np.ndarray = cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)
    usual = np.r_[np.median(lab[::8, ::8], axis=(0, 1)), 0, 0, 0]
    parts = (
        lab[top : bottom + 1, left : right + 1] for left, top, right, bottom in boxes.astype(int)
    )
    return np.array([np.ravel(cv2.meanStdDev(part)) - usual for part in parts], np.float32)


def _blobs(eye: Eye, rgb: np.ndarray) -> list[Detections]:
    return [green_blobs(rgb), unlike_blobs(eye.patches(rgb), (rgb.shape[1], rgb.shape[0]))]


def _distinct(finds: Sequence[Detections]) -> tuple[np.ndarray, np.ndarray]:
    """Each thing's first box, and the rank of its finder."""
    boxes, ranks = np.zeros((0, 4)), []
    for rank, found in enumerate(finds):
        for box in found.boxes[:_MAX_PER_FINDER, None].round(1):
            is_seen = (box[0, 2:] - box[0, :2]).min() >= LEAST_SIDE_PX
            if is_seen and not (overlaps(box, boxes) > _SAME_THING_IOU).any():
                boxes = np.r_[boxes, box]
                ranks.append(rank)
    return boxes, np.array(ranks, int)


def _ground_samples(things: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
    rng = np.random.default_rng(round(things.sum()))
    # With the things' own sizes, so that size alone does not tell them from the ground.
    sides = rng.choice(np.r_[sides_px(things), _GROUND_SIDES_PX], _GROUND_TRIES)
    boxes = squares(rng.random((_GROUND_TRIES, 2)) * size_px, sides, size_px)
    return boxes[~common_areas(boxes, things).any(1)][:_GROUND_SAMPLES]


class Proposer(NamedTuple):
    eye: Eye
    model: str
    detector: Detector
    is_trusted: bool
    """Its boxes then stand over those of the blobs."""

    def propose(self, rgb: np.ndarray) -> Proposals:
        found, blobs = self.detector.detect(rgb), _blobs(self.eye, rgb)
        is_sure = found.scores >= (_SURE_SCORE if self.is_trusted else np.inf)
        boxes, ranks = _distinct([found[is_sure], *blobs, found[~is_sure]])
        ground = _ground_samples(boxes, (rgb.shape[1], rgb.shape[0]))
        boxes, ranks = np.r_[boxes, ground], np.r_[ranks, np.full(len(ground), GROUND_RANK)]
        return Proposals.of(self.eye, rgb, boxes, ranks)


def best_proposer(eye: Eye, models: Sequence[str], samples: Sequence[np.ndarray]) -> Proposer:
    """The model whose boxes in these frames agree best with the blobs, or else the first."""
    blobs = [_distinct(_blobs(eye, rgb))[0] for rgb in samples]
    ranked = []
    for model in models:
        detector, agreed, boxed = Detector(model, min_score=_PROPOSED_SCORE), 0, 0
        for rgb, things in zip(samples, blobs, strict=True):
            found = detector.detect(rgb)
            sure = _distinct([found[found.scores >= _SURE_SCORE]])[0]
            agreed += int((overlaps(sure, things) > _SAME_THING_IOU).any(1).sum())
            boxed += len(sure)
        least = max(1, _TRUSTED_PRECISION * boxed, _TRUSTED_RECALL * sum(map(len, blobs)))
        is_trusted = bool(agreed >= least)
        ranked.append((agreed * is_trusted, Proposer(eye, model, detector, is_trusted)))
    return max(ranked, key=lambda each: each[0])[1]
