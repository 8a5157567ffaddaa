"""Labelled views of rendered canopy, so that a model also works in simulation."""

from pathlib import Path

import cv2
import numpy as np

from casa_perception.datasets.yolo import label_text
from casa_perception.files import replacing
from casa_perception.simulation import sprites
from casa_perception.simulation.canopy import paint_canopy

_SIZE_PX = (1280, 720)
_THINGS_PER_PHOTO = 44
# Flights seed their fields with (seed, ...) alone, so no flown field is ever trained on.
_TRAINING_STREAM = 0x7EAC4


def render_photo(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An RGB view with a flight's blur and noise, and its lesions' boxes in pixels."""
    width, height = _SIZE_PX
    zoom = rng.uniform(0.55, 1.5)
    canopy = cv2.resize(paint_canopy(rng, 512), None, fx=zoom, fy=zoom)
    photo = cv2.copyMakeBorder(canopy, 0, height, 0, width, cv2.BORDER_WRAP)[:height, :width].copy()
    boxes = []
    # Look-alikes go first, so that none hides a lesion.
    lesion_count = int(rng.integers(0, _THINGS_PER_PHOTO // 2))
    painters = [sprites.LOOK_ALIKES[i % 3] for i in range(_THINGS_PER_PHOTO - lesion_count)]
    for painter in painters + [sprites.lesion] * lesion_count:
        side_px = int(zoom * np.exp(rng.uniform(np.log(14), np.log(56))))
        left, top = int(rng.integers(width - side_px)), int(rng.integers(height - side_px))
        sprite = painter(rng, side_px)
        sprites.stamp(photo, sprite, left, top)
        if painter is sprites.lesion:
            x, y, across, down = cv2.boundingRect((sprite[..., 3] > 0.3).astype(np.uint8))
            boxes.append((left + x, top + y, left + x + across, top + y + down))
    blurred = cv2.blur(photo, (1, int(rng.integers(1, 8))))
    noise = rng.standard_normal(photo.shape, dtype=np.float32) * rng.uniform(1, 5)
    return (blurred + noise).clip(0, 255).astype(np.uint8), np.reshape(boxes, (-1, 4))


def write_training_photos(folder: Path, class_name: str, count: int) -> None:
    """A YOLO data set with only a `train` split."""
    images, labels = folder / "train" / "images", folder / "train" / "labels"
    images.mkdir(parents=True, exist_ok=True)
    labels.mkdir(exist_ok=True)
    for index in range(count):
        photo, boxes = render_photo(np.random.default_rng([_TRAINING_STREAM, index]))
        # Processes that train together may each write the set while another reads it.
        with replacing(images / f"{index}.jpg") as scratch:
            cv2.imwrite(str(scratch), photo[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, 88))
        text = label_text(boxes / (_SIZE_PX * 2), np.zeros(len(boxes)))
        with replacing(labels / f"{index}.txt") as scratch:
            scratch.write_text(text, encoding="utf-8")
    # Written last: its presence says that the set is whole.
    with replacing(folder / "classes.txt") as scratch:
        scratch.write_text(class_name + "\n", encoding="utf-8")
