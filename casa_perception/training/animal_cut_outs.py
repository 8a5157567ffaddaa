"""Animals cut out of close-ups by model-labelled outlines, as OUT/split/class/name.png.

python -m casa_perception.training.animal_cut_outs DATA OUT
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from casa_perception.datasets.photos import Dataset, LabelledPhoto, Split, read_bgr
from casa_perception.datasets.reading import read_dataset
from casa_perception.files import replacing
from casa_perception.training.segmenter import CROPS_AT_ONCE, Crop, Outline, Segmenter

_MOST_PER_CLASS: dict[Split, int] = {"train": 500, "valid": 45, "test": 60}
_LEAST_LENGTH_PX, _KEPT_LENGTH_PX = 48, 96
_EDGE_SHARE, _MARGIN_SHARE = 0.005, 0.12
_LEAST_CONFIDENCE = 0.6
# An outline that fills its box has taken the ground too. One far shorter than it is only a part.
_MOST_FILL_SHARE, _LEAST_LENGTH_SHARE = 0.85, 0.6


def _crops(photos: Sequence[LabelledPhoto], most_per_class: int) -> Iterator[tuple[int, str, Crop]]:
    """The class, a name and the crop of animals that are large and all but whole."""
    counts: Counter[int] = Counter()
    # The photos with fewest animals go first, since a heap of them has no clear outlines.
    for photo in sorted(photos, key=lambda photo: len(photo.boxes)):
        rgb = cv2.cvtColor(read_bgr(photo.path), cv2.COLOR_BGR2RGB)
        cut_sides = (abs(photo.boxes - 0.5) > 0.5 - _EDGE_SHARE).sum(1)
        for index, box_px in enumerate(photo.boxes_px(rgb)):
            class_id, sides_px = int(photo.class_ids[index]), box_px[2:] - box_px[:2]
            is_clear = sides_px.max() >= _LEAST_LENGTH_PX and cut_sides[index] <= 1
            if is_clear and counts[class_id] < most_per_class:
                counts[class_id] += 1
                low = (box_px[:2] - _MARGIN_SHARE * sides_px).clip(0).astype(int)
                high = np.ceil(box_px[2:] + _MARGIN_SHARE * sides_px).astype(int)
                crop = Crop(rgb[low[1] : high[1], low[0] : high[0]], box_px - np.tile(low, 2))
                yield class_id, f"{photo.path.stem}-{index}", crop


def _cut(crop: Crop, outline: Outline) -> np.ndarray | None:
    """RGBA pixels that just hold the outline's largest piece, unless it is doubtful."""
    count, pieces, facts, _ = cv2.connectedComponentsWithStats(outline.mask.astype(np.uint8))
    if count < 2 or outline.confidence < _LEAST_CONFIDENCE:
        return None
    largest = 1 + facts[1:, cv2.CC_STAT_AREA].argmax()
    left, top, width, height, area = facts[largest]
    sides_px, length_px = crop.box_px[2:] - crop.box_px[:2], max(width, height)
    if area > _MOST_FILL_SHARE * sides_px.prod() or length_px < _LEAST_LENGTH_SHARE * max(sides_px):
        return None
    alpha = 255 * (pieces == largest).astype(np.uint8)
    pixels = np.dstack([crop.rgb, alpha])[top : top + height, left : left + width]
    size_px = np.ceil(np.multiply((width, height), min(1, _KEPT_LENGTH_PX / length_px)))
    return cv2.resize(pixels, size_px.astype(int).tolist(), interpolation=cv2.INTER_AREA)


def write_cut_outs(
    data: Dataset, out: Path, outlines: Callable[[Sequence[Crop]], list[Outline]]
) -> None:
    """Each animal stays in the split of its photo."""
    for split, most_per_class in _MOST_PER_CLASS.items():
        crops = _crops(data.split(split), most_per_class)
        while some := list(islice(crops, CROPS_AT_ONCE)):
            found = outlines([crop for *_, crop in some])
            for (class_id, name, crop), outline in zip(some, found, strict=True):
                if (pixels := _cut(crop, outline)) is not None:
                    path = out / split / data.class_names[class_id] / f"{name}.png"
                    with replacing(path) as scratch:
                        cv2.imwrite(str(scratch), cv2.cvtColor(pixels, cv2.COLOR_RGBA2BGRA))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    given = parser.parse_args()
    write_cut_outs(read_dataset(given.data), given.out, Segmenter().outlines)
