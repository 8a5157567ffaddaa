"""The head's grid of cells, and how a cell's numbers become a box."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

STRIDES_PX = (4, 8, 16, 32)
MAX_DETECTIONS = 1000
LEAST_SCORE = 1e-6
"""Scores keep this far from 0 and 1, so that their logits are finite."""


@dataclass(frozen=True, eq=False)
class Detections:
    """One frame's boxes, best first."""

    boxes: np.ndarray
    """x_min, y_min, x_max, y_max in source pixels."""
    scores: np.ndarray
    class_ids: np.ndarray

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, chosen: np.ndarray) -> "Detections":
        return Detections(self.boxes[chosen], self.scores[chosen], self.class_ids[chosen])

    def scaled(self, zoom: float) -> "Detections":
        return Detections(self.boxes * zoom, self.scores, self.class_ids)

    def reaching(self, thresholds: Sequence[float] | np.ndarray) -> "Detections":
        """Those that reach their class's threshold."""
        return self[self.scores >= np.asarray(thresholds)[self.class_ids]]


def no_boxes() -> Detections:
    return Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0, np.int64))


@lru_cache(maxsize=16)
def cell_grid(height_px: int, width_px: int) -> np.ndarray:
    """Centre x, centre y and stride of every cell, in the head's order.

    A head without P2 has only the last of these, so cells are counted from the end.
    """
    levels = []
    for stride in STRIDES_PX:
        y, x = (np.mgrid[: height_px // stride, : width_px // stride].reshape(2, -1) + 0.5) * stride
        levels.append(np.c_[x, y, np.full_like(x, stride)])
    return np.concatenate(levels).astype(np.float32)


def guess_count(cells: np.ndarray) -> int:
    """After its four distances a cell has so many logits, and then, if several, their classes."""
    return max(1, (int(cells.shape[-1]) - 4) // 2)


def first_class_column(cells: np.ndarray) -> int:
    return 4 + guess_count(cells)


def to_scores(logits: np.ndarray) -> np.ndarray:
    return np.asarray(1 / (1 + np.exp(-logits)))


def to_logits(scores: np.ndarray | float) -> np.ndarray:
    return np.asarray(np.log(scores / (1 - scores)))


def cell_boxes(
    cells: np.ndarray,
    chosen: np.ndarray,
    grid: np.ndarray,
    fitted_size_px: tuple[int, int],
    source_size_px: tuple[int, int],
) -> np.ndarray:
    """The chosen cells' boxes, in the source's pixels. Sizes are width, height."""
    centres = grid[chosen - len(cells)]
    boxes = centres[:, (0, 1, 0, 1)] + cells[chosen, :4] * (-1.0, -1.0, 1.0, 1.0) * centres[:, 2:]
    limits = np.array(source_size_px * 2)
    return np.asarray(np.minimum(np.maximum(boxes * (limits / (fitted_size_px * 2)), 0), limits))


def decode_cells(
    cells: np.ndarray,
    grid: np.ndarray,
    min_score: float,
    fitted_size_px: tuple[int, int],
    source_size_px: tuple[int, int],
) -> Detections:
    """Boxes of the cells that reach `min_score`."""
    least_logit = to_logits(min_score)
    likely = np.flatnonzero(cells[:, 4] >= least_logit)
    guesses = guess_count(cells)
    logits = cells[likely, 4 : 4 + guesses].astype(np.float64).ravel()
    order = np.argsort(-logits, kind="stable")[: min(MAX_DETECTIONS, (logits >= least_logit).sum())]
    chosen, guess = likely[order // guesses], order % guesses
    boxes = cell_boxes(cells, chosen, grid, fitted_size_px, source_size_px)
    class_ids = (
        np.zeros_like(chosen)
        if guesses == 1
        else cells[chosen, first_class_column(cells) + guess].astype(np.int64)
    )
    found = Detections(boxes, to_scores(logits[order]), class_ids)
    return found[(boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])]
