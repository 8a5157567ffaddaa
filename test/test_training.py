import json

import numpy as np
import pytest
from support import casa

torch = pytest.importorskip("torch")

from casa_perception.datasets.mixing import read_for_training
from casa_perception.errors import CasaError
from casa_perception.inference.detector import Detector
from casa_perception.inference.model_file import find_model
from casa_perception.simulation.training_photos import write_training_photos
from casa_perception.training.augmentation import View, _warp
from casa_perception.training.checkpoint import load_checkpoint
from casa_perception.training.export import protected_classes
from casa_perception.training.recipe import Recipe
from casa_perception.training.trainer import Trainer

TINY = Recipe(
    pretrained=False, input_height_px=128, input_width_px=224, crop_px=64, epochs=3, batch=3
)
CHECKPOINT = find_model("leaf-spot").with_suffix(".safetensors")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("data")
    write_training_photos(path, "leaf_spot", 7)
    return path


def test_a_stopped_run_resumes_to_the_same_weights(folder, tmp_path):
    def stop_in_the_second_epoch(steps, loss, map50):
        if steps == 3:
            raise KeyboardInterrupt

    data, resumed_steps = read_for_training([folder]), []
    Trainer(data, TINY, tmp_path / "whole").run(lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        Trainer(data, TINY, tmp_path / "cut").run(stop_in_the_second_epoch)
    Trainer(data, TINY, tmp_path / "cut").run(lambda steps, *_: resumed_steps.append(steps))
    assert resumed_steps == [3, 4, 5, 6]
    whole, cut = (
        load_checkpoint(tmp_path / run / "last.safetensors")[1]["weights"]
        for run in ("whole", "cut")
    )
    assert all(torch.allclose(whole[name].float(), cut[name].float(), atol=1e-3) for name in whole)
    with pytest.raises(CasaError, match="other classes or settings"):
        Trainer(data, TINY.model_copy(update={"epochs": 9}), tmp_path / "cut")


def test_fine_tuning_ends_with_a_file_that_flies(folder, tmp_path):
    casa(
        "train",
        folder,
        "--from",
        "leaf-spot",
        "--epochs",
        1,
        "--batch",
        3,
        "--learning-rate",
        1e-5,
        "--out",
        tmp_path,
    )
    assert Detector(tmp_path / "model.onnx", "openvino").info.class_names == ("leaf_spot",)
    casa(
        "evaluate",
        folder,
        "--model",
        tmp_path / "model.onnx",
        "--split",
        "train",
        "--json",
        tmp_path / "s.json",
    )
    assert json.loads((tmp_path / "s.json").read_text())["map50"] > 0.8


def test_fine_tuning_takes_other_classes(folder, tmp_path):
    data = read_for_training([folder])
    data = type(data)(("rust", "bee"), data.train, data.valid, [])
    Trainer(data, TINY.model_copy(update={"start": "leaf-spot", "epochs": 1}), tmp_path).run(
        lambda *_: None
    )
    tuned, shipped = (
        load_checkpoint(path)[1]["weights"] for path in (tmp_path / "model.safetensors", CHECKPOINT)
    )
    assert tuned["one_to_one.predictors.0.bias"].shape == (6,)
    assert torch.allclose(
        tuned["backbone.stem.0.weight"], shipped["backbone.stem.0.weight"], atol=0.02
    )


def test_augmented_boxes_stay_on_their_objects():
    image = np.zeros((200, 300, 3), np.uint8)
    image[80:110, 120:160] = 255
    source = View(image, np.array([[120.0, 80, 160, 110]]), np.zeros(1, int))
    views = [_warp(np.random.default_rng(seed), source, 128, 128) for seed in range(30)]
    assert sum(len(view.boxes) for view in views) > 15
    for view in (view for view in views if len(view.boxes)):
        rows, columns = np.nonzero(view.image[..., 0] > 165)
        assert view.boxes[0] == pytest.approx(
            [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=4
        )


def test_export_without_calibration_images_is_refused():
    with pytest.raises(CasaError, match="calibration images"):
        casa("export", CHECKPOINT)


def test_a_pickle_is_not_a_checkpoint(tmp_path):
    torch.save({}, tmp_path / "model.safetensors")
    with pytest.raises(CasaError, match="not a checkpoint"):
        load_checkpoint(tmp_path / "model.safetensors")


def test_helpful_animals_are_protected_however_they_are_spelt():
    names = ["Bees", "beetle", "earth_worm", "Wasps", "spider"]
    assert protected_classes(names, ["spider"]) == ("Bees", "earth_worm", "Wasps", "spider")


def test_int8_is_within_two_points_of_float(coffee, tmp_path):
    def map50(model):
        casa("evaluate", coffee, "--model", model, "--split", "test", "--json", tmp_path / "s.json")
        return json.loads((tmp_path / "s.json").read_text())["map50"]

    assert map50("leaf-spot") > map50(CHECKPOINT) - 0.02
