"""Consistent dual assignment: both branches rank cells by score^0.5 × IoU^6."""

from typing import NamedTuple

import torch
from torch import Tensor

from casa_perception.training.batches import Batch
from casa_perception.training.overlap import iou

# A smaller box may hold no cell's centre, so it claims the cells of a box this wide.
_MIN_CLAIM_PX = 8.0
# The objects that P2 to P5 may take. Levels that compete for an object each learn to report it.
_LEVEL_SIZES_PX = ((0, 12), (8, 56), (40, 128), (96, 1e9))
# A detail pathway sees too little to take more, and the backbone knows larger objects better.
_SIZES_WITH_DETAIL_PX = ((0, 0), (0, 36), (30, 128), (96, 1e9))


class Matches(NamedTuple):
    objects: Tensor
    cells: Tensor
    quality: Tensor
    """The score that each matched cell should give, from 0 to its object's best IoU."""


def candidate_cells(boxes: Tensor, grid: Tensor, has_detail: bool = False) -> tuple[Tensor, Tensor]:
    """Object and cell indices of the cells in each object, on the levels that suit its size."""
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    claims = halves.clamp(min=_MIN_CLAIM_PX / 2)
    inside = [
        (grid[:, axis] - centres[:, axis, None]).abs() <= claims[:, axis, None] for axis in (0, 1)
    ]
    objects, cells = (inside[0] & inside[1]).nonzero(as_tuple=True)
    sizes_px = 2 * halves.prod(1).sqrt()[objects]
    bands = grid.new_tensor(_SIZES_WITH_DETAIL_PX if has_detail else _LEVEL_SIZES_PX)
    smallest, largest = bands[grid[cells, 2].log2().long() - 2].T
    on_finest = (grid[cells, 2] == grid[0, 2]) & (not has_detail)
    suited = ((sizes_px >= smallest) | on_finest) & (sizes_px < largest)
    return objects[suited], cells[suited]


def _rank_in_group(groups: Tensor, merit: Tensor) -> Tensor:
    """0 for each group's best entry, 1 for its next, and so on."""
    order = merit.argsort(descending=True, stable=True)
    order = order[groups[order].argsort(stable=True)]
    ordered = groups[order]
    ranks = torch.arange(len(order), device=order.device) - torch.searchsorted(ordered, ordered)
    return torch.empty_like(ranks).scatter_(0, order, ranks)


@torch.no_grad()
def assign(
    batch: Batch, objects: Tensor, cells: Tensor, boxes: Tensor, scores: Tensor, top: int
) -> Matches:
    """Keep each object's `top` candidates, by their boxes and scores."""
    overlap = iou(boxes, batch.boxes[objects])
    alignment = scores.sqrt() * overlap.clamp(min=1e-3).pow(6)
    kept = (_rank_in_group(objects, alignment) < top).nonzero()[:, 0]
    # A cell that two objects want serves the one that it overlaps more.
    places = cells[kept] * len(batch.frames) + batch.frame_ids[objects[kept]]
    kept = kept[_rank_in_group(places, overlap[kept]) == 0]
    objects, alignment, overlap = objects[kept], alignment[kept], overlap[kept]

    def best(values: Tensor) -> Tensor:
        return values.new_zeros(len(batch.boxes)).scatter_reduce(0, objects, values, "amax")[
            objects
        ]

    return Matches(
        objects, cells[kept], alignment / best(alignment).clamp(min=1e-30) * best(overlap)
    )
