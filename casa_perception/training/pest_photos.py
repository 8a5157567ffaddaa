"""Composites for `pests`: cut-out animals laid, small and crowded, on real ground from above.

python -m casa_perception.training.pest_photos OUT --animals CUT_OUTS --close-ups DATA \\
  --ground DATA MM_PER_PX ...
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from casa_perception.datasets.photos import SPLITS, LabelledPhoto, Split, list_photos, read_bgr
from casa_perception.datasets.reading import read_dataset
from casa_perception.errors import CasaError
from casa_perception.inference.tiles import box_areas, shared_parts
from casa_perception.simulation.bystanders import posed
from casa_perception.simulation.sprites import smooth_noise, stamp
from casa_perception.training.augmentation import flight_blur
from casa_perception.training.box_features import FEATURE_COUNT, features_path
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
from casa_perception.training.shrunk_photos import write_shrunk_photos
from casa_perception.training.views import View

SIDE_PX = 320
FEATURES_FILE = "features.npy"
_FINEST_MM_PER_PX = 1.0
_MOST_OVERLAP_SHARE = 0.2


class Style(NamedTuple):
    length_px: tuple[int, int]
    animals_per_photo: tuple[int, int]
    decoys_per_photo: float
    stretch: float = 0.0
    """The spread of the logarithm by which an animal is made wider or thinner."""
    bend: float = 0.0
    close_up_share: float = 0.0
    """Of the photos, which have a close-up as their ground."""
    pitch_px: int = 0
    """With this, the animals fill the photo in rough rows, so far apart."""


SCORED = Style((16, 32), (10, 50), 4)
"""What models are measured on."""
_SMALL = Style((15, 36), (1, 150), 8, stretch=0.12, bend=0.04)
# Classes are learnt animal by animal, and a step costs the same however many it holds.
_PACKED = Style((15, 33), (200, 201), 0, stretch=0.1, bend=0.04, pitch_px=22)
_LARGE = Style((36, 110), (1, 14), 2, stretch=0.12, bend=0.03, close_up_share=0.5)


class Animal(NamedTuple):
    pixels: np.ndarray
    """RGBA."""
    features: np.ndarray


class Field(NamedTuple):
    photos: Sequence[np.ndarray]
    """RGB."""
    mm_per_px: float


def read_fields(grounds: Sequence[tuple[Path, float]], split: Split) -> list[Field]:
    fields = []
    for path, mm_per_px in grounds:
        photos = [read_bgr(photo.path)[..., ::-1] for photo in read_dataset(path).split(split)]
        if not photos:
            raise CasaError(f"{path} has no '{split}' photos to use as ground.")
        fields.append(Field(photos, mm_per_px))
    return fields


def _read_rgba(path: Path) -> np.ndarray:
    pixels = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    if pixels is None or pixels.shape[2:] != (4,):
        raise CasaError(f"{path} is not a cut-out with a transparent ground.")
    return pixels[..., [2, 1, 0, 3]]


def read_animals(folder: Path, split: Split) -> dict[str, list[Animal]]:
    """By class. Every split has the training split's classes, so that their ids agree."""
    names = sorted({path.parent.name for path in list_photos(folder / "train")})
    files = {name: list_photos(folder / split / name) for name in names}
    if not files or not all(files.values()):
        raise CasaError(f"{folder / split} needs a folder of cut-out animals for each class.")
    count, stored = sum(map(len, files.values())), folder / split / FEATURES_FILE
    features = np.load(stored) if stored.is_file() else np.zeros((count, FEATURE_COUNT))
    if len(features) != count:
        raise CasaError(f"{stored} is of other animals. Delete it, and write it again.")
    rows = iter(features)
    return {
        name: [Animal(_read_rgba(path), next(rows)) for path in paths]
        for name, paths in files.items()
    }


def _square_of(
    rng: np.random.Generator, photo: np.ndarray, zoom: float, side_px: int
) -> np.ndarray:
    taken_px = min(round(side_px / zoom), *photo.shape[:2])
    top, left = rng.integers(0, np.subtract(photo.shape[:2], taken_px) + 1)
    square = photo[top : top + taken_px, left : left + taken_px]
    return cv2.resize(square, (side_px, side_px), interpolation=cv2.INTER_CUBIC)


