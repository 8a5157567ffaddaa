"""SAM 2, which turns the box round an animal into its outline."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

from casa_perception.errors import CasaError
from casa_perception.training.precision import quickest_dtype

_MODEL = "facebook/sam2.1-hiera-tiny"
# It was made for 1024 px, which is slow on a CPU. Four crops on one sheet get far better outlines
# than each does alone at the same size, in the same time.
_INPUT_PX, _TILE_PX = 448, 224
_TILE_CORNERS_PX = ((0, 0), (_TILE_PX, 0), (0, _TILE_PX), (_TILE_PX, _TILE_PX))
CROPS_AT_ONCE = len(_TILE_CORNERS_PX)
_MEAN, _SPREAD = np.array([123.675, 116.28, 103.53]), np.array([58.395, 57.12, 57.375])


class Crop(NamedTuple):
    rgb: np.ndarray
    box_px: np.ndarray


class Outline(NamedTuple):
    mask: np.ndarray
    confidence: float
    """The overlap with the true outline that SAM 2 expects."""


class Segmenter:
    def __init__(self) -> None:
        try:
            from transformers import Sam2Config, Sam2Model

            config: Any = Sam2Config.from_pretrained(_MODEL)
            config.prompt_encoder_config.image_size = _INPUT_PX
            config.vision_config.backbone_feature_sizes = [[_INPUT_PX // s] * 2 for s in (4, 8, 16)]
            # Otherwise it wants another package, to download compiled kernels with.
            model = Sam2Model.from_pretrained(_MODEL, config=config, use_kernels=False)
        except (ImportError, OSError) as error:
            raise CasaError(
                f"Cannot load {_MODEL}. Install transformers, and go online once. "
                f"The cause: {error}"
            ) from error
        self._dtype = quickest_dtype(torch.device("cpu"))
        self._model = model.to(self._dtype).eval()

    @torch.no_grad()
    def outlines(self, crops: Sequence[Crop]) -> list[Outline]:
        """For up to `CROPS_AT_ONCE` crops."""
        sheet, boxes, places = np.zeros((_INPUT_PX, _INPUT_PX, 3), np.uint8), [], []
        for (rgb, box_px), (left, top) in zip(crops, _TILE_CORNERS_PX, strict=False):
            places.append(np.s_[top : top + _TILE_PX, left : left + _TILE_PX])
            sheet[places[-1]] = cv2.resize(rgb, (_TILE_PX, _TILE_PX), interpolation=cv2.INTER_AREA)
            boxes.append(box_px * _TILE_PX / np.tile(rgb.shape[1::-1], 2) + (left, top, left, top))
        pixels = torch.from_numpy((sheet - _MEAN) / _SPREAD).permute(2, 0, 1)
        answer = self._model(
            pixel_values=pixels[None].to(self._dtype),
            input_boxes=torch.from_numpy(np.array(boxes, np.float32))[None],
        )
        found = []
        for index, (crop, place) in enumerate(zip(crops, places, strict=True)):
            confidence, best = answer.iou_scores[0, index].max(0)
            logits = cv2.resize(answer.pred_masks[0, index, best].float().numpy(), sheet.shape[:2])
            mask = cv2.resize(logits[place], crop.rgb.shape[1::-1]) > 0
            found.append(Outline(mask, float(confidence)))
        return found
