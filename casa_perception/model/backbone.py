"""MobileNetV4 from timm, cut after its last stride-32 stage."""

from collections.abc import Sequence

import timm
from torch import Tensor, nn

from casa_perception.errors import CasaError


class Backbone(nn.Module):
    def __init__(self, name: str, stage_depths: Sequence[int], pretrained: bool) -> None:
        super().__init__()
        try:
            source = timm.create_model(name, pretrained=pretrained)
        except OSError as error:
            raise CasaError(
                f"Cannot download the weights of {name}. Go online once, or train with --from or "
                f"--no-pretrained. The cause: {error}"
            ) from error
        self.stem = nn.Sequential(source.get_submodule("conv_stem"), source.get_submodule("bn1"))
        # The fifth stage only widens to 960 channels for a classifier.
        self.stages = nn.ModuleList(
            nn.Sequential(*list(source.get_submodule(f"blocks.{stage}").children())[:depth])
            for stage, depth in enumerate(stage_depths)
        )
        self.channels = [
            [layer for layer in stage.modules() if isinstance(layer, nn.Conv2d)][-1].out_channels
            for stage in self.stages
        ]

    def forward(self, image: Tensor) -> list[Tensor]:
        """C2 to C5."""
        features = [self.stem(image)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]