def bare_ground(rng: np.random.Generator, field: Field) -> np.ndarray:
    """From the photos' own scale down to the finest.

    At the animals' scale alone all ground would be enlarged, and sharpness would give them away.
    """
    zoom = max(1, field.mm_per_px / _FINEST_MM_PER_PX) ** rng.random()
    return _square_of(rng, any_of(rng, field.photos), zoom, SIDE_PX)


def _bent(rng: np.random.Generator, pixels: np.ndarray, share: float) -> np.ndarray:
    """Each part moves by about that share of the length, as a body bends and legs move."""
    length_px = max(pixels.shape[:2])
    side_px = round(length_px * (1 + 4 * share))
    places = np.indices((side_px, side_px), np.float32)
    for axis in (0, 1):
        places[axis] += share * length_px * smooth_noise(rng, side_px, 4)
        places[axis] -= (side_px - pixels.shape[axis]) / 2
    rows, columns = places
    colours = cv2.remap(pixels, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    colours[..., 3] = cv2.remap(pixels[..., 3], columns, rows, cv2.INTER_LINEAR)
    left, top, width, height = cv2.boundingRect(colours[..., 3].copy())
    return colours[top : top + height, left : left + width]


def _any_animal(rng: np.random.Generator, pixels: np.ndarray, style: Style) -> np.ndarray:
    """A sprite of that cut-out, in some pose and some light."""
    if style.bend and rng.random() < 0.6:
        pixels = _bent(rng, pixels, style.bend)
    if style.stretch:
        pixels = cv2.resize(pixels, None, fx=np.exp(rng.normal(0, style.stretch)), fy=1)
    sprite = posed(rng, pixels[:, :: rng.choice([-1, 1])], rng.uniform(*style.length_px))
    gains = np.exp(rng.uniform(-0.25, 0.2) + rng.normal(0, 0.03, 3))
    colours = tinted(sprite[..., :3].copy(), rng.uniform(0.75, 1.15), gains, rng.uniform(0.8, 1.1))
    return np.dstack([colours.clip(0, 255), sprite[..., 3]])


def _decoy(rng: np.random.Generator, fields: Sequence[Field], style: Style) -> np.ndarray:
    """A scrap of other ground, so that having been laid there does not make a thing an animal."""
    photo, side_px = (
        any_of(rng, any_of(rng, fields).photos),
        int(rng.integers(*style.length_px)) + 4,
    )
    return ragged_patch(rng, change_soil(rng, _square_of(rng, photo, 0.7, side_px)))


def _any_ground(
    rng: np.random.Generator,
    fields: Sequence[Field],
    close_ups: Sequence[LabelledPhoto],
    style: Style,
) -> View:
    if style.close_up_share and rng.random() < style.close_up_share:
        photo = any_of(rng, close_ups)
        image = cv2.cvtColor(read_bgr(photo.path), cv2.COLOR_BGR2RGB)
        return View(image, photo.boxes_px(image), photo.class_ids)
    image = bare_ground(rng, any_of(rng, fields))
    if rng.random() < 0.3:
        image = change_soil(rng, image)
    return View(image, np.zeros((0, 4)), np.zeros(0, np.int64))


def _rough_rows(rng: np.random.Generator, size_px: np.ndarray, pitch_px: int) -> np.ndarray:
    """Centres, in any order."""
    lines = (np.arange(0.7 * pitch_px, side_px - pitch_px / 2, pitch_px) for side_px in size_px)
    centres = np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 2)
    return rng.permutation(centres + rng.uniform(-0.1, 0.1, centres.shape) * pitch_px)


