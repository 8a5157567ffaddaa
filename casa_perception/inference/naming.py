"""Small objects get their classes from a close look at the frame's own pixels."""

import numpy as np

from casa_perception.inference.backend import Backend
from casa_perception.inference.cells import (
    LEAST_SCORE,
    cell_boxes,
    first_class_column,
    guess_count,
    to_logits,
    to_scores,
)
from casa_perception.inference.resize import draw_into

NAMED_STRIDE_PX = 8
LOOK_SIDE_SHARE = 1.25
"""The side of a close look, beside the longer side of its object's box."""
MOST_LOOKS = 64
"""In one run of the network that searches. Fainter objects keep the classes that it gave them."""
_LEAST_OBJECT_SCORE = 0.05
_LEAST_LOOK_PX = 4


def draw_look(canvas: np.ndarray, image: np.ndarray, bgr: bool, box: np.ndarray) -> None:
    """Fill the canvas with the square round that box. Beyond the image, its edge goes on."""
    side_px = max(round(LOOK_SIDE_SHARE * (box[2:] - box[:2]).max()), _LEAST_LOOK_PX)
    left, top = ((box[:2] + box[2:] - side_px) / 2).round().astype(int)
    rows = np.arange(top, top + side_px).clip(0, image.shape[0] - 1)
    columns = np.arange(left, left + side_px).clip(0, image.shape[1] - 1)
    draw_into(canvas, image[rows[:, None], columns], bgr, (len(canvas), len(canvas)))


def _small_objects(cells: np.ndarray, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their cells, and what all classes together score on each. The likeliest come first."""
    guesses = guess_count(cells)
    likely = np.flatnonzero(cells[:, 4] >= to_logits(_LEAST_OBJECT_SCORE / guesses))
    likely = likely[grid[likely - len(cells), 2] == NAMED_STRIDE_PX]
    scores = to_scores(cells[likely, 4 : 4 + guesses]).sum(1)
    order = np.argsort(-scores, kind="stable")[:MOST_LOOKS]
    order = order[scores[order] >= _LEAST_OBJECT_SCORE]
    return likely[order], scores[order]


def rename_small_objects(
    namer: Backend,
    cells: np.ndarray,
    grid: np.ndarray,
    image: np.ndarray,
    bgr: bool,
    drawn_px: tuple[int, int],
) -> None:
    """Share each one's score out anew, in `cells`. The image was searched at `drawn_px`."""
    chosen, object_scores = _small_objects(cells, grid)
    if not len(chosen):
        return
    boxes = cell_boxes(cells, chosen, grid, drawn_px, (image.shape[1], image.shape[0]))
    logits = []
    for box in boxes:
        draw_look(namer.canvas, image, bgr, box)
        logits.append(namer.run()[0].astype(np.float64))
    # The odds of no object at all are 1, and its share is lost to the score.
    odds = np.exp(logits)
    shares = odds / (1 + odds.sum(1, keepdims=True))
    class_ids = np.argsort(-shares, axis=1, kind="stable")[:, : guess_count(cells)]
    scores = object_scores[:, None] * np.take_along_axis(shares, class_ids, axis=1)
    ids_column = first_class_column(cells)
    cells[chosen, 4:ids_column] = to_logits(scores.clip(LEAST_SCORE, 1 - LEAST_SCORE))
    cells[chosen, ids_column:] = class_ids
