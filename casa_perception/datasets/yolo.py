"""YOLO folders: photos with a text file of boxes each, named by `data.yaml` or `classes.txt`."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from casa_perception.datasets.photos import Dataset, LabelledPhoto, list_photos
from casa_perception.errors import CasaError
from casa_perception.files import read_text, read_yaml

MAX_BOXES_PER_PHOTO = 10_000
_ROUNDING_SLACK = 0.05
_SPLIT_NAMES = (("train",), ("val", "valid", "validation"), ("test",))


def _parse_label(line: str, class_count: int) -> list[float]:
    """Class, x_min, y_min, x_max, y_max from a box or a polygon."""
    if "," in line and "." not in line:
        raise ValueError("has commas and no decimal points; write numbers as 0.5")
    class_id, *numbers = map(float, re.split(r"[\s,;]+", line.strip(" \t,;")))
    if class_id not in range(class_count):
        raise ValueError(f"names class {class_id:g}, but classes are 0 to {class_count - 1}")
    if not all(-_ROUNDING_SLACK <= number <= 1 + _ROUNDING_SLACK for number in numbers):
        raise ValueError(
            "has coordinates outside 0 to 1; labels in pixels must be divided by the photo's size"
        )
    if len(numbers) == 4:
        x, y, width, height = numbers
        box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    elif len(numbers) >= 6 and len(numbers) % 2 == 0:
        box = [min(numbers[::2]), min(numbers[1::2]), max(numbers[::2]), max(numbers[1::2])]
    else:
        raise ValueError("is neither 'class x y width height' nor a polygon")
    if box[2] < box[0] or box[3] < box[1]:
        raise ValueError("has a negative width or height")
    return [class_id, *(min(max(side, 0.0), 1.0) for side in box)]


def read_labels(path: Path, class_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Boxes and class ids. A box without area marks nothing and is left out."""
    rows = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if line.strip(" \t,;"):
            try:
                rows.append(_parse_label(line, class_count))
            except ValueError as error:
                raise CasaError(f"{path}, line {number}: '{line[:60]}' {error}.") from error
            if len(rows) > MAX_BOXES_PER_PHOTO:
                raise CasaError(f"{path} has more than {MAX_BOXES_PER_PHOTO} boxes.")
    table: np.ndarray = np.reshape(rows, (-1, 5))
    table = table[(table[:, 3:] > table[:, 1:3]).all(1)]
    return table[:, 1:], table[:, 0].astype(np.int64)


def _label_file(photo: Path) -> Path | None:
    parts = list(photo.with_suffix(".txt").parts)
    places = [Path(*parts)]
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
        places.insert(0, Path(*parts))
    return next((place for place in places if place.is_file()), None)


def _read_split(photos: list[Path], class_count: int) -> list[LabelledPhoto]:
    files = [_label_file(photo) for photo in photos]
    if photos and not any(files):
        raise CasaError(f"None of the photos in {photos[0].parent} has a .txt label file.")
    background = np.zeros((0, 4)), np.zeros(0, np.int64)
    return [
        LabelledPhoto(photo, *(read_labels(file, class_count) if file else background))
        for photo, file in zip(photos, files, strict=True)
    ]


def _listed_photos(root: Path, index: dict[Any, Any], entry: str) -> list[Path]:
    entry = entry.replace("\\", "/")
    # Roboflow writes ../train/images for a folder that lies beside data.yaml.
    places = [root / entry.removeprefix("../"), root / str(index.get("path") or "") / entry]
    place = next((place for place in places if place.exists()), None)
    if place is None:
        raise CasaError(f"The data set in {root} lists '{entry}', which does not exist.")
    if place.is_dir():
        return list_photos(place)
    lines = filter(None, map(str.strip, read_text(place).splitlines()))
    return [place.parent / line for line in lines]


def _split_photos(root: Path, index: dict[Any, Any], names: tuple[str, ...]) -> list[Path]:
    for name in names:
        if entries := index.get(name):
            entries = entries if isinstance(entries, list) else [entries]
            return [photo for entry in entries for photo in _listed_photos(root, index, str(entry))]
        for folder in (root / name / "images", root / "images" / name, root / name):
            if folder.is_dir():
                return list_photos(folder)
    return []


def _read_index(file: Path) -> tuple[dict[Any, Any], tuple[str, ...]]:
    if file.suffix == ".txt":
        return {}, tuple(filter(None, map(str.strip, read_text(file).splitlines())))
    index = {str(key).lower(): value for key, value in read_yaml(file).items()}
    names = index.get("names")
    if isinstance(names, dict):
        by_id = {str(class_id): name for class_id, name in names.items()}
        names = [by_id.get(str(class_id)) for class_id in range(len(names))]
    if not isinstance(names, list) or None in names:
        raise CasaError(f"{file} needs 'names': a list of classes, or classes numbered from 0.")
    return index, tuple(map(str, names))


def read_dataset(path: Path) -> Dataset:
    """Read a folder or its `data.yaml`. Photos in no named split are training photos."""
    indexes = ("data.yaml", "data.yml", "classes.txt", "labels/classes.txt")
    file = next((file for file in (path, *(path / n for n in indexes)) if file.is_file()), None)
    if file is None:
        raise CasaError(f"{path} is not a folder with a data.yaml or classes.txt.")
    root = path if path.is_dir() else path.parent
    index, class_names = _read_index(file)
    if not class_names or len(set(class_names)) < len(class_names):
        raise CasaError(f"{file} must name at least one class, and each class once.")
    splits = [_split_photos(root, index, names) for names in _SPLIT_NAMES]
    if not any(splits):
        splits[0] = list_photos(root)
    return Dataset(class_names, *(_read_split(split, len(class_names)) for split in splits))
