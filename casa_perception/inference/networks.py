"""The one way from pixels to boxes."""

from typing import NamedTuple

import numpy as np

from casa_perception.inference.backend import Backend
from casa_perception.inference.cells import Detections, cell_grid, decode_cells
from casa_perception.inference.naming import rename_small_objects
from casa_perception.inference.resize import draw_into, fitted_size
from casa_perception.inference.tiles import merge_tiles, tile_windows


class Networks(NamedTuple):
    """A model's networks, ready to run on one thread at a time."""

    searcher: Backend
    namer: Backend | None = None

    def boxes_in(
        self,
        image: np.ndarray,
        bgr: bool,
        size_px: tuple[int, int],
        drawn_px: tuple[int, int],
        min_score: float,
    ) -> Detections:
        """The image is searched at `drawn_px`, and its boxes are given as if it had `size_px`."""
        draw_into(self.searcher.canvas, image, bgr, drawn_px)
        cells, grid = self.searcher.run(), cell_grid(*self.searcher.canvas.shape[:2])
        if self.namer is not None:
            rename_small_objects(self.namer, cells, grid, image, bgr, drawn_px)
        return decode_cells(cells, grid, min_score, drawn_px, size_px)

    def find_boxes(
        self, image: np.ndarray, bgr: bool, min_score: float, tile_zoom: float | None = None
    ) -> Detections:
        """With a `tile_zoom`, the image is also seen in tiles, scaled by that much."""
        input_px = self.searcher.canvas.shape[:2]
        windows, found = tile_windows(image.shape[:2], input_px, tile_zoom), []
        for left, top, right, bottom in windows.tolist():
            part, size_px = image[top:bottom, left:right], (right - left, bottom - top)
            found.append(self.boxes_in(part, bgr, size_px, fitted_size(part, *input_px), min_score))
        return found[0] if len(found) == 1 else merge_tiles(windows, found)
