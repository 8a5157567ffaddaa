"""A network with all that turns a batch into its loss."""

from functools import partial

import torch
from torch import Tensor, nn

from casa_perception.errors import CasaError
from casa_perception.network.network import CasaYolo
from casa_perception.training.batches import Batch
from casa_perception.training.distillation import BoxImitation, Imitation
from casa_perception.training.losses import answer_loss, total_loss
from casa_perception.training.precision import mixed_precision
from casa_perception.training.recipe import Recipe
from casa_perception.training.rounding import Int8Rounding
from casa_perception.training.teacher import Teacher


class Learner(nn.Module):
    def __init__(self, network: CasaYolo, recipe: Recipe, device: torch.device) -> None:
        super().__init__()
        self.network, self._recipe = network, recipe
        if recipe.pathway != "both" and network.detail is None:
            raise CasaError("`pathway` needs a network with a detail pathway, such as nano-detail.")
        self._teacher = Teacher(device, recipe.teacher) if recipe.teacher_weight else None
        if self._teacher:
            self.imitation = Imitation(network, self._teacher.width)
        if recipe.box_teacher_weight:
            self.box_imitation = BoxImitation(network)
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._rounding = Int8Rounding(network)
        self._mixed = partial(mixed_precision, device)
        self._phase: tuple[bool, bool] | None = None

    def _enter(self, frozen: bool, finishing: bool) -> None:
        if self._phase != (frozen, finishing):
            self._phase = frozen, finishing
            # The run ends on fixed batch-norm statistics, since a few whole frames give poor ones.
            self.network.train(not finishing)
            adapts = self._recipe.backbone_statistics and not finishing and not frozen
            self.network.backbone.train(adapts).requires_grad_(not frozen)
            if self.network.detail:
                self.network.detail.train(not finishing and not frozen).requires_grad_(not frozen)

    def forward(self, batch: Batch, progress: float, finishing: bool) -> Tensor:
        recipe = self._recipe
        self._enter(progress < recipe.frozen_share, finishing)
        # bfloat16 is too coarse to show what INT8 would round away.
        with self._rounding if finishing and recipe.quantisation_aware else self._mixed():
            predictions = self.network(batch.frames, recipe.pathway)
        loss = total_loss(predictions, batch, progress, recipe)
        taught = round(recipe.teacher_share * len(batch.frames))
        if self._teacher and taught:
            with self._mixed():
                wanted, answers = self._teacher.lesson(batch.frames[:taught])
                loss += recipe.teacher_weight * self.imitation(predictions.features, wanted, batch)
            if answers:
                loss += answer_loss(predictions, answers, batch, recipe)
        if recipe.box_teacher_weight:
            p3 = predictions.features.levels[predictions.strides_px.index(8)]
            loss += recipe.box_teacher_weight * self.box_imitation(p3, batch)
        return loss
