"""A float network to the one Q/DQ graph that TensorRT and OpenVINO both run in INT8."""

import io
import warnings
from collections.abc import Iterable, Mapping

import numpy as np
import onnx
import torch
from onnx.helper import make_node
from onnx.numpy_helper import from_array, to_array

from casa_perception.inference.model_file import INPUT_NAME, OUTPUT_NAME
from casa_perception.training.activation_ranges import measure_reaches
from casa_perception.training.int8_plan import int8_convolutions, int8_tensors
from casa_perception.training.rounding import ACTIVATION_STEPS, WEIGHT_STEPS


def _float_graph(network: torch.nn.Module, height_px: int, width_px: int) -> onnx.ModelProto:
    stream = io.BytesIO()
    with warnings.catch_warnings():
        # The tracer warns of every shape that it fixes, and fixed shapes are the aim.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.eval(),
            (torch.zeros(1, height_px, width_px, 3, dtype=torch.uint8),),
            stream,  # type: ignore[arg-type]
            input_names=[INPUT_NAME],
            output_names=[OUTPUT_NAME],
            opset_version=17,
            dynamo=False,
        )
    return onnx.load_from_string(stream.getvalue())


def _step(reach: np.ndarray | float, step_count: int) -> np.ndarray:
    """TensorRT refuses a step of zero, which a dead channel would have."""
    return np.where(np.greater(reach, 1e-20), np.divide(reach, step_count), 1).astype(np.float32)


def _add_scale(graph: onnx.GraphProto, name: str, step: np.ndarray) -> list[str]:
    """Stores a scale and its zero point, and returns their names."""
    names = [f"{name}_scale", f"{name}_zero_point"]
    graph.initializer.extend(map(from_array, (step, np.zeros_like(step, np.int8)), names))
    return names


def _round_weights(graph: onnx.GraphProto, names: Iterable[str]) -> list[onnx.NodeProto]:
    """Stores the weights as INT8, and returns the nodes that give them back under their names."""
    stored, nodes = {tensor.name: tensor for tensor in graph.initializer}, []
    for name in names:
        weight = to_array(stored[name])
        step = _step(np.abs(weight).max(axis=(1, 2, 3)), WEIGHT_STEPS)
        rounded = (weight / step[:, None, None, None]).round().astype(np.int8)
        stored[name].CopyFrom(from_array(rounded, f"{name}_int8"))
        inputs = [f"{name}_int8", *_add_scale(graph, name, step)]
        nodes.append(make_node("DequantizeLinear", inputs, [name], f"{name}_DQ", axis=0))
    return nodes


def _round_tensors(graph: onnx.GraphProto, reaches: Mapping[str, float]) -> list[onnx.NodeProto]:
    """The graph's nodes, with each of those tensors rounded once for all that read it."""
    nodes = []
    for node in graph.node:
        nodes.append(node)
        name = node.output[0]
        if name in reaches:
            exact, int8 = f"{name}_float", f"{name}_int8"
            node.output[0] = exact
            scale = _add_scale(graph, name, _step(reaches[name], ACTIVATION_STEPS))
            nodes.append(make_node("QuantizeLinear", [exact, *scale], [int8], f"{name}_Q"))
            nodes.append(make_node("DequantizeLinear", [int8, *scale], [name], f"{name}_DQ"))
    return nodes


def quantised_graph(
    network: torch.nn.Module,
    height_px: int,
    width_px: int,
    canvases: Iterable[np.ndarray],
    full_range: bool = False,
) -> onnx.ModelProto:
    """`network` is a `FlightGraph` or a `Namer`."""
    model = _float_graph(network, height_px, width_px)
    graph = model.graph
    scaled_as = int8_tensors(graph)
    reaches = measure_reaches(model, sorted(set(scaled_as.values())), canvases, full_range)
    nodes = [
        *_round_weights(graph, [node.input[1] for node in int8_convolutions(graph)]),
        *_round_tensors(graph, {name: reaches[source] for name, source in scaled_as.items()}),
    ]
    graph.CopyFrom(
        onnx.helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    )
    return model


def convolution_reaches(graph: onnx.GraphProto) -> list[float]:
    """Where a quantised graph clips each convolution's input, in the network's own order."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    scales = [stored.get(f"{n.input[0]}_scale") for n in graph.node if n.op_type == "Conv"]
    return [np.inf if s is None else float(to_array(s)) * ACTIVATION_STEPS for s in scales]
