"""A teacher's features of single objects, which a data set may keep beside its labels.

The teacher saw each object once and large, so it costs nothing in a step, however small or blurred
the object is there.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import softmax

from casa_perception.datasets.photos import LabelledPhoto
from casa_perception.errors import CasaError

FEATURE_COUNT = 64
_FITTED_BOXES = 20_000
_TEACHER_SHARE, _SHARPNESS = 0.7, 6.0


def features_path(photo: Path) -> Path:
    """It has a row for each box. A row of zeros says nothing."""
    return photo.parent.parent / "features" / f"{photo.stem}.npy"


def _read(photo: LabelledPhoto) -> np.ndarray:
    path, shape = features_path(photo.path), (len(photo.boxes), FEATURE_COUNT)
    features = np.load(path) if path.is_file() else np.zeros(shape, np.float16)
    if features.shape != shape:
        raise CasaError(f"{path} needs {FEATURE_COUNT} features for each of {shape[0]} boxes.")
    return features


class BoxFeatures:
    """A table of classes and features. A view carries a box's row in place of its class.

    The first rows are the classes themselves, so a box that has only a class needs no row.
    """

    def __init__(self, photos: Sequence[LabelledPhoto], class_count: int) -> None:
        self._first_rows = np.cumsum([class_count, *(len(photo.boxes) for photo in photos)])
        self.class_ids = np.concatenate([np.arange(class_count), *(p.class_ids for p in photos)])
        nothing = np.zeros((class_count, FEATURE_COUNT), np.float16)
        self.features = np.concatenate([nothing, *map(_read, photos)])
        if not self.features.any():
            raise CasaError("`box_teacher_weight` needs a data set with a `features` folder.")
        self._one_hot = np.eye(class_count, dtype=np.float32)
        known = np.flatnonzero(self.features.any(1))[:_FITTED_BOXES]
        inputs = np.c_[self.features[known].astype(np.float32), np.ones(len(known))]
        wanted = self._one_hot[self.class_ids[known]]
        self._classifier = np.linalg.lstsq(inputs, wanted, rcond=None)[0][:-1]

    def class_shares(self, rows: np.ndarray) -> np.ndarray:
        """Each label, softened by a linear classifier's opinion of the teacher's features."""
        features, labelled = self.features[rows], self._one_hot[self.class_ids[rows]]
        opinions = softmax(_SHARPNESS * features @ self._classifier, axis=1)
        trust = _TEACHER_SHARE * features.any(1, keepdims=True)
        return np.asarray((1 - trust) * labelled + trust * opinions, np.float32)

    def rows_of(self, photo_index: int) -> np.ndarray:
        return np.arange(*self._first_rows[photo_index : photo_index + 2])
