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
from casa_perception.training.colours import change_light, change_soil, shift_colours
from casa_perception.training.laid_photos import any_of
from casa_perception.training.pest_photos import Field, bare_ground, read_fields

_TRIED_VIEWS, _KEPT_SHARE = 10_000, 0.15


def _any_view(rng: np.random.Generator, field: Field) -> np.ndarray:
    """In other colours, since a model knows its training ground by heart as it is."""
    image = np.ascontiguousarray(np.rot90(bare_ground(rng, field), int(rng.integers(4))))
    for change in (change_soil, change_light, shift_colours):
        if rng.random() < 0.5:
            image = change(rng, image)
    return image


def write_hard_ground(
    out: Path, detect: Callable[[np.ndarray], Detections], fields: Sequence[Field], tried: int
) -> None:
    def view(index: int) -> np.ndarray:
        rng = np.random.default_rng(index)
        return _any_view(rng, any_of(rng, fields))

    scores = [detect(view(index)).scores.max(initial=0) for index in range(tried)]
    out.mkdir(parents=True, exist_ok=True)
    for index in np.argsort(scores)[-round(_KEPT_SHARE * tried) :].tolist():
        cv2.imwrite(str(out / f"{index}.jpg"), view(index)[..., ::-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--ground", nargs=2, action="append", required=True)
    given = parser.parse_args()
    grounds = [(Path(path), float(mm_per_px)) for path, mm_per_px in given.ground]
    detector = Detector(given.model, min_score=0.01)
    write_hard_ground(given.out, detector.detect, read_fields(grounds, "train"), _TRIED_VIEWS)
