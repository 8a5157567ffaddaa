"""The detection loss of both branches (CASA-YOLO, eq. 17; POD-YOLO's LMR)."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import complete_box_iou_loss, sigmoid_focal_loss

from casa_perception.inference.cells import cell_grid
from casa_perception.network.head import DISTANCE_BINS, Cells
from casa_perception.network.network import Predictions
from casa_perception.training.assignment import Matches, assign, candidate_cells
from casa_perception.training.batches import Batch
from casa_perception.training.edge_loss import edge_loss
from casa_perception.training.overlap import siou_loss
from casa_perception.training.recipe import Recipe

_DISTANCE_SHARE = 0.2
"""The weight of the distances' loss beside that of the overlap."""
_EDGE_LOSS_ENDS_AT = 2 / 3
_LEAST_TAUGHT_SCORE = 0.03
_TEMPERATURE = 2.0
"""A teacher's classes and distances are softened by this, so that its second thoughts count."""


def varifocal_loss(logits: Tensor, quality: Tensor) -> Tensor:
    weights = torch.where(quality > 0, quality, 0.75 * logits.detach().sigmoid().square())
    return functional.binary_cross_entropy_with_logits(logits, quality, weights, reduction="sum")


def _focal_loss(logits: Tensor, quality: Tensor) -> Tensor:
    return sigmoid_focal_loss(logits, quality, alpha=-1, gamma=1.5, reduction="sum")


def _cross_entropy(logits: Tensor, quality: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, quality, reduction="sum")


_Loss = Callable[[Tensor, Tensor], Tensor]
_FAMILIES: dict[str, tuple[_Loss, _Loss]] = {
    "casa": (varifocal_loss, siou_loss),
    "plain": (_cross_entropy, siou_loss),
    "pod": (_focal_loss, complete_box_iou_loss),
}


def _distribution_focal_loss(bins: Tensor, distances: Tensor) -> Tensor:
    """Cross-entropy against the two bins on either side of each true distance."""
    steps = torch.arange(DISTANCE_BINS, device=bins.device)
    shares = (1 - (distances.clamp(0, DISTANCE_BINS - 1)[..., None] - steps).abs()).clamp(min=0)
    return -(shares * bins.unflatten(1, (4, DISTANCE_BINS)).log_softmax(2)).sum(2).mean(1)


def boxes_of(box_channels: Tensor, cells: Tensor) -> Tensor:
    distances = box_channels
    if box_channels.shape[1] > 4:
        shares = box_channels.unflatten(1, (4, DISTANCE_BINS)).softmax(2)
        distances = shares @ torch.arange(DISTANCE_BINS).to(shares)
    reach = distances * cells[:, 2:]
    return torch.cat([cells[:, :2] - reach[:, :2], cells[:, :2] + reach[:, 2:]], dim=1)


def _matches(
    output: Cells, batch: Batch, grid: Tensor, candidates: tuple[Tensor, Tensor], top: int
) -> Matches:
    objects, cells = candidates
    channels, logits = (part.detach()[batch.frame_ids[objects], cells].float() for part in output)
    return assign(
        batch, objects, cells, boxes_of(channels, grid[cells]), logits[:, 0].sigmoid(), top
    )


def _score_loss(logits: Tensor, batch: Batch, matches: Matches, loss: _Loss) -> Tensor:
    objects, cells, quality = matches
    logits = logits[..., 0].float()
    wanted = torch.zeros_like(logits).index_put((batch.frame_ids[objects], cells), quality)
    return loss(logits, wanted) / quality.sum().clamp(min=1)


def _class_loss(logits: Tensor, batch: Batch, matches: Matches) -> Tensor:
    objects, cells, _ = matches
    rows = logits[batch.frame_ids[objects], cells].float()
    wanted = (batch.class_shares if len(batch.class_shares) else batch.class_ids)[objects]
    total = functional.cross_entropy(rows, wanted, reduction="sum", label_smoothing=0.02)
    return total / max(len(rows), 1)


