"""The detail pathway, how it is added to a trained network, and how it and the namer learn."""

from dataclasses import replace

import numpy as np
import pytest
from support import ROOT

torch = pytest.importorskip("torch")

from test_network import batch_of

from casa_perception.datasets.mixing import draw_odds, read_for_training
from casa_perception.datasets.photos import read_bgr
from casa_perception.errors import CasaError
from casa_perception.inference.cells import cell_grid
from casa_perception.inference.naming import draw_look
from casa_perception.inference.openvino_backend import OpenVinoBackend
from casa_perception.network.network import CasaYolo
from casa_perception.network.sizes import SIZES
from casa_perception.training.assignment import candidate_cells
from casa_perception.training.averaging import write_average
from casa_perception.training.batches import Batches
from casa_perception.training.box_features import FEATURE_COUNT, BoxFeatures, features_path
from casa_perception.training.checkpoint import load_checkpoint, load_network
from casa_perception.training.first_weights import first_network
from casa_perception.training.geometry import choose_geometry
from casa_perception.training.laid_photos import write_class_names, write_photo
from casa_perception.training.learner import Learner
from casa_perception.training.namer_export import stored_namer
from casa_perception.training.recipe import load_recipe
from casa_perception.training.trainer import Trainer

WIDE = ROOT / "test" / "version_1" / "pests.safetensors"
COLOURS = np.array([(255, 0, 0), (0, 0, 255)], np.uint8)
TINY = ["input_px=[96, 96]", "crop_px=64", "epochs=3", "batch=3", "set_shares=null", "start=pests"]


def small_recipe(*changes):
    return load_recipe("pests-small", [*TINY, *changes])


@pytest.fixture
def data(tmp_path):
    """A red ant and a blue bee on each photo. Each box's features say its class and its photo."""
    boxes = np.array([(16, 16, 36, 36), (56, 56, 76, 76)])
    for split, count in (("train", 6), ("valid", 1)):
        for index in range(count):
            rgb, features = np.full((96, 96, 3), 90, np.uint8), np.eye(2, FEATURE_COUNT)
            rgb[16:36, 16:36], rgb[56:76, 56:76] = COLOURS
            features[:, 2] = index
            write_photo(tmp_path / "set" / split, str(index), rgb, boxes / 96, np.arange(2))
            path = features_path(tmp_path / "set" / split / "images" / str(index))
            path.parent.mkdir(exist_ok=True)
            np.save(path, features)
    write_class_names(tmp_path / "set", ["ant", "bee"])
    return read_for_training([tmp_path / "set"])


def test_the_two_pathways_give_alone_what_they_give_together():
    network, frames = CasaYolo(SIZES["nano-detail"], 3).eval(), batch_of([], 96).frames
    both, *apart = (network(frames, pathway) for pathway in ("both", "detail", "backbone"))
    assert [each.strides_px for each in (both, *apart)] == [(8, 16, 32), (8,), (16, 32)]
    for part in (lambda p: p.class_logits, lambda p: p.one_to_one.boxes):
        assert torch.allclose(part(both), torch.cat([*map(part, apart)], dim=1))


def test_the_loss_reaches_both_pathways_and_the_namer():
    network = CasaYolo(SIZES["nano-detail"], 3)
    batch = batch_of([(5, 5, 25, 25), (90, 10, 160, 80), (10, 20, 180, 190)])
    Learner(network, load_recipe(), torch.device("cpu"))(batch, 0.1, False).backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in network.parameters())


def test_the_backbone_leaves_small_objects_alone_even_when_it_learns_alone():
    grid = torch.from_numpy(cell_grid(192, 192))
    boxes = torch.tensor([(0.0, 0, 24, 24), (100, 100, 145, 145)])
    for strides_px, taken in (((8,), [0]), ((16, 32), [1])):
        own = grid[torch.isin(grid[:, 2], torch.tensor(strides_px))]
        assert candidate_cells(boxes, own, has_detail=True)[0].unique().tolist() == taken


def test_a_reshaped_network_keeps_the_weights_of_p4_and_p5(data):
    recipe = load_recipe("pests-large", start=str(WIDE))
    new, old = first_network(data, recipe, download=False), load_network(WIDE)[1]
    assert new.detail is not None and not new.dasa
    assert torch.equal(new.namer.backbone.stem[0].weight, old.backbone.stem[0].weight)
    for part in (
        lambda n: n.backbone.stem[0].weight,
        lambda n: n.neck.fuse_p4[1][0].weight,
        lambda n: n.get_parameter("neck.laterals.2.0.weight"),
        lambda n: n.one_to_one.towers[-2][1][1][0].weight,
        lambda n: n.one_to_many.predictors[-1].bias,
        lambda n: n.one_to_one.max_filter.log_gains[-2:],
    ):
        assert torch.equal(part(new), part(old))


