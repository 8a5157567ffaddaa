"""One branch of POD-YOLO's dual-assignment head."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from casa_perception.model.layers import conv3x3
from casa_perception.model.max_filter import MaxFilter
from casa_perception.model.sizes import Architecture

DISTANCE_BINS = 12
"""The one-to-many branch gives each side's distance as a distribution over this many strides."""
_RARE_OBJECT_LOGIT = -6.0


def _as_cells(maps: Sequence[Tensor]) -> Tensor:
    return torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], dim=1)


class Branch(nn.Module):
    """Per cell: the distances to the box's four sides, then a logit per class."""

    def __init__(self, architecture: Architecture, class_count: int, one_to_one: bool) -> None:
        super().__init__()
        self.box_channels = 4 if one_to_one else 4 * DISTANCE_BINS
        self.max_filter = MaxFilter(len(architecture.widths)) if one_to_one else None
        self.towers = nn.ModuleList(
            nn.Sequential(*(conv3x3(width, width, architecture.separable) for _ in range(depth)))
            for width, depth in zip(architecture.widths, architecture.head_depths, strict=True)
        )
        bias = torch.tensor([1.5] * self.box_channels + [_RARE_OBJECT_LOGIT] * class_count)
        self.predictors = nn.ModuleList()
        for width in architecture.widths:
            predictor = nn.Conv2d(width, len(bias), 1)
            nn.init.normal_(predictor.weight, std=0.02)
            predictor.bias = nn.Parameter(bias.clone())
            self.predictors.append(predictor)

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        """Shape (batch, cells, channels), with P2's cells first, row by row."""
        boxes, logits, split = [], [], self.box_channels
        for tower, predictor, level in zip(self.towers, self.predictors, levels, strict=True):
            # Two halves of one layer: splitting its output instead costs a slow copy in flight.
            features, (weight, bias) = tower(level), predictor.parameters()
            boxes.append(functional.conv2d(features, weight[:split], bias[:split]))
            logits.append(functional.conv2d(features, weight[split:], bias[split:]))
        if self.max_filter is not None:
            logits = self.max_filter(logits)
        return torch.cat([_as_cells(boxes), _as_cells(logits)], dim=2)
