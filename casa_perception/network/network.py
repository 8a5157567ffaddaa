"""CASA-YOLO with POD-YOLO's head."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from casa_perception.inference.cells import LEAST_SCORE
from casa_perception.network.acg import Acg
from casa_perception.network.backbone import Backbone
from casa_perception.network.classifier import Classifier
from casa_perception.network.dasa import Dasa
from casa_perception.network.detail import detail_pathway
from casa_perception.network.head import Branch, Cells, as_cells
from casa_perception.network.hfpn import CoarsePyramid, HfpnNano, Pyramid
from casa_perception.network.layers import centred, normalised
from casa_perception.network.max_filter import ALL_LEVELS
from casa_perception.network.namer import Namer
from casa_perception.network.sizes import Architecture
from casa_perception.network.transformer import TransformerBackbone

_MOST_GUESSES = 4
# Up to so many cells times classes, every class costs no more time than choosing the likeliest.
_MOST_SCORES = 32_000

Pathway = Literal["both", "detail", "backbone"]
"""A network with a detail pathway can run, and so learn, one of its two pathways alone."""
_LEVELS_OF: dict[Pathway, slice] = {
    "both": ALL_LEVELS,
    "detail": slice(1),
    "backbone": slice(1, None),
}


class Features(NamedTuple):
    stages: list[Tensor]
    """The backbone's, up to C5."""
    levels: list[Tensor]
    """The pyramid, up to P5."""
    edges: list[Tensor]
    """Each ACG's edge strength."""


class Predictions(NamedTuple):
    one_to_many: Cells
    one_to_one: Cells
    class_logits: Tensor | None
    features: Features
    strides_px: tuple[int, ...]
    """Of the levels that the cells lie on."""
    has_detail: bool


class CasaYolo(nn.Module):
    """Takes RGB frames of shape (batch, height, width, 3), 0 to 255, sides a multiple of 32."""

    def __init__(
        self, architecture: Architecture, class_count: int, pretrained: bool = False
    ) -> None:
        super().__init__()
        self.architecture, separable = architecture, architecture.separable
        self.backbone = (
            Backbone(architecture, pretrained)
            if architecture.stage_depths
            else TransformerBackbone(architecture.backbone, pretrained)
        )
        detail = architecture.detail
        self.detail = detail_pathway(detail, architecture.widths[1]) if detail else None
        neck = CoarsePyramid if self.detail else HfpnNano if architecture.hfpn else Pyramid
        self.neck = neck(self.backbone.channels, architecture.widths, separable)
        self.dasa, self.acg = nn.ModuleDict(), nn.ModuleDict()
        for level in architecture.attended_levels:
            width, exists = architecture.widths[level - 2], architecture.hfpn or level > 2
            if exists and architecture.dasa:
                self.dasa[str(level)] = Dasa(width)
            if exists and architecture.acg:
                self.acg[str(level)] = Acg(width, separable)
        self.one_to_many = Branch(architecture, one_to_one=False)
        self.one_to_one = Branch(architecture, one_to_one=True)
        self.classifier = (
            Classifier(architecture, self.backbone.channels[3], class_count)
            if class_count > 1
            else None
        )
        has_namer = architecture.look_px and class_count > 1
        self.namer = Namer(architecture, class_count, pretrained) if has_namer else None

    def features(self, frames: Tensor, pathway: Pathway = "both") -> Features:
        fine = []
        if self.detail and pathway != "backbone":
            # In the other order, since OpenVINO transposes an image twice if two layers share it.
            fine = [self.detail(centred(frames.float()).permute(0, 3, 1, 2))]
        if pathway == "detail":
            return Features([], fine, [])
        stages = self.backbone(normalised(frames))
        levels, edges = fine + self.neck(stages), []
        # P5 is the last level, whichever is the first.
        for level, dasa in self.dasa.items():
            levels[int(level) - 6] = dasa(levels[int(level) - 6])
        for level, acg in self.acg.items():
            levels[int(level) - 6], strength = acg(levels[int(level) - 6])
            edges.append(strength)
        return Features(stages, levels, edges)

    def forward(self, frames: Tensor, pathway: Pathway = "both") -> Predictions:
        features, which = self.features(frames, pathway), _LEVELS_OF[pathway]
        levels, classes = features.levels, None
        if self.classifier:
            maps = self.classifier(levels, features.stages, which)
            classes = as_cells(self.classifier.on_every_level(maps))
        strides_px = tuple(frames.shape[1] // level.shape[2] for level in levels)
        branches = self.one_to_many(levels, which), self.one_to_one(levels, which)
        return Predictions(*branches, classes, features, strides_px, self.detail is not None)


def _likeliest(shares: Tensor) -> tuple[Tensor, Tensor]:
    """The likeliest classes' shares, and their ids. TopK has broken TensorRT's INT8 builds."""
    class_count = int(shares.shape[1])
    ids = torch.arange(class_count, device=shares.device)[:, None, None]
    guesses = [shares.max(1, keepdim=True)]
    while len(guesses) < min(class_count, _MOST_GUESSES):
        shares = shares * (ids != guesses[-1].indices)
        guesses.append(shares.max(1, keepdim=True))
    best, best_ids = zip(*guesses, strict=True)
    return torch.cat(best, dim=1), torch.cat(best_ids, dim=1).float()


def _every_class(shares: Tensor) -> tuple[Tensor, Tensor]:
    """All shares and their ids. The likeliest class changes places with class 0."""
    other_ids = torch.arange(1.0, int(shares.shape[1]), device=shares.device)[:, None, None]
    best, best_ids = shares.max(1, keepdim=True)
    stays = (other_ids != best_ids.float()).float()
    others = shares[:, 1:] * stays + shares[:, :1] * (1 - stays)
    return torch.cat([best, others], dim=1), torch.cat([best_ids.float(), other_ids * stays], dim=1)


class FlightGraph(nn.Module):
    """What flies: the one-to-one branch, reduced over classes.

    Each cell gives its four distances in strides and its score's logit. With several classes it
    gives several logits and their classes, the likeliest first, so that a likely ant that may be a
    bee still vetoes.
    """

    def __init__(self, network: CasaYolo) -> None:
        super().__init__()
        self.network = network

    def forward(self, frames: Tensor) -> Tensor:
        stages, levels, _ = self.network.features(frames)
        boxes, logits = self.network.one_to_one(levels)
        classifier = self.network.classifier
        if classifier is None:
            return torch.cat([boxes, logits], dim=2)
        class_logits = classifier(levels, stages)
        score_count = int(boxes.shape[1]) * int(class_logits[0].shape[1])
        guesses = _every_class if score_count <= _MOST_SCORES else _likeliest
        likeliest = [guesses(level.softmax(1)) for level in class_logits]
        shares, class_ids = (
            as_cells(classifier.on_every_level(list(maps))) for maps in zip(*likeliest, strict=True)
        )
        scores = (logits.sigmoid() * shares).clamp(LEAST_SCORE, 1 - LEAST_SCORE)
        return torch.cat([boxes, (scores / (1 - scores)).log(), class_ids], dim=2)
