"""`casa export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from casa_perception.cli.options import (
    Backgrounds,
    Classes,
    GroundScales,
    Images,
    Labels,
    Protect,
    Spare,
    Spray,
    data_sources,
)
from casa_perception.errors import CasaError

if TYPE_CHECKING:
    from casa_perception.training.export import Exported


def describe(out: Path, result: "Exported") -> str:
    from casa_perception.inference.guard import BYSTANDER
    from casa_perception.settings.loading import load_settings
    from casa_perception.tracking.classes import ClassRules

    scores = f"{result.int8_map50:.3f} in INT8, {result.float_map50:.3f} in float"
    if result.info.class_names == (BYSTANDER,):
        return f"Wrote the guard {out}. Validation mAP50: {scores}."
    roles = ClassRules.of(load_settings(None, min_score=0.001), result.info).lines()
    return "\n".join([f"Wrote {out}. Validation mAP50: {scores}. With default settings:", *roles])


def _read_threshold(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    try:
        if name and 0.01 <= float(value) <= 1:
            return name, float(value)
    except ValueError:
        pass
    raise CasaError(f"--threshold takes CLASS=SCORE, with a score from 0.01 to 1, not '{text}'.")


def export(
    checkpoint: Annotated[Path, typer.Argument(help="A .safetensors file from `casa train`.")],
    data: Annotated[
        list[Path] | None, typer.Option(help="Labelled photos to calibrate on. Repeatable.")
    ] = None,
    background: Backgrounds = None,
    out: Annotated[
        Path | None, typer.Option(help="Default: the checkpoint's name, as .onnx.")
    ] = None,
    threshold: Annotated[
        list[str] | None,
        typer.Option(help="Such as weed=0.2, from a replay's report. Repeatable."),
    ] = None,
    full_range: Annotated[
        bool, typer.Option("--full-range", help="Clip no activation of the calibration photos.")
    ] = False,
    spray: Spray = None,
    spare: Spare = None,
    protect: Protect = None,
    ground_mm_per_px: GroundScales = None,
    max_target_m: Annotated[
        float | None,
        typer.Option(min=0.01, max=100, help="Nothing longer on the ground is a target."),
    ] = None,
    images: Images = None,
    labels: Labels = None,
    classes: Classes = None,
) -> None:
    """Turn a checkpoint into the INT8 file that flies."""
    if not (data or images or labels):
        raise CasaError("An INT8 export needs calibration images. Name the data set with --data.")
    thresholds = dict(map(_read_threshold, threshold or ()))
    from casa_perception.datasets.mixing import read_for_training
    from casa_perception.training import export as exporting
    from casa_perception.training.class_roles import AskedRoles

    out = out or checkpoint.with_suffix(".onnx")
    photos = read_for_training(data_sources(data, images, labels, classes), background or ())
    asked = AskedRoles(spray or (), spare or (), protect or ())
    result = exporting.export(
        checkpoint, photos, out, asked, thresholds, full_range, ground_mm_per_px, max_target_m
    )
    print(describe(out, result))
