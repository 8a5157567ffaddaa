import json
import subprocess
import sys
from importlib.util import find_spec

import cv2
import numpy as np
import onnx
import pytest
from support import casa

from casa_perception.errors import CasaError
from casa_perception.inference.cells import decode_cells, first_class_column
from casa_perception.inference.compiled_cache import write_engine
from casa_perception.inference.detector import Detector
from casa_perception.inference.model_file import find_model
from casa_perception.inference.openvino_backend import OpenVinoBackend
from casa_perception.simulation import sprites
from casa_perception.simulation.canopy import paint_canopy


def canopy_with(lesions, width=1280, height=720):
    """RGB, with a lesion at each (x, y, side)."""
    rng = np.random.default_rng(5)
    pixels = np.tile(paint_canopy(rng, 512), (3, 3, 1))[:height, :width].copy()
    for x, y, side in lesions:
        sprites.stamp(pixels, sprites.lesion(rng, side), x - side // 2, y - side // 2)
    return pixels


def sure_boxes(detector, pixels):
    found = detector.detect(pixels)
    return found.boxes[found.scores >= detector.info.thresholds[0]]


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (960, 720), (450, 720), (1278, 721)])
def test_boxes_are_in_source_pixels_for_any_shape(detector, width, height):
    boxes = sure_boxes(detector, canopy_with([(400, 600, 40)], width, height))
    assert len(boxes) in (1, 2)  # Without NMS, two cells can tie.
    assert np.abs(boxes - (380, 580, 420, 620)).max() < 7


def test_it_finds_objects_of_8_px(detector):
    lesions = [(100 + 113 * n, 100 + 53 * n, 16) for n in range(10)]  # 8 px at the network's input.
    best = detector.detect(canopy_with(lesions))[np.arange(10)]
    centres = (best.boxes[:, :2] + best.boxes[:, 2:]) / 2
    assert sum(np.hypot(*(centres - lesion[:2]).T).min() < 5 for lesion in lesions) >= 9
    assert len(best.reaching(detector.info.thresholds)) >= 8


def test_bgr_and_strided_frames_give_the_same_boxes(detector):
    pixels = canopy_with([(300, 300, 40)], 900)
    expected = detector.detect(pixels).boxes
    assert (detector.detect(pixels[..., ::-1], bgr=True).boxes == expected).all()
    assert (
        detector.detect(np.pad(pixels, ((0, 0), (0, 2), (0, 0)))[:, :900]).boxes == expected
    ).all()


@pytest.mark.parametrize(
    "frame", [None, np.zeros((9, 9)), np.zeros((9, 9, 3)), np.zeros((0, 9, 3), np.uint8)]
)
def test_a_wrong_array_is_refused(detector, frame):
    with pytest.raises(CasaError, match="A frame"):
        detector.detect(frame)


