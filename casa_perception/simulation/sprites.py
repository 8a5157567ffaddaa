"""Small painted things that lie on the canopy: diseased patches and their harmless look-alikes.

A sprite is a float32 RGBA square, with alpha from 0 to 1, that just holds the thing.
"""

from collections.abc import Callable

import cv2
import numpy as np

Painter = Callable[[np.random.Generator, int], np.ndarray]


def smooth_noise(rng: np.random.Generator, side_px: int, cells: int) -> np.ndarray:
    coarse = rng.standard_normal((cells, cells), dtype=np.float32)
    return cv2.resize(coarse, (side_px, side_px), interpolation=cv2.INTER_CUBIC)


def _blob_radius(rng: np.random.Generator, side_px: int, raggedness: float) -> np.ndarray:
    """0 in the middle of an uneven blob and 1 on its outline."""
    y, x = (np.mgrid[:side_px, :side_px].astype(np.float32) + 0.5) * 2 / side_px - 1
    angle = np.arctan2(y, x)
    outline = 1 + sum(
        raggedness * rng.random() / lobes * np.cos(lobes * angle + rng.uniform(0, 2 * np.pi))
        for lobes in range(2, 8)
    )
    return np.hypot(x, y) * np.max(outline) / outline


def _sprite(colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return np.dstack([colour.clip(0, 255), alpha.clip(0, 1)]).astype(np.float32)


def lesion(rng: np.random.Generator, side_px: int) -> np.ndarray:
    """Dead tissue with a dark rim, in a yellowing halo."""
    radius = _blob_radius(rng, side_px, 0.22)
    rim = rng.uniform(0.5, 0.75)
    mix = rng.random(3)
    centre = np.array([110, 65, 35]) + mix[0] * np.array([85, 85, 70])
    edge = np.array([60, 35, 20]) + mix[1] * np.array([70, 30, 10])
    halo = np.array([165, 160, 40]) + mix[2] * np.array([55, 15, 10])
    stops = [0, rim * 0.55, rim * 0.9, rim + 0.13]
    colour = np.dstack(
        [np.interp(radius, stops, ramp) for ramp in np.c_[centre, centre, edge, halo]]
    )
    rings = 0.07 * np.sin(radius * rng.uniform(12, 25)) + 0.1 * smooth_noise(rng, side_px, 9)
    return _sprite(colour * (1 + rings[..., None]), (1.04 - radius) * 7)


def soil(rng: np.random.Generator, side_px: int) -> np.ndarray:
    """A gap in the canopy, with clods."""
    radius = _blob_radius(rng, side_px, 0.5)
    tone = np.array([125, 95, 68]) * rng.uniform(0.65, 1.25) + rng.normal(0, 5, 3)
    clods = 1 + 0.16 * smooth_noise(rng, side_px, max(3, side_px // 3)) - 0.35 * radius**3
    return _sprite(tone * clods[..., None], (1 - radius) * 12)


def straw(rng: np.random.Generator, side_px: int) -> np.ndarray:
    canvas = np.zeros((side_px, side_px), np.uint8)
    for start, end in rng.integers(0, side_px, (rng.integers(4, 12), 2, 2)).tolist():
        cv2.line(canvas, start, end, (255,), int(rng.integers(1, 3)), cv2.LINE_AA)
    tone = np.array([205, 178, 100]) * rng.uniform(0.75, 1.15)
    return _sprite(tone * (1 + 0.1 * smooth_noise(rng, side_px, 6))[..., None], canvas / 255)


def shadow(rng: np.random.Generator, side_px: int) -> np.ndarray:
    radius = _blob_radius(rng, side_px, 0.45)
    darkness = ((1 - radius) * 5).clip(0, rng.uniform(0.55, 0.85))
    return _sprite(np.full((side_px, side_px, 3), (12.0, 16.0, 14.0)), darkness)


LOOK_ALIKES: tuple[Painter, ...] = (soil, straw, shadow)


def stamp(canvas: np.ndarray, sprite: np.ndarray, left_px: int, top_px: int) -> None:
    """Blend the part of `sprite` that lies on `canvas` into it."""
    x_min, y_min = max(left_px, 0), max(top_px, 0)
    x_max = min(left_px + sprite.shape[1], canvas.shape[1])
    y_max = min(top_px + sprite.shape[0], canvas.shape[0])
    if x_min < x_max and y_min < y_max:
        part = sprite[y_min - top_px : y_max - top_px, x_min - left_px : x_max - left_px]
        under = canvas[y_min:y_max, x_min:x_max]
        under[:] = under + part[..., 3:] * (part[..., :3] - under)
