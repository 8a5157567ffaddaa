"""Which class each cell sees, if it sees anything. The branches say only whether it does."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from casa_perception.network.layers import conv3x3
from casa_perception.network.max_filter import ALL_LEVELS
from casa_perception.network.sizes import Architecture

# The cells of C5 that P3, P4 and P5 average over, which is about the size of their objects.
_CONTEXT_CELLS = (1, 3, 5)


class Classifier(nn.Module):
    """Each level's own opinion, plus one read straight from C5.

    A pretrained C5 already tells most classes apart, and a narrow neck is slow to pass that on.
    """

    def __init__(self, architecture: Architecture, c5_channels: int, class_count: int) -> None:
        super().__init__()
        widths, self._has_p2 = architecture.widths[1:], architecture.hfpn
        self._has_detail = bool(architecture.detail)
        self.towers = nn.ModuleList(conv3x3(w, w, architecture.separable) for w in widths)
        if self._has_detail:
            self.towers[0] = nn.Identity()
        self.class_layers = nn.ModuleList(
            nn.Conv2d(width, class_count, 1) for width in (*widths, c5_channels)
        )

    def forward(
        self, levels: Sequence[Tensor], stages: Sequence[Tensor], which: slice = ALL_LEVELS
    ) -> list[Tensor]:
        """Logits on P3 to P5, or on those of them that `which` names."""
        context, logits = self.class_layers[-1](stages[-1]) if stages else None, []
        for index, level in zip(range(3)[which], levels[-3:], strict=True):
            own = self.class_layers[index](self.towers[index](level))
            # C5 knows little of an object as small as those of the detail pathway.
            if context is not None and not (index == 0 and self._has_detail):
                cells = _CONTEXT_CELLS[index]
                pooled = functional.avg_pool2d(
                    context, cells, 1, cells // 2, count_include_pad=False
                )
                own = own + functional.interpolate(pooled, scale_factor=2.0 ** (2 - index))
            logits.append(own)
        return logits

    def on_every_level(self, maps: list[Tensor]) -> list[Tensor]:
        """A cell of P2 takes the class of the cell of P3 that it lies in."""
        return [functional.interpolate(maps[0], scale_factor=2.0), *maps] if self._has_p2 else maps
