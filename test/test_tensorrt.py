"""Without a GPU, TensorRT-RTX builds the engines, and a stand-in runs the rest of our code."""

import importlib
import json
import math
import re
import sys
from functools import partial
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from support import casa
from test_detector import canopy_with, sure_boxes

from casa_perception.errors import CasaError
from casa_perception.inference import backend_choice
from casa_perception.inference.compiled_cache import read_engine, write_engine
from casa_perception.inference.detector import Detector
from casa_perception.inference.model_file import read_model
from casa_perception.inference.openvino_backend import OpenVinoBackend
from casa_perception.inference.tensorrt_layers import count_layers

MODEL = read_model("leaf-spot")
MOST_KERNELS = {"leaf-spot": 191, "weeds": 221, "pests": 186, "guard": 199}
OURS = ("casa_perception.inference.tensorrt_engine", "casa_perception.inference.tensorrt_backend")


@pytest.fixture
def engines(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    if find_spec("tensorrt") is None:
        monkeypatch.setitem(sys.modules, "tensorrt", pytest.importorskip("tensorrt_rtx"))
    yield importlib.import_module(OURS[0])
    for name in OURS:
        sys.modules.pop(name, None)


@pytest.mark.parametrize(("name", "most_kernels"), MOST_KERNELS.items())
def test_a_shipped_model_builds_into_no_more_kernels_than_before(
    engines, capfd, name, most_kernels
):
    if engines.trt.__name__ != "tensorrt_rtx":
        pytest.skip("the counts are those of TensorRT-RTX")
    engines.LOGGER.min_severity = engines.trt.Logger.VERBOSE
    assert len(engines.build_engine(read_model(name).graph)) > 100_000
    kinds = re.findall(r"^Name: .*?, LayerType: (\w+)", "".join(capfd.readouterr()), re.MULTILINE)
    assert 100 < sum(kind not in ("wait", "signal") for kind in kinds) <= most_kernels


def test_the_shipped_namer_builds(engines):
    assert len(engines.build_engine(read_model("pests").namer.graph)) > 100_000


def test_the_paper_size_exports_and_builds(engines):
    pytest.importorskip("torch")
    from casa_perception.network.network import CasaYolo, FlightGraph
    from casa_perception.network.sizes import SIZES
    from casa_perception.training.quantisation import quantised_graph

    canvas = canopy_with([], 96, 64)
    graph = quantised_graph(
        FlightGraph(CasaYolo(SIZES["paper"], 12)), 64, 96, iter([canvas])
    ).SerializeToString()
    assert OpenVinoBackend(graph).run().shape == (510, 28)
    assert len(engines.build_engine(graph)) > 1_000_000


def test_a_graph_that_does_not_parse_is_an_error(engines):
    with pytest.raises(CasaError, match="cannot parse"):
        engines.build_engine(MODEL.graph[:5000])


@pytest.mark.parametrize("name", MOST_KERNELS)
def test_a_shipped_graph_is_symmetric_int8_that_cannot_overflow(name):
    graph = onnx.load_from_string(read_model(name).graph).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    makers = {node.output[0]: node for node in graph.node}
    for node in graph.node:
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            assert constants[node.input[2]].dtype == np.int8
            assert not constants[node.input[2]].any()
    convolutions = [node for node in graph.node if node.op_type == "Conv"]
    int8 = [
        node
        for node in convolutions
        if getattr(makers.get(node.input[1]), "op_type", "") == "DequantizeLinear"
    ]
    assert len(int8) > 0.75 * len(convolutions)
    for node in int8:
        assert makers[node.input[0]].op_type == "DequantizeLinear"
        assert np.abs(constants[makers[node.input[1]].input[0]]).max() <= 64
    assert not {"TopK", "NonMaxSuppression"} & {node.op_type for node in graph.node}


@pytest.mark.parametrize("name", MOST_KERNELS)
def test_the_neck_and_every_depthwise_layer_read_and_write_int8(name):
    nodes = onnx.load_from_string(read_model(name).graph).graph.node
    maker = {node.output[0]: node.op_type for node in nodes}

    def readers(node):
        found = [other for other in nodes if node.output[0] in other.input]
        return readers(found[0]) if [other.op_type for other in found] == ["Relu"] else found

    def is_in_the_neck(node):
        kinds = ("Conv", "Add", "Mul", "Resize", "AveragePool", "DepthToSpace")
        is_gate = "cross_scale/weights" in node.name
        return node.name.startswith("/neck/") and node.op_type in kinds and not is_gate

    def is_depthwise(node):
        return any(each.name == "group" and each.i > 1 for each in node.attribute)

    checked = [node for node in nodes if is_in_the_neck(node) or is_depthwise(node)]
    detail = [n for n in nodes if n.name.startswith("/detail/") and n.op_type in ("Conv", "Add")]
    # The last of those feeds the head's float layers. Beside them, the neck has only two levels.
    checked += detail[:-1]
    assert len(checked) == 39 if detail else len(checked) > 50
    for node in checked:
        inputs = node.input[: 1 if node.op_type == "Resize" else 2]
        assert {maker[tensor] for tensor in inputs} == {"DequantizeLinear"}, node.name
        assert [reader.op_type for reader in readers(node)] == ["QuantizeLinear"], node.name


@pytest.mark.parametrize(
    ("kind", "int8", "float32"),
    [
        (
            "CaskConvolution",
            {"Format/Datatype": "Thirty-two wide channel vectorized row major Int8 format"},
            {"Format/Datatype": "Row major linear FP32"},
        ),
        ("correlation", {"Datatype": "Int8"}, {"Datatype": "Float"}),
    ],
)
def test_layers_are_counted_in_the_words_of_version_10_and_of_later_ones(kind, int8, float32):
    layers = [(kind, [int8]), (kind, [float32]), ("Reformat", [int8]), ("wait", [])]
    report = {"Layers": [{"LayerType": kind, "Inputs": inputs} for kind, inputs in layers]}
    assert count_layers(json.dumps(report)) == (3, 2, 1)


def test_a_driver_that_is_too_old_needs_an_operator(engines, monkeypatch):
    def constructor(logger):
        raise TypeError("pybind11::init(): factory function returned nullptr")

    monkeypatch.setattr(engines.trt, "Builder", constructor)
    with pytest.raises(CasaError, match="newer CUDA than the driver"):
        engines.build_engine(MODEL.graph)
    monkeypatch.setattr(engines.trt, "__version__", "8.6.2")
    with pytest.raises(CasaError, match=r"8\.6\.2 is too old"):
        engines.build_engine(MODEL.graph)


@pytest.mark.parametrize(
    ("computer", "source", "remedy"),
    [
        ("jetson", "raise ImportError('libnvdla_compiler.so: no such file')", "l4t-dla-compiler"),
        ("jetson", "raise ModuleNotFoundError('none', name='tensorrt')", "system-site-packages"),
        ("jetson", "raise ModuleNotFoundError('none', name='cuda')", "cuda-python"),
        ("desktop", "raise ImportError('libnvinfer.so.10: no such file')", "libnvinfer"),
    ],
)
def test_a_broken_tensorrt_never_falls_back_to_the_cpu(
    monkeypatch, tmp_path, computer, source, remedy
):
    (tmp_path / "tensorrt.py").write_text(source)
    (tmp_path / computer).touch()
    monkeypatch.syspath_prepend(tmp_path)
    for module in ("tensorrt", *OURS):
        monkeypatch.delitem(sys.modules, module, raising=False)
    monkeypatch.setattr(backend_choice, "_JETSON_FILES", [tmp_path / "jetson"])
    monkeypatch.setattr(backend_choice, "_DESKTOP_GPU_FILE", tmp_path / "desktop")
    with pytest.raises(CasaError, match=f"TensorRT cannot run here.*{remedy}"):
        Detector()


def test_a_cpu_that_runs_the_graph_in_float_does_not_say_int8():
    tensor = partial(onnx.helper.make_tensor_value_info, elem_type=1, shape=(1, 3, 8, 8))
    weights = onnx.numpy_helper.from_array(np.ones((3, 3, 1, 1), np.float32), "weights")
    layer = onnx.helper.make_node("Conv", ["in", "weights"], ["out"])
    graph = onnx.helper.make_graph([layer], "float", [tensor("in")], [tensor("out")], [weights])
    description = OpenVinoBackend(onnx.helper.make_model(graph).SerializeToString()).description
    assert "only 0 of 1 convolutions" in description and "INT8" not in description


def test_two_orins_do_not_share_an_engine(engines, monkeypatch):
    pytest.importorskip("cuda.bindings")
    from casa_perception.inference import cuda

    def engine_for(multiprocessor_count, minor=7, version=12060):
        attributes = {16: multiprocessor_count, 75: 8, 76: minor}
        success = cuda.driver.CUresult.CUDA_SUCCESS
        answers = {
            "cuDeviceGetName": lambda *_: (success, b"Orin\0\0"),
            "cuDeviceGetAttribute": lambda attribute, _: (success, attributes[attribute]),
            "cuDriverGetVersion": lambda: (success, version),
        }
        for name, answer in answers.items():
            monkeypatch.setattr(cuda.driver, name, answer)
        return engines.cache_path(MODEL.graph, cuda._identity(0))

    others = {engine_for(16), engine_for(8, minor=9), engine_for(8, version=13020)}
    assert len({engine_for(8), engine_for(8), *others}) == 4


def test_the_cache_gives_back_only_a_whole_engine_of_this_model_and_gpu(engines):
    path = engines.cache_path(MODEL.graph, "Orin")
    others = [engines.cache_path(MODEL.graph, "H100"), engines.cache_path(b"another", "Orin")]
    assert read_engine(path) is None
    write_engine(path, b"engine")
    assert read_engine(path) == b"engine"
    for other in others:
        other.write_bytes(path.read_bytes())
        assert read_engine(other) is None
    path.write_bytes(path.read_bytes()[:-1])
    assert read_engine(path) is None


class StandInGpu:
    """Memory is a dict, and an engine is a graph that runs on the CPU, or b"wrong"."""

    identity, stream = "stand-in", 0

    def __init__(self):
        self._memory = {}
        self.runs_before_it_freezes = math.inf

    def allocate(self, shape, dtype):
        self._memory[len(self._memory)] = np.zeros(shape, dtype)
        return np.zeros(shape, dtype), len(self._memory) - 1

    def upload(self, pinned, address):
        self._memory[address][:] = pinned

    def download(self, pinned, address):
        pinned[:] = self._memory[address]

    def capture(self, enqueue):
        return enqueue

    def replay(self, graph):
        graph()

    def deserialize_cuda_engine(self, engine):
        cpu = OpenVinoBackend(MODEL.graph if engine == b"wrong" else engine)
        addresses = {}

        def execute(stream):
            self.runs_before_it_freezes -= 1
            if self.runs_before_it_freezes >= 0:
                cpu.canvas[:] = self._memory[addresses["frame"]][0]
                self._memory[addresses["cells"]][:] = cpu.run() + (engine == b"wrong")
            return True

        shapes = {"frame": (1, *cpu.canvas.shape), "cells": (1, *cpu.run().shape)}
        context = SimpleNamespace(
            get_tensor_shape=shapes.get,
            set_tensor_address=lambda name, address: addresses.update({name: address}) is None,
            execute_async_v3=execute,
        )
        layers = [{"LayerType": "correlation", "Inputs": [{"Datatype": "Int8"}]}]
        inspector = SimpleNamespace(get_engine_information=lambda _: json.dumps({"Layers": layers}))
        return SimpleNamespace(
            create_execution_context=lambda: context, create_engine_inspector=lambda: inspector
        )


@pytest.fixture
def gpu(engines, monkeypatch):
    pytest.importorskip("cuda.bindings")
    backend, gpu = importlib.import_module(OURS[1]), StandInGpu()
    monkeypatch.setattr(backend, "Gpu", lambda: gpu)
    monkeypatch.setattr(backend.trt, "Runtime", lambda logger: gpu)
    monkeypatch.setattr(backend, "build_engine", lambda graph: graph)
    return gpu


def test_only_an_engine_that_matches_the_reference_runs_or_is_cached(
    engines, gpu, monkeypatch, detector
):
    builds = [b"wrong", MODEL.graph, MODEL.graph]
    monkeypatch.setattr(sys.modules[OURS[1]], "build_engine", lambda graph: builds.pop(0))
    path, pixels = engines.cache_path(MODEL.graph, gpu.identity), canopy_with([(400, 300, 40)])
    with pytest.raises(CasaError, match="stored reference"):
        Detector(backend="tensorrt")
    assert not path.exists()
    for _ in range(2):  # Built, then taken from the cache.
        assert (
            sure_boxes(Detector(backend="tensorrt"), pixels) == sure_boxes(detector, pixels)
        ).all()
        assert len(builds) == 1
    write_engine(path, b"wrong")
    Detector(backend="tensorrt")
    assert read_engine(path) == MODEL.graph


def assert_proven_and_timed(printed, name):
    for model in (name, "guard"):
        assert re.search(rf"{model}: [1-9]\d* of \d+ boxes agree", printed)
    assert len(re.findall(r"^network +\d+\.\d+", printed, re.MULTILINE)) == 2


def test_one_command_builds_proves_and_times_the_model_and_the_guard(engines, gpu):
    assert_proven_and_timed(casa("build-engine", "leaf-spot"), "leaf-spot")
    for graph in (MODEL.graph, read_model("guard").graph):
        assert read_engine(engines.cache_path(graph, gpu.identity)) == graph


def test_a_namer_gets_an_engine_too(engines, gpu):
    assert "the namer's engine reproduces" in casa("build-engine", "pests")
    graph = read_model("pests").namer.graph
    assert read_engine(engines.cache_path(graph, gpu.identity)) == graph


def test_an_engine_that_is_right_only_once_is_refused_and_not_kept(engines, gpu):
    gpu.runs_before_it_freezes = 1
    with pytest.raises(CasaError, match="finds nothing like it"):
        casa("build-engine", "leaf-spot")
    assert not engines.cache_path(MODEL.graph, gpu.identity).exists()


@pytest.mark.gpu
@pytest.mark.skipif(find_spec("tensorrt") is None, reason="it needs an NVIDIA GPU and TensorRT")
def test_a_gpu_gives_the_cpus_boxes(engines, detector):
    pixels = canopy_with([(400, 300, 40)])
    for _ in range(2):  # Built, then taken from the cache.
        assert sure_boxes(Detector(backend="tensorrt"), pixels) == pytest.approx(
            sure_boxes(detector, pixels), abs=2
        )


@pytest.mark.gpu
@pytest.mark.skipif(find_spec("tensorrt") is None, reason="it needs an NVIDIA GPU and TensorRT")
@pytest.mark.parametrize("name", ["leaf-spot", "weeds", "pests"])
def test_a_gpu_proves_a_shipped_model_and_runs_its_convolutions_in_int8(name):
    assert_proven_and_timed(casa("build-engine", name), name)
    counts = Detector(name, "tensorrt").backend.layer_counts()
    assert counts.int8_convolutions > 0.7 * counts.convolutions > 0
