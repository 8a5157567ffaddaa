"""The guard's data: real and rendered fields from above, with anything else laid on them.

python -m casa_perception.training.guard_photos OUT --figures COCO --ground DATA MM_PER_PX ...
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from casa_perception.datasets.photos import Split, read_bgr
from casa_perception.datasets.reading import read_dataset
from casa_perception.inference.guard import BYSTANDER
from casa_perception.simulation.bystanders import Figure, posed, read_figures
from casa_perception.simulation.sprites import smooth_noise, stamp
from casa_perception.simulation.training_photos import render_photo
from casa_perception.training.colours import change_light, change_soil, tinted
from casa_perception.training.laid_photos import (
    add_ground_option,
    any_of,
    grounds_given,
    ragged_patch,
    shadow_of,
    write_class_names,
    write_photo,
)

_SIZE_PX = np.array([288, 162])
# What a 70° lens shows at that size from up to 5 m, down to the guard's closer look.
_MM_PER_PX, _KEPT_MM_PER_PX = (6.5, 25.0), 6.5
_FIGURE_M = (0.42, 1.9)
_RENDERED_MM_PER_PX, _RENDERED_PHOTOS = 4.0, 24
_COUNTS: dict[Split, int] = {"train": 24_000, "valid": 500}


def _kept(rgb: np.ndarray, mm_per_px: float) -> np.ndarray:
    zoom = mm_per_px / _KEPT_MM_PER_PX
    return cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)


def _shows_something_white(photo: np.ndarray) -> bool:
    """Such as a plot's sign. Too many of those would teach the guard to overlook a white shirt."""
    return bool(cv2.blur(photo.min(2), (9, 9)).max() > 200)


