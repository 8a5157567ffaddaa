import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import casa
from test_detector import canopy_with

from casa_perception.errors import CasaError
from casa_perception.inference.cells import Detections
from casa_perception.inference.tiles import OVERLAP_SHARE, merge_tiles, tile_windows

INPUT_PX = (384, 640)
WINDOWS = tile_windows((1080, 1920), INPUT_PX, 1.0)


def seen_in(window, boxes, class_ids, rng):
    """What a perfect detector would report of the part of each box that it sees."""
    low, high = np.tile(window[:2], 2), np.tile(window[2:], 2)
    parts = boxes.clip(low, high) - low
    visible = (parts[:, 2:] - parts[:, :2]).min(1) > 2
    return Detections(parts, rng.uniform(0.3, 0.9, len(boxes)), class_ids)[visible]


def merged(boxes, class_ids, seed=0, whole_frame_sees=False):
    rng, boxes, class_ids = np.random.default_rng(seed), np.array(boxes, float), np.array(class_ids)
    found = [seen_in(window, boxes, class_ids, rng) for window in WINDOWS]
    found[0] = found[0][np.full(len(found[0]), whole_frame_sees)]
    return merge_tiles(WINDOWS, found)


@given(st.integers(1, 3000), st.integers(1, 4000), st.sampled_from([0.3, 1.0]))
def test_tiles_cover_the_frame_and_overlap(height, width, zoom):
    windows = tile_windows((height, width), INPUT_PX, zoom)
    assert windows[0].tolist() == [0, 0, width, height]
    for axis, length in enumerate((width, height)):
        spans = np.unique(windows[min(1, len(windows) - 1) :, axis::2], axis=0)
        assert (spans[0, 0], spans[-1, 1]) == (0, length)
        assert (spans[:-1, 1] - spans[1:, 0] >= OVERLAP_SHARE * np.ptp(spans[0]) - 1).all()


@given(st.integers(0, 1850), st.integers(0, 1010), st.integers(8, 70), st.integers(0, 99))
def test_a_small_object_anywhere_gives_one_whole_box(x, y, side, seed):
    box = [x, y, x + side, y + side]
    assert merged([box], [0], seed).boxes.tolist() == [box]


@given(st.integers(0, 1000), st.integers(0, 300), st.integers(100, 750), st.integers(0, 99))
def test_a_large_object_gives_one_whole_box(x, y, side, seed):
    box = [x, y, x + side, y + side]
    assert merged([box], [0], seed, whole_frame_sees=True).boxes.tolist() == [box]


def test_neighbours_and_other_classes_in_an_overlap_stay_apart():
    boxes = [[500, 100, 530, 130], [525, 100, 555, 130], [500, 100, 530, 130]]
    found = merged(boxes, [0, 0, 1])
    assert sorted(np.c_[found.class_ids, found.boxes[:, 0]].tolist()) == [
        [0, 500],
        [0, 525],
        [1, 500],
    ]
    assert len(merged(np.zeros((0, 4)), np.zeros(0, int))) == 0


def test_too_many_tiles_are_refused():
    with pytest.raises(CasaError, match="over the limit"):
        tile_windows((11_000, 12_000), (64, 64), 1.0)


def test_tiles_find_in_4k_what_the_whole_frame_cannot(tmp_path):
    # Two lie where tiles meet.
    lesions = [(300, 300, 18), (636, 900, 18), (1100, 382, 18), (1400, 1400, 18)]
    pixels = np.tile(canopy_with([], 1536, 1536), (2, 3, 1))[:2160, :3840].copy()
    pixels[:1536, :1536] = canopy_with(lesions, 1536, 1536)
    cv2.imwrite(str(tmp_path / "a.bmp"), pixels[..., ::-1])

    def boxes_on_each_lesion(*options):
        casa("detect", tmp_path / "a.bmp", "--json", tmp_path / "a.json", *options)
        boxes = np.reshape(
            [r["box"] for r in json.loads((tmp_path / "a.json").read_text())], (-1, 4)
        )
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        return [int((np.hypot(*(centres - lesion[:2]).T) < 12).sum()) for lesion in lesions]

    assert boxes_on_each_lesion("--tiles") == [1, 1, 1, 1]
    assert sum(boxes_on_each_lesion()) <= 1
