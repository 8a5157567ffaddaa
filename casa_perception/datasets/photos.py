"""The one form that labelled photos take, whatever layout they came in."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from casa_perception.errors import CasaError

PHOTO_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"})


@dataclass(frozen=True, eq=False)
class LabelledPhoto:
    path: Path
    boxes: np.ndarray
    """x_min, y_min, x_max, y_max, as shares of the upright photo's width and height."""
    class_ids: np.ndarray

    def boxes_px(self, image: np.ndarray) -> np.ndarray:
        return self.boxes * np.tile(image.shape[1::-1], 2)


@dataclass(frozen=True)
class Dataset:
    class_names: tuple[str, ...]
    train: list[LabelledPhoto]
    valid: list[LabelledPhoto]
    test: list[LabelledPhoto]


def list_photos(folder: Path) -> list[Path]:
    """The photos in and below a folder, without hidden ones such as macOS's `._` twins."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in PHOTO_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def read_bgr(path: Path) -> np.ndarray:
    """The photo, turned upright by its EXIF tag."""
    content = np.fromfile(path, np.uint8)
    image = cv2.imdecode(content, cv2.IMREAD_COLOR) if content.size else None
    if image is None:
        raise CasaError(f"{path} is not a readable photo.")
    return image
