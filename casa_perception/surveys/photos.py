"""A folder of geotagged photos as a survey."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from casa_perception.errors import CasaError
from casa_perception.surveys.photo_tags import PhotoTags
from casa_perception.surveys.pictures import MAX_PICTURES, Pictures, check_distance, shot_fault
from casa_perception.surveys.progress import file_identity, kept_progress, with_bar
from casa_perception.surveys.searcher import Searcher
from casa_perception.surveys.shots import CameraHints, Shot, track_deg
from casa_perception.surveys.survey import Survey
from casa_perception.world.georeference import Plane

_NAMED_FAULTS = 5
_STRAIGHT_DEG = 20.0


def _read_rgb(path: Path) -> np.ndarray:
    """As the sensor's rows lie, which is what the angles and the calibration describe."""
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    image = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if image is None:
        raise CasaError(f"{path} is damaged or cut short.")
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB, dst=image)


def _tracks_deg(photos: Sequence[PhotoTags]) -> list[float]:
    """Towards each photo's successor. The last of a lane keeps the way that it came."""
    places = [photo.lon_lat() for photo in photos]
    if len(places) < 2:
        raise CasaError("--along-track needs at least two photos.")
    legs = np.array([track_deg(*pair) for pair in pairwise(places)])
    is_straight = np.abs((np.diff(legs) + 180) % 360 - 180) < _STRAIGHT_DEG
    # A leg is in a lane if it goes on from the one before it, or into the one after it.
    in_lane = np.r_[False, is_straight] | np.r_[is_straight, False]
    outgoing, incoming = np.r_[legs, legs[-1]], np.r_[legs[0], legs]
    return list(np.where(np.append(in_lane, False), outgoing, incoming))


def _shots(photos: Sequence[PhotoTags], searcher: Searcher, hints: CameraHints) -> list[Shot]:
    """Every photo is checked before any is searched."""
    tracks_deg = _tracks_deg(photos) if hints.along_track else [None] * len(photos)
    shots: list[Shot] = []
    faults: list[str] = []
    for photo, own_track_deg in zip(photos, tracks_deg, strict=True):
        try:
            shots.append(photo.shot(hints, own_track_deg))
            faults += filter(None, [shot_fault(shots[-1], searcher)])
        except CasaError as error:
            faults.append(str(error))
    if faults:
        count = f"{len(faults)} of the {len(photos)} photos cannot be used."
        raise CasaError("\n".join([count, *faults[:_NAMED_FAULTS]]))
    places = Plane(shots[0].lon_lat).to_map(np.array([shot.lon_lat for shot in shots]))
    for shot, place in zip(shots, places, strict=True):
        check_distance(shot.name, place)
    return shots


def search_photos(
    source: Path, paths: Sequence[Path], searcher: Searcher, hints: CameraHints
) -> Survey:
    if len(paths) > MAX_PICTURES:
        raise CasaError(f"{source} holds {len(paths)} photos, over the limit of {MAX_PICTURES}.")
    everything = [PhotoTags(path) for path in paths]
    # A multispectral camera writes each band beside its colour photo.
    photos = [photo for photo in everything if photo.is_colour]
    shots = _shots(photos, searcher, hints) if photos else []
    with kept_progress(str(source.resolve()), searcher.identity) as progress:
        pictures = Pictures(searcher, progress)
        for photo in everything:
            if not photo.is_colour:
                pictures.leave_out(f"{photo.path} is not in colour.")
        for photo, shot in with_bar(list(zip(photos, shots, strict=True)), "Searching"):
            pictures.add(shot, file_identity(photo.path), partial(_read_rgb, photo.path))
    return pictures.survey("photos", str(source))
