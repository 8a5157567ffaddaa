"""What the data sets that are made by laying things on real ground have in common."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from casa_perception.datasets.yolo import label_text
from casa_perception.files import replacing
from casa_perception.simulation.sprites import smooth_noise

_Item = TypeVar("_Item")


def add_ground_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ground", nargs=2, action="append", required=True, metavar=("DATA", "MM_PER_PX")
    )


def grounds_given(given: argparse.Namespace) -> list[tuple[Path, float]]:
    return [(Path(path), float(mm_per_px)) for path, mm_per_px in given.ground]


def any_of(rng: np.random.Generator, items: Sequence[_Item]) -> _Item:
    return items[int(rng.integers(len(items)))]


def ragged_patch(rng: np.random.Generator, colours: np.ndarray) -> np.ndarray:
    """A round or long piece of a square picture, with the ragged edge that grass leaves."""
    side_px = len(colours)
    across, down = rng.permutation(np.meshgrid(*[np.linspace(-1, 1, side_px)] * 2))
    rim = np.hypot(across, down * rng.uniform(1, 3)) + 0.15 * smooth_noise(rng, side_px, 5)
    ragged_rim = rim + 0.12 * smooth_noise(rng, side_px, side_px // 2)
    return np.dstack([colours, ((0.8 - ragged_rim) * rng.uniform(2, 5)).clip(0, 1)])


def shadow_of(sprite: np.ndarray, darkness: float) -> np.ndarray:
    shadow = np.zeros_like(sprite)
    shadow[..., 3] = cv2.blur(sprite[..., 3], (3, 3)) * darkness
    return shadow


def write_photo(
    folder: Path, name: str, rgb: np.ndarray, boxes: np.ndarray, class_ids: np.ndarray
) -> None:
    """Into a split's folder of a YOLO data set. Boxes are shares of the photo."""
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(folder / "images" / f"{name}.jpg"), rgb[..., ::-1])
    (folder / "labels" / f"{name}.txt").write_text(label_text(boxes, class_ids), encoding="utf-8")


def write_class_names(out: Path, class_names: Sequence[str]) -> None:
    """Write them last: they say that the set is whole."""
    with replacing(out / "classes.txt") as scratch:
        scratch.write_text("".join(f"{name}\n" for name in class_names), encoding="utf-8")
