"""Who a network learns from, beside its labels: DINOv2 as it comes, or a trained detector."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from casa_perception.errors import CasaError
from casa_perception.network.layers import normalised
from casa_perception.network.network import CasaYolo, Predictions
from casa_perception.network.transformer import TransformerBackbone
from casa_perception.training.checkpoint import load_checkpoint, load_network
from casa_perception.training.precision import quickest_dtype

PLAIN_TEACHER = "vit_small_patch14_dinov2.lvd142m"


class Lesson(NamedTuple):
    features: Tensor
    """One for each cell of P4, with what all cells have in common taken out."""
    answers: Predictions | None
    """A detector's, on P4 and P5."""


def check_teacher(checkpoint: Path, class_names: tuple[str, ...]) -> None:
    info = load_checkpoint(checkpoint)[0]
    if not info.architecture.detail:
        raise CasaError(f"{checkpoint} cannot teach. Train one with the size `teacher`.")
    if info.class_names != class_names:
        raise CasaError(
            f"{checkpoint} knows {', '.join(info.class_names)}. A teacher needs the run's "
            f"classes, in their order: {', '.join(class_names)}."
        )


class Teacher:
    """Not a module, so that it is never saved, averaged or trained."""

    def __init__(self, device: torch.device, checkpoint: str | None) -> None:
        self._model: nn.Module
        if checkpoint:
            self._model = load_network(Path(checkpoint))[1]
            backbone = self._model.backbone
        else:
            self._model = backbone = TransformerBackbone(PLAIN_TEACHER, pretrained=True)
        backbone.to(quickest_dtype(device))
        self._model.to(device).eval()
        self.width = backbone.channels[2]

    @torch.no_grad()
    def lesson(self, frames: Tensor) -> Lesson:
        answers = self._model(frames, "backbone") if isinstance(self._model, CasaYolo) else None
        stages = answers.features.stages if answers else self._model(normalised(frames))
        c4 = stages[-2].float()
        return Lesson(c4 - c4.mean((0, 2, 3), keepdim=True), answers)