def test_the_detail_pathway_learns_alone_and_resumes_with_muon(data, tmp_path):
    def stop_in_the_second_epoch(steps, *_):
        if steps == 3:
            raise KeyboardInterrupt

    Trainer(data, small_recipe(), tmp_path / "whole").run(lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        Trainer(data, small_recipe(), tmp_path / "cut").run(stop_in_the_second_epoch)
    Trainer(data, small_recipe(), tmp_path / "cut").run(lambda *_: None)
    whole, cut = (
        load_checkpoint(tmp_path / run / "last.safetensors")[1]["weights"]
        for run in ("whole", "cut")
    )
    first = first_network(data, small_recipe(), download=False).state_dict()
    for name, weight in whole.items():
        assert torch.allclose(weight.float(), cut[name].float(), atol=1e-3)
        if name.startswith(("backbone", "neck", "acg")):
            assert torch.equal(weight, first[name])
    assert not torch.equal(whole["detail.0.0.weight"], first["detail.0.0.weight"])


def test_a_teachers_features_stay_with_their_boxes(data):
    recipe, taught = small_recipe("batch=24", "mosaic_share=0.5"), BoxFeatures(data.train, 2)
    batch = Batches(data.train, recipe, choose_geometry(data.train, recipe), taught=taught)[0]
    assert len(batch.box_features[:, 2].unique()) > 3
    assert torch.equal(batch.box_features[:, :2].argmax(1), batch.class_ids)
    assert torch.equal(batch.class_shares.argmax(1), batch.class_ids)
    assert torch.allclose(batch.class_shares.sum(1), torch.ones(1))
    x, y = batch.boxes.reshape(-1, 2, 2).mean(1).long().T
    assert torch.equal(batch.frames[batch.frame_ids, y, x].argmax(1), 2 * batch.class_ids)


def test_features_that_do_not_fit_the_labels_are_refused(data):
    paths = [features_path(photo.path) for photo in data.train]
    np.save(paths[0], np.ones((3, FEATURE_COUNT)))
    with pytest.raises(CasaError, match=r"0\.npy needs 64 features for each of 2 boxes"):
        BoxFeatures(data.train, 2)
    for path in paths:
        path.unlink()
    with pytest.raises(CasaError, match="a `features` folder"):
        BoxFeatures(data.train, 2)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (["start=leaf-spot"], "needs a network with a detail pathway"),
        (["teacher_weight=1"], "teaches the backbone"),
        (["box_teacher_weight=1"], "teaches the namer"),
        (["set_shares=[1, 2]"], "each of the 1 labelled sets"),
        (["reshape=true"], "has no P2"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(data, tmp_path, changes, cause):
    with pytest.raises(CasaError, match=cause):
        Trainer(data, small_recipe(*changes), tmp_path / "run")


def test_sets_are_drawn_as_often_as_asked(data, tmp_path):
    photos = read_for_training([tmp_path / "set"] * 2).train
    assert draw_odds(photos, 0.25, (3, 1)).reshape(2, -1).sum(1) == pytest.approx([0.75, 0.25])


def test_checkpoints_of_one_network_are_averaged(data, tmp_path):
    paths = [tmp_path / run / "model.safetensors" for run in ("a", "b")]
    for seed, path in enumerate(paths):
        Trainer(data, small_recipe("epochs=1", f"seed={seed}"), path.parent).run(lambda *_: None)
    write_average(tmp_path / "mean.safetensors", paths)
    first, second, mean = (
        load_network(path)[1].detail[0][1].bias for path in (*paths, tmp_path / "mean.safetensors")
    )
    assert not torch.equal(first, second)
    assert torch.equal(mean.half(), ((first + second) / 2).half())
    with pytest.raises(CasaError, match="the same network and classes"):
        write_average(tmp_path / "mean.safetensors", [paths[0], WIDE])


def namer_recipe(*changes):
    return load_recipe("pests-namer", [*TINY, "looks=10", *changes])


def test_the_namer_learns_alone_and_is_exported_with_its_model(data, tmp_path):
    # Its classes are new to the model, which must therefore learn them.
    data = replace(data, class_names=("red", "blue"))
    recipe = namer_recipe(
        "epochs=15",
        "optimiser=adamw",
        "learning_rate=0.003",
        "box_teacher_weight=0",
        "backbone_statistics=false",
        "backbone_rate_share=0.02",
    )
    Trainer(data, recipe, tmp_path).run(lambda *_: None)
    learnt = load_checkpoint(tmp_path / "last.safetensors")[1]["weights"]
    for name, first in first_network(data, recipe, download=False).state_dict().items():
        assert name.startswith("namer.") or torch.equal(learnt[name], first)

    photos = data.train[:1]
    stored = stored_namer(load_network(tmp_path / "model.safetensors")[1].namer, 96, photos, False)
    namer, image = OpenVinoBackend(stored.graph, stored.reference), read_bgr(photos[0].path)
    for box, class_id in zip(photos[0].boxes_px(image), photos[0].class_ids, strict=True):
        draw_look(namer.canvas, image, True, box)
        assert namer.run().argmax() == class_id


def test_a_batch_without_small_objects_teaches_the_namer_nothing():
    network, batch = CasaYolo(SIZES["nano-detail"], 3), batch_of([(10, 20, 180, 190)])
    Learner(network, load_recipe(pathway="namer"), torch.device("cpu"))(
        batch, 0.5, False
    ).backward()
    assert not any(p.grad is not None and p.grad.any() for p in network.parameters())
