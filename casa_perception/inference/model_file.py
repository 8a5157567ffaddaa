"""The file that flies: an INT8 ONNX graph whose metadata says how to use it."""

import zlib
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    PlainSerializer,
    PositiveFloat,
    model_validator,
)

from casa_perception.errors import CasaError, unknown_name
from casa_perception.inference.reference import Reference
from casa_perception.inference.roles import Role, version_1_role
from casa_perception.settings.loading import parsed

METADATA_KEY, NAMER_KEY = "casa_perception", "casa_perception.namer"
INPUT_NAME, OUTPUT_NAME = "frame", "cells"
SHIPPED_FOLDER = Path(__file__).parents[1] / "models"
_METADATA_FIELD = 14  # ModelProto.metadata_props, whose entries are a key (1) and a value (2).
MAX_MODEL_BYTES = 1 << 29


class ModelInfo(BaseModel, frozen=True):
    format_version: Literal[2] = 2
    class_names: tuple[str, ...] = Field(min_length=1)
    roles: tuple[Role, ...]
    input_height_px: int
    input_width_px: int
    tile_zoom: Annotated[float, Field(gt=0)] | None = None
    """For a model that was trained on tiles: how much frames are scaled before they are cut."""
    ground_mm_per_px: tuple[PositiveFloat, PositiveFloat] | None = None
    """The finest and the coarsest scale at which the network should see the ground, if known."""
    max_target_m: PositiveFloat | None = None
    """No real target is longer on the ground, if that is known."""
    thresholds: tuple[Annotated[float, Field(gt=0, le=1)], ...]
    """Per class, the mean score over its looks from which a track is confirmed."""
    reference: Reference

    def search_mm_per_px(self, asked_mm_per_px: float | None) -> float | None:
        """The scale at which the ground is searched, or None where pictures are searched whole."""
        if asked_mm_per_px is not None:
            return asked_mm_per_px or None
        return sum(self.ground_mm_per_px) / 2 if self.ground_mm_per_px else None

    def finest_zoom(self, size_px: tuple[int, int], tile_zoom: float | None) -> float:
        """The largest scale at which the network sees a frame of this width and height."""
        whole = min(self.input_width_px / size_px[0], self.input_height_px / size_px[1])
        return max(whole, tile_zoom or 0)

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, stored: Any) -> Any:
        if not isinstance(stored, dict) or stored.get("format_version") != 1:
            return stored
        protected = stored.get("protected_classes", ())
        roles = [version_1_role(str(name), protected) for name in stored.get("class_names", ())]
        return stored | {"format_version": 2, "roles": roles}

    @model_validator(mode="after")
    def _describes_each_class(self) -> "ModelInfo":
        if not len(self.class_names) == len(self.thresholds) == len(self.roles):
            raise ValueError("there must be one threshold and one role per class")
        return self


def _packed(graph: bytes) -> str:
    return b64encode(zlib.compress(graph)).decode()


def _unpacked(stored: bytes | str) -> bytes:
    if isinstance(stored, bytes):
        return stored
    unpacker = zlib.decompressobj()
    with suppress(zlib.error):
        graph = unpacker.decompress(b64decode(stored), MAX_MODEL_BYTES)
    if not unpacker.eof:
        raise ValueError("the namer is damaged")
    return graph


class StoredNamer(BaseModel, frozen=True):
    """A second ONNX graph, which names small objects. It rides in the first one's metadata."""

    graph: Annotated[bytes, BeforeValidator(_unpacked), PlainSerializer(_packed)]
    reference: Reference


@dataclass(frozen=True)
class ModelFile:
    path: Path
    graph: bytes
    info: ModelInfo
    namer: StoredNamer | None


def find_model(model: str | Path) -> Path:
    """The file of a shipped model's name, or of a path."""
    shipped = {path.stem: path for path in SHIPPED_FOLDER.glob("*.onnx")}
    path = shipped.get(str(model), Path(model).expanduser())
    if path.is_file():
        return path
    if path.suffix or len(path.parts) > 1:
        raise CasaError(f"The model file {path} does not exist.")
    raise unknown_name("model", str(model), shipped)


def _metadata(graph: bytes) -> dict[str, str]:
    """Read as plain protobuf, since importing onnx would double the node's start."""

    def fields(message: bytes, number: int) -> list[bytes]:
        found = UnknownFieldSet(Empty.FromString(message))
        return [f.data for f in found if f.field_number == number and isinstance(f.data, bytes)]

    def text(entry: bytes, number: int) -> str:
        return b"".join(fields(entry, number)).decode(errors="replace")

    return {text(entry, 1): text(entry, 2) for entry in fields(graph, _METADATA_FIELD)}


def read_model(model: str | Path) -> ModelFile:
    path = find_model(model)
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise CasaError(
            f"{path} is larger than the limit of {MAX_MODEL_BYTES >> 20} MB for a model."
        )
    graph = path.read_bytes()
    remedy = "`casa export` makes one from a checkpoint."
    try:
        texts = _metadata(graph)
        info = parsed(ModelInfo, texts[METADATA_KEY], str(path))
        namer = parsed(StoredNamer, texts[NAMER_KEY], str(path)) if NAMER_KEY in texts else None
        return ModelFile(path, graph, info, namer)
    except DecodeError as error:
        raise CasaError(f"{path} is cut short or is not an ONNX model. {remedy}") from error
    except KeyError as error:
        raise CasaError(f"{path} has no casa_perception metadata. {remedy}") from error
