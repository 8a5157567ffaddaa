"""The node's detector over pictures of any size, in tiles at the scale that its model needs."""

from collections.abc import Sequence

import numpy as np

from casa_perception.inference.cells import Detections
from casa_perception.inference.detector import Detector
from casa_perception.inference.tiles import tile_spans
from casa_perception.inference.windows import merge_windows


def as_rows(found: Detections) -> np.ndarray:
    """For keeping: each box, then its score and its class."""
    return np.c_[found.boxes, found.scores, found.class_ids].astype(np.float32)


def of_rows(rows: np.ndarray) -> Detections:
    return Detections(rows[:, :4].astype(float), rows[:, 4].astype(float), rows[:, 5].astype(int))


class Tiling:
    """Tiles in a picture's own pixels, which fill the network's input once they are zoomed.

    Sizes and zooms are across, then down. There is no view of the whole picture,
    since that would show the model the ground at a scale that it does not know.
    """

    def __init__(self, detector: Detector, size_px: tuple[int, int], zooms: np.ndarray) -> None:
        self._detector, self._size_px = detector, size_px
        input_px = np.array(detector.backend.canvas.shape[1::-1])
        tile_px = (input_px / zooms).round()
        self.columns, self.rows = map(tile_spans, size_px, tile_px)
        self._zoomed_px = (np.minimum(size_px / tile_px, 1) * input_px).round().clip(1).astype(int)

    def window(self, row: int, column: int) -> tuple[int, int, int, int]:
        (left, right), (top, bottom) = self.columns[column], self.rows[row]
        return left, top, right, bottom

    def search(self, rgb: np.ndarray) -> Detections:
        """The boxes in one tile, in the picture's pixels from the tile's corner.

        `rgb` may have been shrunk already.
        """
        detector, (width, height) = self._detector, self._zoomed_px.tolist()
        tile_px = self.window(0, 0)[2:]
        return detector.networks.boxes_in(rgb, False, tile_px, (width, height), detector.min_score)

    def merged(self, tiles: Sequence[tuple[int, int]], found: Sequence[Detections]) -> Detections:
        """One box for each plant in those tiles, which are given by row and column."""
        windows = np.array([self.window(*tile) for tile in tiles])
        return merge_windows(self._size_px, windows, found, limit=sum(map(len, found)))

    def search_all(self, rgb: np.ndarray) -> Detections:
        tiles = [(r, c) for r in range(len(self.rows)) for c in range(len(self.columns))]
        windows = (self.window(*tile) for tile in tiles)
        found = [self.search(rgb[top:bottom, left:right]) for left, top, right, bottom in windows]
        return self.merged(tiles, found)
