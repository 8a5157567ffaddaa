"""Steps and blocks that the parts share. ReLU throughout, since it quantises well."""

from torch import Tensor, nn

_PIXEL_MEAN, _PIXEL_SPREAD = 128.0, 58.0


def centred(pixels: Tensor) -> Tensor:
    return (pixels - _PIXEL_MEAN) / _PIXEL_SPREAD


def normalised(frames: Tensor) -> Tensor:
    return centred(frames.float().permute(0, 3, 1, 2))


def conv_bn(
    inputs: int, outputs: int, kernel: int = 1, groups: int = 1, relu: bool = True, stride: int = 1
) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    if groups > 1:
        # Close to the identity, so that pretrained features reach the head from the first step.
        conv.weight.data.mul_(0.2)[..., kernel // 2, kernel // 2] = 0.3
    activation = nn.ReLU(inplace=True) if relu else nn.Identity()
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), activation)


def conv3x3(inputs: int, outputs: int, separable: bool) -> nn.Sequential:
    """A 3×3 convolution, or the depthwise and pointwise pair that costs an eighth of it."""
    if separable:
        return nn.Sequential(conv_bn(inputs, inputs, 3, groups=inputs), conv_bn(inputs, outputs))
    return conv_bn(inputs, outputs, 3)
