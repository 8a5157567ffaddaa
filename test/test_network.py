from dataclasses import replace

import pytest

torch = pytest.importorskip("torch")

from casa_perception.inference.cells import cell_grid
from casa_perception.network.dasa import sampling_bias
from casa_perception.network.hfpn import CrossScale
from casa_perception.network.layers import conv_bn
from casa_perception.network.max_filter import MaxFilter
from casa_perception.network.network import CasaYolo, FlightGraph
from casa_perception.network.pruning import thin_between
from casa_perception.network.sizes import SIZES
from casa_perception.training.assignment import assign, candidate_cells
from casa_perception.training.batches import Batch
from casa_perception.training.losses import total_loss
from casa_perception.training.overlap import iou, siou_loss
from casa_perception.training.recipe import load_recipe


def batch_of(boxes, side_px=192):
    frames = torch.randint(
        0, 255, (2, side_px, side_px, 3), generator=torch.Generator().manual_seed(0)
    )
    zeros = torch.zeros(len(boxes), dtype=torch.long)
    return Batch(frames, torch.tensor(boxes, dtype=torch.float).reshape(-1, 4), zeros, zeros)


def test_the_paper_size_has_the_papers_parameters():
    assert sum(p.numel() for p in CasaYolo(SIZES["paper"], 12).parameters()) == pytest.approx(
        8.7e6, rel=0.1
    )


@pytest.mark.parametrize(
    ("size", "recipe", "without"),
    [
        ("nano", "casa", None),
        ("nano-wide", "pod", "acg"),
        ("paper", "casa", None),
        ("nano", "casa", "dasa"),
        ("paper", "casa", "hfpn"),
    ],
)
def test_the_loss_reaches_every_parameter(size, recipe, without):
    torch.manual_seed(0)
    network = CasaYolo(replace(SIZES[size], **({without: False} if without else {})), 3)
    batch = batch_of([(5, 5, 11, 11), (30, 20, 55, 45), (90, 10, 160, 80), (10, 20, 180, 190)])
    total_loss(network(batch.frames), batch, 0.1, load_recipe(recipe)).backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in network.parameters())
    assert all(dasa.stride_mlp[2].bias.grad.abs() > 0 for dasa in network.dasa.values())
    parts = {"dasa": "dasa.", "acg": "acg.", "hfpn": "neck.cross_scale"}
    for part, prefix in parts.items():
        assert any(name.startswith(prefix) for name in network.state_dict()) == (part != without)


def test_thinning_drops_the_channels_that_nothing_reads():
    torch.manual_seed(0)
    layers = torch.nn.Sequential(conv_bn(3, 16), conv_bn(16, 16, 3, groups=16), conv_bn(16, 4))
    layers[2][0].weight.data[:, ::2] = 0
    image = torch.randn(1, 3, 8, 8)
    before = layers.eval()(image)
    thin_between(layers, 0.5)
    assert layers[1][0].weight.shape == (8, 1, 3, 3)
    assert torch.allclose(layers(image), before, atol=1e-6)


def test_a_batch_without_objects_has_a_finite_loss():
    batch = batch_of([], 64)
    assert total_loss(
        CasaYolo(SIZES["nano"], 1)(batch.frames), batch, 0.1, load_recipe()
    ).isfinite()


def test_cross_scale_is_equation_16():
    torch.manual_seed(0)
    block, levels = CrossScale([4] * 4), [torch.randn(1, 4, side, side) for side in (16, 8, 4, 2)]
    weights = [
        conv(p.mean((2, 3), keepdim=True)).sigmoid()
        for conv, p in zip(block.weights, levels, strict=True)
    ]
    for i, mixed in enumerate(block(levels)):
        resized = [torch.nn.functional.adaptive_avg_pool2d(p, levels[i].shape[2:]) for p in levels]
        expected = levels[i] + sum(weights[j] * resized[j] for j in range(4) if j != i)
        assert torch.allclose(mixed, expected, atol=1e-5)


@pytest.mark.parametrize("stride", [1, 2, 4, 8])
def test_the_sampling_bias_keeps_every_nth_key(stride):
    bias = sampling_bias(torch.tensor(float(stride)), 20)
    assert (bias == 0).nonzero()[:, 0].tolist() == list(range(0, 20, stride))


def test_the_max_filter_keeps_a_peak_and_lowers_its_rivals_on_any_level():
    levels = [torch.full((1, 1, side, side), -6.0) for side in (16, 8)]
    levels[1][..., 2, 2], levels[1][..., 2, 3], levels[0][..., 5, 5], levels[1][..., 6, 6] = (
        2,
        1,
        1,
        1,
    )
    fine, coarse = MaxFilter(2)(levels)
    assert (coarse[..., 2, 2], coarse[..., 6, 6]) == (2, 1)
    assert max(coarse[..., 2, 3], fine[..., 5, 5]) < -2


def test_one_branch_keeps_ten_cells_and_the_other_the_best_of_them():
    batch, grid = (
        batch_of([(40, 40, 90, 90), (121.2, 121.2, 123, 123)]),
        torch.from_numpy(cell_grid(192, 192)),
    )
    objects, cells = candidate_cells(batch.boxes, grid)
    scores = torch.rand(len(cells), generator=torch.Generator().manual_seed(0))
    many, one = (
        assign(batch, objects, cells, batch.boxes[objects], scores, kept) for kept in (10, 1)
    )
    assert (many.objects == 0).sum() == 10
    assert one.objects.tolist() == [0, 1]  # A box of 2 px has a cell too.
    assert one.cells[0] == cells[(scores * (objects == 0)).argmax()]
    assert set(one.cells.tolist()) <= set(many.cells.tolist())


def test_siou_matches_a_worked_case():
    box, shifted = torch.tensor([[0.0, 0, 10, 10]]), torch.tensor([[5.0, 0, 15, 10]])
    assert iou(box, shifted).item() == pytest.approx(1 / 3)
    assert siou_loss(box, box).item() == pytest.approx(0, abs=1e-6)
    # Along an axis the angle costs nothing: 2/3 + (1 - exp(-2 (5/15)²)) / 2.
    assert siou_loss(box, shifted).item() == pytest.approx(0.7663, abs=1e-3)


@pytest.mark.parametrize(("side_px", "guesses"), [(64, 12), (192, 4)])
def test_each_cell_gives_its_likeliest_class_first_and_each_class_once(side_px, guesses):
    torch.manual_seed(0)
    network = CasaYolo(SIZES["nano"], 12).eval()
    network.classifier.class_layers[0].bias.data[[0, 5]] += 1
    frames = torch.randint(256, (1, side_px, side_px, 3), dtype=torch.uint8)
    with torch.no_grad():
        predictions, cells = network(frames), FlightGraph(network)(frames)[0]
    scores = (predictions.one_to_one.logits.sigmoid() * predictions.class_logits.softmax(2))[0]
    logits, class_ids = cells[:, 4:].split(guesses, dim=1)
    assert torch.allclose(logits.sigmoid(), scores.gather(1, class_ids.long()), 1e-3, 2e-6)
    assert torch.allclose(logits[:, 0].sigmoid(), scores.amax(1), 1e-3, 2e-6)
    assert (class_ids.sort(1).values.diff(dim=1) > 0).all()
