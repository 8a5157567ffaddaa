"""Cutting animals out of close-ups, and laying them on ground."""

import cv2
import numpy as np
import pytest

pytest.importorskip("torch")

from casa_perception.datasets.photos import read_bgr
from casa_perception.datasets.reading import read_dataset
from casa_perception.errors import CasaError
from casa_perception.inference.cells import Detections
from casa_perception.training.animal_cut_outs import write_cut_outs
from casa_perception.training.augmentation import through_bayer_sensor
from casa_perception.training.box_features import FEATURE_COUNT, features_path
from casa_perception.training.hard_ground import write_hard_ground
from casa_perception.training.laid_photos import write_class_names, write_photo
from casa_perception.training.pest_photos import FEATURES_FILE, Field, Style, write_pest_photos
from casa_perception.training.segmenter import Outline
from casa_perception.training.shrunk_photos import shrunk_close_ups

COLOURS = {"train": (255, 0, 0), "test": (0, 0, 255)}


@pytest.fixture
def close_ups(tmp_path):
    """A round slug on grey, whose colour tells its split."""
    for split, colour in COLOURS.items():
        rgb = cv2.circle(np.full((120, 120, 3), 90, np.uint8), (60, 60), 30, colour, -1)
        box = np.array([[0.25, 0.25, 0.75, 0.75]])
        write_photo(tmp_path / "close" / split, "a", rgb, box, np.zeros(1))
    write_class_names(tmp_path / "close", ["slug"])
    return read_dataset(tmp_path / "close")


def outlines_above(level, confidence=1.0):
    return lambda crops: [Outline(crop.rgb.max(2) > level, confidence) for crop in crops]


def test_composites_have_boxes_on_small_animals_of_their_own_split(close_ups, tmp_path):
    write_cut_outs(close_ups, tmp_path / "animals", outlines_above(170))
    write_photo(
        tmp_path / "field" / "test",
        "a",
        np.full((64, 64, 3), 90, np.uint8),
        np.zeros((0, 4)),
        np.zeros(0),
    )
    write_photo(
        tmp_path / "field" / "train",
        "a",
        np.full((64, 64, 3), (0, 255, 0), np.uint8),
        np.zeros((0, 4)),
        np.zeros(0),
    )
    write_class_names(tmp_path / "field", ["weed"])
    arguments = tmp_path / "out", tmp_path / "animals", [(tmp_path / "field", 3.0)]
    write_pest_photos(*arguments, "train", 1)
    write_pest_photos(*arguments, "test", 3)
    photos = read_dataset(tmp_path / "out").test
    assert len(photos) == 3
    for photo in photos:
        bgr = read_bgr(photo.path).astype(int)
        is_blue, boxes = bgr[..., 0] > bgr[..., 2] + 60, photo.boxes_px(bgr).round().astype(int)
        assert len(boxes) >= 8 and (bgr[..., 1] < bgr[..., 0] + 60).all()
        for left, top, right, bottom in boxes:
            assert 16 <= max(right - left, bottom - top) <= 35
            assert is_blue[top:bottom, left:right].mean() > 0.4
    with pytest.raises(CasaError, match="cut-out animals for each class"):
        write_pest_photos(*arguments, "valid", 1)


@pytest.mark.parametrize(
    "outlines", [outlines_above(0), outlines_above(255), outlines_above(170, 0.3)]
)
def test_a_doubtful_outline_is_left_out(close_ups, tmp_path, outlines):
    write_cut_outs(close_ups, tmp_path / "animals", outlines)
    assert not (tmp_path / "animals").exists()


def test_a_teachers_features_go_with_each_animal_into_the_composites(close_ups, tmp_path):
    write_cut_outs(close_ups, tmp_path / "animals", outlines_above(170))
    stored = tmp_path / "animals" / "train" / FEATURES_FILE
    np.save(stored, np.full((1, FEATURE_COUNT), 3.0))
    style = Style((8, 12), (20, 21), 0, close_up_share=1)
    grounds = [(tmp_path / "close", 3.0)]
    arguments = (
        tmp_path / "out",
        tmp_path / "animals",
        grounds,
        "train",
        2,
        style,
        tmp_path / "close",
    )
    write_pest_photos(*arguments)
    for photo in read_dataset(tmp_path / "out").train:
        # The close-up keeps its own box, which the teacher has not seen.
        assert photo.boxes[0] == pytest.approx([0.25, 0.25, 0.75, 0.75]) and len(photo.boxes) > 5
        features = np.load(features_path(photo.path))
        assert features[:, 0].tolist() == [0] + [3] * (len(photo.boxes) - 1)
    np.save(stored, np.ones((2, FEATURE_COUNT)))
    with pytest.raises(CasaError, match="is of other animals"):
        write_pest_photos(*arguments)


def test_packed_composites_hold_more_animals_than_scattered_ones(close_ups, tmp_path):
    write_cut_outs(close_ups, tmp_path / "animals", outlines_above(170))
    counts = []
    for pitch_px in (0, 22):
        out, style = tmp_path / str(pitch_px), Style((17, 18), (200, 201), 0, pitch_px=pitch_px)
        write_pest_photos(out, tmp_path / "animals", [(tmp_path / "close", 3.0)], "train", 1, style)
        (photo,) = read_dataset(out).train
        assert photo.boxes.min() >= 0 and photo.boxes.max() <= 1
        counts.append(len(photo.boxes))
    assert counts[0] < 150 and counts[1] > 180


def test_a_bayer_sensor_keeps_places_and_broad_colours_and_smears_fine_ones():
    image = np.zeros((64, 96, 3), np.uint8)
    image[8:24, 8:24] = (250, 120, 0)
    image[40:56, 60, 0] = 250
    seen = through_bayer_sensor(np.random.default_rng(0), image)
    assert seen.shape == image.shape and seen[12:20, 12:20].tolist() == image[12:20, 12:20].tolist()
    rows, columns = np.nonzero(seen[:32, :, 1] > 60)
    assert (rows.mean(), columns.mean()) == pytest.approx((15.5, 15.5), abs=0.5)
    assert seen[48, 60, 0] < 200


def test_the_ground_that_misleads_a_model_most_is_kept(tmp_path):
    fields = [Field([np.full((64, 64, 3), grey, np.uint8)], 3.0) for grey in (20, 220)]

    def likes_pale_ground(rgb):
        return Detections(np.zeros((1, 4)), np.array([rgb.mean() / 255]), np.zeros(1, int))

    write_hard_ground(tmp_path, likes_pale_ground, fields, 40)
    greys = [read_bgr(path).mean() for path in tmp_path.iterdir()]
    assert len(greys) == 8 and min(greys) > 150


def test_shrunk_close_ups_have_boxes_on_their_small_animals(close_ups):
    image, boxes, class_ids = shrunk_close_ups(np.random.default_rng(0), close_ups.train)
    assert len(boxes) == len(class_ids) == 36
    for left, top, right, bottom in boxes.round().astype(int):
        assert 17 <= right - left <= 45
        # A disc fills 79% of its box.
        assert (image[top:bottom, left:right, 0] > 170).mean() == pytest.approx(0.79, abs=0.1)
