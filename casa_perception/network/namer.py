"""A second network, which looks closely at one small object and names it.

A network that searches pays for every pixel of ground, so it can spend little on each. This one
runs only where something was found.
"""

from torch import Tensor, nn

from casa_perception.network.backbone import Backbone
from casa_perception.network.layers import normalised
from casa_perception.network.sizes import Architecture


class Namer(nn.Module):
    """Takes RGB close looks of shape (batch, side, side, 3), 0 to 255."""

    def __init__(self, architecture: Architecture, class_count: int, pretrained: bool) -> None:
        super().__init__()
        self.backbone = Backbone(architecture, pretrained)
        self.class_layers = nn.Conv2d(self.backbone.channels[3], class_count, 1)

    def features(self, looks: Tensor) -> Tensor:
        return self.backbone(normalised(looks))[-1].mean((2, 3), keepdim=True)

    def forward(self, looks: Tensor) -> Tensor:
        """One cell for each look: every class's logit, beside a logit of 0 for no object at all."""
        return self.class_layers(self.features(looks)).permute(0, 2, 3, 1).flatten(1, 2)
