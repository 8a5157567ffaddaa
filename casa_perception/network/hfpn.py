"""HFPN-Nano: a pyramid down to stride 4, with cross-scale weights (CASA-YOLO, eq. 14-16)."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from casa_perception.network.layers import conv3x3, conv_bn


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")


def _adapter(inputs: int, outputs: int) -> nn.Module:
    return nn.Identity() if inputs == outputs else conv_bn(inputs, outputs, relu=False)


class CrossScale(nn.Module):
    """Adds every other level, weighted and resized, to each level.

    Resizing is linear, so two running sums give equation 16 with six resizes, not twelve.
    """

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.weights = nn.ModuleList(nn.Conv2d(width, width, 1) for width in widths)
        self.to_coarser = nn.ModuleList(_adapter(fine, coarse) for fine, coarse in pairwise(widths))
        self.to_finer = nn.ModuleList(_adapter(coarse, fine) for fine, coarse in pairwise(widths))

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        # P2 is only ever passed on at half size, so it is halved before it is weighted.
        sources = [functional.avg_pool2d(levels[0], 2), *levels[1:]]
        weighted = [
            source * weight(source.mean((2, 3), keepdim=True)).sigmoid()
            for source, weight in zip(sources, self.weights, strict=True)
        ]
        mixed = list(levels)
        finer = weighted[0]
        for index in (1, 2, 3):
            finer = self.to_coarser[index - 1](finer)
            mixed[index] = mixed[index] + finer
            if index < 3:
                finer = functional.avg_pool2d(finer + weighted[index], 2)
        coarser = weighted[3]
        for index in (2, 1, 0):
            coarser = _doubled(self.to_finer[index](coarser))
            mixed[index] = mixed[index] + coarser
            if index > 0:
                coarser = coarser + weighted[index]
        return mixed


class Pyramid(nn.Module):
    """The plain top-down pyramid: C2 to C5 in, P3 to P5 out."""

    def __init__(self, channels: Sequence[int], widths: Sequence[int], separable: bool) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(map(conv_bn, channels[1:], widths[1:]))
        self.p5_to_p4 = _adapter(widths[3], widths[2])
        self.p4_to_p3 = _adapter(widths[2], widths[1])
        self.fuse_p4 = conv3x3(widths[2], widths[2], separable)
        self.fuse_p3 = conv3x3(widths[1], widths[1], separable)

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        c3, c4, p5 = (
            lateral(level) for lateral, level in zip(self.laterals, features[1:], strict=True)
        )
        p4 = self.fuse_p4(c4 + _doubled(self.p5_to_p4(p5)))
        return [self.fuse_p3(c3 + _doubled(self.p4_to_p3(p4))), p4, p5]


class CoarsePyramid(nn.Module):
    """The top of that pyramid, beside a detail pathway: stages up to C5 in, P4 and P5 out."""

    def __init__(self, channels: Sequence[int], widths: Sequence[int], separable: bool) -> None:
        super().__init__()
        # Named as in the whole pyramid, so that a network with one can hand its weights on.
        self.laterals = nn.ModuleDict(
            {str(i): conv_bn(channels[i + 1], widths[i + 1]) for i in (1, 2)}
        )
        self.p5_to_p4 = _adapter(widths[3], widths[2])
        self.fuse_p4 = conv3x3(widths[2], widths[2], separable)

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        c4, p5 = self.laterals["1"](features[-2]), self.laterals["2"](features[-1])
        return [self.fuse_p4(c4 + _doubled(self.p5_to_p4(p5))), p5]


class HfpnNano(Pyramid):
    """C2 to C5 in, P2 to P5 out."""

    def __init__(self, channels: Sequence[int], widths: Sequence[int], separable: bool) -> None:
        super().__init__(channels, widths, separable)
        self.lateral_p2 = conv_bn(channels[0], widths[0])
        self.p3_to_p2 = nn.Sequential(
            conv3x3(widths[1], 4 * widths[0], separable), nn.PixelShuffle(2)
        )
        self.cross_scale = CrossScale(widths)

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        levels = super().forward(features)
        return self.cross_scale([self.lateral_p2(features[0]) + self.p3_to_p2(levels[0]), *levels])
