"""The training loop. It saves after every epoch and carries on from there when run again."""

import hashlib
import math
import os
from collections.abc import Callable
from pathlib import Path

import cv2
import torch
from timm.utils import ModelEmaV3
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from casa_perception.datasets.photos import Dataset
from casa_perception.errors import CasaError
from casa_perception.files import replacing
from casa_perception.inference.roles import Role
from casa_perception.training.batches import Batch, Batches
from casa_perception.training.box_features import BoxFeatures
from casa_perception.training.checkpoint import (
    WEIGHTS,
    CheckpointInfo,
    TensorGroups,
    find_checkpoint,
    load_checkpoint,
    save_checkpoint,
    save_model,
    stored_roles,
)
from casa_perception.training.class_roles import AskedRoles, choose_roles
from casa_perception.training.first_weights import blend_towards_first, first_network
from casa_perception.training.float_scores import score_network
from casa_perception.training.geometry import choose_geometry
from casa_perception.training.learner import Learner
from casa_perception.training.optimising import optimiser_for, schedule_for
from casa_perception.training.processes import Process
from casa_perception.training.recipe import Recipe, load_recipe
from casa_perception.training.teacher import check_teacher

_MAX_EMA_DECAY = 0.9999
_VALIDATIONS_PER_RUN = 5
_NONE_ASKED = AskedRoles()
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


def _roles_of(info: CheckpointInfo) -> dict[str, Role]:
    return dict(zip(info.class_names, info.roles, strict=False))


class Trainer:
    def __init__(
        self,
        data: Dataset,
        recipe: Recipe,
        folder: Path,
        process: Process = _ALONE,
        asked: AskedRoles = _NONE_ASKED,
    ) -> None:
        self._model_path, self._last_path = (
            folder / "model.safetensors",
            folder / "last.safetensors",
        )
        self._data, self._recipe, self._process = data, recipe, process
        if recipe.teacher:
            check_teacher(Path(recipe.teacher), data.class_names)
        geometry = choose_geometry(data.train, recipe)
        taught = (
            BoxFeatures(data.train, len(data.class_names)) if recipe.box_teacher_weight else None
        )
        self.batches = Batches(data.train, recipe, geometry, process.rank, process.count, taught)
        resuming = self._fetch_last_state()
        inherited = stored_roles(find_checkpoint(recipe.start)) if recipe.start else {}
        if resuming:
            inherited = _roles_of(load_checkpoint(self._last_path)[0]) or inherited
        roles = choose_roles(data.class_names, asked, inherited)
        network = first_network(data, recipe, download=not resuming)
        self.info = CheckpointInfo(
            class_names=data.class_names,
            roles=roles,
            architecture=network.architecture,
            geometry=geometry,
            recipe=recipe.model_dump(mode="json"),
            data_digest=_digest(data),
        )
        self._learner = Learner(network, recipe, process.device)
        self._optimiser = optimiser_for(self._learner, recipe)
        # The average spans the last twentieth of the steps so far, so short runs gain from it too.
        self._ema = ModelEmaV3(
            network, _MAX_EMA_DECAY, use_warmup=True, warmup_gamma=20, warmup_power=1
        )
        self._average = self._ema.module
        if resuming:
            self._resume()
        self._steps_done = self.info.epochs_done * self.batches.steps_per_epoch
        self._schedule = schedule_for(self._optimiser, self.batches, self._steps_done)
        self._loss: torch.nn.Module = self._learner
        if process.count > 1:
            self._loss = DistributedDataParallel(self._learner, find_unused_parameters=True)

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
        # A value that the recipe has gained since then was at its default.
        recipe = load_recipe().model_dump(mode="json") | saved.recipe
        if self.batches.epochs > saved.epochs_done:  # The rates then follow the new length.
            recipe["epochs"] = self._recipe.epochs or recipe["epochs"]
        today = {"format_version": self.info.format_version, "roles": self.info.roles}
        saved = saved.model_copy(update=today | {"recipe": recipe})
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
        batch = Batch(*(part.to(self._process.device, non_blocking=True) for part in batch))
        loss = self._loss(batch, progress, self.batches.is_finishing(step))
        self._optimiser.zero_grad()
        loss.backward()
        parameters = [each for group in self._optimiser.param_groups for each in group["params"]]
        torch.nn.utils.clip_grad_norm_(parameters, 10.0, foreach=True)
        self._optimiser.step()
        self._schedule.step()
        self._ema.update(self._learner.network, step)
        # Read last, since it waits for the GPU. Nothing of this step is saved before then.
        value = loss.item()
        if not math.isfinite(value):
            raise CasaError(f"The loss diverged at step {step}. Try a lower --learning-rate.")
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
        for index, state in self._optimiser.state_dict()["state"].items():
            groups[str(index)] = {name: torch.as_tensor(value) for name, value in state.items()}
        save_checkpoint(self._last_path, self.info, groups)
        return map50

    def run(self, on_step: Callable[[int, float, float | None], None]) -> None:
        """`on_step` gets the steps done, the loss, and any new validation mAP50."""
        steps = range(self._steps_done, len(self.batches))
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
