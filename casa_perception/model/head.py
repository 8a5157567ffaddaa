"""One branch of POD-YOLO's dual-assignment head."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from casa_perception.model.layers import conv3x3
from casa_perception.model.sizes import Architecture

DISTANCE_BINS = 12
"""The one-to-many branch gives each side's distance as a distribution over this many strides."""
_RARE_OBJECT_LOGIT = -6.0


class Branch(nn.Module):
    """Per cell: `box_channels` numbers for the box, then a logit per class."""

    def __init__(self, architecture: Architecture, class_count: int, box_channels: int) -> None:
        super().__init__()
        self.box_channels = box_channels
        self.towers = nn.ModuleList(
            nn.Sequential(*(conv3x3(width, width, architecture.separable) for _ in range(depth)))
            for width, depth in zip(architecture.widths, architecture.head_depths, strict=True)
        )
        bias = torch.tensor([1.5] * box_channels + [_RARE_OBJECT_LOGIT] * class_count)
        self.predictors = nn.ModuleList()
        for width in architecture.widths:
            predictor = nn.Conv2d(width, len(bias), 1)
            nn.init.normal_(predictor.weight, std=0.02)
            predictor.bias = nn.Parameter(bias.clone())
            self.predictors.append(predictor)

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        """Shape (batch, cells, channels), with P2's cells first, row by row."""
        return torch.cat(
            [
                predictor(tower(level)).permute(0, 2, 3, 1).flatten(1, 2)
                for tower, predictor, level in zip(
                    self.towers, self.predictors, levels, strict=True
                )
            ],
            dim=1,
        )
