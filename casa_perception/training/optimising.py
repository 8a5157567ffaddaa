"""A run's optimiser, and its learning rates from step to step."""

from functools import partial

import torch
from timm.optim import Muon
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import OneCycleLR

from casa_perception.training.batches import Batches
from casa_perception.training.learner import Learner
from casa_perception.training.recipe import Recipe

_WARM_UP_EPOCHS = 3
_FINAL_RATE_SHARE = 0.01
_WEIGHT_DECAY = 0.05


def optimiser_for(learner: Learner, recipe: Recipe) -> Optimizer:
    # A backbone that starts from nothing has nothing to forget.
    early_share = recipe.backbone_rate_share if recipe.pretrained or recipe.start else 1
    groups: dict[tuple[bool, bool], list[torch.Tensor]] = {}
    for name, parameter in learner.named_parameters():
        groups.setdefault((".backbone." in name, parameter.ndim > 1), []).append(parameter)
    rated = [
        {
            "params": parameters,
            "weight_decay": _WEIGHT_DECAY * decays,
            "lr": recipe.learning_rate * (early_share if early else 1),
        }
        for (early, decays), parameters in groups.items()
    ]
    if recipe.optimiser == "muon":
        # It takes AdamW's rates, and leaves biases and depthwise kernels to AdamW.
        return Muon(rated, nesterov=True, normalize_spatial=False)
    return AdamW(rated, foreach=True)


def schedule_for(optimiser: Optimizer, batches: Batches, steps_done: int) -> OneCycleLR:
    """It warms up to each group's rate, and then follows a cosine down."""
    total_steps = len(batches) + 2  # It needs two steps of warm-up, even in the shortest run.
    warm_up_steps = max(2, min(_WARM_UP_EPOCHS * batches.steps_per_epoch, len(batches) / 5))
    schedule = partial(
        OneCycleLR,
        optimiser,
        max_lr=[group["lr"] for group in optimiser.param_groups],
        total_steps=total_steps,
        pct_start=warm_up_steps / total_steps,
        div_factor=1 / _FINAL_RATE_SHARE,
        final_div_factor=1,
        cycle_momentum=False,
    )
    fresh = schedule()  # This notes the rates in the groups, where a resumed one looks for them.
    return schedule(last_epoch=steps_done - 1) if steps_done else fresh
