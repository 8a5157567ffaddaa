"""Teaching the network what DINOv2 sees, which a few thousand labels cannot."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from casa_perception.network.network import CasaYolo, Features
from casa_perception.training.batches import Batch
from casa_perception.training.box_features import FEATURE_COUNT

_STRIDE_PX = 16
_OBJECT_WEIGHT = 4.0
_P3_STRIDE_PX, _LONGEST_ON_P3_PX = 8, 56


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


class BoxImitation(nn.Module):
    """The loss of predicting each small object's stored features from P3 at its centre."""

    def __init__(self, network: CasaYolo) -> None:
        super().__init__()
        self.reader = nn.Linear(network.architecture.widths[1], FEATURE_COUNT)

    def forward(self, p3: Tensor, batch: Batch) -> Tensor:
        longest_px = (batch.boxes[:, 2:] - batch.boxes[:, :2]).amax(1)
        taught = batch.box_features.any(1) & (longest_px < _LONGEST_ON_P3_PX)
        boxes = batch.boxes[taught]
        columns, rows = ((boxes[:, :2] + boxes[:, 2:]) / 2 / _P3_STRIDE_PX).long().T
        guess = self.reader(p3.permute(0, 2, 3, 1)[batch.frame_ids[taught], rows, columns].float())
        likeness = functional.cosine_similarity(guess, batch.box_features[taught].float())
        return (1 - likeness).sum() / max(len(likeness), 1)
