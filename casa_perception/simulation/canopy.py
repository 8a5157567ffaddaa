"""A healthy crop seen from above, as a texture that repeats without a seam."""

from itertools import product

import cv2
import numpy as np

from casa_perception.simulation.sprites import smooth_noise

METRES_PER_TEXEL = 0.004
_LEAVES_PER_M2 = 260
_LONGEST_LEAF_M = 0.24
_ALONG = np.linspace(-0.5, 0.5, 7)
_HALF_WIDTH = np.cos(np.pi * _ALONG) ** 2 * 0.08 + np.cos(np.pi * _ALONG) * 0.16
_OUTLINE = np.r_[_ALONG + 1j * _HALF_WIDTH, (_ALONG - 1j * _HALF_WIDTH)[-2:0:-1]]


def paint_canopy(rng: np.random.Generator, side_px: int) -> np.ndarray:
    """Leaves are laid from the shaded bottom of the crop to its sunlit top."""
    margin_px = int(_LONGEST_LEAF_M / METRES_PER_TEXEL)
    canvas = np.full((side_px, side_px, 3), (38, 36, 24), np.uint8)
    count = int(_LEAVES_PER_M2 * (side_px * METRES_PER_TEXEL) ** 2)
    green = np.array([rng.uniform(55, 100), rng.uniform(120, 160), rng.uniform(35, 65)])
    light = np.linspace(0.35, 1.1, count) * rng.uniform(0.8, 1.2, count)
    colours = (light[:, None] * (green + rng.normal(0, (10, 7, 6), (count, 3)))).clip(0, 255)
    centres = rng.uniform(0, side_px, (count, 2))
    lengths_px = rng.uniform(0.45, 1, count) * rng.uniform(0.7, 1) * margin_px
    outlines = (lengths_px * np.exp(2j * np.pi * rng.random(count)))[:, None] * _OUTLINE
    leaves = (np.dstack([outlines.real, outlines.imag]) + centres[:, None]).astype(np.int32)
    for leaf, centre, colour in zip(leaves, centres.tolist(), colours, strict=True):
        wraps = [
            (0, side_px) if at < margin_px else (0, -side_px) if at > side_px - margin_px else (0,)
            for at in centre
        ]
        for shift in product(*wraps):
            points = leaf + np.array(shift, np.int32)
            cv2.fillConvexPoly(canvas, points, colour.tolist(), cv2.LINE_AA)
            cv2.line(canvas, points[0].tolist(), points[6].tolist(), (colour * 1.18).tolist())
    mottle = 1 + 0.06 * smooth_noise(rng, side_px, side_px // 8)
    return (canvas * mottle[..., None]).clip(0, 255).astype(np.uint8)
