"""A checkpoint to the file that flies: calibrated, given thresholds and a reference, and scored."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from casa_perception.datasets.mixing import draw_odds
from casa_perception.datasets.photos import Dataset, LabelledPhoto, read_bgr
from casa_perception.errors import CasaError, unknown_name
from casa_perception.files import replacing
from casa_perception.inference.backend import check_reference
from casa_perception.inference.model_file import METADATA_KEY, NAMER_KEY, ModelInfo
from casa_perception.inference.networks import Networks
from casa_perception.inference.openvino_backend import OpenVinoBackend
from casa_perception.inference.reference import Reference
from casa_perception.inference.resize import fit_into
from casa_perception.inference.tiles import tile_windows
from casa_perception.network.network import FlightGraph
from casa_perception.scoring.detection_scores import SCORING_MIN_SCORE, score_photos
from casa_perception.training.checkpoint import load_network, stored_ground_scale, stored_roles
from casa_perception.training.class_roles import AskedRoles, choose_roles
from casa_perception.training.float_scores import score_network
from casa_perception.training.geometry import Geometry
from casa_perception.training.namer_export import stored_namer
from casa_perception.training.quantisation import convolution_reaches, quantised_graph
from casa_perception.training.reference_answers import reference_for
from casa_perception.training.reference_frame import reference_frame

_CALIBRATION_PHOTOS, _BACKGROUND_SHARE = 200, 0.02
# A half-trained model's best threshold can lie at a score that would spray noise.
_MIN_THRESHOLD = 0.15


class Exported(NamedTuple):
    info: ModelInfo
    float_map50: float
    int8_map50: float


def _canvases(photos: Sequence[LabelledPhoto], geometry: Geometry) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    # The ranges must fit the photos in which there is something to find.
    odds = draw_odds(photos, _BACKGROUND_SHARE)
    for index in rng.choice(len(photos), min(len(photos), _CALIBRATION_PHOTOS), False, odds):
        image, canvas = read_bgr(photos[index].path), np.empty((*geometry.input_px, 3), np.uint8)
        windows = tile_windows(image.shape[:2], geometry.input_px, geometry.tile_zoom)
        left, top, right, bottom = rng.choice(windows)
        fit_into(canvas, image[top:bottom, left:right], bgr=True)
        yield canvas


def _rounded_down(threshold: float) -> float:
    """Down, since the best threshold is the very score of a box that it must keep."""
    return max(math.floor(threshold * 1000) / 1000, _MIN_THRESHOLD)


def _proven(graph: bytes, reference: Reference) -> OpenVinoBackend:
    backend = OpenVinoBackend(graph)
    check_reference(backend, reference)
    return backend


def export(
    checkpoint: Path,
    data: Dataset,
    out: Path,
    asked: AskedRoles,
    thresholds: Mapping[str, float],
    full_range: bool = False,
    ground_mm_per_px: tuple[float, float] | None = None,
    max_target_m: float | None = None,
) -> Exported:
    """Calibrates on training photos. Scores, and thresholds not given, come from validation."""
    info, network = load_network(checkpoint)
    if not data.train:
        raise CasaError("An INT8 export needs training photos to calibrate on, and there are none.")
    data = data.numbered_as(info.class_names)
    roles = choose_roles(info.class_names, asked, stored_roles(checkpoint))
    for name in thresholds.keys() - set(info.class_names):
        raise unknown_name("class", name, info.class_names)
    shape = (*info.geometry.input_px, 3)
    canvases = _canvases(data.train, info.geometry)
    model = quantised_graph(FlightGraph(network), *shape[:2], canvases, full_range)
    frame = reference_frame(network, *shape[:2], convolution_reaches(model.graph))
    reference, texts = reference_for(model, frame), {}
    networks = Networks(_proven(model.SerializeToString(), reference))
    if network.namer:
        namer = stored_namer(network.namer, info.architecture.look_px, data.train, full_range)
        networks = networks._replace(namer=_proven(namer.graph, namer.reference))
        texts[NAMER_KEY] = namer.model_dump_json()
    zoom = info.geometry.tile_zoom
    detect = partial(networks.find_boxes, bgr=True, min_score=SCORING_MIN_SCORE, tile_zoom=zoom)
    scores = score_photos(detect, data.valid, len(info.class_names))
    metadata = ModelInfo(
        class_names=info.class_names,
        roles=roles,
        input_height_px=shape[0],
        input_width_px=shape[1],
        tile_zoom=zoom,
        ground_mm_per_px=ground_mm_per_px or stored_ground_scale(checkpoint),
        max_target_m=max_target_m,
        thresholds=tuple(
            thresholds.get(name, _rounded_down(best))
            for name, best in zip(info.class_names, scores.best_thresholds, strict=True)
        ),
        reference=reference,
    )
    onnx.helper.set_model_props(model, {METADATA_KEY: metadata.model_dump_json()} | texts)
    with replacing(out) as scratch:
        scratch.write_bytes(model.SerializeToString())
    return Exported(metadata, score_network(network, info, data.valid).map50, scores.map50)
