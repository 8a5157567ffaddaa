"""`casa evaluate`."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from casa_perception.cli.options import Backend, JsonFile, Model
from casa_perception.errors import CasaError
from casa_perception.files import write_json


def evaluate(
    data: Annotated[Path, typer.Argument(help="A YOLO folder, or its data.yaml.")],
    model: Model = "leaf-spot",
    split: Literal["train", "valid", "test"] = "valid",
    json_file: JsonFile = None,
    backend: Backend = "auto",
) -> None:
    """Score an exported model, or a float checkpoint, with COCO's mAP."""
    from casa_perception.datasets.yolo import read_dataset
    from casa_perception.evaluation.detection_scores import SCORING_MIN_SCORE, score_photos
    from casa_perception.inference.detector import Detector

    dataset = read_dataset(data)
    photos = getattr(dataset, split)
    if not photos:
        raise CasaError(f"{data} has no '{split}' photos. Choose another --split.")

    def check_classes(known: tuple[str, ...]) -> None:
        if known != dataset.class_names:
            raise CasaError(f"The model knows {known}, but the data has {dataset.class_names}.")

    if model.endswith(".safetensors"):
        from casa_perception.training.checkpoint import load_network
        from casa_perception.training.float_scores import score_network

        info, network = load_network(Path(model))
        check_classes(info.class_names)
        scores = score_network(network, info, photos)
    else:
        detector = Detector(model, backend, SCORING_MIN_SCORE)
        check_classes(detector.info.class_names)
        scores = score_photos(partial(detector.detect, bgr=True), photos, len(dataset.class_names))
    print(f"{len(photos)} {split} photos: mAP50 {scores.map50:.3f}, mAP50-95 {scores.map50_95:.3f}")
    if json_file:
        write_json(json_file, asdict(scores))
