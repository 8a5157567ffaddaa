"""CASA-YOLO with POD-YOLO's head."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from casa_perception.model.acg import Acg
from casa_perception.model.backbone import Backbone
from casa_perception.model.dasa import Dasa
from casa_perception.model.head import Branch
from casa_perception.model.hfpn import HfpnNano
from casa_perception.model.sizes import Architecture

PIXEL_MEAN = 128.0
PIXEL_SPREAD = 58.0


class Predictions(NamedTuple):
    one_to_many: Tensor
    one_to_one: Tensor
    edges: list[Tensor]


class CasaYolo(nn.Module):
    """Takes RGB frames of shape (batch, height, width, 3), 0 to 255, sides a multiple of 32."""

    def __init__(
        self, architecture: Architecture, class_count: int, pretrained: bool = False
    ) -> None:
        super().__init__()
        self.backbone = Backbone(architecture.backbone, architecture.stage_depths, pretrained)
        self.neck = HfpnNano(self.backbone.channels, architecture.widths, architecture.separable)
        widths = {
            str(level): architecture.widths[level - 2] for level in architecture.attended_levels
        }
        self.dasa = nn.ModuleDict({level: Dasa(width) for level, width in widths.items()})
        self.acg = nn.ModuleDict(
            {level: Acg(width, architecture.separable) for level, width in widths.items()}
        )
        self.one_to_many = Branch(architecture, class_count, one_to_one=False)
        self.one_to_one = Branch(architecture, class_count, one_to_one=True)

    def pyramid(self, frames: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """P2 to P5, and each ACG's edge strength."""
        image = (frames.float().permute(0, 3, 1, 2) - PIXEL_MEAN) / PIXEL_SPREAD
        levels = self.neck(self.backbone(image))
        edges = []
        for level, dasa in self.dasa.items():
            index = int(level) - 2
            levels[index], strength = self.acg[level](dasa(levels[index]))
            edges.append(strength)
        return levels, edges

    def forward(self, frames: Tensor) -> Predictions:
        levels, edges = self.pyramid(frames)
        return Predictions(self.one_to_many(levels), self.one_to_one(levels), edges)


class FlightGraph(nn.Module):
    """What flies: the one-to-one branch, reduced over classes.

    Each cell gives its four distances in strides, its best logit and that logit's class.
    """

    def __init__(self, network: CasaYolo) -> None:
        super().__init__()
        self.network = network

    def forward(self, frames: Tensor) -> Tensor:
        cells = self.network.one_to_one(self.network.pyramid(frames)[0])
        if cells.shape[2] == 5:
            return cells  # One class: its index would be a column of zeros.
        logit, class_id = cells[..., 4:].max(dim=2, keepdim=True)
        return torch.cat([cells[..., :4], logit, class_id.float()], dim=2)
