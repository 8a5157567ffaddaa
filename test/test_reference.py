"""A back end that computes a shipped model wrongly is refused, and a sound one is not."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from casa_perception.errors import CasaError
from casa_perception.inference.agreement import compare_boxes
from casa_perception.inference.backend import check_reference
from casa_perception.inference.cells import first_class_column
from casa_perception.inference.model_file import read_model
from casa_perception.inference.openvino_backend import OpenVinoBackend
from casa_perception.inference.reference import Reference


@pytest.fixture(scope="module", params=["weeds", "leaf-spot", "pests", "guard"])
def model(request):
    return read_model(request.param)


@pytest.fixture(scope="module")
def cpu(model):
    return OpenVinoBackend(model.graph, model.info.reference)


@pytest.fixture
def cells(model, cpu):
    cpu.canvas[:] = model.info.reference.frame()
    return cpu.run().copy()


def test_an_engine_with_no_score_over_its_threshold_is_refused(model, cells):
    # The highest threshold, so that the scores are changed as little as can be.
    threshold = max(model.info.thresholds)
    logits = cells[:, 4 : first_class_column(cells)]
    logits[:] = np.minimum(logits, np.log(threshold / (1 - threshold)) - 0.01)
    with pytest.raises(CasaError, match="the detections' logits are off"):
        model.info.reference.check(cells, "A GPU")


def later_guesses(*more):
    ranks = [("weeds", 1, "second"), ("pests", 1, "second"), ("pests", 2, "third"), *more]
    return pytest.mark.parametrize(("model", "guess", "rank"), ranks, indirect=["model"])


@later_guesses(("pests", 3, "fourth"))
def test_an_engine_with_a_wrong_later_class_is_refused(model, cells, guess, rank):
    class_count, column = len(model.info.class_names), first_class_column(cells) + guess
    before, shifted = cells[:, column - 1].copy(), (cells[:, column] + 1) % class_count
    for wrong in (before, shifted, *range(class_count)):
        cells[:, column] = wrong
        with pytest.raises(CasaError, match=f"the {rank} classes are off"):
            model.info.reference.check(cells, "A GPU")


@later_guesses(("pests", 3, "fourth"), ("pests", 11, "no. 12"))
def test_an_engine_that_never_reports_a_later_class_is_refused(model, cells, guess, rank):
    cells[:, 4 + guess] = -13.8
    with pytest.raises(CasaError, match=f"the {rank} classes' logits are off"):
        model.info.reference.check(cells, "A GPU")


@pytest.mark.parametrize("model", ["pests"], indirect=True)
@pytest.mark.parametrize(("part", "stride_px"), [("/detail/", 8), ("/backbone/", 16)])
def test_an_engine_that_drops_a_sum_in_either_pathway_is_refused(model, part, stride_px):
    broken = onnx.load_from_string(model.graph)
    sums = [n for n in broken.graph.node if n.op_type == "Add" and n.name.startswith(part)]
    sums[0].op_type = "Max"
    sums[0].input[:] = [sums[0].input[0]] * 2
    with pytest.raises(CasaError, match=f"the boxes at stride {stride_px} are off"):
        check_reference(OpenVinoBackend(broken.SerializeToString()), model.info.reference)


@pytest.mark.parametrize("model", ["weeds", "leaf-spot", "guard"], indirect=True)
@pytest.mark.parametrize("ending", ["/MatMul_1", "horizontal/MatMul_1", "vertical/MatMul_1"])
def test_an_engine_with_zeroed_attention_is_refused(model, ending):
    broken = onnx.load_from_string(model.graph)
    nodes = broken.graph.node
    for index, node in reversed(list(enumerate(nodes))):
        if node.name.endswith(ending):
            attended, node.output[0] = node.output[0], f"{node.name}_sound"
            nodes.insert(index + 1, onnx.helper.make_node("Sub", [node.output[0]] * 2, [attended]))
    with pytest.raises(CasaError, match="which show attention, are off"):
        check_reference(OpenVinoBackend(broken.SerializeToString()), model.info.reference)


def test_not_a_number_is_refused(model, cells):
    cells[-1000:, 0] = np.nan
    with pytest.raises(CasaError, match="stride 32"):
        model.info.reference.check(cells, "A GPU")


def test_a_sound_back_end_that_rounds_otherwise_agrees_with_the_cpu(model, cpu):
    pytest.importorskip("onnxruntime")
    from casa_perception.training.plain_runtime import plain_runner

    run, canvas = plain_runner(onnx.load_from_string(model.graph)), np.empty_like(cpu.canvas)
    other = SimpleNamespace(description="Another", canvas=canvas, run=lambda: run(canvas)[0][0])
    assert compare_boxes(other, cpu, model.info).matched_count >= 12


def test_an_older_reference_without_probes_still_checks(model, cells):
    older = Reference(**model.info.reference.model_dump(exclude={"probes"}))
    older.check(cells, "A GPU")
    with pytest.raises(CasaError, match="stored reference"):
        older.check(cells + 1, "A GPU")


def test_a_reference_without_answers_proves_nothing(model, cells):
    emptied = model.info.reference.model_copy(update={"cells": [], "probes": []})
    with pytest.raises(CasaError, match="holds no answers"):
        emptied.check(cells, "A GPU")
