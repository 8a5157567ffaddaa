"""The namer: which objects it looks at, what it sees, and how it learns."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from casa_perception.errors import CasaError
from casa_perception.inference.backend import check_reference
from casa_perception.inference.cells import cell_grid, to_logits
from casa_perception.inference.model_file import NAMER_KEY, read_model
from casa_perception.inference.naming import MOST_LOOKS, draw_look
from casa_perception.inference.networks import Networks
from casa_perception.inference.openvino_backend import OpenVinoBackend

GREY, RED, BLUE = (90, 90, 90), (255, 0, 0), (0, 0, 255)


def searcher_that_finds(objects, side_px=128):
    """Each is the x, y and stride of its cell, and two classes' scores. Boxes are 16 px wide."""
    grid = cell_grid(side_px, side_px)
    cells = np.tile(np.float32([1, 1, 1, 1, -13, -13, 0, 1]), (len(grid), 1))
    for x, y, stride_px, scores in objects:
        (row,) = np.flatnonzero((grid == (x, y, stride_px)).all(1))
        cells[row, :6] = *[8 / stride_px] * 4, *to_logits(np.array(scores))
    return SimpleNamespace(canvas=np.zeros((side_px, side_px, 3), np.uint8), run=cells.copy)


class NamesByColour:
    """Red is class 0 and blue is class 1. Grey is no object."""

    def __init__(self):
        self.canvas, self.looks = np.zeros((32, 32, 3), np.uint8), []

    def run(self):
        self.looks.append(self.canvas.copy())
        return np.where(self.canvas[16, 16, [0, 2]] > 200, 9.0, -9.0)[None]


def picture_with(squares, zoom=1):
    image = np.full((128 * zoom, 128 * zoom, 3), GREY, np.uint8)
    for x, y, colour in squares:
        image[(y - 8) * zoom : (y + 8) * zoom, (x - 8) * zoom : (x + 8) * zoom] = colour
    return image


@pytest.mark.parametrize(("zoom", "bgr"), [(1, False), (1, True), (5, True)])
def test_a_small_object_keeps_its_score_and_takes_the_namers_class(zoom, bgr):
    searcher = searcher_that_finds([(20, 36, 8, (0.5, 0.3)), (100, 60, 8, (0.4, 0.2))])
    image = picture_with([(20, 36, BLUE), (100, 60, RED)], zoom)
    found = Networks(searcher, NamesByColour()).find_boxes(
        image[..., :: -1 if bgr else 1], bgr, 0.1
    )
    assert found.class_ids.tolist() == [1, 0]
    assert found.scores == pytest.approx([0.8, 0.6], abs=1e-3)
    assert (found.boxes / zoom).tolist() == [[12, 28, 28, 44], [92, 52, 108, 68]]


def test_what_the_namer_takes_for_ground_is_not_reported():
    networks = Networks(searcher_that_finds([(20, 36, 8, (0.6, 0.3))]), NamesByColour())
    assert len(networks.find_boxes(picture_with([]), False, 0.01)) == 0


def test_an_object_whose_score_is_spread_under_the_lowest_score_is_still_named():
    networks = Networks(searcher_that_finds([(20, 36, 8, (0.04, 0.04))]), NamesByColour())
    found = networks.find_boxes(picture_with([(20, 36, BLUE)]), False, 0.05)
    assert found.class_ids.tolist() == [1]


def test_large_objects_and_bare_ground_cost_no_look():
    namer, searcher = NamesByColour(), searcher_that_finds([(40, 40, 16, (0.6, 0.3))])
    found = Networks(searcher, namer).find_boxes(picture_with([(40, 40, BLUE)]), False, 0.1)
    assert found.scores == pytest.approx([0.6, 0.3]) and not namer.looks


def test_in_a_swarm_the_faintest_keep_their_first_classes():
    places = [(x, y) for x in range(4, 128, 8) for y in range(4, 40, 8)]
    scores = np.linspace(0.7, 0.3, len(places))
    searcher = searcher_that_finds(
        [(*place, 8, (score, 0.01)) for place, score in zip(places, scores, strict=True)]
    )
    namer, blue = NamesByColour(), np.full((128, 128, 3), BLUE, np.uint8)
    found = Networks(searcher, namer).find_boxes(blue, False, 0.1)
    assert len(namer.looks) == MOST_LOOKS
    assert found.class_ids.tolist() == [1] * MOST_LOOKS + [0] * (len(places) - MOST_LOOKS)


def test_the_namer_sees_detail_that_the_search_has_shrunk_away():
    image, namer = picture_with([], zoom=2), NamesByColour()
    image[:, ::2] = 250
    Networks(searcher_that_finds([(60, 60, 8, (0.5, 0.3))]), namer).find_boxes(image, False, 0.1)
    assert namer.looks[0].std() > 30


@pytest.mark.parametrize("box", [(40, 30, 64, 46), (0, 0, 24, 10), (110, 104, 128, 128)])
def test_training_sees_the_looks_that_flight_does(box):
    torch = pytest.importorskip("torch")
    from casa_perception.training.naming_loss import close_looks

    y, x = np.mgrid[:128, :128]
    image = np.dstack([2 * x, 2 * y, 128 + 100 * np.sin(x / 5) * np.cos(y / 7)]).astype(np.uint8)
    canvas = np.empty((96, 96, 3), np.uint8)
    draw_look(canvas, image, False, np.array(box, float))
    frames, boxes = torch.from_numpy(image)[None], torch.tensor([box]).float()
    assert np.abs(close_looks(frames, torch.zeros(1), boxes, 96)[0].numpy() - canvas).mean() < 1


def test_an_engine_that_computes_the_namer_wrongly_is_refused():
    namer = read_model("pests").namer
    check_reference(OpenVinoBackend(namer.graph), namer.reference)
    broken = onnx.load_from_string(namer.graph)
    first_sum = next(node for node in broken.graph.node if node.op_type == "Add")
    first_sum.op_type = "Max"
    first_sum.input[:] = [first_sum.input[0]] * 2
    with pytest.raises(CasaError, match="the namer's logits are off"):
        check_reference(OpenVinoBackend(broken.SerializeToString()), namer.reference)


def test_a_damaged_namer_is_refused_and_not_left_out(tmp_path):
    model = onnx.load_from_string(read_model("pests").graph)
    (stored,) = (entry for entry in model.metadata_props if entry.key == NAMER_KEY)
    stored.value = stored.value[:1000] + stored.value[5000:]
    onnx.save(model, tmp_path / "damaged.onnx")
    with pytest.raises(CasaError, match=r"damaged\.onnx"):
        read_model(tmp_path / "damaged.onnx")
