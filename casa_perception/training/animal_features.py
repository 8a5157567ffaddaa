"""What DINOv2 base sees in each cut-out training animal, for composites to hand on with its box.

python -m casa_perception.training.animal_features CUT_OUTS
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch

from casa_perception.files import replacing
from casa_perception.network.backbone import from_timm
from casa_perception.network.layers import normalised
from casa_perception.simulation.sprites import stamp
from casa_perception.training.box_features import FEATURE_COUNT
from casa_perception.training.pest_photos import FEATURES_FILE, read_animals
from casa_perception.training.precision import quickest_dtype

_TEACHER = "vit_base_patch14_dinov2.lvd142m"
_SIDE_PX, _LENGTH_PX, _AT_ONCE = 98, 92, 32


@torch.no_grad()
def teacher_tokens(squares: Sequence[np.ndarray]) -> torch.Tensor:
    """Of RGB squares of one size: each one's class token, and then those of its patches."""
    dtype = quickest_dtype(torch.device("cpu"))
    model = from_timm(_TEACHER, pretrained=True, img_size=len(squares[0])).eval().to(dtype)
    parts = torch.from_numpy(np.stack(squares)).split(_AT_ONCE)
    return torch.cat([model.forward_features(normalised(part).to(dtype)) for part in parts])  # type: ignore[operator]


def _on_grey(pixels: np.ndarray) -> np.ndarray:
    zoom = _LENGTH_PX / max(pixels.shape[:2])
    pixels = cv2.resize(pixels, None, fx=zoom, fy=zoom)
    square = np.full((_SIDE_PX, _SIDE_PX, 3), 128, np.uint8)
    left, top = (_SIDE_PX // 2 - side_px // 2 for side_px in pixels.shape[1::-1])
    stamp(square, np.dstack([pixels[..., :3], pixels[..., 3] / 255]), left, top)
    return square


def _main_directions(features: torch.Tensor) -> np.ndarray:
    """The features along the directions in which the animals differ most."""
    centred = features - features.mean(0)
    return (centred @ torch.linalg.svd(centred, full_matrices=False).Vh[:FEATURE_COUNT].T).numpy()


def write_animal_features(cut_outs: Path) -> None:
    animals = [animal for kind in read_animals(cut_outs, "train").values() for animal in kind]
    tokens = teacher_tokens([_on_grey(animal.pixels) for animal in animals]).float()
    features = _main_directions(torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], dim=1))
    with replacing(cut_outs / "train" / FEATURES_FILE) as scratch, scratch.open("wb") as file:
        np.save(file, features)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cut_outs", type=Path)
    write_animal_features(parser.parse_args().cut_outs)
