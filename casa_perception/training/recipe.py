"""What a training run is asked to do."""

from typing import Literal

from pydantic import BaseModel, Field


class Recipe(BaseModel, frozen=True, extra="forbid"):
    size: Literal["nano", "paper"] = "nano"
    pretrained: bool = True
    start: str | None = None
    """A shipped model's name or a checkpoint to fine-tune, instead of `size` and `pretrained`."""
    input_height_px: int = Field(384, ge=64, le=2048, multiple_of=32)
    input_width_px: int = Field(640, ge=64, le=2048, multiple_of=32)
    crop_px: int = Field(256, ge=64, le=2048, multiple_of=32)
    epochs: int = Field(100, ge=1)
    batch: int = Field(12, ge=2)
    learning_rate: float = Field(2e-3, gt=0)
    losses: Literal["casa", "pod"] = "casa"
    """`casa` is SIoU with Varifocal loss; `pod` is CIoU with focal loss."""
    seed: int = Field(0, ge=0)
