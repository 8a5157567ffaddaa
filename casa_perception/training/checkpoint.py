"""Checkpoints: safetensors files that say which network they hold. Nothing is unpickled."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, JsonValue, PositiveFloat, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from casa_perception.errors import CasaError
from casa_perception.files import replacing
from casa_perception.inference.model_file import find_model, read_model
from casa_perception.inference.roles import Role, role_by_name, version_1_role
from casa_perception.network.network import CasaYolo
from casa_perception.network.sizes import Architecture
from casa_perception.training.geometry import Geometry

_METADATA_KEY = "casa_perception"
WEIGHTS = "weights"
"""The group of tensors that is the model. A run in progress stores more groups beside it."""

TensorGroups = dict[str, dict[str, Tensor]]


class CheckpointInfo(BaseModel, frozen=True):
    format_version: Literal[1, 2] = 2
    class_names: tuple[str, ...]
    roles: tuple[Role, ...] = ()
    """Version 1 has none: see `stored_roles`."""
    architecture: Architecture
    geometry: Geometry
    recipe: dict[str, JsonValue]
    """As plain values, so that a checkpoint outlives changes to what a recipe holds."""
    data_digest: str = ""
    epochs_done: int = 0
    ground_mm_per_px: tuple[PositiveFloat, PositiveFloat] | None = None
    """The finest and the coarsest scale at which the network should see the ground, if known."""


def save_checkpoint(path: Path, info: CheckpointInfo, groups: TensorGroups) -> None:
    tensors = {
        f"{group}/{name}": tensor.detach().cpu().contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    with replacing(path) as scratch:
        save_file(tensors, scratch, {_METADATA_KEY: info.model_dump_json()})


def save_model(path: Path, info: CheckpointInfo, network: CasaYolo) -> None:
    """Parameters are stored in half precision, which is still far finer than INT8."""
    halved = {name: weight.half() for name, weight in network.named_parameters()}
    weights = network.state_dict() | halved
    save_checkpoint(path, info, {WEIGHTS: weights})


def find_checkpoint(model: str) -> Path:
    """A checkpoint's own path, or the one beside a shipped or exported model."""
    return (
        Path(model)
        if model.endswith(".safetensors")
        else find_model(model).with_suffix(".safetensors")
    )


def load_checkpoint(path: Path) -> tuple[CheckpointInfo, TensorGroups]:
    groups: TensorGroups = {}
    try:
        with safe_open(path, "pt") as file:
            info = CheckpointInfo.model_validate_json((file.metadata() or {})[_METADATA_KEY])
            for key in file.keys():  # noqa: SIM118 (not a dict)
                group, name = key.split("/", 1)
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
    except (OSError, SafetensorError, KeyError, ValidationError) as error:
        raise CasaError(f"{path} is not a checkpoint that this version reads: {error}") from error
    return info, groups


def stored_roles(path: Path) -> dict[str, Role]:
    """A checkpoint's, and where the file exported beside it is more careful, that file's."""
    info, exported = load_checkpoint(path)[0], path.with_suffix(".onnx")
    names = info.class_names
    helpful = [name for name in names if role_by_name(name) is Role.PROTECTED]
    roles = dict(zip(names, info.roles or [version_1_role(n, helpful) for n in names], strict=True))
    if exported.is_file():
        beside = read_model(exported).info
        for name, role in zip(beside.class_names, beside.roles, strict=True):
            if name in roles and role in (Role.SPARED, Role.PROTECTED):
                roles[name] = Role.PROTECTED if roles[name] is Role.PROTECTED else role
    return roles


def stored_ground_scale(path: Path) -> tuple[float, float] | None:
    """That of the file exported beside a checkpoint, which is the later word, or else its own."""
    exported = path.with_suffix(".onnx")
    beside = read_model(exported).info.ground_mm_per_px if exported.is_file() else None
    return beside or (load_checkpoint(path)[0].ground_mm_per_px if path.is_file() else None)


def store_ground_scale(path: Path, ground_mm_per_px: tuple[float, float]) -> None:
    info, groups = load_checkpoint(path)
    save_checkpoint(path, info.model_copy(update={"ground_mm_per_px": ground_mm_per_px}), groups)


def load_network(path: Path) -> tuple[CheckpointInfo, CasaYolo]:
    info, groups = load_checkpoint(path)
    network = CasaYolo(info.architecture, len(info.class_names))
    network.load_state_dict(groups[WEIGHTS])
    return info, network.eval()
