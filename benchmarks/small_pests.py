"""How well a model finds animals of 16 to 32 px in composites, and what it finds on bare ground."""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from real_ground import MM_PER_PX

from casa_perception.datasets.photos import Dataset, Split
from casa_perception.datasets.reading import read_dataset
from casa_perception.inference.detector import Detector
from casa_perception.scoring.detection_scores import SCORING_MIN_SCORE
from casa_perception.scoring.model_scores import score_model
from casa_perception.training.pest_photos import (
    Field,
    bare_ground,
    read_fields,
    write_pest_photos,
)

_COMPOSITES = {"valid": 150, "test": 300}
_BARE_VIEWS_PER_FIELD = 200


def _print_scores(detector: Detector, data: Dataset, split: Split) -> None:
    info, detect = detector.info, partial(detector.detect, bgr=True)
    photos = data.numbered_as(info.class_names).split(split)
    summary = score_model(detect, photos, info.class_names, info.thresholds).summary
    print(f"{summary['labels']} animals in {len(photos)} {split} composites")
    print("mAP50 {:.3f} ({:.3f} to {:.3f})".format(summary["map50"], *summary["map50_interval"]))
    print(", ".join(f"{name} {each['ap50']:.2f}" for name, each in summary["classes"].items()))
    confusion = np.array(summary["confusion"])
    roles = np.array([*(role.value for role in info.roles), "nothing"])
    for role in ("target", "protected"):
        rows = confusion[roles == role]
        shares = (
            f"{rows[:, roles == taken].sum() / rows.sum():.1%} as {taken}"
            for taken in ("target", "protected", "nothing")
        )
        print(f"At the model's thresholds, {role} animals count {', '.join(shares)}")


def _print_false_boxes(detector: Detector, name: str, field: Field) -> None:
    rng = np.random.default_rng(0)
    counts = [
        len(detector.detect(bare_ground(rng, field)).reaching(detector.info.thresholds))
        for _ in range(_BARE_VIEWS_PER_FIELD)
    ]
    print(f"Bare {name}: {sum(counts)} boxes, in {np.count_nonzero(counts)} of {len(counts)} views")


def parser_for_animals(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="The folder that holds the data sets.")
    parser.add_argument("animals", type=Path, help="What training/animal_cut_outs.py wrote.")
    parser.add_argument("--model", default="pests")
    parser.add_argument("--split", choices=("valid", "test"), default="test")
    return parser


def main() -> None:
    given = parser_for_animals(__doc__).parse_args()
    detector, split = Detector(given.model, min_score=SCORING_MIN_SCORE), given.split
    grounds = [(given.data / name, scale) for name, scale in MM_PER_PX.items()]
    with TemporaryDirectory() as folder:
        write_pest_photos(Path(folder), given.animals, grounds, split, _COMPOSITES[split])
        _print_scores(detector, read_dataset(Path(folder)), split)
    for name, field in zip(MM_PER_PX, read_fields(grounds, split), strict=True):
        _print_false_boxes(detector, name, field)


if __name__ == "__main__":
    main()
