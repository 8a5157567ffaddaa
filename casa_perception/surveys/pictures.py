"""A survey from single pictures: photos, or the frames of a video or a bag."""

from collections.abc import Callable

import numpy as np
import shapely

from casa_perception.errors import CasaError
from casa_perception.inference.cells import Detections
from casa_perception.surveys.census import count_once
from casa_perception.surveys.overlay import Look
from casa_perception.surveys.progress import Progress
from casa_perception.surveys.search import Tiling, as_rows, of_rows
from casa_perception.surveys.searcher import Searcher
from casa_perception.surveys.shots import Shot
from casa_perception.surveys.survey import Survey, as_plants, distinct_boxes
from casa_perception.tracking.sightings import with_targets_pooled
from casa_perception.world.georeference import Plane
from casa_perception.world.geotiff import MAX_SIDE_M

MAX_PICTURES = 20_000
_EDGE_PX = 3
# A frame is searched once the camera has moved by this share of its view's shorter side.
_STRIDE_SHARE = 0.25

ReadRgb = Callable[[], np.ndarray]


def shot_fault(shot: Shot, searcher: Searcher) -> str | None:
    """Why it cannot be searched, as a sentence that names it."""
    fault = shot.view_fault() or searcher.scale.fault(shot.mm_per_px, _searched_at(shot, searcher))
    return fault and f"{shot.name} {fault}"


def _searched_at(shot: Shot, searcher: Searcher) -> float:
    detector = searcher.detector
    as_the_node_does = detector.info.finest_zoom(shot.viewpoint.size_px, detector.tile_zoom)
    return searcher.scale.mm_per_px or shot.mm_per_px / as_the_node_does


class Pictures:
    """It searches each picture as it is given one, and keeps only what that showed."""

    def __init__(self, searcher: Searcher, progress: Progress) -> None:
        self._searcher, self._progress = searcher, progress
        self._plane: Plane | None = None
        self._looks: list[Look] = []
        self._mm_per_px: list[tuple[float, float]] = []
        self._last_places: dict[int, np.ndarray] = {}
        self._left_out: list[str] = []
        self._warnings: list[str] = []

    def _place(self, shot: Shot) -> np.ndarray:
        self._plane = self._plane or Plane(shot.lon_lat)
        return np.asarray(self._plane.to_map(np.array([shot.lon_lat]))[0])

    def _boxes(self, shot: Shot, read: ReadRgb) -> Detections:
        detector, mm_per_px = self._searcher.detector, self._searcher.scale.mm_per_px
        if mm_per_px is None:
            return detector.detect(read())
        zooms = np.full(2, shot.mm_per_px / mm_per_px)
        return Tiling(detector, shot.viewpoint.size_px, zooms).search_all(read())

    def add(self, shot: Shot, identity: object, read: ReadRgb) -> None:
        """`identity` tells its pixels from any others, so that a search can resume."""
        if len(self._looks) == MAX_PICTURES:
            raise CasaError(
                f"{shot.name} is past the limit of {MAX_PICTURES} pictures in a survey."
            )
        place, size_px = self._place(shot), shot.viewpoint.size_px
        check_distance(shot.name, place)
        step = identity, round(shot.mm_per_px, 3)
        kept = self._progress.once(step, lambda: {"boxes": as_rows(self._boxes(shot, read))})
        found = of_rows(kept["boxes"])
        spots = shot.viewpoint.locate(found.boxes)
        found = with_targets_pooled(found, spots, self._searcher.rules)
        rows = distinct_boxes(found, spots, self._searcher.rules)
        errors_m = shot.gnss_error_m + shot.aiming_errors_m(spots.points[:, :2])
        sightings, boxes = as_plants(found, spots, errors_m)[rows], found.boxes[rows]
        sightings["point"] += place
        is_cut = (np.abs(boxes - (0, 0, *size_px)) < _EDGE_PX).any(1)
        outline = shot.outline()
        error_m = shot.gnss_error_m + float(shot.aiming_errors_m(outline).max())
        ground = shapely.Polygon(outline + place)
        ground = ground if ground.is_valid else ground.convex_hull
        self._looks.append(Look(sightings, is_cut, ground, shot.height_m, error_m))
        self._mm_per_px.append((shot.mm_per_px, _searched_at(shot, self._searcher)))

    def offer_frame(self, shot: Shot, identity: object, read: ReadRgb, camera: int = 0) -> None:
        """Most frames show nothing new. Those of a take-off or a look round are left out."""
        if fault := shot_fault(shot, self._searcher):
            self.leave_out(fault)
            return
        place = self._place(shot)
        stride_m = _STRIDE_SHARE * min(shot.viewpoint.size_px) * shot.mm_per_px / 1e3
        if np.linalg.norm(place - self._last_places.get(camera, np.inf)) >= stride_m:
            self._last_places[camera] = place
            self.add(shot, identity, read)

    def leave_out(self, why: str) -> None:
        self._left_out.append(why)

    def warn(self, warning: str) -> None:
        self._warnings.append(warning)

    def survey(self, kind: str, source: str) -> Survey:
        """`kind` is what its pictures are called."""
        # One from the middle, since the first is likely to be of the take-off.
        example = self._left_out[len(self._left_out) // 2] if self._left_out else ""
        if not self._looks or self._plane is None:
            raise CasaError(f"None of the {kind} of {source} can be used. {example}".strip())
        own, searched = np.median(self._mm_per_px, axis=0)
        warnings = *self._warnings, *self._searcher.scale.warnings(max(self._mm_per_px)[0])
        if example:
            warnings += (f"{len(self._left_out)} {kind} were left out. For example, {example}",)
        return Survey(
            self._plane,
            count_once(self._looks, self._searcher.rules),
            shapely.union_all([look.ground for look in self._looks]),
            error_m=max(look.error_m for look in self._looks),
            description=(
                f"{len(self._looks)} {kind} at {own:.3g} mm, "
                f"searched at {searched:.3g} mm per pixel"
            ),
            warnings=warnings,
        )


def check_distance(name: str, from_first_m: np.ndarray) -> None:
    if (distance_m := np.linalg.norm(from_first_m)) > MAX_SIDE_M:
        raise CasaError(
            f"{name} was taken {distance_m / 1000:.0f} km from the survey's first picture, over "
            f"the limit of {MAX_SIDE_M / 1000:g} km. Map each field by itself."
        )
