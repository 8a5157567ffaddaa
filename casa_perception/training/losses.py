"""The detection loss of both branches (CASA-YOLO, eq. 17; POD-YOLO's LMR)."""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import complete_box_iou_loss, sigmoid_focal_loss

from casa_perception.inference.cells import cell_grid
from casa_perception.model.head import DISTANCE_BINS
from casa_perception.model.network import Predictions
from casa_perception.training.assignment import assign, candidate_cells
from casa_perception.training.batches import Batch
from casa_perception.training.edge_loss import edge_loss
from casa_perception.training.overlap import siou_loss

_BOX_WEIGHT, _CLASS_WEIGHT, _DISTANCE_WEIGHT, _EDGE_WEIGHT = 2.5, 1.0, 0.5, 0.1
_EDGE_LOSS_ENDS_AT = 2 / 3


def varifocal_loss(logits: Tensor, quality: Tensor) -> Tensor:
    weights = torch.where(quality > 0, quality, 0.75 * logits.detach().sigmoid().square())
    return functional.binary_cross_entropy_with_logits(logits, quality, weights, reduction="sum")


def _focal_loss(logits: Tensor, quality: Tensor) -> Tensor:
    return sigmoid_focal_loss(logits, quality, alpha=-1, gamma=1.5, reduction="sum")


def _distribution_focal_loss(bins: Tensor, distances: Tensor) -> Tensor:
    """Cross-entropy against the two bins on either side of each true distance."""
    steps = torch.arange(DISTANCE_BINS, device=bins.device)
    shares = (1 - (distances.clamp(0, DISTANCE_BINS - 1)[..., None] - steps).abs()).clamp(min=0)
    return -(shares * bins.unflatten(1, (4, DISTANCE_BINS)).log_softmax(2)).sum(2).mean(1)


def _boxes(box_channels: Tensor, cells: Tensor) -> Tensor:
    distances = box_channels
    if box_channels.shape[1] > 4:
        shares = box_channels.unflatten(1, (4, DISTANCE_BINS)).softmax(2)
        distances = shares @ torch.arange(DISTANCE_BINS).to(shares)
    reach = distances * cells[:, 2:]
    return torch.cat([cells[:, :2] - reach[:, :2], cells[:, :2] + reach[:, 2:]], dim=1)


def _branch_loss(
    output: Tensor, batch: Batch, grid: Tensor, candidates: tuple[Tensor, Tensor], top: int, family: str
) -> Tensor:
    split = 4 * DISTANCE_BINS if top > 1 else 4
    objects, cells = candidates
    rows = output.detach()[batch.frame_ids[objects], cells]
    scores = rows.gather(1, split + batch.class_ids[objects, None])[:, 0].sigmoid()
    objects, cells, quality = assign(
        batch, objects, cells, _boxes(rows[:, :split], grid[cells]), scores, top
    )
    frames, wanted, matched = batch.frame_ids[objects], batch.boxes[objects], grid[cells]
    logits, box_channels = output[..., split:], output[frames, cells, :split]
    wanted_scores = torch.zeros_like(logits).index_put((frames, cells, batch.class_ids[objects]), quality)
    class_loss, box_loss = (
        (varifocal_loss, siou_loss) if family == "casa" else (_focal_loss, complete_box_iou_loss)
    )
    distances = torch.cat([matched[:, :2] - wanted[:, :2], wanted[:, 2:] - matched[:, :2]], dim=1)
    distances = distances / matched[:, 2:]
    distance_loss = (
        _distribution_focal_loss(box_channels, distances)
        if top > 1
        else (box_channels - distances).abs().mean(1)
    )
    placing = _BOX_WEIGHT * box_loss(_boxes(box_channels, matched), wanted)
    placing = placing + _DISTANCE_WEIGHT * distance_loss
    total = _CLASS_WEIGHT * class_loss(logits, wanted_scores) + (placing * quality).sum()
    return total / quality.sum().clamp(min=1)


def total_loss(predictions: Predictions, batch: Batch, progress: float, family: str) -> Tensor:
    """`progress` runs from 0 to 1, and moves the weight to the branch that flies."""
    grid = torch.from_numpy(cell_grid(*batch.frames.shape[1:3])).to(batch.boxes.device)
    candidates = candidate_cells(batch.boxes, grid)
    many = _branch_loss(predictions.one_to_many, batch, grid, candidates, 10, family)
    one = _branch_loss(predictions.one_to_one, batch, grid, candidates, 1, family)
    one_share = 0.3 + 0.55 * progress
    loss = (1 - one_share) * many + one_share * one
    edge_weight = _EDGE_WEIGHT * (1 - progress / _EDGE_LOSS_ENDS_AT)
    if edge_weight > 0 and predictions.edges:
        loss = loss + edge_weight * edge_loss(predictions.edges, batch)
    return loss
