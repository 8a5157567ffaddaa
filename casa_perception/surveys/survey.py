"""What a survey found, whatever it was flown with."""

from typing import Any, NamedTuple

import numpy as np

from casa_perception.inference.cells import Detections
from casa_perception.inference.roles import Role
from casa_perception.tracking.classes import ClassRules
from casa_perception.tracking.matching import by_class, originals
from casa_perception.tracking.sightings import usable_boxes
from casa_perception.world.geometry import Spots
from casa_perception.world.georeference import Plane

PLANT = np.dtype(
    [
        ("point", float, 2),
        ("radius_m", float),
        ("error_m", float),  # How far from that point it may stand.
        ("score", float),
        ("class_id", np.int64),
    ]
)


class Backdrop(NamedTuple):
    """A small picture of the ground, for the report."""

    rgba: np.ndarray
    corners: np.ndarray
    """Its top left, top right and bottom left, on the survey's plane."""


class Survey(NamedTuple):
    plane: Plane
    plants: np.ndarray
    """A `PLANT` for each."""
    seen: Any
    """The ground that was searched, as a shapely area."""
    error_m: float
    """The furthest that any position may be off."""
    description: str
    warnings: tuple[str, ...] = ()
    backdrop: Backdrop | None = None

    def with_error(self, error_m: float) -> "Survey":
        plants = self.plants.copy()
        plants["error_m"] = error_m
        return self._replace(plants=plants, error_m=error_m)


def by_role(points: np.ndarray, class_ids: np.ndarray, rules: ClassRules) -> np.ndarray:
    """Keys for matching. A plant that one look calls a dock and the next a weed is one plant."""
    return by_class(points, np.array([list(Role).index(role) for role in rules.roles])[class_ids])


def distinct_boxes(found: Detections, spots: Spots, rules: ClassRules) -> np.ndarray:
    """The rows that the node's tracker would take, with one for each plant."""
    rows = usable_boxes(found, spots, rules)
    keys = by_role(spots.points[rows, :2], found.class_ids[rows], rules)
    return np.asarray(rows[originals(keys, spots.radii_m[rows]) == np.arange(len(rows))])


def as_plants(found: Detections, spots: Spots, errors_m: np.ndarray | float) -> np.ndarray:
    plants = np.zeros(len(found), PLANT)
    plants["point"], plants["radius_m"] = spots.points[:, :2], spots.radii_m
    plants["score"], plants["class_id"], plants["error_m"] = found.scores, found.class_ids, errors_m
    return plants
