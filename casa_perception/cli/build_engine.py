"""`casa build-engine`."""

from typing import Annotated

import typer


def build_engine(
    model: Annotated[str, typer.Argument(help="A shipped model's name, or an exported file.")],
) -> None:
    """Build, check and cache the TensorRT engine, so that the node starts at once."""
    from casa_perception.inference.detector import Detector

    print(f"Ready: {Detector(model, 'tensorrt').backend.description}")
