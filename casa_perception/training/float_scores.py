"""Scoring a float network by the same steps as the file that flies."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch

from casa_perception.datasets.photos import LabelledPhoto
from casa_perception.inference.cells import Detections
from casa_perception.inference.networks import Networks
from casa_perception.inference.tiles import chosen_zoom
from casa_perception.network.network import CasaYolo, FlightGraph
from casa_perception.scoring.detection_scores import (
    SCORING_MIN_SCORE,
    DetectionScores,
    score_photos,
)
from casa_perception.training.checkpoint import CheckpointInfo


class TorchBackend:
    description = "torch float32"

    def __init__(self, graph: torch.nn.Module, input_px: Sequence[int]) -> None:
        self._graph = graph.eval()
        self._device = next(graph.parameters()).device
        self.canvas = np.zeros((*input_px, 3), np.uint8)

    @torch.no_grad()
    def run(self) -> np.ndarray:
        return self._graph(torch.from_numpy(self.canvas)[None].to(self._device))[0].cpu().numpy()


def float_detector(
    network: CasaYolo, info: CheckpointInfo, tiles: bool = False
) -> Callable[[np.ndarray], Detections]:
    searcher = TorchBackend(FlightGraph(network), info.geometry.input_px)
    look_px = network.architecture.look_px
    namer = TorchBackend(network.namer, (look_px, look_px)) if network.namer else None
    return partial(
        Networks(searcher, namer).find_boxes,
        bgr=True,
        min_score=SCORING_MIN_SCORE,
        tile_zoom=chosen_zoom(info.geometry.tile_zoom, tiles),
    )


def score_network(
    network: CasaYolo, info: CheckpointInfo, photos: Sequence[LabelledPhoto]
) -> DetectionScores:
    return score_photos(float_detector(network, info), photos, len(info.class_names))