def _box_loss(
    channels: Tensor, batch: Batch, grid: Tensor, matches: Matches, loss: _Loss
) -> Tensor:
    objects, cells, quality = matches
    predicted, wanted, matched = (
        channels[batch.frame_ids[objects], cells].float(),
        batch.boxes[objects],
        grid[cells],
    )
    distances = torch.cat([matched[:, :2] - wanted[:, :2], wanted[:, 2:] - matched[:, :2]], dim=1)
    distances = distances / matched[:, 2:]
    if predicted.shape[1] > 4:
        distance_loss = _distribution_focal_loss(predicted, distances)
    else:
        distance_loss = (predicted - distances).abs().mean(1)
    each = loss(boxes_of(predicted, matched), wanted) + _DISTANCE_SHARE * distance_loss
    return (each * quality).sum() / quality.sum().clamp(min=1)


def grid_of(batch: Batch, strides_px: tuple[int, ...]) -> Tensor:
    grid = cell_grid(*batch.frames.shape[1:3])
    return torch.from_numpy(grid[np.isin(grid[:, 2], strides_px)]).to(batch.boxes.device)


def total_loss(predictions: Predictions, batch: Batch, progress: float, recipe: Recipe) -> Tensor:
    """`progress` runs from 0 to 1, and moves the weight to the branch that flies."""
    score_loss, box_loss = _FAMILIES[recipe.losses]
    many, one = predictions.one_to_many, predictions.one_to_one
    grid = grid_of(batch, predictions.strides_px)
    candidates = candidate_cells(batch.boxes, grid, predictions.has_detail)
    crowd = _matches(many, batch, grid, candidates, 10)
    winners = _matches(one, batch, grid, candidates, 1)
    many_loss = _score_loss(many.logits, batch, crowd, score_loss)
    many_loss += recipe.box_weight * _box_loss(many.boxes, batch, grid, crowd, box_loss)
    # A focal weight would make a second, weaker box nearly free.
    one_loss = _score_loss(one.logits, batch, winners, _cross_entropy)
    # Any cell of the crowd may win next time, so all of them learn the box and the class.
    for matches in (winners, crowd):
        one_loss += recipe.box_weight * _box_loss(one.boxes, batch, grid, matches, box_loss) / 2
    one_share = 0.15 + 0.5 * progress
    loss = (1 - one_share) * many_loss + one_share * one_loss
    if predictions.class_logits is not None:
        loss = loss + recipe.class_weight * _class_loss(predictions.class_logits, batch, crowd)
    edge_weight = recipe.edge_weight * (1 - progress / _EDGE_LOSS_ENDS_AT)
    if edge_weight > 0 and predictions.features.edges:
        loss = loss + edge_weight * edge_loss(predictions.features.edges, batch)
    return loss


def _divergence(logits: Tensor, wanted: Tensor) -> Tensor:
    """Between two distributions along the last axis."""
    own, taught = ((part / _TEMPERATURE).log_softmax(-1) for part in (logits, wanted))
    return _TEMPERATURE**2 * (taught.exp() * (taught - own)).sum(-1)


def answer_loss(own: Predictions, taught: Predictions, batch: Batch, recipe: Recipe) -> Tensor:
    """How far scores, boxes and classes are from a teacher's, on the first frames' P4 and P5.

    The one-to-one scores are left out, since each network chooses which of an object's cells wins.
    """
    scores = taught.one_to_many.logits[..., 0].float().sigmoid()
    frame_count, cell_count = scores.shape
    logits = own.one_to_many.logits[:frame_count, -cell_count:, 0].float()
    frames, cells = (scores > _LEAST_TAUGHT_SCORE).nonzero(as_tuple=True)

    def rows(output: Tensor) -> Tensor:
        return output[frames, cells - cell_count].float()

    grid = grid_of(batch, taught.strides_px)[cells]
    bins, wanted_bins = rows(own.one_to_many.boxes), rows(taught.one_to_many.boxes)
    by_side = (part.unflatten(1, (4, DISTANCE_BINS)) for part in (bins, wanted_bins))
    each = _DISTANCE_SHARE * _divergence(*by_side).mean(1)
    for channels in (bins, rows(own.one_to_one.boxes)):
        each = each + siou_loss(boxes_of(channels, grid), boxes_of(wanted_bins, grid)) / 2
    each = recipe.box_weight * each
    if own.class_logits is not None and taught.class_logits is not None:
        classes = _divergence(rows(own.class_logits), rows(taught.class_logits))
        each = each + recipe.class_weight * classes
    total = _cross_entropy(logits, scores) + (each * scores[frames, cells]).sum()
    return total / scores.sum().clamp(min=1)
