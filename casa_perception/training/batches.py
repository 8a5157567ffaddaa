"""The batch of each training step. It depends only on the seed and the step, so runs resume."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from casa_perception.datasets.photos import LabelledPhoto, read_bgr
from casa_perception.inference.resize import fitted_size, resize
from casa_perception.training.augmentation import View, augmented_view
from casa_perception.training.recipe import Recipe

_CACHED_BYTES = 1 << 30
FINISHING_FROM = 0.85
"""The share of a run after which whole frames come often."""


class Batch(NamedTuple):
    frames: Tensor
    boxes: Tensor
    class_ids: Tensor
    frame_ids: Tensor
    """Which frame each box belongs to."""


class Batches(Dataset[Batch]):
    def __init__(self, photos: Sequence[LabelledPhoto], recipe: Recipe) -> None:
        self._photos = photos
        self._recipe = recipe
        self._cache: dict[int, View] = {}
        # A crop shows only part of a crowded photo, so those are drawn more often.
        self._odds = np.cumsum([math.sqrt(1 + len(photo.boxes)) for photo in photos])
        self.steps_per_epoch = math.ceil(len(photos) / recipe.batch)

    def __len__(self) -> int:
        return self.steps_per_epoch * self._recipe.epochs

    def _view(self, index: int) -> View:
        if index in self._cache:
            return self._cache[index]
        photo, input_px = (
            self._photos[index],
            (self._recipe.input_height_px, self._recipe.input_width_px),
        )
        source = read_bgr(photo.path)
        image = resize(source, fitted_size(source, *input_px))[..., ::-1].copy()
        view = View(image, photo.boxes_px(image), photo.class_ids)
        if len(self._cache) * math.prod(input_px) * 3 < _CACHED_BYTES:
            self._cache[index] = view
        return view

    def __getitem__(self, step: int) -> Batch:
        recipe = self._recipe
        rng = np.random.default_rng([recipe.seed, step])
        height = width = recipe.crop_px
        # Crops hold more objects, but the gates pool over the frame and must see whole ones too.
        whole = step % (3 if step >= FINISHING_FROM * len(self) else 12) == 2
        if whole:
            height, width = recipe.input_height_px, recipe.input_width_px
        count = max(2, round(recipe.batch * recipe.crop_px**2 / (height * width)))

        def draw() -> View:
            return self._view(int(np.searchsorted(self._odds, rng.random() * self._odds[-1])))

        views = [
            augmented_view(rng, draw, height, width, mosaic=not whole and rng.random() < 0.6)
            for _ in range(count)
        ]
        return Batch(
            torch.from_numpy(np.stack([view.image for view in views])),
            torch.from_numpy(np.concatenate([view.boxes for view in views])).float(),
            torch.from_numpy(np.concatenate([view.class_ids for view in views])),
            torch.repeat_interleave(torch.tensor([len(view.boxes) for view in views])),
        )
