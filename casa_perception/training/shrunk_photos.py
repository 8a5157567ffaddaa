"""Close-ups, shrunk until their animals are small, side by side.

Unlike a cut-out, such an animal has its own shadow and its own ground.
"""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from casa_perception.datasets.photos import LabelledPhoto, read_bgr
from casa_perception.inference.tiles import box_areas
from casa_perception.training.laid_photos import any_of, write_photo
from casa_perception.training.views import View

_TILE_PX, _TILES_A_SIDE = 53, 6
_LENGTH_PX = (18, 44)
_LEAST_VISIBLE_SHARE = 0.3


def _tile(rng: np.random.Generator, photo: LabelledPhoto) -> View:
    """Round one of its animals."""
    image = cv2.cvtColor(read_bgr(photo.path), cv2.COLOR_BGR2RGB)
    boxes = photo.boxes_px(image)
    focus = rng.choice(boxes).reshape(2, 2)
    zoom = min(1, rng.uniform(*_LENGTH_PX) / np.ptp(focus, axis=0).max())
    shrunk = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    shift = (_TILE_PX / 2 - zoom * focus.mean(0)).round()
    matrix = np.c_[np.eye(2), shift]
    tile = cv2.warpAffine(shrunk, matrix, (_TILE_PX, _TILE_PX), borderMode=cv2.BORDER_REPLICATE)
    boxes = zoom * boxes + np.tile(shift, 2)
    visible = boxes.clip(0, _TILE_PX)
    kept = box_areas(visible) > _LEAST_VISIBLE_SHARE * box_areas(boxes)
    return View(tile, visible[kept], photo.class_ids[kept])


def shrunk_close_ups(rng: np.random.Generator, photos: Sequence[LabelledPhoto]) -> View:
    """Each of the photos needs a box."""
    side_px = _TILE_PX * _TILES_A_SIDE
    image, boxes, class_ids = np.empty((side_px, side_px, 3), np.uint8), [], []
    for top, left in product(range(0, side_px, _TILE_PX), repeat=2):
        tile = _tile(rng, any_of(rng, photos))
        image[top : top + _TILE_PX, left : left + _TILE_PX] = tile.image
        boxes.append(tile.boxes + np.tile((left, top), 2))
        class_ids.append(tile.class_ids)
    return View(image, np.concatenate(boxes), np.concatenate(class_ids))


def write_shrunk_photos(folder: Path, photos: Sequence[LabelledPhoto], seeds: range) -> None:
    """One split of a YOLO data set, with a picture for each seed."""
    labelled = [photo for photo in photos if len(photo.boxes)]
    for seed in seeds:
        view = shrunk_close_ups(np.random.default_rng(seed), labelled)
        write_photo(folder, str(seed), view.image, view.boxes / len(view.image), view.class_ids)
