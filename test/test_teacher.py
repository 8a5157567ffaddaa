"""A detector as a teacher: how it is trained, and what it hands on."""

import pytest
from support import ROOT

torch = pytest.importorskip("torch")

from test_detail import data, small_recipe  # noqa: F401 (a fixture)
from test_network import batch_of

from casa_perception.errors import CasaError
from casa_perception.network import transformer
from casa_perception.network.backbone import from_timm
from casa_perception.network.network import CasaYolo
from casa_perception.network.sizes import SIZES
from casa_perception.training.batches import Batches
from casa_perception.training.checkpoint import load_checkpoint
from casa_perception.training.geometry import choose_geometry
from casa_perception.training.losses import answer_loss
from casa_perception.training.recipe import load_recipe
from casa_perception.training.trainer import Trainer

TINY = ["input_px=[96, 96]", "crop_px=96", "epochs=1", "batch=3", "set_shares=null"]


@pytest.fixture(autouse=True)
def one_block_with_random_weights(monkeypatch):
    def tiny(name, pretrained, **rest):
        return from_timm(name, False, depth=1, embed_dim=48, **rest)

    monkeypatch.setattr(transformer, "from_timm", tiny)


def test_a_student_comes_to_give_its_teachers_answers_on_the_first_frames():
    torch.manual_seed(0)
    batch, teacher = batch_of([], 96), CasaYolo(SIZES["teacher"], 3).eval()
    with torch.no_grad():
        taught = teacher(batch.frames[:1], "backbone")
        own = CasaYolo(SIZES["nano-detail"], 3).eval()(batch.frames)
    taught.one_to_many.logits[0, 7] = 2.0
    taught.class_logits[0, 7] = torch.tensor([0.0, 3.0, 1.0])
    taught.one_to_many.boxes[0, 7] = 9 * torch.eye(12)[[1, 2, 3, 2]].flatten()
    answers = (*own.one_to_many, *own.one_to_one, own.class_logits)
    before = [each.clone() for each in answers]
    optimiser = torch.optim.Adam([each.requires_grad_() for each in answers], 0.05)
    for _ in range(300):
        optimiser.zero_grad()
        answer_loss(own, taught, batch, load_recipe()).backward()
        optimiser.step()

    cell = 12 * 12 + 7  # The student's P3 comes first.
    assert own.one_to_many.logits[0, cell].item() == pytest.approx(2.0, abs=0.4)
    assert own.class_logits[0, cell].argsort().tolist() == [0, 2, 1]
    assert own.one_to_one.boxes[0, cell].tolist() == pytest.approx([1, 2, 3, 2], abs=0.15)
    assert torch.equal(own.one_to_one.logits, before[3])
    for now, then in zip(answers, before, strict=True):
        assert torch.equal(now[1], then[1]) and torch.equal(now[0, :144], then[0, :144])


def test_a_teacher_is_trained_and_then_teaches(data, tmp_path):  # noqa: F811
    Trainer(data, load_recipe("pests-teacher", TINY), tmp_path / "teacher").run(lambda *_: None)
    teacher = f"teacher={tmp_path / 'teacher' / 'model.safetensors'}"
    recipe, losses = load_recipe("pests-taught", [*TINY, teacher, "start=pests"]), []
    Trainer(data, recipe, tmp_path / "student").run(lambda _, loss, __: losses.append(loss))
    assert min(losses) > 0.8 * recipe.teacher_weight
    learnt = load_checkpoint(tmp_path / "student" / "last.safetensors")[1]["live"]
    assert len(learnt["imitation.readers.0.weight"]) == 48
    assert not any("cls_token" in name for name in learnt)


@pytest.mark.parametrize(
    ("teacher", "weight", "cause"),
    [
        ("casa_perception/models/pests.safetensors", 1, "classes, in their order: ant, bee"),
        ("casa_perception/models/weeds.safetensors", 1, "cannot teach"),
        ("casa_perception/models/pests.safetensors", 0, "needs a teacher_weight"),
        ("missing.safetensors", 1, "not a checkpoint"),
    ],
)
def test_a_teacher_that_cannot_teach_is_refused(data, tmp_path, teacher, weight, cause):  # noqa: F811
    changes = [*TINY, f"teacher={ROOT / teacher}", f"teacher_weight={weight}"]
    with pytest.raises(CasaError, match=cause):
        Trainer(data, load_recipe("pests-taught", changes), tmp_path / "run")


def test_a_mixed_up_view_shows_and_labels_both_photos(data):  # noqa: F811
    def batch(share):
        recipe = small_recipe("crop_px=96", "batch=12", "exact_share=1", f"mixup_share={share}")
        return Batches(data.train, recipe, choose_geometry(data.train, recipe))[0]

    def strongest_colour(frames):
        return (frames.amax(3) - frames.amin(3)).float().quantile(0.98)

    plain, mixed = batch(0), batch(1)
    assert len(mixed.boxes) == pytest.approx(2 * len(plain.boxes), rel=0.15)
    assert 0.35 < strongest_colour(mixed.frames) / strongest_colour(plain.frames) < 0.9
