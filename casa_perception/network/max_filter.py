"""Lateral inhibition for the one-to-one branch.

Each level's tower is small and sees nothing of the other levels, so alone it cannot tell whether
a neighbouring cell is already reporting the same object.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

ALL_LEVELS = slice(None)


class MaxFilter(nn.Module):
    """Lowers a cell's logit by a learnt multiple of how far it trails its strongest neighbour."""

    def __init__(self, level_count: int) -> None:
        super().__init__()
        self.log_gains = nn.Parameter(torch.full((level_count,), 1.3))

    def forward(self, logits: list[Tensor], which: slice = ALL_LEVELS) -> list[Tensor]:
        filtered, log_gains = [], self.log_gains[which]
        for index, level in enumerate(logits):
            rivals = level
            if index > 0:
                rivals = torch.maximum(rivals, functional.max_pool2d(logits[index - 1], 2))
            if index + 1 < len(logits):
                rivals = torch.maximum(
                    rivals, functional.interpolate(logits[index + 1], scale_factor=2.0)
                )
            lead = functional.max_pool2d(rivals, 3, 1, 1) - level
            filtered.append(level - log_gains[index].exp() * lead)
        return filtered
