"""`casa export`."""

from pathlib import Path
from typing import Annotated

import typer

from casa_perception.cli.options import Protect
from casa_perception.errors import CasaError


def export(
    checkpoint: Annotated[Path, typer.Argument(help="A .safetensors file from `casa train`.")],
    data: Annotated[
        list[Path] | None, typer.Option(help="Labelled photos to calibrate on. Repeatable.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Default: the checkpoint's name, as .onnx.")
    ] = None,
    protect: Protect = None,
) -> None:
    """Turn a checkpoint into the INT8 file that flies."""
    if not data:
        raise CasaError("An INT8 export needs calibration images. Name the data set with --data.")
    from casa_perception.datasets.mixing import read_for_training
    from casa_perception.training import export as exporting

    out = out or checkpoint.with_suffix(".onnx")
    result = exporting.export(checkpoint, read_for_training(data), out, protect or [])
    print(
        f"Wrote {out}. Validation mAP50: {result.int8_map50:.3f} in INT8, "
        f"{result.float_map50:.3f} in float.\n"
        f"Protected from spray: {', '.join(result.protected_classes) or 'no class'}."
    )
