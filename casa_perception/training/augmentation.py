"""Training views of labelled photos: mosaic, mixup, POD-YOLO's PDR, and the blur of flight."""

from collections.abc import Callable

import cv2
import numpy as np

from casa_perception.inference.resize import PADDING_GREY
from casa_perception.simulation.camera import bayer_mosaic
from casa_perception.training.colours import change_light, change_soil, shift_colours
from casa_perception.training.cut_outs import CutOuts
from casa_perception.training.recipe import Recipe
from casa_perception.training.views import Source, View

_MIN_VISIBLE_SHARE = 0.25
_MIN_SIDE_PX = 1.5
_OVERHANG_PX = 16
# Below this a bilinear warp skips pixels, which no camera does.
_LEAST_WARP_ZOOM = 0.55


def _linear_map(rng: np.random.Generator, upright: bool, zoom: float, exact: bool) -> np.ndarray:
    quarter = np.eye(2) if upright or rng.random() < 0.5 else np.eye(2)[::-1]
    flipped = quarter * rng.choice([-1, 1], 2) * zoom
    if exact:
        return flipped
    angle = rng.normal(0, 0.06)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return turn @ flipped * np.exp(rng.normal(0, 0.05, 2))


def _warp(
    rng: np.random.Generator, photo: Source, height: int, width: int, recipe: Recipe
) -> tuple[View, float]:
    """A zoomed, flipped and slightly turned window, mostly near an object, and its zoom."""
    source, size = photo.view, np.array([width, height])
    max_zoom, focus = np.inf, None
    if len(source.boxes):
        focus = rng.choice(source.boxes).reshape(2, 2)
        # A window that shows only a part of its object would teach little.
        max_zoom = rng.uniform(0.7, 1.3) * size.min() / np.ptp(focus, axis=0).max() / photo.zoom
    # Some views are neither turned nor stretched, and have just the scale of a still.
    exact = max_zoom >= 1 and rng.random() < recipe.exact_share
    zoom = 1.0 if exact else min(np.exp(rng.uniform(*np.log(recipe.zoom_range))), max_zoom)
    linear = _linear_map(rng, width > 1.5 * height, zoom * photo.zoom, exact)
    if zoom * photo.zoom < _LEAST_WARP_ZOOM:
        half = cv2.resize(source.image, None, fx=0.5, fy=0.5)
        source, linear = View(half, source.boxes / 2, source.class_ids), 2 * linear
        focus = None if focus is None else focus / 2
    source_size = np.array(source.image.shape[1::-1])
    spare = np.abs(linear) @ source_size - size
    if focus is not None and rng.random() < 0.8 and (spare > 0).all():
        play = (0.4 * size - np.abs(linear) @ np.ptp(focus, axis=0) / 2).clip(0.1 * size)
        offset = rng.uniform(-play, play) - linear @ (focus.mean(0) - source_size / 2)
        # Little of the window may hang over the photo's edge, where there is nothing to learn.
        offset = offset.clip(-spare / 2 - _OVERHANG_PX, spare / 2 + _OVERHANG_PX)
    else:
        play = np.abs(spare) / 2 + _OVERHANG_PX
        offset = rng.uniform(-play, play)
    shift = (size / 2 + offset - linear @ source_size / 2).round()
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
    return View(image, boxes[kept], source.class_ids[kept]), zoom


def _mosaic(
    rng: np.random.Generator, window: Callable[[int, int], View], height: int, width: int
) -> View:
    x, y = (rng.uniform(0.35, 0.65, 2) * (width, height)).astype(int).tolist()
    image = np.empty((height, width, 3), np.uint8)
    boxes, class_ids = [], []
    for top, bottom in ((0, y), (y, height)):
        for left, right in ((0, x), (x, width)):
            tile = window(bottom - top, right - left)
            image[top:bottom, left:right] = tile.image
            boxes.append(tile.boxes + np.tile((left, top), 2))
            class_ids.append(tile.class_ids)
    return View(image, np.concatenate(boxes), np.concatenate(class_ids))


