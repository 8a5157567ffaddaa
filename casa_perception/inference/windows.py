"""Parts of a frame that the network sees at a chosen scale. The node and surveys share this."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from casa_perception.inference.cells import MAX_DETECTIONS, Detections, no_boxes
from casa_perception.inference.tiles import merge_tiles


class Windows(NamedTuple):
    """What to search of one frame. There may be nothing."""

    boxes: np.ndarray
    """Left, top, right and bottom of each, in whole pixels of the camera."""
    zoomed_px: np.ndarray
    """The width and height of each in the network's input."""
    is_examined: bool = True
    """False where nothing needs the frame's pixels: no window, no guard and no check."""

    @property
    def finest_zoom(self) -> float:
        return float((self.zoomed_px / (self.boxes[:, 2:] - self.boxes[:, :2])).max(initial=0))

    def hold_centres(self, boxes: np.ndarray) -> np.ndarray:
        """Whether the centre of each of those boxes lies in a window."""
        centres = (boxes[:, None, :2] + boxes[:, None, 2:]) / 2
        is_inside = (centres >= self.boxes[:, :2]) & (centres < self.boxes[:, 2:])
        return np.asarray(is_inside.all(2).any(1))


Choose = Callable[[float, tuple[int, int]], Windows | None]
"""From a frame's stamp and size to its windows. None stands for the whole frame."""


def are_same(one: Windows | None, other: Windows | None) -> bool:
    if one is None or other is None:
        return one is other
    return one.is_examined == other.is_examined and all(map(np.array_equal, one[:2], other[:2]))


def merge_windows(
    frame_px: tuple[int, int],
    boxes: np.ndarray,
    found: Sequence[Detections],
    limit: int = MAX_DETECTIONS,
) -> Detections:
    """One box for each object, in the frame's pixels."""
    if not any(map(len, found)):
        return no_boxes()
    if len(found) == 1:
        only = found[0]
        return Detections(only.boxes + boxes[0, (0, 1, 0, 1)], only.scores, only.class_ids)
    return merge_tiles(np.r_[[(0, 0, *frame_px)], boxes], [no_boxes(), *found], limit)
