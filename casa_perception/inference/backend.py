"""What runs a graph, and the one way from a frame to its boxes."""

from typing import Protocol

import numpy as np

from casa_perception.inference.cells import Detections, cell_grid, decode_cells
from casa_perception.inference.model_file import Reference
from casa_perception.inference.resize import fit_into


class Backend(Protocol):
    description: str
    canvas: np.ndarray
    """The graph's input: uint8 RGB of shape (height, width, 3), written in place."""

    def run(self) -> np.ndarray:
        """The cells for what is on the canvas, valid until the next run."""


def find_boxes(backend: Backend, image: np.ndarray, bgr: bool, min_score: float) -> Detections:
    fitted_size_px = fit_into(backend.canvas, image, bgr)
    grid = cell_grid(*backend.canvas.shape[:2])
    source_size_px = image.shape[1], image.shape[0]
    return decode_cells(backend.run(), grid, min_score, fitted_size_px, source_size_px)


def check_reference(backend: Backend, reference: Reference) -> None:
    """Raise unless the back end gives what the graph gave at export. It also warms it up."""
    backend.canvas[:] = reference.frame()
    reference.check(backend.run(), backend.description)
