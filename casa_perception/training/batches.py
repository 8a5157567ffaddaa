"""The batch of each training step. It depends only on the seed and the step, so runs resume."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from casa_perception.datasets.mixing import draw_odds
from casa_perception.datasets.photos import LabelledPhoto, read_bgr
from casa_perception.inference.resize import fitted_size, resize
from casa_perception.training.augmentation import augmented_view
from casa_perception.training.box_features import BoxFeatures
from casa_perception.training.cut_outs import CutOuts
from casa_perception.training.geometry import Geometry, enough_epochs
from casa_perception.training.recipe import Recipe
from casa_perception.training.views import Source, View

_CACHED_BYTES = 3 << 30


class Batch(NamedTuple):
    frames: Tensor
    boxes: Tensor
    class_ids: Tensor
    frame_ids: Tensor
    """Which frame each box belongs to."""
    box_features: Tensor = torch.zeros(0)
    class_shares: Tensor = torch.zeros(0)
    """These two are a teacher's, and are empty without one."""

    def box_mask(self, stride_px: int) -> Tensor:
        """Of shape (frames, 1, rows, columns): 1 in the cells that a box touches, else 0."""
        count, height, width, _ = self.frames.shape
        first, last = (self.boxes / stride_px).floor().T[..., None].chunk(2)
        columns, rows = (
            torch.arange(side_px // stride_px, device=self.boxes.device)
            for side_px in (width, height)
        )
        across = ((columns >= first[0]) & (columns <= last[0])).float()
        down = ((rows >= first[1]) & (rows <= last[1])).float()
        mask = across.new_zeros(count, len(rows), len(columns))
        mask.index_add_(0, self.frame_ids, down[:, :, None] * across[:, None])
        return mask.clamp(max=1)[:, None]


class Batches(Dataset[Batch]):
    """Where several processes train together, this is the part of the one called `rank`."""

    def __init__(
        self,
        photos: Sequence[LabelledPhoto],
        recipe: Recipe,
        geometry: Geometry,
        rank: int = 0,
        process_count: int = 1,
        taught: BoxFeatures | None = None,
    ) -> None:
        self._photos, self._recipe, self._geometry = photos, recipe, geometry
        self._rank, self._process_count = rank, process_count
        self._cache: dict[int, Source] = {}
        self._cached_bytes = 0
        self._odds = np.cumsum(draw_odds(photos, recipe.background_share, recipe.set_shares))
        self._taught = taught
        self._plants = CutOuts(photos, self._source) if recipe.paste_share else None
        self.steps_per_epoch = geometry.steps_per_epoch(len(photos), recipe.batch)
        self.epochs = recipe.epochs or enough_epochs(self.steps_per_epoch)

    def __len__(self) -> int:
        return self.steps_per_epoch * self.epochs

    def is_finishing(self, step: int) -> bool:
        return step >= (1 - self._recipe.finishing_share) * len(self)

    def _source(self, index: int) -> Source:
        if index in self._cache:
            return self._cache[index]
        photo, tile_zoom = self._photos[index], self._geometry.tile_zoom
        pixels = read_bgr(photo.path)
        room_px = np.multiply(pixels.shape[:2], tile_zoom) if tile_zoom else self._geometry.input_px
        seen_width_px = fitted_size(pixels, *room_px)[0]
        closest_px = fitted_size(pixels, *np.multiply(room_px, self._recipe.zoom_range[1]))
        if closest_px[0] < pixels.shape[1]:
            pixels = resize(pixels, closest_px)
        image = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
        labels = self._taught.rows_of(index) if self._taught else photo.class_ids
        view = View(image, photo.boxes_px(image), labels)
        source = Source(view, seen_width_px / image.shape[1])
        if self._cached_bytes < _CACHED_BYTES:
            self._cache[index] = source
            self._cached_bytes += image.nbytes
        return source

    def __getitem__(self, step: int) -> Batch:
        recipe, input_px = self._recipe, self._geometry.input_px
        rng = np.random.default_rng([recipe.seed, step, self._rank])
        # Crops hold more objects, but the gates pool over the frame and must see whole ones too.
        whole = step % (3 if self.is_finishing(step) else 12) == 2
        crop_px = min(recipe.crop_px, max(input_px))
        zoom = (0.75, 1, 1.25)[step // 3 % 3] if recipe.multi_scale else 1
        size_px = input_px if whole else (max(2, round(zoom * crop_px / 32)) * 32,) * 2
        count = max(2, round(recipe.batch * crop_px**2 / math.prod(size_px) / self._process_count))

        def any_photo() -> Source:
            return self._source(int(np.searchsorted(self._odds, rng.random() * self._odds[-1])))

        draw = any_photo
        if self._geometry.tile_zoom:
            # Large photos outgrow the cache and are slow to decode, so each gives many crops.
            few = [any_photo() for _ in range(1 + int(3 * count / self._geometry.views_per_photo))]

            def draw() -> Source:
                return few[rng.integers(len(few))]

        mosaic_share = recipe.frame_mosaic_share if whole else recipe.mosaic_share
        views = [
            augmented_view(rng, draw, self._plants, size_px, recipe, rng.random() < mosaic_share)
            for _ in range(count)
        ]
        labels = np.concatenate([view.class_ids for view in views])
        batch = Batch(
            torch.from_numpy(np.stack([view.image for view in views])),
            torch.from_numpy(np.concatenate([view.boxes for view in views])).float(),
            torch.from_numpy(self._taught.class_ids[labels] if self._taught else labels),
            torch.repeat_interleave(torch.tensor([len(view.boxes) for view in views])),
        )
        if self._taught:
            return batch._replace(
                box_features=torch.from_numpy(self._taught.features[labels]),
                class_shares=torch.from_numpy(self._taught.class_shares(labels)),
            )
        return batch
