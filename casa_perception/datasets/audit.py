"""What a data set holds and what is wrong with it, said before hours go into training on it."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from casa_perception.datasets.photos import SPLITS, Dataset, Split, upright_size_px

_FEW_BOXES = 20
_TINY_SIDE_PX = 4.0


def _box_counts(data: Dataset) -> np.ndarray:
    """A row for each class, and a column for each split."""
    ids = ([i for photo in data.split(name) for i in photo.class_ids] for name in SPLITS)
    counts = [np.bincount(np.array(each, int), minlength=len(data.class_names)) for each in ids]
    return np.array(counts).T


def contents(data: Dataset) -> str:
    splits = [data.split(name) for name in SPLITS]
    rows = [
        ("", SPLITS),
        ("Photos", [len(split) for split in splits]),
        ("Photos without boxes", [sum(not len(p.boxes) for p in split) for split in splits]),
        *(
            (f"Boxes of {name}", counts)
            for name, counts in zip(data.class_names, _box_counts(data).tolist(), strict=True)
        ),
    ]
    width = max(len(title) for title, _ in rows)
    return "\n".join(f"{t:<{width}}" + "".join(f"{n:>8}" for n in row) for t, row in rows)


def _copies_across_splits(data: Dataset) -> list[Path]:
    """Only files of equal size are read."""
    by_size: dict[int, list[tuple[Split, Path]]] = defaultdict(list)
    for name in SPLITS:
        for photo in data.split(name):
            by_size[photo.path.stat().st_size].append((name, photo.path))
    copies = []
    for group in by_size.values():
        if len({name for name, _ in group}) == 1:
            continue
        first_split: dict[bytes, Split] = {}
        for name, path in group:
            if first_split.setdefault(hashlib.sha256(path.read_bytes()).digest(), name) != name:
                copies.append(path)
    return copies


def problems(data: Dataset) -> Iterator[str]:
    """A photo that cannot be opened is an error, since it would end a run half-way."""
    doubled, tiny = [], []
    for photo in data.train + data.valid:
        sides_px = (photo.boxes[:, 2:] - photo.boxes[:, :2]) * upright_size_px(photo.path)
        tiny += [photo.path] * int((sides_px.max(1) < _TINY_SIDE_PX).sum())
        doubled += [photo.path] * (len(photo.boxes) - len(np.unique(photo.boxes.round(3), axis=0)))
    remarks = data.remarks | {
        "photos are copies of one in an earlier split, which flatters scores": (
            _copies_across_splits(data)
        ),
        "boxes lie exactly on another": doubled,
        f"boxes are under {_TINY_SIDE_PX:g} px, and may be slips of the mouse": tiny,
    }
    for remark, paths in remarks.items():
        if paths:
            yield f"{len(paths)} {remark}. The first: {paths[0]}"
    for name, (train, valid, _) in zip(data.class_names, _box_counts(data), strict=True):
        if train < _FEW_BOXES:
            yield f"'{name}' has {train} training boxes, too few to learn it well."
        if train and not valid:
            yield f"'{name}' has no validation boxes, so its threshold cannot be tuned."
