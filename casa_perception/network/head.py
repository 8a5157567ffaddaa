"""One branch of POD-YOLO's dual-assignment head."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from casa_perception.network.layers import conv3x3
from casa_perception.network.max_filter import ALL_LEVELS, MaxFilter
from casa_perception.network.sizes import Architecture

DISTANCE_BINS = 12
"""The one-to-many branch gives each side's distance as a distribution over this many strides."""
_RARE_OBJECT_LOGIT = -5.0


def as_cells(maps: Sequence[Tensor]) -> Tensor:
    """Shape (batch, cells, channels), with the finest level's cells first, row by row."""
    return torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], dim=1)


class Cells(NamedTuple):
    """Both have the shape (batch, cells, channels)."""

    boxes: Tensor
    logits: Tensor


class Branch(nn.Module):
    """Per cell: the distances to the box's four sides, then the logit that there is an object."""

    def __init__(self, architecture: Architecture, one_to_one: bool) -> None:
        super().__init__()
        self.box_channels = 4 if one_to_one else 4 * DISTANCE_BINS
        first = 0 if architecture.hfpn else 1
        widths, depths = architecture.widths[first:], architecture.head_depths[first:]
        self.max_filter = MaxFilter(len(widths)) if one_to_one else None
        self.towers = nn.ModuleList(
            nn.Sequential(*(conv3x3(width, width, architecture.separable) for _ in range(depth)))
            for width, depth in zip(widths, depths, strict=True)
        )
        bias = torch.tensor([1.5] * self.box_channels + [_RARE_OBJECT_LOGIT])
        self.predictors = nn.ModuleList()
        for width in widths:
            predictor = nn.Conv2d(width, len(bias), 1)
            nn.init.normal_(predictor.weight, std=0.02)
            predictor.bias = nn.Parameter(bias.clone())
            self.predictors.append(predictor)
        # A detail pathway takes a large animal's leg or spot for a small animal. P4 knows better.
        self.context = nn.Conv2d(widths[1], 1, 1, bias=False) if architecture.detail else None
        if self.context:
            nn.init.zeros_(self.context.weight)

    def forward(self, levels: Sequence[Tensor], which: slice = ALL_LEVELS) -> Cells:
        """`which` says which of the branch's levels these are."""
        boxes, logits, split = [], [], self.box_channels
        towers, predictors = list(self.towers)[which], list(self.predictors)[which]
        for tower, predictor, level in zip(towers, predictors, levels, strict=True):
            # Two halves of one layer: splitting its output instead costs a slow copy in flight.
            features, (weight, bias) = tower(level), predictor.parameters()
            boxes.append(functional.conv2d(features, weight[:split], bias[:split]))
            logits.append(functional.conv2d(features, weight[split:], bias[split:]))
        if self.context and which == ALL_LEVELS:
            context = functional.conv2d(levels[1], self.context.weight)
            logits[0] = logits[0] + functional.interpolate(context, scale_factor=2.0)
        if self.max_filter is not None:
            logits = self.max_filter(logits, which)
        return Cells(as_cells(boxes), as_cells(logits))
