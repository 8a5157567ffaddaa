"""Overlap between boxes, given as x_min, y_min, x_max, y_max on the last axis."""

import torch
from torch import Tensor

_EPSILON = 1e-7


def iou(first: Tensor, second: Tensor) -> Tensor:
    low = torch.maximum(first[..., :2], second[..., :2])
    shared = (torch.minimum(first[..., 2:], second[..., 2:]) - low).clamp(min=0).prod(-1)
    areas = [(box[..., 2:] - box[..., :2]).clamp(min=0).prod(-1) for box in (first, second)]
    return shared / (areas[0] + areas[1] - shared + _EPSILON)


def siou_loss(predicted: Tensor, wanted: Tensor) -> Tensor:
    """Scylla-IoU: overlap, distance weighted by its angle to the axes, and shape."""
    sides = [(box[:, 2:] - box[:, :2]).clamp(min=_EPSILON) for box in (predicted, wanted)]
    offset = (wanted[:, :2] + wanted[:, 2:] - predicted[:, :2] - predicted[:, 2:]) / 2
    hull = torch.maximum(predicted[:, 2:], wanted[:, 2:]) - torch.minimum(
        predicted[:, :2], wanted[:, :2]
    )
    # The paper's angle cost, 1 - 2 sin²(angle - π/4), is sin(2 angle).
    angle_cost = 2 * offset.prod(1).abs() / (offset.square().sum(1) + 1e-4)
    distance_cost = (1 - torch.exp((angle_cost[:, None] - 2) * (offset / hull).square())).sum(1)
    mismatch = (sides[0] - sides[1]).abs() / torch.maximum(*sides)
    shape_cost = (1 - torch.exp(-mismatch)).pow(4).sum(1)
    return 1 - iou(predicted, wanted) + (distance_cost + shape_cost) / 2
