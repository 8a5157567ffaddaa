"""The training loop. It saves after every epoch and carries on from there when run again."""

import copy
import hashlib
import math
import os
from collections.abc import Callable
from pathlib import Path

import cv2
import torch
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from casa_perception.datasets.photos import Dataset
from casa_perception.errors import CasaError
from casa_perception.files import replacing
from casa_perception.training.batches import Batch, Batches
from casa_perception.training.checkpoint import (
    WEIGHTS,
    CheckpointInfo,
    TensorGroups,
    load_checkpoint,
    save_checkpoint,
    save_model,
)
from casa_perception.training.first_weights import blend_towards_first, first_network
from casa_perception.training.float_scores import score_network
from casa_perception.training.geometry import choose_geometry
from casa_perception.training.learner import Learner
from casa_perception.training.processes import Process
from casa_perception.training.recipe import Recipe

_WARM_UP_EPOCHS = 3
_FINAL_RATE_SHARE = 0.01
_WEIGHT_DECAY = 0.05
_MAX_EMA_DECAY = 0.9999
_VALIDATIONS_PER_RUN = 5
_ALONE = Process(torch.device("cpu"))


def _digest(data: Dataset) -> str:
    """So that a finished run does not pass for one on photos added or corrected since."""
    digest = hashlib.sha256()
    for photo in data.train:
        digest.update(
            os.fsencode(photo.path.name) + photo.boxes.tobytes() + photo.class_ids.tobytes()
        )
    return digest.hexdigest()


def _difference(saved: CheckpointInfo, asked: CheckpointInfo) -> str:
    changed = [f"{n}: {value}" for n, value in saved.recipe.items() if asked.recipe.get(n) != value]
    return f"other settings ({', '.join(changed)})" if changed else "other photos or labels"


def _optimiser(learner: Learner, recipe: Recipe) -> torch.optim.AdamW:
    # A backbone that starts from nothing has nothing to forget.
    early_share = recipe.backbone_rate_share if recipe.pretrained or recipe.start else 1
    groups: dict[tuple[bool, bool], list[torch.Tensor]] = {}
    for name, parameter in learner.named_parameters():
        groups.setdefault((".backbone." in name, parameter.ndim > 1), []).append(parameter)
    return torch.optim.AdamW(
        [
            {
                "params": parameters,
                "weight_decay": _WEIGHT_DECAY * decays,
                "peak_rate": recipe.learning_rate * (early_share if early else 1),
            }
            for (early, decays), parameters in groups.items()
        ],
        foreach=True,
    )


