"""The two sizes of the one architecture."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    backbone: str
    stage_depths: tuple[int, int, int, int]
    """How many of the backbone's blocks each stage keeps."""
    widths: tuple[int, int, int, int]
    """Channels of P2 to P5."""
    attended_levels: tuple[int, ...]
    """The pyramid levels that get DASA and ACG."""
    head_depths: tuple[int, int, int, int]
    """3×3 convolutions in each branch of the head, on P2 to P5."""
    separable: bool


SIZES = {
    "nano": Architecture(
        backbone="mobilenetv4_conv_small.e2400_r224_in1k",
        stage_depths=(2, 2, 4, 4),
        widths=(16, 48, 64, 64),
        attended_levels=(5,),
        head_depths=(1, 2, 2, 2),
        separable=True,
    ),
    "paper": Architecture(
        backbone="mobilenetv4_conv_medium.e500_r256_in1k",
        stage_depths=(1, 2, 8, 11),
        widths=(80, 80, 80, 80),
        attended_levels=(2, 3, 4, 5),
        head_depths=(2, 2, 2, 2),
        separable=False,
    ),
}