def _mixed_up(rng: np.random.Generator, first: View, second: View) -> View:
    share = rng.uniform(0.4, 0.6)
    return View(
        cv2.addWeighted(first.image, share, second.image, 1 - share, 0),
        np.concatenate([first.boxes, second.boxes]),
        np.concatenate([first.class_ids, second.class_ids]),
    )


def _cut_out(rng: np.random.Generator, view: View) -> None:
    """Hide a patch as a leaf would, unless it hides most of an object."""
    size = np.array(view.image.shape[1::-1])
    low = (rng.random(2) * size).astype(int)
    high = low + (rng.uniform(0.04, 0.2, 2) * size).astype(int)
    hidden = (np.minimum(view.boxes[:, 2:], high) - np.maximum(view.boxes[:, :2], low)).clip(0)
    if (hidden.prod(1) < 0.3 * (view.boxes[:, 2:] - view.boxes[:, :2]).prod(1)).all():
        view.image[low[1] : high[1], low[0] : high[0]] = PADDING_GREY


def flight_blur(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    if rng.random() < 0.3:
        share = rng.uniform(0.5, 0.85)
        return cv2.resize(cv2.resize(image, None, fx=share, fy=share), image.shape[1::-1])
    # Symmetric about its centre, so that no object moves out of its box.
    angle, reach_px = rng.uniform(0, np.pi), rng.uniform(0.8, 2.2)
    path = np.linspace(-reach_px, reach_px, 16)[:, None] * (np.sin(angle), np.cos(angle))
    kernel = np.histogram2d(path[:, 0], path[:, 1], 5, [(-2.5, 2.5)] * 2)[0] / len(path)
    return cv2.filter2D(image, -1, kernel)


def through_bayer_sensor(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """As a window of a Bayer frame shows it: softer, and with false colours on fine detail."""
    zoom = rng.uniform(1, 1.5)
    on_sensor = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    # The pattern is alike for red and blue, so the order of the channels does not matter.
    converted = cv2.cvtColor(bayer_mosaic(on_sensor), cv2.COLOR_BayerRGGB2BGR)
    return cv2.resize(converted, image.shape[1::-1])


def augmented_view(
    rng: np.random.Generator,
    draw: Callable[[], Source],
    plants: CutOuts | None,
    size_px: tuple[int, int],
    recipe: Recipe,
    mosaic: bool,
) -> View:
    """`draw` gives a random photo."""

    def window(height: int, width: int) -> View:
        view, zoom = _warp(rng, draw(), height, width, recipe)
        if rng.random() < recipe.soil_share:
            view = view._replace(image=change_soil(rng, view.image))
        if plants is not None and rng.random() < recipe.paste_share:
            view = plants.lay_on(rng, view, zoom)
        if rng.random() < recipe.light_share:
            view = view._replace(image=change_light(rng, view.image))
        return view._replace(image=shift_colours(rng, view.image))

    view = _mosaic(rng, window, *size_px) if mosaic else window(*size_px)
    if recipe.mixup_share and rng.random() < recipe.mixup_share:
        view = _mixed_up(rng, view, window(*size_px))
    if rng.random() < recipe.cutout_share:
        _cut_out(rng, view)
    image = view.image
    if rng.random() < recipe.flight_blur_share:
        image = flight_blur(rng, image)
    if rng.random() < recipe.noise_share:
        # The sum of two even draws is near enough to a sensor's noise, and much quicker to make.
        noise, gain = rng.integers(0, 256, (2, *image.shape), np.uint8), rng.uniform(0.01, 0.06)
        grain = cv2.addWeighted(noise[0], 0.5, noise[1], 0.5, 0)
        image = cv2.addWeighted(image, 1, grain, 2 * gain, -255 * gain)
    if recipe.bayer_share and rng.random() < recipe.bayer_share:
        image = through_bayer_sensor(rng, image)
    return view._replace(image=image)
