"""Laying as few windows as will cover what is wanted in a frame."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import cKDTree

from casa_perception.inference.windows import Windows
from casa_perception.searching.view import View
from casa_perception.searching.wants import Ground, Need, Suspects

# What a window gains by a cell: one that is due, one that will be, and any that may yet be hit.
_DUE_WORTH, _COMING_WORTH, _USEFUL_WORTH = 10_000, 100, 1
# Enlarging further shows the network nothing more.
_MOST_ZOOM = 4.0


class _Block(NamedTuple):
    """Cells, up to but not including `bottom` and `right`."""

    top: int
    bottom: int
    left: int
    right: int

    @property
    def cells(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def middle(self) -> tuple[int, int]:
        return (self.top + self.bottom) // 2, (self.left + self.right) // 2

    def holds(self, other: "_Block") -> bool:
        return (
            self.top <= other.top
            and other.bottom <= self.bottom
            and self.left <= other.left
            and other.right <= self.right
        )


class _Laid(NamedTuple):
    block: _Block
    zooms: tuple[float, float]
    need: int


def _in_turn(ground: Ground, need: Need, is_due: np.ndarray) -> list[np.ndarray]:
    """A last look may take several frames, so the ground that has waited longest goes first."""
    if need is not Need.VETO:
        return [is_due]
    return [is_due & (ground.looked_s == when_s) for when_s in np.unique(ground.looked_s[is_due])]


class Layout:
    """Greedy: each window holds the first thing that is due, and then as much else as it can."""

    def __init__(self, view: View, input_px: tuple[int, int], mm_per_px: float) -> None:
        self._view, self._input_px, self._mm_per_px = view, input_px, mm_per_px
        self._worth = np.zeros(view.shape)
        self._laid: list[_Laid] = []

    def _zooms(self, row: int, column: int) -> tuple[float, float]:
        """Across and down, which undoes the slant of the view too."""
        cells = zip(self._view.cell_m(row, column), self._view.cell_px, strict=True)
        # A cell by the horizon has no size, and NaN loses to the limit.
        across, down = (min(_MOST_ZOOM, 1000 * m / px / self._mm_per_px) for m, px in cells)
        return across, down

    def _sizes_px(self, zooms: tuple[float, float]) -> list[int]:
        sides = zip(self._input_px, zooms, self._view.size_px, strict=True)
        return [min(int(input_px / zoom), frame_px) for input_px, zoom, frame_px in sides]

    def _choices(self, seed: _Block, zooms: tuple[float, float]) -> list[tuple[int, range]]:
        """Down and then across: a window's size in cells, and the starts that hold the seed."""
        view, choices = self._view, []
        for size_px, frame_px, cell_px, count, (start, end) in zip(
            self._sizes_px(zooms)[::-1],
            view.size_px[::-1],
            view.cell_px[::-1],
            view.shape,
            ((seed.top, seed.bottom), (seed.left, seed.right)),
            strict=True,
        ):
            # A cell is left over, so that what lies on a seam is whole in one of two windows.
            size = count if size_px == frame_px else max(int(size_px / cell_px) - 1, 1)
            if end - start > size:
                start = (start + end - size) // 2
                end = start + size
            choices.append((size, range(max(end - size, 0), min(start, count - size) + 1)))
        return choices

    def _best_block(self, seed: _Block, zooms: tuple[float, float]) -> _Block:
        (height, tops), (width, lefts) = self._choices(seed, zooms)
        sums = cv2.integral(self._worth[tops[0] : tops[-1] + height, lefts[0] : lefts[-1] + width])
        strips = sums[height:] - sums[:-height]
        gains = strips[:, width:] - strips[:, :-width]
        rows, columns = np.nonzero(gains == gains.max())
        central = ((rows - rows.mean()) ** 2 + (columns - columns.mean()) ** 2).argmin()
        top, left = tops[rows.item(central)], lefts[columns.item(central)]
        return _Block(top, top + height, left, left + width)

    def _resized(self, block: _Block, seed: _Block, zooms: tuple[float, float]) -> _Block:
        (height, tops), (width, lefts) = self._choices(seed, zooms)
        row, column = block.middle
        top = min(max(row - height // 2, tops[0]), tops[-1])
        left = min(max(column - width // 2, lefts[0]), lefts[-1])
        return _Block(top, top + height, left, left + width)

    def _lay(self, seed: _Block, need: int) -> _Block:
        """The scale is that at the window's middle, which is not known until it is laid."""
        block = seed
        for _ in range(2):
            block = self._best_block(seed, self._zooms(*block.middle))
        for _ in range(2):
            zooms = self._zooms(*block.middle)
            block = self._resized(block, seed, zooms)
        self._worth[block.cells] = 0
        self._laid.append(_Laid(block, zooms, need))
        return block

    def _as_grid(self, cells: np.ndarray) -> np.ndarray:
        grid = np.zeros(self._view.shape, bool)
        grid.ravel()[cells] = True
        return grid

    def _cover_ground(self, cells: np.ndarray, need: Need, most: int) -> None:
        is_owed = self._as_grid(cells)
        for laid in self._laid:
            is_owed[laid.block.cells] = False
        for _ in range(most):
            rows, columns = is_owed.nonzero()
            if not len(rows):
                return
            # Starting from one end of a strip leaves no pieces over.
            first = (columns if np.ptp(columns) >= np.ptp(rows) else rows).argmin()
            row, column = rows.item(first), columns.item(first)
            is_owed[self._lay(_Block(row, row + 1, column, column + 1), need).cells] = False

    def _cover_suspect(self, block: _Block, need: int, most: int) -> None:
        for index, laid in enumerate(self._laid):
            if laid.block.holds(block):
                self._laid[index] = laid._replace(need=min(laid.need, need))
                return
        if sum(laid.need <= need for laid in self._laid) < most:
            self._lay(block, need)

    def _blocks_round(self, suspects: Suspects, ground: Ground) -> list[_Block | None]:
        """None for a suspect that is out of view."""
        if not (len(suspects.points) and len(ground.points)):
            return [None] * len(suspects.points)
        tree = cKDTree(ground.points, balanced_tree=False, compact_nodes=False)
        distances_m, nearest = tree.query(suspects.points)
        (rows, columns), blocks = self._view.shape, list[_Block | None]()
        for cell, distance_m, radius_m in zip(
            ground.cells[nearest].tolist(), distances_m, suspects.radii_m, strict=True
        ):
            row, column = divmod(cell, columns)
            width_m, height_m = self._view.cell_m(row, column)
            if not distance_m <= math.hypot(width_m, height_m):
                blocks.append(None)
                continue
            down, across = round(radius_m / height_m), round(radius_m / width_m)
            blocks.append(
                _Block(
                    max(row - down, 0),
                    min(row + down + 1, rows),
                    max(column - across, 0),
                    min(column + across + 1, columns),
                )
            )
        return blocks

    def _in_pixels(self, laid: _Laid) -> list[int]:
        """Left, top, right and bottom, then the zoomed width and height."""
        block, view, sizes_px = laid.block, self._view, self._sizes_px(laid.zooms)
        middles = (block.left + block.right) / 2, (block.top + block.bottom) / 2
        left, top = (
            min(max(round(middle * cell_px - size_px / 2), 0), frame_px - size_px)
            for middle, cell_px, size_px, frame_px in zip(
                middles, view.cell_px, sizes_px, view.size_px, strict=True
            )
        )
        zoomed_px = (
            max(round(px * zoom), 1) for px, zoom in zip(sizes_px, laid.zooms, strict=True)
        )
        return [left, top, left + sizes_px[0], top + sizes_px[1], *zoomed_px]

    def windows(self, ground: Ground, suspects: Suspects, most: int) -> Windows:
        worth = self._worth.ravel()
        worth[ground.cells] = _USEFUL_WORTH * ground.is_useful + _COMING_WORTH * ground.is_new
        for is_due in ground.needs.values():
            worth[ground.cells[is_due]] = _DUE_WORTH
        blocks = self._blocks_round(suspects, ground)
        for block, is_due in zip(blocks, suspects.is_due, strict=True):
            if block:
                self._worth[block.cells] += _DUE_WORTH if is_due else _COMING_WORTH
        # Ground comes first, since suspects often lie in its windows anyway.
        for need, is_due in sorted(ground.needs.items()):
            for is_next in _in_turn(ground, need, is_due):
                self._cover_ground(ground.cells[is_next], need, most - len(self._laid))
        for row in np.argsort(suspects.needs, kind="stable"):
            if suspects.is_due[row] and (own := blocks[row]):
                self._cover_suspect(own, suspects.needs[row], most)
        kept = sorted(self._laid, key=lambda laid: laid.need)[:most]
        table = np.array([self._in_pixels(laid) for laid in kept], int).reshape(-1, 6)
        return Windows(table[:, :4], table[:, 4:])
