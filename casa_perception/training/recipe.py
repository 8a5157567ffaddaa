"""What a training run is asked to do."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, model_validator

from casa_perception.errors import unknown_name
from casa_perception.files import parse_yaml, read_yaml
from casa_perception.settings.loading import validated

_NAMED_FOLDER = Path(__file__).parent / "recipes"

_Side = Annotated[int, Field(ge=64, le=2048, multiple_of=32)]
_Zoom = Annotated[float, Field(ge=0.1, le=4)]
_Share = Annotated[float, Field(ge=0, le=1)]


class Recipe(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """recipes/default.yaml explains each field."""

    size: Literal["nano", "nano-wide", "nano-detail", "paper", "teacher"]
    dasa: bool
    acg: bool
    hfpn: bool
    attended_levels: tuple[Literal[2, 3, 4, 5], ...] | None
    pretrained: bool
    start: str | None
    reshape: bool

    input_px: tuple[_Side, _Side] | None
    tile_zoom: Annotated[float, Field(ge=0.02, le=4)] | None
    epochs: Annotated[int, Field(ge=1)] | None

    pathway: Literal["both", "detail", "backbone", "namer"]
    batch: int = Field(ge=2)
    looks: int = Field(ge=5, le=4096)
    optimiser: Literal["adamw", "muon"]
    learning_rate: float = Field(gt=0)
    backbone_rate_share: _Share
    backbone_statistics: bool
    frozen_share: _Share
    start_blend: _Share
    blend_whole: bool
    finishing_share: _Share
    quantisation_aware: bool
    seed: int = Field(ge=0)

    losses: Literal["plain", "casa", "pod"]
    edge_weight: float = Field(ge=0)
    box_weight: float = Field(gt=0)
    class_weight: float = Field(gt=0)
    teacher: str | None
    teacher_weight: float = Field(ge=0)
    box_teacher_weight: float = Field(ge=0)
    teacher_share: float = Field(gt=0, le=1)

    crop_px: _Side
    multi_scale: bool
    zoom_range: tuple[_Zoom, _Zoom]
    exact_share: _Share
    mosaic_share: _Share
    frame_mosaic_share: _Share
    mixup_share: _Share
    paste_share: _Share
    soil_share: _Share
    light_share: _Share
    cutout_share: _Share
    noise_share: _Share
    flight_blur_share: _Share
    bayer_share: _Share
    set_shares: tuple[Annotated[float, Field(gt=0)], ...] | None
    background_share: float = Field(ge=0, lt=1)
    rendered: int = Field(ge=0, le=10_000)

    @model_validator(mode="after")
    def _teaches_what_runs(self) -> "Recipe":
        if self.pathway in ("detail", "namer") and self.teacher_weight:
            raise ValueError("teacher_weight teaches the backbone, which this pathway leaves out")
        if self.pathway in ("detail", "backbone") and self.box_teacher_weight:
            raise ValueError("box_teacher_weight teaches the namer, which this pathway leaves out")
        if self.teacher and not self.teacher_weight:
            raise ValueError("a teacher needs a teacher_weight above 0")
        return self


def load_recipe(name: str = "default", changes: Sequence[str] = (), **overrides: Any) -> Recipe:
    """The default, then a named recipe or a file, `name=value` changes, and overrides not None."""
    named = {path.stem: path for path in _NAMED_FOLDER.glob("*.yaml")}
    if name not in named and not Path(name).suffix:
        raise unknown_name("recipe", name, named)
    values = read_yaml(named["default"]) | read_yaml(named.get(name, Path(name)))
    for change in changes:
        values |= parse_yaml(change.replace("=", ": ", 1), f"'{change}'")
    given = {field: value for field, value in overrides.items() if value is not None}
    return validated(Recipe, values | given)