class Trainer:
    def __init__(
        self, data: Dataset, recipe: Recipe, folder: Path, process: Process = _ALONE
    ) -> None:
        self._model_path, self._last_path = (
            folder / "model.safetensors",
            folder / "last.safetensors",
        )
        self._data, self._recipe, self._process = data, recipe, process
        geometry = choose_geometry(data.train, recipe)
        self.batches = Batches(data.train, recipe, geometry, process.rank, process.count)
        resuming = self._fetch_last_state()
        network = first_network(data, recipe, download=not resuming)
        self.info = CheckpointInfo(
            class_names=data.class_names,
            architecture=network.architecture,
            geometry=geometry,
            recipe=recipe.model_dump(mode="json"),
            data_digest=_digest(data),
        )
        self._learner = Learner(network, recipe, process.device)
        self._optimiser = _optimiser(self._learner, recipe)
        self._average = copy.deepcopy(network).eval()
        if resuming:
            self._resume()
        self._loss: torch.nn.Module = self._learner
        if process.count > 1:
            self._loss = DistributedDataParallel(self._learner, find_unused_parameters=True)
        self._live_tensors, self._averaged_tensors = (
            [tensor for tensor in each.state_dict().values() if tensor.is_floating_point()]
            for each in (network, self._average)
        )

    def _fetch_last_state(self) -> bool:
        """Whether there is a state to resume from. Every process then has the leader's."""
        own = self._last_path.read_bytes() if self._last_path.exists() else b""
        state = self._process.from_leader(own)
        if state and state != own:
            with replacing(self._last_path) as scratch:
                scratch.write_bytes(state)
        return bool(state)

    def _resume(self) -> None:
        saved, groups = load_checkpoint(self._last_path)
        if saved.model_copy(update={"epochs_done": 0}) != self.info:
            raise CasaError(
                f"{self._last_path.parent} holds a run with {_difference(saved, self.info)}. "
                "Choose another --out for a new run."
            )
        self.info = saved
        self._average.load_state_dict(groups.pop(WEIGHTS))
        self._learner.load_state_dict(groups.pop("live"))
        moments = {int(index): state for index, state in groups.items()}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})

    def _step(self, step: int, batch: Batch) -> float:
        progress = step / len(self.batches)
        warm_up_steps = min(_WARM_UP_EPOCHS * self.batches.steps_per_epoch, len(self.batches) / 5)
        cosine = (1 + math.cos(math.pi * progress)) / 2
        share = min(1, (step + 1) / warm_up_steps) * max(cosine, _FINAL_RATE_SHARE)
        for group in self._optimiser.param_groups:
            group["lr"] = group["peak_rate"] * share
        batch = Batch(*(part.to(self._process.device, non_blocking=True) for part in batch))
        loss = self._loss(batch, progress, self.batches.is_finishing(step))
        value = loss.item()
        if not math.isfinite(value):
            raise CasaError(f"The loss diverged at step {step}. Try a lower --learning-rate.")
        self._optimiser.zero_grad()
        loss.backward()
        parameters = [each for group in self._optimiser.param_groups for each in group["params"]]
        torch.nn.utils.clip_grad_norm_(parameters, 10.0, foreach=True)
        self._optimiser.step()
        # The average spans the last twentieth of the steps so far, so short runs gain from it too.
        decay = min(_MAX_EMA_DECAY, step / (step + 20))
        torch._foreach_lerp_(self._averaged_tensors, self._live_tensors, 1 - decay)
        return value

    def _finish_epoch(self) -> float | None:
        epochs, done = self.batches.epochs, self.info.epochs_done + 1
        self.info = self.info.model_copy(update={"epochs_done": done})
        if not self._process.leads:
            return None
        map50 = None
        if done == epochs and self._recipe.start_blend:
            blend_towards_first(self._average, self._data, self._recipe)
        if (epochs - done) % math.ceil(epochs / _VALIDATIONS_PER_RUN) == 0:
            save_model(self._model_path, self.info, self._average)
            map50 = score_network(self._average, self.info, self._data.valid).map50
        groups: TensorGroups = {WEIGHTS: self._average.state_dict()}
        groups["live"] = self._learner.state_dict()
        groups |= {str(i): state for i, state in self._optimiser.state_dict()["state"].items()}
        save_checkpoint(self._last_path, self.info, groups)
        return map50

    def run(self, on_step: Callable[[int, float, float | None], None]) -> None:
        """`on_step` gets the steps done, the loss, and any new validation mAP50."""
        steps = range(self.info.epochs_done * self.batches.steps_per_epoch, len(self.batches))
        on_gpu = self._process.device.type == "cuda"
        # On a CPU the network needs every core itself.
        spare_cores = len(os.sched_getaffinity(0)) // torch.cuda.device_count() - 1 if on_gpu else 0
        loader = DataLoader(
            self.batches,
            batch_size=None,
            sampler=steps,
            num_workers=min(12, max(0, spare_cores)),
            pin_memory=on_gpu,
            worker_init_fn=_one_thread,
        )
        for step, batch in zip(steps, loader, strict=True):
            loss = self._step(step, batch)
            ends_epoch = (step + 1) % self.batches.steps_per_epoch == 0
            on_step(step + 1, loss, self._finish_epoch() if ends_epoch else None)


def _one_thread(_worker: int) -> None:
    cv2.setNumThreads(0)
