"""Views of bare training ground that most mislead a model, to give to --background.

python -m casa_perception.training.hard_ground OUT --model MODEL --ground DATA MM_PER_PX ...
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

from casa_perception.inference.cells import Detections
from casa_perception.inference.detector import Detector
from casa_perception.simulation.sprites import smooth_noise
from casa_perception.training.colours import change_light, change_soil, greenness, shift_colours
from casa_perception.training.laid_photos import add_ground_option, any_of, grounds_given
from casa_perception.training.pest_photos import Field, bare_ground, read_fields

_TRIED_VIEWS, _KEPT_SHARE = 10_000, 0.2
_LEAVES_SHARE, _LITTER_SHARE, _SEAM_SHARE = 0.4, 0.15, 0.2


def _turned_ground(rng: np.random.Generator, fields: Sequence[Field]) -> np.ndarray:
    view = bare_ground(rng, any_of(rng, fields))
    return np.ascontiguousarray(np.rot90(view, int(rng.integers(4))))


def _with_other_leaves(
    rng: np.random.Generator, image: np.ndarray, other: np.ndarray
) -> np.ndarray:
    """A few leaves alone on soil look more like an animal than a row of plants does."""
    patches = (3 * smooth_noise(rng, len(image), 3)).clip(0, 1)
    leaves = (cv2.blur(greenness(other), (5, 5)) * patches).astype(np.float32)
    return cv2.blendLinear(shift_colours(rng, other), image, leaves, 1 - leaves)


def _with_litter(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """A thing of one colour, as a flag, a label, a stake or a boot is."""
    side_px = len(image)
    corners = rng.uniform(-1, 1, (rng.integers(3, 7), 2)) * (1, rng.uniform(0.05, 0.8))
    turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 180), rng.uniform(0.06, 0.5) * side_px)
    outline = cv2.convexHull((corners @ turn[:, :2] + rng.uniform(0, side_px, 2)).astype(np.int32))
    mask = cv2.fillConvexPoly(np.zeros(image.shape[:2], np.float32), outline, (1,))
    mask = cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.5, 1.5))
    colour = rng.uniform(30, 255) * (1 - rng.random() * rng.random(3))
    paint = (colour + rng.uniform(3, 20) * smooth_noise(rng, side_px, 12)[..., None]).clip(0, 255)
    return cv2.blendLinear(paint.astype(np.uint8), image, mask, 1 - mask)


def _any_view(rng: np.random.Generator, fields: Sequence[Field]) -> np.ndarray:
    """Changed, since a model knows its training ground by heart as it is."""
    image = _turned_ground(rng, fields)
    if rng.random() < _LEAVES_SHARE:
        image = _with_other_leaves(rng, image, _turned_ground(rng, fields))
    if rng.random() < _LITTER_SHARE:
        image = _with_litter(rng, image)
    if rng.random() < _SEAM_SHARE:
        # Mosaics and simulated ground have seams, which cut things into new shapes.
        image = np.roll(image, rng.integers(len(image), size=2).tolist(), axis=(0, 1))
    for change in (change_soil, change_light, shift_colours):
        if rng.random() < 0.5:
            image = change(rng, image)
    return image


def write_hard_ground(
    out: Path, detect: Callable[[np.ndarray], Detections], fields: Sequence[Field], tried: int
) -> None:
    def view(index: int) -> np.ndarray:
        return _any_view(np.random.default_rng(index), fields)

    scores = [detect(view(index)).scores.max(initial=0) for index in range(tried)]
    out.mkdir(parents=True, exist_ok=True)
    for index in np.argsort(scores)[-round(_KEPT_SHARE * tried) :].tolist():
        cv2.imwrite(str(out / f"{index}.jpg"), view(index)[..., ::-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", required=True)
    add_ground_option(parser)
    given = parser.parse_args()
    detector = Detector(given.model, min_score=0.01)
    write_hard_ground(
        given.out, detector.detect, read_fields(grounds_given(given), "train"), _TRIED_VIEWS
    )
