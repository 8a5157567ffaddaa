"""The training loop. It saves after every epoch and carries on from there when run again."""

import copy
import math
import os
from collections.abc import Callable
from pathlib import Path

import torch
from torch.utils.data import DataLoader

from casa_perception.datasets.photos import Dataset
from casa_perception.errors import CasaError
from casa_perception.model.network import CasaYolo
from casa_perception.model.sizes import SIZES
from casa_perception.training.batches import FINISHING_FROM, Batch, Batches
from casa_perception.training.checkpoint import (
    WEIGHTS,
    CheckpointInfo,
    TensorGroups,
    find_checkpoint,
    load_checkpoint,
    save_checkpoint,
)
from casa_perception.training.float_scores import score_network
from casa_perception.training.losses import total_loss
from casa_perception.training.recipe import Recipe

_WARM_UP_EPOCHS = 3
_FINAL_RATE_SHARE = 0.01
_WEIGHT_DECAY = 0.05
_MAX_EMA_DECAY = 0.9999
_VALIDATIONS_PER_RUN = 20


class Trainer:
    def __init__(self, data: Dataset, recipe: Recipe, folder: Path) -> None:
        self.best_path, self._last_path = folder / "model.safetensors", folder / "last.safetensors"
        self.batches = Batches(data.train, recipe)
        start = None if recipe.start is None else load_checkpoint(find_checkpoint(recipe.start))
        architecture = SIZES[recipe.size] if start is None else start[0].architecture
        self.info = CheckpointInfo(
            class_names=data.class_names, architecture=architecture, recipe=recipe
        )
        self._valid = data.valid
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        resuming = self._last_path.exists()
        torch.manual_seed(recipe.seed)
        self._network = CasaYolo(
            architecture, len(data.class_names), recipe.pretrained and not (resuming or start)
        ).to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if start is not None:
            # Other classes need new predictors, even where there are as many of them.
            same_classes = start[0].class_names == data.class_names
            weights = {
                n: w for n, w in start[1][WEIGHTS].items() if same_classes or "predictors" not in n
            }
            self._network.load_state_dict(weights, strict=same_classes)
        self._average = copy.deepcopy(self._network).eval()
        parameters = list(self._network.parameters())
        self._optimiser = torch.optim.AdamW(
            [
                {"params": [p for p in parameters if p.ndim > 1], "weight_decay": _WEIGHT_DECAY},
                {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
            ],
            foreach=True,
        )
        if resuming:
            self._resume()

    def _resume(self) -> None:
        saved, groups = load_checkpoint(self._last_path)
        if (saved.recipe, saved.class_names) != (self.info.recipe, self.info.class_names):
            raise CasaError(
                f"{self._last_path.parent} holds a run with other classes or settings "
                f"({saved.recipe}). Repeat those to resume it, or choose another --out."
            )
        self.info = saved
        self._average.load_state_dict(groups.pop(WEIGHTS))
        self._network.load_state_dict(groups.pop("live"))
        moments = {int(index): state for index, state in groups.items()}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})

    def _step(self, step: int, batch: Batch) -> float:
        recipe, progress = self.info.recipe, step / len(self.batches)
        warm_up_steps = min(_WARM_UP_EPOCHS * self.batches.steps_per_epoch, len(self.batches) / 5)
        cosine = (1 + math.cos(math.pi * progress)) / 2
        share = min(1, (step + 1) / warm_up_steps) * max(cosine, _FINAL_RATE_SHARE)
        for group in self._optimiser.param_groups:
            group["lr"] = recipe.learning_rate * share
        batch = Batch(*(part.to(self._device) for part in batch))
        # The run ends on fixed batch-norm statistics, since a few whole frames give poor ones.
        self._network.train(progress < FINISHING_FROM)
        predictions = self._network(batch.frames)
        loss = total_loss(predictions, batch, progress, recipe.losses)
        if not loss.isfinite():
            raise CasaError(f"The loss diverged at step {step}. Try a lower --learning-rate.")
        self._optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), 10.0, foreach=True)
        self._optimiser.step()
        # The average spans the last twentieth of the steps so far, so short runs gain from it too.
        decay = min(_MAX_EMA_DECAY, step / (step + 20))
        live = self._network.state_dict()
        for name, averaged in self._average.state_dict().items():
            if averaged.is_floating_point():
                averaged.lerp_(live[name], 1 - decay)
        return loss.item()

    def _finish_epoch(self) -> float | None:
        epochs, done = self.info.recipe.epochs, self.info.epochs_done + 1
        self.info = self.info.model_copy(update={"epochs_done": done})
        groups: TensorGroups = {WEIGHTS: self._average.state_dict()}
        map50 = None
        if (epochs - done) % math.ceil(epochs / _VALIDATIONS_PER_RUN) == 0:
            map50 = score_network(self._average, self.info, self._valid).map50
            if map50 >= self.info.valid_map50:
                self.info = self.info.model_copy(update={"valid_map50": map50})
                save_checkpoint(self.best_path, self.info, groups)
        groups["live"] = self._network.state_dict()
        groups |= {str(i): state for i, state in self._optimiser.state_dict()["state"].items()}
        save_checkpoint(self._last_path, self.info, groups)
        return map50

    def run(self, on_step: Callable[[int, float, float | None], None]) -> None:
        """`on_step` gets the steps done, the loss, and any new validation mAP50."""
        steps = range(self.info.epochs_done * self.batches.steps_per_epoch, len(self.batches))
        # On a CPU the network needs every core itself.
        workers = min(12, (os.cpu_count() or 1) - 1) if self._device.type == "cuda" else 0
        loader = DataLoader(self.batches, batch_size=None, sampler=steps, num_workers=workers)
        for step, batch in zip(steps, loader, strict=True):
            loss = self._step(step, batch)
            ends_epoch = (step + 1) % self.batches.steps_per_epoch == 0
            on_step(step + 1, loss, self._finish_epoch() if ends_epoch else None)
