"""The weights that a run starts from: ImageNet's, or another model's."""

import re
from dataclasses import replace

import torch
from torch import Tensor

from casa_perception.datasets.photos import Dataset
from casa_perception.errors import CasaError
from casa_perception.network.network import CasaYolo
from casa_perception.network.sizes import SIZES, Architecture
from casa_perception.training.checkpoint import WEIGHTS, find_checkpoint, load_checkpoint
from casa_perception.training.recipe import Recipe


def _asked_architecture(recipe: Recipe) -> Architecture:
    size = SIZES[recipe.size]
    return replace(
        size,
        dasa=recipe.dasa,
        acg=recipe.acg,
        hfpn=recipe.hfpn and size.hfpn,
        attended_levels=recipe.attended_levels or size.attended_levels,
    )


def _without_p2(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The head counts its levels from the finest, so without P2 each moves down by one."""
    moved = {}
    for name, tensor in weights.items():
        if level := re.fullmatch(r"(one_to_\w+\.(?:towers|predictors)\.)(\d)(.*)", name):
            name = f"{level[1]}{int(level[2]) - 1}{level[3]}"
        moved[name] = tensor[1:] if name.endswith("log_gains") else tensor
    return moved


def first_network(data: Dataset, recipe: Recipe, download: bool) -> CasaYolo:
    torch.manual_seed(recipe.seed)
    class_count = len(data.class_names)
    if recipe.start is None:
        return CasaYolo(_asked_architecture(recipe), class_count, recipe.pretrained and download)
    start, groups = load_checkpoint(find_checkpoint(recipe.start))
    architecture = _asked_architecture(recipe) if recipe.reshape else start.architecture
    if architecture.hfpn and not start.architecture.hfpn:
        raise CasaError(f"{recipe.start} has no P2, and cannot be reshaped to a network with one.")
    network, weights = CasaYolo(architecture, class_count), groups[WEIGHTS]
    if start.architecture.hfpn and not architecture.hfpn:
        weights = _without_p2(weights)
    for name, fresh in network.state_dict().items():
        # A new namer starts as the backbone. A model of one class has no classifier.
        known = weights.get(name, weights.get(name.removeprefix("namer.")))
        if known is None or known.shape[1:] != fresh.shape[1:]:
            continue
        if "class_layers" in name:
            # A class that keeps its name keeps its row.
            rows = dict(zip(map(str.casefold, start.class_names), known, strict=True))
            for class_name, row in zip(data.class_names, fresh, strict=True):
                row.copy_(rows.get(class_name.casefold(), row))
        elif known.shape == fresh.shape:
            fresh.copy_(known)
    return network


def blend_towards_first(network: CasaYolo, data: Dataset, recipe: Recipe) -> None:
    """A backbone that has learnt its few photos by heart does better on new ones for this."""
    start = first_network(data, recipe, download=True)
    first = (start if recipe.blend_whole else start.backbone).state_dict()
    for name, tensor in (network if recipe.blend_whole else network.backbone).state_dict().items():
        if tensor.is_floating_point():
            tensor.lerp_(first[name].to(tensor.device), recipe.start_blend)
