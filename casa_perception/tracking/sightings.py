"""Which of a picture's boxes count, and how much. The node and surveys share this."""

import numpy as np

from casa_perception.inference.cells import Detections
from casa_perception.tracking.classes import ClassRules
from casa_perception.tracking.matching import originals
from casa_perception.world.geometry import Spots

_WEAK_SIGHTING_SHARE = 0.4


def _are_possible(found: Detections, spots: Spots, rules: ClassRules) -> np.ndarray:
    """A network cannot tell a boot from a slug by its size, since it sees no scale."""
    is_too_long = rules.is_target[found.class_ids] & (2 * spots.radii_m > rules.max_target_m)
    return np.asarray(np.isfinite(spots.radii_m) & ~is_too_long)


def with_targets_pooled(found: Detections, spots: Spots, rules: ClassRules) -> Detections:
    """Each box of a target scores what all target classes together score on its object.

    A model may be sure of a pest, and still share its score among beetle, weevil and ant.
    """
    if np.count_nonzero(rules.is_target) < 2:
        return found
    rows = np.flatnonzero(rules.is_target[found.class_ids] & _are_possible(found, spots, rules))
    objects = originals(spots.points[rows, :2], spots.radii_m[rows])
    # A second box of the same class is an echo of the first, and adds nothing.
    class_scores = np.zeros((len(rows), len(rules.names)))
    np.maximum.at(class_scores, (objects, found.class_ids[rows]), found.scores[rows])
    scores = found.scores.copy()
    scores[rows] = np.minimum(class_scores.sum(1), 1)[objects]
    return Detections(found.boxes, scores, found.class_ids)


def usable_boxes(found: Detections, spots: Spots, rules: ClassRules) -> np.ndarray:
    """The boxes that count. A plant that looks more like a crop is no evidence of a weed."""
    needed = rules.thresholds * np.where(rules.is_protected, 1, _WEAK_SIGHTING_SHARE)
    is_strong = found.scores >= needed[found.class_ids]
    usable = np.flatnonzero(is_strong & _are_possible(found, spots, rules))
    class_ids = found.class_ids[usable]
    is_spared = rules.is_spared[class_ids]
    if is_spared.any():
        best = originals(spots.points[usable, :2], spots.radii_m[usable])
        usable = usable[~(is_spared[best] & rules.is_target[class_ids])]
    return usable
