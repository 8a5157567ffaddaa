"""Convolution blocks that the parts share. ReLU throughout, since it quantises well."""

from torch import nn


def conv_bn(
    inputs: int, outputs: int, kernel: int = 1, groups: int = 1, relu: bool = True
) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True) if relu else nn.Identity(),
    )


def conv3x3(inputs: int, outputs: int, separable: bool) -> nn.Sequential:
    """A 3×3 convolution, or the depthwise and pointwise pair that costs an eighth of it."""
    if separable:
        return nn.Sequential(conv_bn(inputs, inputs, 3, groups=inputs), conv_bn(inputs, outputs))
    return conv_bn(inputs, outputs, 3)
