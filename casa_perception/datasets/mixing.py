"""The photos that a run trains and validates on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from casa_perception.datasets.kinship import families
from casa_perception.datasets.layout import named_split
from casa_perception.datasets.photos import SPLITS, Dataset, LabelledPhoto, list_photos
from casa_perception.datasets.reading import DataSource, read_dataset
from casa_perception.datasets.yolo import find_index
from casa_perception.errors import CasaError

_HELD_OUT_STEP = 10


def with_validation(data: Dataset) -> Dataset:
    """Where there are no validation photos, the same tenth is held out every time.

    It is a tenth of each class's photos, so that a rare class gets a threshold too. Copies of a
    photo, and the frames of a video, stay together.
    """
    if data.valid:
        return data
    counts = np.bincount(np.concatenate([photo.class_ids for photo in data.train]), minlength=1)
    rarest = [min(((counts[i], i) for i in p.class_ids), default=(np.inf, 0)) for p in data.train]
    kin = families([photo.path for photo in data.train])
    if sum(any(len(data.train[index].boxes) for index in family) for family in kin) < 2:
        kin = [[index] for index in range(len(data.train))]  # The audit then warns of the copies.
    shuffled = [kin[index] for index in np.random.default_rng(0).permutation(len(kin))]
    shuffled.sort(key=lambda family: min(rarest[index] for index in family))
    # Not the first of them: a class's only photo must be trained on.
    held_out = {index for family in shuffled[1::_HELD_OUT_STEP] for index in family}
    return replace(
        data,
        train=[photo for index, photo in enumerate(data.train) if index not in held_out],
        valid=[data.train[index] for index in sorted(held_out)],
    )


def _read_labelled(path: DataSource) -> Dataset:
    data = read_dataset(path)
    if sum(len(photo.boxes) > 0 for photo in data.train) < 2:
        raise CasaError(f"{path} needs at least two training photos with boxes.")
    data = with_validation(data)
    if not any(len(photo.boxes) for photo in data.valid):
        raise CasaError(f"{path} has no boxes on its validation photos to choose thresholds by.")
    return data


def _read_background(path: Path) -> Dataset:
    """Any labels are of other things than the run's classes, so they are dropped."""
    if find_index(path) or path.is_file():
        data = read_dataset(path)
        train, valid = ([photo.path for photo in split] for split in (data.train, data.valid))
    else:
        splits = {photo: named_split(photo.parent.relative_to(path)) for photo in list_photos(path)}
        train = [photo for photo, split in splits.items() if split in (None, "train")]
        valid = [photo for photo, split in splits.items() if split == "valid"]
    if not train:
        raise CasaError(f"{path} holds no training photos to use as background.")

    def unlabelled(photos: list[Path]) -> list[LabelledPhoto]:
        return [LabelledPhoto(photo, np.zeros((0, 4)), np.zeros(0, np.int64)) for photo in photos]

    return Dataset((), unlabelled(train), unlabelled(valid))


def read_for_training(paths: Sequence[DataSource], backgrounds: Sequence[Path] = ()) -> Dataset:
    """Every set's photos and classes. `backgrounds` show ground that holds none of the classes."""
    sets = [*map(_read_labelled, paths), *map(_read_background, backgrounds)]
    spellings: dict[str, str] = {}
    for data in sets:
        for name in data.class_names:
            spellings.setdefault(name.casefold(), name)
    mixed = Dataset(tuple(spellings.values()))
    for index, data in enumerate(sets):
        data = data.numbered_as(mixed.class_names)
        for split in SPLITS:
            mixed.split(split).extend(replace(p, set_index=index) for p in data.split(split))
        for remark, files in data.remarks.items():
            mixed.remarks.setdefault(remark, []).extend(files)
    return mixed


def draw_odds(
    photos: Sequence[LabelledPhoto],
    background_share: float,
    asked_shares: Sequence[float] | None = None,
) -> np.ndarray:
    """How often each photo is drawn. They add up to 1."""
    set_of = np.array([photo.set_index for photo in photos])
    box_counts = np.array([len(photo.boxes) for photo in photos])
    # A crop shows only part of a crowded photo, so those are drawn more often.
    odds = np.sqrt(1 + box_counts)
    set_sizes = np.bincount(set_of, odds)
    is_background = np.bincount(set_of, box_counts) == 0
    # A small set is a whole field too, and a large one must not drown it.
    set_shares = np.cbrt(set_sizes) * ~is_background
    if asked_shares is not None:
        if len(asked_shares) != (labelled := np.count_nonzero(~is_background)):
            raise CasaError(f"set_shares needs one share for each of the {labelled} labelled sets.")
        set_shares[~is_background] = asked_shares
    set_shares /= set_shares.sum()
    if is_background.any():
        set_shares *= 1 - background_share
        set_shares[is_background] = background_share / is_background.sum()
    return odds / set_sizes[set_of] * set_shares[set_of]
