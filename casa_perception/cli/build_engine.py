"""`casa build-engine`."""

from typing import Annotated

import typer

from casa_perception.cli.benchmark import benchmark
from casa_perception.errors import CasaError


def _build_and_prove(name: str) -> None:
    from casa_perception.inference.agreement import compare_boxes
    from casa_perception.inference.backend_choice import open_networks, open_tensorrt
    from casa_perception.inference.model_file import read_model

    model = read_model(name)
    gpu = open_tensorrt(model.graph, model.info.reference)
    print(f"{name}: the engine reproduces the model's stored reference.")
    if model.namer:
        open_tensorrt(model.namer.graph, model.namer.reference)
        print(f"{name}: the namer's engine reproduces its own.")
    cpu = open_networks(model, "openvino").searcher
    try:
        agreement = compare_boxes(gpu, cpu, model.info)
    except CasaError:
        gpu.engine_path.unlink(missing_ok=True)
        raise
    if agreement.box_count:
        print(
            f"{name}: {agreement.matched_count} of {agreement.box_count} boxes agree between the "
            f"GPU and the CPU, with a mean IoU of {agreement.mean_iou:.2f} and scores "
            f"{agreement.mean_score_gap:.3f} apart."
        )
    else:
        print(
            f"{name}: its boxes are NOT proven, because it finds nothing in its reference frame. "
            "`casa export` gives an older model a better frame."
        )
    counts = gpu.layer_counts()
    print(
        f"{name}: the engine has {counts.layers} layers, and {counts.int8_convolutions} of its "
        f"{counts.convolutions} convolutions run in INT8."
    )


def build_engine(
    model: Annotated[str, typer.Argument(help="A shipped model's name, or an exported file.")],
) -> None:
    """Build the TensorRT engines of a model and the guard, prove their boxes, and time them."""
    for name in dict.fromkeys((model, "guard")):
        _build_and_prove(name)
        benchmark(name, "tensorrt")
