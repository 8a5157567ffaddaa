"""Teaching the network what DINOv2 sees, which a few thousand labels cannot."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from casa_perception.network.network import CasaYolo, Features
from casa_perception.training.batches import Batch

_STRIDE_PX = 16
_OBJECT_WEIGHT = 4.0


class Imitation(nn.Module):
    """The loss of predicting the teacher's features from C4 and C5, and again from P4 and P5."""

    def __init__(self, network: CasaYolo, teacher_width: int) -> None:
        super().__init__()
        widths = *network.backbone.channels[2:], *network.architecture.widths[2:]
        self.readers = nn.ModuleList(nn.Conv2d(width, teacher_width, 1) for width in widths)

    def forward(self, features: Features, wanted: Tensor, batch: Batch) -> Tensor:
        """`wanted` is for the batch's first frames."""
        sources = *features.stages[-2:], *features.levels[-2:]
        c4, c5, p4, p5 = (
            read(source[: len(wanted)]) for read, source in zip(self.readers, sources, strict=True)
        )
        weights = 1 + (_OBJECT_WEIGHT - 1) * batch.box_mask(_STRIDE_PX)[: len(wanted), 0]
        losses = []
        for fine, coarse in ((c4, c5), (p4, p5)):
            guess = fine + functional.interpolate(coarse, scale_factor=2.0, mode="bilinear")
            likeness = functional.cosine_similarity(guess.float(), wanted)
            losses.append(((1 - likeness) * weights).sum() / weights.sum())
        return torch.stack(losses).mean()