def composite(
    rng: np.random.Generator,
    ground: View,
    fields: Sequence[Field],
    animals: Sequence[Sequence[Animal]],
    style: Style,
) -> tuple[View, np.ndarray]:
    """With each box's features. `animals` are by class, and every class is as likely as another."""
    image, boxes, class_ids = ground
    features = np.zeros((len(boxes), FEATURE_COUNT))
    size_px = np.array(image.shape[1::-1])
    shadow_px, darkness = rng.integers(-3, 4, 2), rng.uniform(0, 0.6)

    def lay(sprite: np.ndarray, corner: np.ndarray) -> None:
        room = cv2.copyMakeBorder(sprite, 1, 1, 1, 1, cv2.BORDER_CONSTANT)
        stamp(image, shadow_of(room, darkness), *(corner - 1 + shadow_px).tolist())
        stamp(image, sprite, *corner.tolist())

    for _ in range(rng.poisson(style.decoys_per_photo)):
        lay(_decoy(rng, fields, style), rng.integers(0, size_px))
    count = int(rng.integers(*style.animals_per_photo))
    centres = _rough_rows(rng, size_px, style.pitch_px)[:count] if style.pitch_px else None
    count = count if centres is None else len(centres)
    for index, class_id in enumerate(rng.integers(len(animals), size=count)):
        animal = any_of(rng, animals[class_id])
        sprite = _any_animal(rng, animal.pixels, style)
        sides = np.array(sprite.shape[1::-1])
        if (sides >= size_px).any():
            continue
        if centres is None:
            corner = rng.integers(0, size_px - sides)
        else:
            corner = (centres[index] - sides / 2).astype(int).clip(0, size_px - sides)
        box = np.r_[corner, corner + sides][None]
        smaller = np.minimum(box_areas(boxes), box_areas(box))
        if (box_areas(shared_parts(boxes, box)) <= _MOST_OVERLAP_SHARE * smaller).all():
            lay(sprite, corner)
            boxes, class_ids = np.r_[boxes, box], np.append(class_ids, class_id)
            features = np.r_[features, animal.features[None]]
    if rng.random() < 0.3:
        image = change_light(rng, image)
    if rng.random() < 0.3:
        image = flight_blur(rng, image)
    return View(image, boxes, class_ids), features


def write_pest_photos(
    out: Path,
    cut_outs: Path,
    grounds: Sequence[tuple[Path, float]],
    split: Split,
    count: int,
    style: Style = SCORED,
    close_ups: Path | None = None,
) -> None:
    """One split of a YOLO data set. It has only that split's animals, on that split's ground."""
    rng = np.random.default_rng([0x9E57, SPLITS.index(split)])
    animals, fields = read_animals(cut_outs, split), read_fields(grounds, split)
    others = read_dataset(close_ups).numbered_as(tuple(animals)).split(split) if close_ups else []
    for index in range(count):
        ground = _any_ground(rng, fields, others, style)
        view, features = composite(rng, ground, fields, list(animals.values()), style)
        boxes = view.boxes / np.tile(view.image.shape[1::-1], 2)
        write_photo(out / split, str(index), view.image, boxes, view.class_ids)
        if features.any():
            path = features_path(out / split / "images" / str(index))
            path.parent.mkdir(exist_ok=True)
            np.save(path, features.astype(np.float16))
    write_class_names(out, list(animals))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--animals", type=Path, required=True)
    parser.add_argument("--close-ups", type=Path, required=True)
    add_ground_option(parser)
    given = parser.parse_args()
    sources = given.animals, grounds_given(given)
    write_pest_photos(given.out / "large", *sources, "valid", 50, _LARGE, given.close_ups)
    write_pest_photos(given.out / "large", *sources, "train", 2000, _LARGE, given.close_ups)
    write_pest_photos(given.out / "small", *sources, "valid", 150)
    write_pest_photos(given.out / "small", *sources, "train", 2000, _SMALL)
    write_pest_photos(given.out / "packed", *sources, "valid", 5, _PACKED)
    write_pest_photos(given.out / "packed", *sources, "train", 2000, _PACKED)
    close_ups = read_dataset(given.close_ups)
    write_shrunk_photos(given.out / "shrunk" / "valid", close_ups.valid, range(5))
    write_shrunk_photos(given.out / "shrunk" / "train", close_ups.train, range(600))
    write_class_names(given.out / "shrunk", close_ups.class_names)
