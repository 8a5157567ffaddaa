"""A pathway of its own from the pixels to P3, for objects of a few dozen pixels.

A pretrained backbone's first layers drop much of what tells such objects apart. Full 3×3
convolutions also do far more in a millisecond than depthwise ones, in INT8 and in training.
"""

from collections.abc import Sequence

from torch import Tensor, nn

from casa_perception.network.layers import conv_bn


class _Residual(nn.Module):
    def __init__(self, width: int, inner_width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(conv_bn(width, inner_width, 3), conv_bn(inner_width, width))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layers(features)


def detail_pathway(stages: Sequence[Sequence[int]], p3_width: int) -> nn.Sequential:
    """Each stage halves the size. It lists its width, and then the inner width of each block."""
    layers: list[nn.Module] = []
    inputs = 3
    for width, *inner_widths in stages:
        layers.append(conv_bn(inputs, width, 3, stride=2))
        layers += [_Residual(width, inner_width) for inner_width in inner_widths]
        inputs = width
    return nn.Sequential(*layers, conv_bn(inputs, p3_width, 3))
