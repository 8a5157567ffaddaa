"""The sizes of the one architecture."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Architecture:
    backbone: str
    stage_depths: tuple[int, ...]
    """How many of the backbone's blocks each stage keeps. A transformer has no stages."""
    inner_share: float
    """The share of the channels inside the backbone's blocks that is kept."""
    widths: tuple[int, int, int, int]
    """Channels of P2 to P5."""
    attended_levels: tuple[int, ...]
    """The pyramid levels that get DASA and ACG."""
    head_depths: tuple[int, int, int, int]
    """3×3 convolutions in each branch of the head, on P2 to P5."""
    separable: bool
    dasa: bool = True
    acg: bool = True
    hfpn: bool = True
    """Without HFPN-Nano the neck is a plain pyramid, P3 to P5."""
    detail: tuple[tuple[int, ...], ...] = ()
    """The stages of a detail pathway. With one, that gives P3, and the neck only P4 and P5."""
    look_px: int = 0
    """The side of the namer's input, in a model of several classes. With 0 there is no namer."""


_NANO = Architecture(
    backbone="mobilenetv4_conv_small.e2400_r224_in1k",
    stage_depths=(2, 2, 4, 4),
    inner_share=0.5,
    widths=(16, 48, 64, 64),
    attended_levels=(5,),
    head_depths=(1, 2, 2, 2),
    separable=True,
)
_NANO_WIDE = replace(_NANO, stage_depths=(2, 2, 6, 6, 1), inner_share=1.0, widths=(16, 48, 96, 128))
_NANO_DETAIL = replace(
    _NANO_WIDE,
    widths=(0, 48, 96, 128),
    head_depths=(0, 0, 2, 2),
    hfpn=False,
    detail=((16,), (32,), (48, 48, 48)),
    look_px=64,
)
SIZES = {
    "nano": _NANO,
    "nano-wide": _NANO_WIDE,
    "nano-detail": _NANO_DETAIL,
    "teacher": replace(
        _NANO_DETAIL,
        backbone="vit_base_patch14_dinov2.lvd142m",
        stage_depths=(),
        widths=(0, 48, 256, 256),
        attended_levels=(),
        look_px=0,
        separable=False,
    ),
    "paper": Architecture(
        backbone="mobilenetv4_conv_medium.e500_r256_in1k",
        stage_depths=(1, 2, 8, 11),
        inner_share=1.0,
        widths=(80, 80, 80, 80),
        attended_levels=(2, 3, 4, 5),
        head_depths=(2, 2, 2, 2),
        separable=False,
    ),
}
