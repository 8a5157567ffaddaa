"""Plants cut out by their polygons and laid on other ground, so that no ground gives them away."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from casa_perception.datasets.photos import LabelledPhoto
from casa_perception.training.colours import greenness, tinted
from casa_perception.training.views import Source, View

_MAX_PHOTOS_PER_SET = 500
_VIEW_AREA_PER_PLANT_PX = 110**2
_SMALLEST_PX = 7
# Among other leaves, nobody could tell a smaller or thinner plant from its ground.
_SMALLEST_ON_GREEN_PX, _DENSE_SHARE = 40, 0.5
_LEAFY_SHARE = 0.15
_EDGE_SHARE = 0.005


class _CutOut(NamedTuple):
    pixels: np.ndarray
    """RGBA."""
    outline: np.ndarray
    zoom: float


def _cut(source: Source, outline: np.ndarray) -> _CutOut:
    corners = outline * source.view.image.shape[1::-1]
    low, high = np.floor(corners.min(0)).astype(int), np.ceil(corners.max(0)).astype(int)
    pixels = source.view.image[low[1] : high[1] + 1, low[0] : high[0] + 1]
    alpha: np.ndarray = np.zeros(pixels.shape[:2], np.float32)
    cv2.fillPoly(alpha, [(corners - low).astype(np.int32)], (1.0,))
    # Polygons are loose. The soil inside one would mark the plant on any other ground.
    leaves = alpha * cv2.dilate(greenness(pixels), np.ones((2, 2), np.uint8))
    if leaves.sum() > _LEAFY_SHARE * alpha.sum():
        alpha = leaves
    return _CutOut(np.dstack([pixels, (255 * alpha).astype(np.uint8)]), corners - low, source.zoom)


def _turned(rng: np.random.Generator, plant: _CutOut, zoom: float) -> np.ndarray:
    """RGBA pixels that just hold the outline."""
    scale = plant.zoom * zoom
    pixels = cv2.blur(plant.pixels, (2, 2)) if scale < 0.6 else plant.pixels
    matrix = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), scale)
    corners = plant.outline @ matrix[:, :2].T
    matrix[:, 2] = -corners.min(0)
    size_px = np.ptp(corners, axis=0).round().clip(1).astype(int)
    return cv2.warpAffine(pixels, matrix, size_px.tolist())


class CutOuts:
    def __init__(self, photos: Sequence[LabelledPhoto], read: Callable[[int], Source]) -> None:
        """`read` gives the photo of an index."""
        kinds: dict[tuple[int, int], list[_CutOut]] = {}
        photo_counts: dict[int, int] = {}
        for index in np.random.default_rng(0).permutation(len(photos)).tolist():
            photo = photos[index]
            photo_counts[photo.set_index] = photo_counts.get(photo.set_index, 0) + 1
            if photo_counts[photo.set_index] > _MAX_PHOTOS_PER_SET:
                continue
            for outline, class_id in zip(photo.outlines, photo.class_ids.tolist(), strict=False):
                is_whole = outline is not None and (abs(outline - 0.5) < 0.5 - _EDGE_SHARE).all()
                if outline is not None and is_whole:
                    plant = _cut(read(index), outline)
                    kinds.setdefault((photo.set_index, class_id), []).append(plant)
        # Each set's each class is drawn as often as any other, however rare it is.
        self._kinds = [(class_id, plants) for (_, class_id), plants in sorted(kinds.items())]

    def lay_on(self, rng: np.random.Generator, view: View, zoom: float) -> View:
        """Paints on the view's own pixels, clear of what is labelled there."""
        if not self._kinds:
            return view
        image, boxes, class_ids = view
        size = np.array(image.shape[1::-1])
        for _ in range(rng.poisson(size.prod() / _VIEW_AREA_PER_PLANT_PX)):
            class_id, plants = self._kinds[rng.integers(len(self._kinds))]
            plant = plants[rng.integers(len(plants))]
            pixels = _turned(rng, plant, zoom * np.exp(rng.uniform(-0.25, 0.25)))
            sides = np.array(pixels.shape[1::-1])
            if sides.max() < _SMALLEST_PX or (sides >= size).any():
                continue
            low = rng.integers(0, size - sides)
            high = low + sides
            ground = image[low[1] : high[1], low[0] : high[0]]
            overlaps = ((boxes[:, :2] < high) & (boxes[:, 2:] > low)).all(1).any()
            alpha = pixels[..., 3].astype(np.float32) / 255
            is_bold = sides.min() >= _SMALLEST_ON_GREEN_PX and alpha.mean() > _DENSE_SHARE
            if overlaps or (not is_bold and greenness(ground).mean() > _LEAFY_SHARE):
                continue
            gains = np.exp(rng.uniform(-0.5, 0.2) + rng.normal(0, 0.03, 3))
            leaves = tinted(np.ascontiguousarray(pixels[..., :3]), rng.uniform(0.7, 1.3), gains)
            ground[:] = cv2.blendLinear(leaves, ground, alpha, 1 - alpha)
            boxes, class_ids = np.r_[boxes, [[*low, *high]]], np.append(class_ids, class_id)
        return View(image, boxes, class_ids)
