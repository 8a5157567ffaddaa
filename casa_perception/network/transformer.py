"""DINOv2 as a backbone. It is far too slow to fly, and is there to teach one that can."""

from torch import Tensor, nn
from torch.nn import functional

from casa_perception.network.backbone import from_timm

_PATCH_PX, _STRIDE_PX = 14, 16
_DROPPED_BLOCK_SHARE = 0.1


class TransformerBackbone(nn.Module):
    def __init__(self, name: str, pretrained: bool) -> None:
        super().__init__()
        self.model = from_timm(
            name, pretrained, dynamic_img_size=True, drop_path_rate=_DROPPED_BLOCK_SHARE
        )
        width = self.model.get_parameter("cls_token").shape[-1]
        self.channels = [0, 0, width, width]

    def forward(self, image: Tensor) -> list[Tensor]:
        """C4 and C5. The image is shrunk, so that each patch is a cell of P4."""
        cells = [side_px // _STRIDE_PX for side_px in image.shape[2:]]
        image = functional.interpolate(image, [n * _PATCH_PX for n in cells], mode="bilinear")
        tokens = self.model.forward_features(image)[:, -cells[0] * cells[1] :]  # type: ignore[operator]
        c4 = tokens.unflatten(1, cells).permute(0, 3, 1, 2)
        return [c4, functional.avg_pool2d(c4, 2)]
