"""DINOv2's features: of each patch of a frame, and of each thing in it."""

import math
from typing import Protocol

import cv2
import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache

from casa_perception.errors import CasaError
from casa_perception.network.backbone import from_timm
from casa_perception.network.layers import normalised
from casa_perception.training.precision import quickest_dtype
from casa_perception.training.teacher import PLAIN_TEACHER

_PATCH_PX = 14
_PATCHES_PER_FRAME = 1024
_CROPS_PER_BATCH = 32


class Eye(Protocol):
    def patches(self, rgb: np.ndarray) -> np.ndarray:
        """Features of shape (rows, columns, width), in an even grid over the frame."""

    def crops(self, rgb: np.ndarray) -> np.ndarray:
        """A row of features for each of several square pictures."""


class Dino:
    def __init__(self) -> None:
        # Without a network, timm would try the hub for half a minute before it used its copy.
        cached = try_to_load_from_cache(f"timm/{PLAIN_TEACHER}", "model.safetensors")
        weights = {"file": cached} if isinstance(cached, str) else None
        try:
            model = from_timm(
                PLAIN_TEACHER, True, dynamic_img_size=True, pretrained_cfg_overlay=weights
            )
        except CasaError as error:
            raise CasaError(
                "Teaching needs DINOv2 small, which is not on this computer and could not be "
                f"downloaded. It is 88 MB, from https://huggingface.co/timm/{PLAIN_TEACHER}. "
                f"Go online once, or run `hf download timm/{PLAIN_TEACHER}` on another computer "
                "and copy its ~/.cache/huggingface to this one."
            ) from error
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._dtype = quickest_dtype(self._device)
        self._model = model.to(self._device, self._dtype).eval()

    @torch.no_grad()
    def _tokens(self, rgb: np.ndarray) -> np.ndarray:
        """For each picture, the token of the whole and then those of its patches."""
        pixels = normalised(torch.from_numpy(rgb).to(self._device)).to(self._dtype)
        return self._model.forward_features(pixels).float().cpu().numpy()  # type: ignore[operator]

    def patches(self, rgb: np.ndarray) -> np.ndarray:
        height, width = rgb.shape[:2]
        step_px = math.sqrt(height * width / _PATCHES_PER_FRAME)
        rows, columns = (max(1, round(side_px / step_px)) for side_px in (height, width))
        size_px = columns * _PATCH_PX, rows * _PATCH_PX
        scaled = cv2.resize(rgb, size_px, interpolation=cv2.INTER_AREA)
        return self._tokens(scaled[None])[0, 1:].reshape(rows, columns, -1)

    def crops(self, rgb: np.ndarray) -> np.ndarray:
        side = rgb.shape[1] // _PATCH_PX
        rows = []
        for first in range(0, len(rgb), _CROPS_PER_BATCH):
            tokens = self._tokens(rgb[first : first + _CROPS_PER_BATCH])
            middle = tokens[:, 1:].reshape(len(tokens), side, side, -1)[:, 1:-1, 1:-1]
            rows.append(np.c_[tokens[:, 0], middle.mean((1, 2))])
        return np.concatenate(rows)