def _with_odd_ones_repeated(photos: list[np.ndarray]) -> list[np.ndarray]:
    """Molehills and bare patches are rare, and they are what a guard mistakes for an animal."""

    def oddness(photo: np.ndarray) -> float:
        colours = cv2.cvtColor(
            cv2.resize(photo, (10, 10), interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2LAB
        ).astype(float)
        return float(np.abs(colours - np.median(colours, (0, 1)))[..., 1:].sum(2).max())

    natural = [photo for photo in photos if not _shows_something_white(photo)]
    return photos + sorted(natural, key=oddness)[-len(photos) // 8 :] * 6


def _lay_patch(rng: np.random.Generator, image: np.ndarray, colours: np.ndarray) -> None:
    patch = ragged_patch(rng, colours)
    stamp(image, patch, *(rng.integers(0, _SIZE_PX) - len(patch) // 2).tolist())


def _bare_soil(rng: np.random.Generator, mm_per_px: float) -> np.ndarray:
    side_px = max(8, round(rng.uniform(300, 1000) / mm_per_px))
    tone = rng.uniform(50, 175) * (1 + rng.uniform(-0.02, 0.12) * np.array([1, 0, -1]))
    clods = (
        1 + 0.07 * smooth_noise(rng, side_px, side_px // 2) + 0.07 * smooth_noise(rng, side_px, 5)
    )
    return (tone * clods[..., None]).clip(0, 255)


def _piece_of(rng: np.random.Generator, photo: np.ndarray, mm_per_px: float) -> np.ndarray:
    """Other real ground, so that standing out from the field is not enough to be flagged."""
    side_px = round(rng.uniform(0.2, 1) * min(photo.shape[:2]))
    top, left = rng.integers(0, np.subtract(photo.shape[:2], side_px) + 1)
    piece = change_soil(rng, photo[top : top + side_px, left : left + side_px].copy())
    shown_px = max(8, round(side_px * _KEPT_MM_PER_PX / mm_per_px))
    return cv2.resize(piece, (shown_px, shown_px), interpolation=cv2.INTER_AREA)


def _ground(rng: np.random.Generator, photos: Sequence[np.ndarray], mm_per_px: float) -> np.ndarray:
    zoom, (height, width) = _KEPT_MM_PER_PX / mm_per_px, photos[0].shape[:2]
    side_px = np.hypot(*_SIZE_PX) / zoom
    laid = np.empty(
        (int(side_px // height) + 2, height, int(side_px // width) + 2, width, 3), np.uint8
    )
    for row, column in np.ndindex(laid.shape[0], laid.shape[2]):
        laid[row, :, column] = cv2.resize(any_of(rng, photos), (width, height))
    field = laid.reshape(laid.shape[0] * height, -1, 3)
    if rng.random() < 0.1:  # An even stretch, such as a track or the edge of a map.
        field[:, : rng.integers(field.shape[1])] = cv2.mean(photos[0])[:3]
    centre = side_px / 2 + rng.random(2) * (width, height)
    angle_deg = 90 * rng.integers(4) + rng.normal(0, 3 if rng.random() < 0.6 else 45)
    matrix: np.ndarray = cv2.getRotationMatrix2D(centre.tolist(), angle_deg, 2 * zoom)
    matrix[:, 2] += _SIZE_PX - centre
    return cv2.resize(cv2.warpAffine(field, matrix, (2 * _SIZE_PX).tolist()), _SIZE_PX.tolist())


def _dressed(rng: np.random.Generator, figures: Sequence[Figure]) -> np.ndarray:
    """A few dozen figures become thousands, with other colours and each other's textures."""
    living = [figure for figure in figures if figure.is_living]
    pool = living if rng.random() < 0.6 else figures
    pixels = any_of(rng, pool).pixels
    colours = pixels[..., :3]
    if rng.random() < 0.3:
        colours = cv2.resize(any_of(rng, figures).pixels[..., :3], colours.shape[1::-1])
    if rng.random() < 0.25:
        colours = colours[..., rng.permutation(3)]
    gains = np.exp(rng.uniform(-0.4, 0.4) + rng.uniform(-0.05, 0.2) * np.array([1, 0, -1]))
    colours = tinted(
        np.ascontiguousarray(colours), rng.uniform(0.3, 1.3), gains, rng.uniform(0.5, 1.2)
    )
    return np.dstack([colours, pixels[..., 3]])


def _lay_shadow(rng: np.random.Generator, image: np.ndarray, sprite: np.ndarray) -> None:
    """The aircraft's own is often in view, and must not stop it."""
    shadow = shadow_of(sprite, rng.uniform(0.25, 0.6))
    stamp(image, shadow, *rng.integers(-20, _SIZE_PX).tolist())


def _composite(
    rng: np.random.Generator, grounds: Sequence[Sequence[np.ndarray]], figures: Sequence[Figure]
) -> tuple[np.ndarray, np.ndarray]:
    mm_per_px = np.exp(rng.uniform(*np.log(_MM_PER_PX)))
    image, boxes = _ground(rng, any_of(rng, grounds), mm_per_px), []
    for _ in range(rng.poisson(0.5)):
        _lay_patch(rng, image, _bare_soil(rng, mm_per_px))
    for _ in range(rng.poisson(1.0)):
        _lay_patch(rng, image, _piece_of(rng, any_of(rng, any_of(rng, grounds)), mm_per_px))
    if rng.random() < 0.3:
        image = change_soil(rng, image)

    def any_sprite() -> np.ndarray:
        longest_m = _FIGURE_M[0] * (_FIGURE_M[1] / _FIGURE_M[0]) ** rng.random() ** 1.6
        return posed(rng, _dressed(rng, figures), 1000 * longest_m / mm_per_px)

    if rng.random() < 0.25:
        _lay_shadow(rng, image, any_sprite())
    for _ in range(rng.choice(4, p=(0.2, 0.3, 0.3, 0.2))):
        sprite = any_sprite()
        sides = np.array(sprite.shape[1::-1])
        corner = rng.integers(0, _SIZE_PX) - sides // 2
        if rng.random() < 0.15:  # Leaves hide a part of it.
            leaves = cv2.resize(smooth_noise(rng, 32, 8), sides.tolist())
            sprite[..., 3] *= leaves < 0.8
        stamp(image, sprite, *corner.tolist())
        boxes.append(np.r_[corner, corner + sides].clip(0, np.tile(_SIZE_PX, 2)))
    if rng.random() < 0.3:
        image = change_light(rng, image)
    return image, np.reshape(boxes, (-1, 4)) / np.tile(_SIZE_PX, 2)


def write_guard_photos(out: Path, coco: Path, grounds: Sequence[tuple[Path, float]]) -> None:
    """A YOLO data set. No test figure and no test photo goes into it."""
    figures, sets = read_figures(coco), [(read_dataset(path), mm) for path, mm in grounds]
    for number, (split, count) in enumerate(_COUNTS.items()):
        rng = np.random.default_rng([0x6A2D, number])
        fields = [
            [_kept(read_bgr(photo.path)[..., ::-1], mm_per_px) for photo in data.split(split)]
            for data, mm_per_px in sets
        ]
        fields = [_with_odd_ones_repeated(photos) for photos in fields]
        rendered = (render_photo(rng)[0] for _ in range(_RENDERED_PHOTOS))
        fields.append([_kept(photo, _RENDERED_MM_PER_PX) for photo in rendered])
        own = [figure for figure in figures if figure.split == split]
        for index in range(count):
            image, boxes = _composite(rng, fields, own)
            write_photo(out / split, str(index), image, boxes, np.zeros(len(boxes)))
    write_class_names(out, [BYSTANDER])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--figures", type=Path, required=True)
    add_ground_option(parser)
    given = parser.parse_args()
    write_guard_photos(given.out, given.figures, grounds_given(given))
