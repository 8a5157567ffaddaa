"""Which convolutions and which tensors of a float graph become INT8.

TensorRT runs a layer in INT8 only between a DequantizeLinear and a QuantizeLinear. Any other
layer runs in float, in another memory layout, and costs a conversion on each side.
"""

import onnx

from casa_perception.training.rounding import stays_float

_NECK_ARITHMETIC = ("Add", "Mul", "AveragePool")
_NECK_MOVES = ("Resize", "DepthToSpace")
# These convolutions feed a Mul or a Sigmoid. Unless their result is INT8, TensorRT fuses the two
# into a layer that it may have no kernel for, and the build fails.
_GATED_LAYERS = ("/bridge_", "/acg.")


def int8_convolutions(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    # The head's last convolutions and the Sobel one are calls, with no layer of their own.
    return [
        node
        for node in graph.node
        if node.op_type == "Conv"
        and node.name.count("/") > 2
        and not stays_float(node.name.replace("/", "."))
    ]


def int8_tensors(graph: onnx.GraphProto) -> dict[str, str]:
    """Each INT8 tensor, and the tensor whose range it takes, which is mostly itself."""
    after_relu = {node.input[0]: node.output[0] for node in graph.node if node.op_type == "Relu"}
    neck = [node for node in graph.node if node.name.startswith(("/neck/", "/detail/"))]
    names = []
    for node in int8_convolutions(graph):
        names.append(node.input[0])
        if any(part in node.name for part in _GATED_LAYERS):
            names.append(after_relu.get(node.output[0], node.output[0]))
    for node in neck:
        if node.op_type in _NECK_ARITHMETIC:
            names += [*node.input, *node.output]
    scaled_as = {name: name for name in names}
    for node in neck:
        if node.op_type in _NECK_MOVES:
            # With one scale on both sides, values are moved and not rounded again.
            scaled_as[node.output[0]] = scaled_as.setdefault(node.input[0], node.input[0])
    return scaled_as
