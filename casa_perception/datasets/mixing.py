"""The photos that a run trains and validates on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from casa_perception.datasets.photos import Dataset
from casa_perception.datasets.reading import read_dataset
from casa_perception.errors import CasaError

_HELD_OUT_STEP = 10


def with_validation(data: Dataset) -> Dataset:
    """Where there are no validation photos, the same tenth is held out every time.

    It is a tenth of each class's photos, so that a rare class gets a threshold too.
    """
    if data.valid:
        return data
    counts = np.bincount(np.concatenate([photo.class_ids for photo in data.train]), minlength=1)
    rarest = [min(((counts[i], i) for i in p.class_ids), default=(np.inf, 0)) for p in data.train]
    shuffled = np.random.default_rng(0).permutation(len(data.train)).tolist()
    # Not the first of them: a class's only photo must be trained on.
    held_out = set(sorted(shuffled, key=rarest.__getitem__)[1::_HELD_OUT_STEP])
    return replace(
        data,
        train=[photo for index, photo in enumerate(data.train) if index not in held_out],
        valid=[data.train[index] for index in sorted(held_out)],
    )


def read_for_training(paths: Sequence[Path]) -> Dataset:
    """The training photos of every folder, with the first one's classes and validation photos."""
    data = read_dataset(paths[0])
    if sum(len(photo.boxes) > 0 for photo in data.train) < 2:
        raise CasaError(f"{paths[0]} needs at least two training photos with boxes.")
    data = with_validation(data)
    if not any(len(photo.boxes) for photo in data.valid):
        raise CasaError(
            f"{paths[0]} has no boxes on its validation photos to choose thresholds by."
        )
    more = [read_dataset(path).numbered_as(data.class_names).train for path in paths[1:]]
    return replace(data, train=[photo for part in (data.train, *more) for photo in part])
