import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support import ROOT, casa

torch = pytest.importorskip("torch")

from casa_perception.datasets.mixing import read_for_training
from casa_perception.datasets.photos import LabelledPhoto
from casa_perception.errors import CasaError
from casa_perception.inference.detector import Detector
from casa_perception.inference.model_file import read_model
from casa_perception.inference.roles import Role
from casa_perception.network import transformer
from casa_perception.network.backbone import from_timm
from casa_perception.network.network import CasaYolo
from casa_perception.network.sizes import SIZES
from casa_perception.simulation.training_photos import write_training_photos
from casa_perception.training.augmentation import _warp
from casa_perception.training.batches import Batches
from casa_perception.training.checkpoint import (
    find_checkpoint,
    load_checkpoint,
    load_network,
    stored_roles,
)
from casa_perception.training.class_roles import AskedRoles, choose_roles
from casa_perception.training.geometry import choose_geometry
from casa_perception.training.learner import Learner
from casa_perception.training.recipe import load_recipe
from casa_perception.training.rounding import Int8Rounding
from casa_perception.training.trainer import Trainer
from casa_perception.training.views import Source, View

CHECKPOINT = find_checkpoint("leaf-spot")


def tiny(**changes):
    small = {"pretrained": False, "input_px": (128, 224), "crop_px": 64, "epochs": 3, "batch": 3}
    return load_recipe(**small | changes)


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
    Trainer(data, tiny(), tmp_path / "whole").run(lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        Trainer(data, tiny(), tmp_path / "cut").run(stop_in_the_second_epoch)
    Trainer(data, tiny(), tmp_path / "cut").run(lambda steps, *_: resumed_steps.append(steps))
    assert resumed_steps == [3, 4, 5, 6]
    whole, cut = (
        load_checkpoint(tmp_path / run / "last.safetensors")[1]["weights"]
        for run in ("whole", "cut")
    )
    assert all(torch.allclose(whole[name].float(), cut[name].float(), atol=1e-3) for name in whole)
    with pytest.raises(CasaError, match=r"other settings \(epochs: 3\)"):
        Trainer(data, tiny(epochs=2), tmp_path / "cut")
    Trainer(data, tiny(epochs=4), tmp_path / "whole").run(lambda n, *_: resumed_steps.append(n))
    assert resumed_steps[4:] == [7, 8]
    data.train[0].boxes[0, 0] += 0.001
    with pytest.raises(CasaError, match="other photos or labels"):
        Trainer(data, tiny(), tmp_path / "cut")


def test_two_processes_train_one_model_that_flies(folder, tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    launcher += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    launcher += ["--local-addr", "127.0.0.1", "--no-python"]
    options = ["--from", "leaf-spot", "--epochs", "2", "--batch", "4", "--learning-rate", "1e-5"]
    printed = subprocess.check_output(
        [*launcher, "casa", "train", folder, *options, "--out", tmp_path],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
        text=True,
    )
    assert printed.count("Boxes of leaf_spot") == printed.count("The report on") == 1
    assert Detector(tmp_path / "model.onnx", "openvino").info.class_names == ("leaf_spot",)
    assert json.loads((tmp_path / "scores.json").read_text())["map50"] > 0.8
    assert "Model report" in (tmp_path / "report.html").read_text()
    assert "epoch 2/2: loss" in (tmp_path / "train.log").read_text()


def test_each_process_gets_its_own_part_of_a_batch(folder):
    photos, recipe = read_for_training([folder]).train, tiny(batch=8)
    first, second = (
        Batches(photos, recipe, choose_geometry(photos, recipe), rank, 2)[0].frames
        for rank in (0, 1)
    )
    assert len(first) == len(second) == 4
    assert not torch.equal(first, second)


def test_fine_tuning_keeps_known_classes_and_a_frozen_backbone(folder, tmp_path):
    data = read_for_training([folder]).numbered_as(("leaf_spot", "Bee"))
    Trainer(data, tiny(start="pests", epochs=1, frozen_share=1), tmp_path).run(lambda *_: None)
    (_, tuned), (info, shipped) = (
        load_checkpoint(path) for path in (tmp_path / "model.safetensors", find_checkpoint("pests"))
    )
    tuned, shipped, kernel = (
        tuned["weights"],
        shipped["weights"],
        "classifier.class_layers.0.weight",  # These small spots are P3's.
    )
    bee_before = shipped[kernel][info.class_names.index("bee")]
    assert len(tuned[kernel]) == 2
    assert torch.allclose(tuned[kernel][1], bee_before, atol=0.01)
    assert not torch.equal(tuned[kernel][1], bee_before)
    assert all(torch.equal(tuned[n], w) for n, w in shipped.items() if n.startswith("backbone"))


@pytest.mark.parametrize(
    ("start", "names"), [("pests", ["leaf_spot"]), ("leaf-spot", ["leaf_spot", "bee"])]
)
def test_fine_tuning_goes_between_one_class_and_several(folder, tmp_path, start, names):
    data = read_for_training([folder]).numbered_as(names)
    Trainer(data, tiny(start=start, epochs=1), tmp_path).run(lambda *_: None)
    assert (load_network(tmp_path / "model.safetensors")[1].classifier is None) == (len(names) == 1)


def test_a_full_blend_returns_the_backbone_to_its_start(folder, tmp_path):
    recipe = tiny(start="leaf-spot", epochs=1, start_blend=1)
    Trainer(read_for_training([folder]), recipe, tmp_path).run(lambda *_: None)
    tuned, shipped = (
        load_checkpoint(path)[1]["weights"] for path in (tmp_path / "model.safetensors", CHECKPOINT)
    )
    assert torch.equal(tuned["backbone.stem.0.weight"], shipped["backbone.stem.0.weight"])
    assert not torch.equal(tuned["neck.laterals.0.0.weight"], shipped["neck.laterals.0.0.weight"])


def test_small_labels_on_large_photos_end_in_a_tiled_model(folder, tmp_path):
    options = ["--from", "leaf-spot", "--epochs", 1, "--learning-rate", 1e-5, "--input", 256, 256]
    casa("train", folder, *options, "--set", "tile_zoom=0.5", "--out", tmp_path)
    assert Detector(tmp_path / "model.onnx", "openvino").tile_zoom == 0.5
    assert json.loads((tmp_path / "scores.json").read_text())["map50"] > 0.8


@pytest.mark.parametrize(
    ("photo_px", "label_px", "input_px", "tile_zoom"),
    [
        ((1280, 720), 30, (384, 640), None),
        ((300, 200), 100, (224, 320), None),
        ((1280, 720), 14, (544, 928), None),
        ((4000, 3000), 20, (384, 640), 0.5),
        ((4000, 3000), 200, (384, 640), None),
    ],
)
def test_the_input_follows_the_labels(tmp_path, photo_px, label_px, input_px, tile_zoom):
    Image.new("L", photo_px).save(tmp_path / "a.jpg")
    box = np.array([[0, 0, label_px, label_px]]) / (photo_px * 2)
    geometry = choose_geometry([LabelledPhoto(tmp_path / "a.jpg", box, [0])], load_recipe())
    assert (geometry.input_px, geometry.tile_zoom) == (input_px, tile_zoom)


def test_every_named_recipe_loads_and_a_slip_is_named():
    names = [path.stem for path in (ROOT / "config" / "recipes").iterdir()]
    assert {load_recipe(name).losses for name in names} == {"plain", "casa", "pod"}
    assert load_recipe("pod", ["dasa=false", "epochs = 3"], epochs=None).epochs == 3
    with pytest.raises(CasaError, match="Did you mean 'casa'"):
        load_recipe("cassa")
    with pytest.raises(CasaError, match="Did you mean 'hfpn'"):
        load_recipe("casa", ["hfnp=false"])


def test_the_student_learns_to_predict_the_teacher(folder, monkeypatch):
    # Random weights teach as well as DINOv2's, and need no download.
    monkeypatch.setattr(
        transformer, "from_timm", lambda name, pretrained, **rest: from_timm(name, False, **rest)
    )
    torch.manual_seed(0)
    photos, recipe = read_for_training([folder]).train, tiny(teacher_weight=100)
    batch = Batches(photos, recipe, choose_geometry(photos, recipe))[0]
    learner = Learner(CasaYolo(SIZES["nano"], 1), recipe, torch.device("cpu"))
    optimiser, losses = torch.optim.Adam(learner.parameters(), 3e-3), []
    for _ in range(10):
        optimiser.zero_grad()
        losses.append(learner(batch, 0.5, finishing=False))
        losses[-1].backward()
        optimiser.step()
    assert losses[0] > 90
    assert losses[-1] < 60


def test_rounding_in_training_follows_int8_and_passes_gradients():
    layer = torch.nn.Conv2d(2, 1, 1, bias=False)
    layer.weight.data = torch.tensor([1.0, 0.02]).reshape(1, 2, 1, 1)
    with Int8Rounding(layer):
        output = layer(torch.tensor([127.0, 64.4]).reshape(1, 2, 1, 1))
    output.backward()
    assert output.item() == pytest.approx(127 + 64 * (1 / 64))
    assert layer.weight.grad.flatten().tolist() == [127, 64]


def test_augmented_boxes_stay_on_their_objects():
    image = np.zeros((200, 300, 3), np.uint8)
    image[80:110, 120:160] = 255
    source = View(image, np.array([[120.0, 80, 160, 110]]), np.zeros(1, int))
    views = [
        _warp(
            np.random.default_rng(seed), Source(source, 0.5 + seed % 2 / 2), 128, 128, load_recipe()
        )[0]
        for seed in range(30)
    ]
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


def test_a_class_is_a_target_only_if_somebody_said_so():
    names = [
        "wild_bee",
        "lady beetle",
        "spider",
        "Weeds",
        "crop",
        "soy",
        "thistle",
        "slug",
        "stone",
    ]
    asked = AskedRoles(spray=["Thistle"], spare=["soy"], protect=["spider"])
    roles = choose_roles(names, asked, {"Slug": Role.TARGET, "spider": Role.TARGET})
    assert roles == (
        *["protected"] * 3,
        "target",
        "spared",
        "spared",
        "target",
        "target",
        "ignored",
    )
    assert choose_roles(["thistle"], AskedRoles(), {}) == ("target",)
    assert choose_roles(["crop"], AskedRoles(), {}) == ("spared",)
    with pytest.raises(CasaError, match="'crop' is spared, so --spray cannot"):
        choose_roles(names, AskedRoles(spray=["crop"]), {})
    with pytest.raises(CasaError, match="Did you mean 'thistle'"):
        choose_roles(names, AskedRoles(protect=["thisle"]), {})


def test_protection_is_inherited_by_a_fine_tuning_and_by_a_new_export(folder, tmp_path):
    data = read_for_training([folder]).numbered_as(("leaf_spot", "spider", "stone"))
    asked, first = AskedRoles(protect=["spider"]), tmp_path / "first" / "model.safetensors"
    Trainer(data, tiny(start="leaf-spot", epochs=1), first.parent, asked=asked).run(lambda *_: None)
    Trainer(data, tiny(start=str(first), epochs=1), tmp_path).run(lambda *_: None)
    options = "--data", folder, "--threshold", "leaf_spot=0.33", "--ground-mm-per-px", 2, 5
    printed = casa("export", tmp_path / "model.safetensors", *options).splitlines()
    assert printed[1] == "Class leaf_spot: target, sprayed at 80 L/ha from a score of 0.33."
    assert "spider: protected" in printed[2] and "stone: ignored" in printed[3]
    assert read_model(tmp_path / "model.onnx").info.ground_mm_per_px == (2, 5)


def test_a_version_1_checkpoint_keeps_the_roles_that_its_model_had():
    released = ROOT / "test" / "version_1" / "pests.safetensors"
    assert load_network(released)[0].format_version == 1
    roles = stored_roles(released)
    assert (roles["bee"], roles["slug"]) == ("protected", "target")


def test_sets_are_joined_and_plants_are_laid_on_other_ground(tmp_path):
    def write(name, colour, label, class_name):
        (tmp_path / name).mkdir()
        (tmp_path / name / "classes.txt").write_text(class_name)
        for index in range(3):
            image = Image.new("RGB", (128, 128), colour)
            image.paste((0, 200, 0) if label else colour, (48, 48, 80, 80))
            image.save(tmp_path / name / f"{index}.png")
            (tmp_path / name / f"{index}.txt").write_text(label)
        return tmp_path / name

    polygon = write("a", (120, 90, 60), "0 0.375 0.375 0.625 0.375 0.625 0.625 0.375 0.625", "crop")
    box, bare = (
        write("b", (90, 90, 90), "0 0.5 0.5 0.25 0.25", "weed"),
        write("c", (0, 0, 150), "", "x"),
    )
    data = read_for_training([polygon, box], [bare])
    assert data.class_names == ("crop", "weed")
    assert [len(photo.boxes) for photo in data.train] == [1, 1, 1, 1, 0, 0, 0]
    plain = {"mosaic_share": 0, "cutout_share": 0, "noise_share": 0, "flight_blur_share": 0}
    recipe = tiny(
        input_px=(128, 128), crop_px=128, batch=60, paste_share=1, background_share=0.5, **plain
    )
    batch = Batches(data.train, recipe, choose_geometry(data.train, recipe))[0]
    is_bare = (batch.frames[..., 2] > 2 * batch.frames[..., 0].int() + 60).flatten(1).any(1)
    assert 20 < is_bare.sum() < 40
    on_bare = is_bare[batch.frame_ids]
    assert on_bare.sum() > 8 and not batch.class_ids[on_bare].any()
    for box, frame in zip(
        batch.boxes[on_bare], batch.frames[batch.frame_ids[on_bare]], strict=True
    ):
        x, y = box.reshape(2, 2).mean(0).int()
        assert frame[y, x].argmax() == 1


@pytest.mark.parametrize(
    ("model", "data", "least"),
    [
        ("leaf-spot", "coffee", 0.79),
        ("pests", "agropest", 0.77),
        ("weeds", "dock", 0.64),
        ("weeds", "potato", 0.885),
    ],
)
def test_a_shipped_model_keeps_its_score_in_int8(request, tmp_path, model, data, least):
    folder = request.getfixturevalue(data)

    def map50(model):
        casa("evaluate", folder, "--model", model, "--split", "test", "--json", tmp_path / "s.json")
        return json.loads((tmp_path / "s.json").read_text())["map50"]

    assert map50(model) > max(least, map50(find_checkpoint(model)) - 0.01)
