"""Which boxes show the same thing, within a frame and from one frame to the next."""

import numpy as np
from scipy.spatial import cKDTree

_GATE_SIGMAS = 3.0
_SAME_OBJECT_RADII = 0.7
_CLASS_SEPARATION_M = 1e4
# An object seldom has more than the first, but each of its cells may give a box for every class.
_BOXES_OF_ONE = 4, 32


def by_class(points: np.ndarray, class_ids: np.ndarray) -> np.ndarray:
    """Points with a third axis that keeps different classes from ever being neighbours."""
    return np.column_stack([points, class_ids * _CLASS_SEPARATION_M])


def _nearest(keys: np.ndarray, others: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances and rows of up to `count` of the others, nearest first."""
    tree = cKDTree(others, balanced_tree=False, compact_nodes=False)  # It serves one query.
    distances_m, rows = tree.query(keys, min(count, len(others)))
    return distances_m.reshape(len(keys), -1), rows.reshape(len(keys), -1)


def originals(keys: np.ndarray, radii_m: np.ndarray) -> np.ndarray:
    """For each box, best first, the box that stands for its object. The head may give two."""
    firsts = np.arange(len(keys))
    if len(keys) > 1:
        for count in _BOXES_OF_ONE:
            distances_m, neighbours = _nearest(keys, keys, count)
            smaller_m = np.minimum(radii_m[:, None], radii_m[neighbours])
            is_same = distances_m < _SAME_OBJECT_RADII * smaller_m
            if len(keys) <= count or not is_same[:, -1].any():
                break
        firsts = np.minimum(firsts, np.where(is_same, neighbours, len(keys)).min(1))
        while (firsts != firsts[firsts]).any():
            firsts = firsts[firsts]
    return firsts


def one_to_one(sightings: np.ndarray, rows: np.ndarray, costs: np.ndarray) -> dict[int, int]:
    """Of some possible pairs, the cheapest in which no sighting and no row comes twice."""
    order = np.argsort(costs, kind="stable")
    row_of: dict[int, int] = {}
    taken = set()
    for sighting, row in zip(sightings[order].tolist(), rows[order].tolist(), strict=True):
        if sighting not in row_of and row not in taken:
            row_of[sighting] = row
            taken.add(row)
    return row_of


def nearest_tracks(
    keys: np.ndarray, errors_m2: np.ndarray, track_keys: np.ndarray, track_variances_m2: np.ndarray
) -> np.ndarray:
    """Each sighting's row among the tracks, or -1. The closest pairs are settled first."""
    rows = np.full(len(keys), -1)
    if not len(track_keys):
        return rows
    distances_m, nearest = _nearest(keys, track_keys, 3)
    allowed = distances_m**2 < _GATE_SIGMAS**2 * (track_variances_m2[nearest] + errors_m2[:, None])
    row_of = one_to_one(allowed.nonzero()[0], nearest[allowed], distances_m[allowed])
    rows[list(row_of)] = list(row_of.values())
    return rows
