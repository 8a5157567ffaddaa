"""A network with all that turns a batch into its loss."""

from functools import partial

import torch
from torch import Tensor, nn

from casa_perception.errors import CasaError
from casa_perception.network.network import CasaYolo, Predictions
from casa_perception.training.batches import Batch
from casa_perception.training.distillation import Imitation
from casa_perception.training.losses import answer_loss, total_loss
from casa_perception.training.naming_loss import NamingLoss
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
        if network.namer is None and (recipe.pathway == "namer" or recipe.box_teacher_weight):
            raise CasaError("This recipe needs a namer, which nano-detail has for several classes.")
        self._teacher = Teacher(device, recipe.teacher) if recipe.teacher_weight else None
        if self._teacher:
            self.imitation = Imitation(network, self._teacher.width)
        if network.namer:
            self.naming = NamingLoss(network.namer, network.architecture.look_px, recipe)
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._rounding = Int8Rounding(network)
        self._mixed = partial(mixed_precision, device)
        self._phase: tuple[bool, bool] | None = None

    def _enter(self, frozen: bool, finishing: bool) -> None:
        if self._phase == (frozen, finishing):
            return
        self._phase, network = (frozen, finishing), self.network
        # The run ends on fixed batch-norm statistics, since a few whole frames give poor ones.
        network.train(not finishing)
        adapts = self._recipe.backbone_statistics and not finishing and not frozen
        network.backbone.train(adapts).requires_grad_(not frozen)
        if network.detail:
            network.detail.train(not finishing and not frozen).requires_grad_(not frozen)
        if self._recipe.pathway == "namer":
            network.eval().requires_grad_(False)
        if network.namer:
            network.namer.train(adapts).requires_grad_(True).backbone.requires_grad_(not frozen)

    def forward(self, batch: Batch, progress: float, finishing: bool) -> Tensor:
        recipe, namer = self._recipe, self.network.namer
        self._enter(progress < recipe.frozen_share, finishing)
        # bfloat16 is too coarse to show what INT8 would round away.
        rounds = finishing and recipe.quantisation_aware
        with self._rounding if rounds else self._mixed():
            # The namer learns from the detail pathway's mistakes.
            pathway = "detail" if recipe.pathway == "namer" else recipe.pathway
            predictions, losses = self.network(batch.frames, pathway), []
            if namer and recipe.pathway in ("both", "namer"):
                # The seed follows the step, so that a resumed run takes the same looks.
                losses.append(self.naming(namer, predictions, batch, seed=hash(progress)))
        if recipe.pathway != "namer":
            losses.append(self._searching_loss(predictions, batch, progress))
        return torch.stack(losses).sum()

    def _searching_loss(self, predictions: Predictions, batch: Batch, progress: float) -> Tensor:
        recipe = self._recipe
        loss = total_loss(predictions, batch, progress, recipe)
        taught = round(recipe.teacher_share * len(batch.frames))
        if self._teacher and taught:
            with self._mixed():
                wanted, answers = self._teacher.lesson(batch.frames[:taught])
                loss += recipe.teacher_weight * self.imitation(predictions.features, wanted, batch)
            if answers:
                loss += answer_loss(predictions, answers, batch, recipe)
        return loss
