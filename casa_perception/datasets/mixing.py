"""One training set from several folders."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from casa_perception.datasets.photos import Dataset
from casa_perception.datasets.yolo import read_dataset
from casa_perception.errors import CasaError

_HELD_OUT_SHARE = 0.1


def read_for_training(paths: Sequence[Path]) -> Dataset:
    """The training photos of every folder, with the first one's classes and validation photos.

    Where it has no validation photos, the same tenth is held out every time.
    """
    data = read_dataset(paths[0])
    if len(data.train) < 2 or not any(len(photo.boxes) for photo in data.train):
        raise CasaError(f"{paths[0]} needs at least two training photos, and some boxes.")
    if not data.valid:
        order = np.random.default_rng(0).permutation(len(data.train))
        shuffled = [data.train[index] for index in order]
        held_out = max(1, round(_HELD_OUT_SHARE * len(shuffled)))
        data = replace(data, train=shuffled[held_out:], valid=shuffled[:held_out])
    for path in paths[1:]:
        more = read_dataset(path)
        if more.class_names != data.class_names:
            raise CasaError(
                f"{path} has the classes {more.class_names}, but {paths[0]} has {data.class_names}."
            )
        data = replace(data, train=data.train + more.train)
    return data
