"""Training views of labelled photos: mosaic, POD-YOLO's PDR, and the blur of flight."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from casa_perception.inference.resize import PADDING_GREY

_MIN_VISIBLE_SHARE = 0.25
_MIN_SIDE_PX = 1.5


class View(NamedTuple):
    image: np.ndarray
    boxes: np.ndarray
    class_ids: np.ndarray


def _warp(rng: np.random.Generator, source: View, height: int, width: int) -> View:
    """A zoomed, flipped and slightly turned window, mostly near an object."""
    source_size = np.array(source.image.shape[1::-1])
    angle = rng.normal(0, 0.06) + (np.pi / 2 if width <= height and rng.random() < 0.5 else 0)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    zoom = np.exp(rng.uniform(-0.4, 0.4) + rng.normal(0, 0.05, 2))
    linear = turn * zoom * rng.choice([-1, 1], 2)
    size = np.array([width, height])
    if len(source.boxes) and rng.random() < 0.8 and (size < source_size).all():
        focus = rng.choice(source.boxes).reshape(2, 2).mean(0)
        shift = size * rng.uniform(0.1, 0.9, 2) - linear @ focus
    else:
        play = np.abs(np.abs(linear) @ source_size - size) / 2 + 16
        shift = size / 2 + rng.uniform(-play, play) - linear @ source_size / 2
    # Boxes count from pixel corners and OpenCV from pixel centres.
    matrix = np.c_[linear, shift + linear @ (0.5, 0.5) - 0.5]
    image = cv2.warpAffine(source.image, matrix, (width, height), borderValue=(PADDING_GREY,) * 3)
    centres = (source.boxes[:, :2] + source.boxes[:, 2:]) / 2 @ linear.T + shift
    # Turning the ellipse inside a box keeps it tight; turning its corners would grow it.
    halves = np.sqrt(((source.boxes[:, 2:] - source.boxes[:, :2]) / 2) ** 2 @ linear.T**2)
    boxes = np.c_[centres - halves, centres + halves].clip(0, np.tile(size, 2))
    sides = boxes[:, 2:] - boxes[:, :2]
    kept = (sides.prod(1) >= _MIN_VISIBLE_SHARE * 4 * halves.prod(1)) & (
        sides.min(1) > _MIN_SIDE_PX
    )
    return View(_shift_colours(rng, image), boxes[kept], source.class_ids[kept])


def _shift_colours(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    levels = np.arange(256)
    hue = (levels + round(rng.normal(0, 2))) % 180
    saturation, value = (levels * np.exp(rng.uniform(-0.35, 0.3, (2, 1)))).clip(0, 255)
    table = np.dstack([hue, saturation, value]).astype(np.uint8)
    return cv2.cvtColor(cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), table), cv2.COLOR_HSV2RGB)


def _mosaic(rng: np.random.Generator, draw: Callable[[], View], height: int, width: int) -> View:
    x, y = (rng.uniform(0.35, 0.65, 2) * (width, height)).astype(int).tolist()
    image = np.empty((height, width, 3), np.uint8)
    boxes, class_ids = [], []
    for top, bottom in ((0, y), (y, height)):
        for left, right in ((0, x), (x, width)):
            tile = _warp(rng, draw(), bottom - top, right - left)
            image[top:bottom, left:right] = tile.image
            boxes.append(tile.boxes + np.tile((left, top), 2))
            class_ids.append(tile.class_ids)
    return View(image, np.concatenate(boxes), np.concatenate(class_ids))


def _cut_out(rng: np.random.Generator, view: View) -> None:
    """Hide a patch as a leaf would, unless it hides most of an object."""
    size = np.array(view.image.shape[1::-1])
    low = (rng.random(2) * size).astype(int)
    high = low + (rng.uniform(0.04, 0.2, 2) * size).astype(int)
    hidden = (np.minimum(view.boxes[:, 2:], high) - np.maximum(view.boxes[:, :2], low)).clip(0)
    if (hidden.prod(1) < 0.3 * (view.boxes[:, 2:] - view.boxes[:, :2]).prod(1)).all():
        view.image[low[1] : high[1], low[0] : high[0]] = PADDING_GREY


def augmented_view(
    rng: np.random.Generator, draw: Callable[[], View], height: int, width: int, mosaic: bool
) -> View:
    """`draw` gives a random photo at the scale that the network will see it."""
    view = _mosaic(rng, draw, height, width) if mosaic else _warp(rng, draw(), height, width)
    if rng.random() < 0.2:
        _cut_out(rng, view)
    image = view.image
    if rng.random() < 0.15:
        image = cv2.blur(image, (1, 3) if rng.random() < 0.5 else (3, 1))
    if rng.random() < 0.2:
        noise = rng.standard_normal(image.shape, dtype=np.float32) * rng.uniform(1, 6)
        image = (image + noise).clip(0, 255).astype(np.uint8)
    return view._replace(image=image)
