"""The ground that has had its dose, as a raster in tiles."""

import math
from collections import deque
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

_CELL_M = 0.05
_TILE_CELLS = 128
_SUBPIXEL_BITS = 4
# A fan is longer than a valve period's travel, so a fresh dose would block the period after it.
_SETTLING_S = 0.4


class Dose(NamedTuple):
    """One period of one valve, where the planner expects it to land."""

    time_s: float
    nozzle: int
    x_m: float
    y_m: float
    heading_rad: float
    length_m: float
    width_m: float
    rate_l_ha: float
    litres: float

    def corners(self) -> np.ndarray:
        cos, sin = math.cos(self.heading_rad), math.sin(self.heading_rad)
        halves = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)]) * (
            self.length_m / 2,
            self.width_m / 2,
        )
        return halves @ ((cos, sin), (-sin, cos)) + (self.x_m, self.y_m)


class Coverage:
    def __init__(self) -> None:
        self._tiles: dict[tuple[int, int], np.ndarray] = {}
        self._falling: deque[Dose] = deque()
        self.origin: np.ndarray = np.zeros(2)
        """Where the raster's corner lies in the odometry's frame."""

    def add(self, dose: Dose) -> None:
        self._falling.append(dose)

    def settle(self, now_s: float) -> None:
        while self._falling and self._falling[0].time_s < now_s - _SETTLING_S:
            self._paint(self._falling.popleft())

    def shift(self, offset: np.ndarray) -> None:
        """Follow a jump of the odometry, so that the record stays on the same ground."""
        self.settle(math.inf)
        self.origin = self.origin + offset

    def _paint(self, dose: Dose) -> None:
        # OpenCV fills every cell that an edge touches, which adds about a cell across.
        inner = dose._replace(width_m=max(dose.width_m - _CELL_M, 0))
        corners = (inner.corners() - self.origin) / _CELL_M
        low, high = (np.array([corners.min(0), corners.max(0)]) // _TILE_CELLS).astype(int).tolist()
        for key in product(range(low[0], high[0] + 1), range(low[1], high[1] + 1)):
            if key not in self._tiles:
                self._tiles[key] = np.zeros((_TILE_CELLS, _TILE_CELLS), np.uint16)
            outline = (corners - np.multiply(key, _TILE_CELLS) - 0.5) * (1 << _SUBPIXEL_BITS)
            rate = (math.ceil(dose.rate_l_ha),)
            cv2.fillConvexPoly(
                self._tiles[key], outline.astype(np.int32), rate, shift=_SUBPIXEL_BITS
            )

    def rates_l_ha(self, points: np.ndarray) -> np.ndarray:
        """What each point, of an array of any shape, has had."""
        tiles, cells = np.divmod(
            np.floor((points - self.origin) / _CELL_M).astype(int), _TILE_CELLS
        )
        rates = np.zeros(points.shape[:-1])
        for key in self._tiles.keys() & map(tuple, tiles.reshape(-1, 2).tolist()):
            inside = (tiles[..., 0] == key[0]) & (tiles[..., 1] == key[1])
            rates[inside] = self._tiles[key][cells[inside, 1], cells[inside, 0]]
        return rates
