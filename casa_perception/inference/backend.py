"""What runs a graph."""

import os
import sys
from typing import Protocol

import numpy as np

from casa_perception.inference.reference import Reference


class Backend(Protocol):
    description: str
    canvas: np.ndarray
    """The graph's input: uint8 RGB of shape (height, width, 3), written in place."""

    def run(self) -> np.ndarray:
        """The cells for what is on the canvas, valid until the next run."""


def core_count() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def check_reference(backend: Backend, reference: Reference) -> None:
    """Raise unless the back end gives what the graph gave at export. It also warms it up."""
    backend.canvas[:] = reference.frame()
    reference.check(backend.run(), backend.description)