def test_bad_model_files_name_their_cause(tmp_path):
    def refused(content, cause):
        (tmp_path / "m.onnx").write_bytes(content)
        with pytest.raises(CasaError, match=cause):
            Detector(tmp_path / "m.onnx", "openvino")

    whole = find_model("leaf-spot").read_bytes()
    refused(whole[: len(whole) // 2], "cut short")
    refused(b"", "no casa_perception metadata")
    refused(whole.replace(b'"format_version":2', b'"format_version":7'), "format_version")
    model = onnx.load_from_string(whole)
    weights = next(
        tensor for tensor in model.graph.initializer if list(tensor.dims) == [48, 16, 3, 3]
    )
    weights.raw_data = weights.raw_data[::-1]
    refused(model.SerializeToString(), "stored reference")
    with pytest.raises(CasaError, match="Did you mean 'leaf-spot'"):
        Detector("leaf_spot")
    with pytest.raises(CasaError, match="does not exist"):
        Detector(tmp_path / "absent.onnx")


@pytest.mark.skipif(find_spec("tensorrt") is not None, reason="TensorRT is installed")
def test_asking_for_tensorrt_without_it_is_an_error():
    with pytest.raises(CasaError, match="TensorRT cannot run here"):
        Detector(backend="tensorrt")


def test_flight_code_loads_neither_torch_nor_telemetry():
    code = (
        "import sys, casa_perception.pipeline, casa_perception.cli.main;"
        "from casa_perception.inference.detector import Detector; Detector(backend='openvino');"
        "print({'torch', 'rclpy', 'pyogrio', 'rasterio', 'openvino_telemetry'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_detect_command_reads_photos_and_video_and_keeps_going(tmp_path):
    pixels, folder = canopy_with([(400, 300, 40)])[..., ::-1].copy(), tmp_path / "café photos"
    folder.mkdir()
    cv2.imencode(".jpg", pixels)[1].tofile(folder / "a.JPG")
    (folder / "broken.png").write_text("not a photo")
    video = cv2.VideoWriter(
        str(tmp_path / "v.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 5, (1280, 720)
    )
    for _ in range(2):
        video.write(pixels)
    video.release()
    with pytest.raises(CasaError, match="1 of 3 files"):
        casa(
            "detect",
            folder,
            tmp_path / "v.avi",
            "--json",
            tmp_path / "o.json",
            "--save",
            tmp_path / "seen",
        )
    rows = json.loads((tmp_path / "o.json").read_text())
    assert {(row["image"], row.get("frame")) for row in rows} == {
        ("a.JPG", None),
        ("v.avi", 0),
        ("v.avi", 1),
    }
    assert rows[0]["class_name"] == "leaf_spot"
    assert rows[0]["box"] == pytest.approx([380, 280, 420, 320], abs=7)
    assert len(list((tmp_path / "seen").iterdir())) == 3
    with pytest.raises(CasaError, match="write over"):
        casa("detect", folder, "--save", folder)


def test_benchmark_command_lists_each_stage():
    rows = [line.split() for line in casa("benchmark", "--runs", 2).splitlines()[2:]]
    assert [row[0] for row in rows] == ["resize", "network", "boxes", "whole"]


def test_a_cell_reports_its_second_class_too_if_that_is_likely_enough():
    cells, grid = np.zeros((2, 8), np.float32), np.array([[10, 10, 4], [50, 50, 8]], np.float32)
    cells[0], cells[1] = (1, 1, 1, 1, 0, -9, 3, 1), (1, 1, 1, 1, 1, -1, 0, 1)
    found = decode_cells(cells, grid, 0.1, (64, 64), (128, 128))
    assert found.class_ids.tolist() == [0, 3, 1]
    assert found.boxes.tolist() == [[84, 84, 116, 116], [12, 12, 28, 28], [84, 84, 116, 116]]
    assert found.scores == pytest.approx([0.731, 0.5, 0.269], abs=1e-3)


def test_a_cell_with_four_guesses_reports_each_that_is_likely_enough():
    cells = np.array([(1, 1, 1, 1, 0, -1, -2, -9, 5, 7, 1, 3)], np.float32)
    found = decode_cells(cells, np.array([[10.0, 10, 4]]), 0.1, (64, 64), (64, 64))
    assert found.class_ids.tolist() == [5, 7, 1]
    assert found.scores == pytest.approx([0.5, 0.269, 0.119], abs=1e-3)


@pytest.mark.parametrize("name", ["leaf-spot", "pests", "weeds", "guard"])
def test_a_shipped_model_is_small_and_runs_its_convolutions_in_int8(name):
    path = find_model(name)
    assert path.stat().st_size + path.with_suffix(".safetensors").stat().st_size < 10e6
    built = Detector(name, "openvino").backend._request.get_compiled_model().get_runtime_model()
    facts = [{k: v.astype(str) for k, v in op.get_rt_info().items()} for op in built.get_ops()]
    types = [fact["runtimePrecision"] for fact in facts if "Convolution" in fact["layerType"]]
    assert sum(kind in ("i8", "u8") for kind in types) > 0.7 * len(types) > 50


def test_pests_protects_the_helpful_animals():
    info = Detector("pests", "openvino").info
    roles = dict(zip(info.class_names, info.roles, strict=True))
    assert [name for name in roles if roles[name] != "target"] == ["bee", "earthworm", "wasp"]
    assert roles["bee"] == "protected"


def test_the_cpu_compiles_once_and_again_if_its_cache_is_unfit(tmp_path, monkeypatch, detector):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    pixels = canopy_with([(300, 300, 40)])
    Detector(backend="openvino")
    (path,) = tmp_path.glob("*/*.engine")
    write_engine(path, b"from another machine")
    Detector(backend="openvino")
    monkeypatch.delattr(OpenVinoBackend, "_compile")
    assert (
        Detector(backend="openvino").detect(pixels).boxes == detector.detect(pixels).boxes
    ).all()


def test_a_back_end_that_mixes_up_classes_fails_the_reference():
    detector = Detector("pests", "openvino")
    detector.backend.canvas[:] = detector.info.reference.frame()
    cells = detector.backend.run().copy()
    cells[:, first_class_column(cells)] = 0
    with pytest.raises(CasaError, match=r"off by 0\.\d+, boxes by 0\.0"):
        detector.info.reference.check(cells, "A GPU")
