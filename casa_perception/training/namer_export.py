"""A trained namer to the INT8 graph that the model file carries."""

from collections.abc import Iterator, Sequence

import numpy as np

from casa_perception.datasets.photos import LabelledPhoto, read_bgr
from casa_perception.errors import CasaError
from casa_perception.inference.model_file import StoredNamer
from casa_perception.inference.naming import draw_look
from casa_perception.network.namer import Namer
from casa_perception.training.quantisation import quantised_graph
from casa_perception.training.reference_answers import namer_reference_for
from casa_perception.training.reference_frame import reference_look

_CALIBRATION_LOOKS = 300


def _looks(photos: Sequence[LabelledPhoto], look_px: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    for index in rng.permutation(len(photos))[:_CALIBRATION_LOOKS]:
        image, canvas = read_bgr(photos[index].path), np.empty((look_px, look_px, 3), np.uint8)
        draw_look(canvas, image, True, rng.choice(photos[index].boxes_px(image)))
        yield canvas


def stored_namer(
    namer: Namer, look_px: int, photos: Sequence[LabelledPhoto], full_range: bool
) -> StoredNamer:
    labelled = [photo for photo in photos if len(photo.boxes)]
    if not labelled:
        raise CasaError("The namer needs labelled training photos to calibrate on.")
    model = quantised_graph(namer, look_px, look_px, _looks(labelled, look_px), full_range)
    reference = namer_reference_for(model, reference_look(namer, look_px))
    return StoredNamer(graph=model.SerializeToString(), reference=reference)
