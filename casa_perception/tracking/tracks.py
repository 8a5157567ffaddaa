"""Things on the crop, followed across frames and cameras with a Kalman filter each.

Every frame in which a track's ground was searched is a look at it. A look adds the track's score,
or nothing if it was not found, so one frame can neither make a target nor lose one.
"""

import math
from collections import deque
from collections.abc import Callable
from enum import IntEnum

import numpy as np

from casa_perception.inference.cells import Detections
from casa_perception.tracking.classes import ClassRules
from casa_perception.tracking.matching import by_class, nearest_tracks, originals
from casa_perception.tracking.sightings import usable_boxes, with_targets_pooled
from casa_perception.world.geometry import Spots
from casa_perception.world.outlines import is_inside

MAX_TRACKS = 5000


class Outcome(IntEnum):
    """What became of a confirmed target."""

    OPEN = 0
    """It has not passed under the boom."""
    SPRAYED = 1
    HELD = 2
    VETOED = 3
    TOO_LATE = 4
    NOT_PRESCRIBED = 5
    ALREADY_DOSED = 6
    RATE_TOO_LOW = 7
    POSITION_LOST = 8
    NOT_SEARCHED_AGAIN = 9


TRACK = np.dtype(
    [
        ("id", np.int64),
        ("class_id", np.int64),  # That of its best sighting.
        ("point", float, 2),
        ("variance_m2", float),
        ("radius_m", float),
        ("score", float),  # Its best.
        ("score_sum", float),
        ("looks", float),
        ("sightings", np.int64),  # Looks at or above the class's threshold.
        ("seen_s", float),
        ("is_confirmed", bool),
        ("confirmed_s", float),  # When it last became so.
        ("is_protected", bool),
        ("outcome", np.int8),
    ],
    align=True,
)
# The centre of a large plant's box wanders with the leaves that the box takes in.
_ERROR_M, _ERROR_PER_M_OF_RANGE, _ERROR_PER_M_OF_RADIUS = 0.02, 0.008, 0.1
# Leaves sway and odometry wanders; an animal may walk or fly.
_PLANT_WANDER_M2_S, _ANIMAL_WANDER_M2_S = 0.004, 0.1
# Looks before the first sighting were from further off, so they say less.
_EARLIER_LOOK_WEIGHT, _EARLIER_LOOKS_KEPT = 0.5, 12
_UNCONFIRMED_LIFE_S, _CONFIRMED_LIFE_S = 0.7, 4.0


def _as_rows(tracks: np.ndarray) -> np.ndarray:
    """NumPy copies records field by field, and plain bytes at once."""
    return tracks.view(f"V{TRACK.itemsize}")


def _keys(points: np.ndarray, class_ids: np.ndarray, rules: ClassRules) -> np.ndarray:
    """For matching. What one look calls a beetle and the next a weevil is one target."""
    return by_class(points, np.where(rules.is_target[class_ids], -1, class_ids))


class Tracker:
    def __init__(self, on_retired: Callable[[np.ndarray], None]) -> None:
        self.tracks: np.ndarray = np.zeros(0, TRACK)
        self.overflowed_s = -math.inf
        self.confirmation_count = 0
        self._footprints: deque[np.ndarray] = deque(maxlen=_EARLIER_LOOKS_KEPT)
        self._on_retired = on_retired
        self._next_id = 1

    def clear(self) -> None:
        """After a step of the clock or the odometry, since targets could now be misplaced."""
        self._retire(np.ones(len(self.tracks), bool))
        self._footprints.clear()
        self.overflowed_s = -math.inf

    def expire(self, now_s: float) -> None:
        lives_s = np.where(self.tracks["is_confirmed"], _CONFIRMED_LIFE_S, _UNCONFIRMED_LIFE_S)
        self._retire(now_s - self.tracks["seen_s"] > lives_s)

    def open_ids(self) -> np.ndarray:
        return np.asarray(self.tracks["id"][self.tracks["outcome"] == Outcome.OPEN])

    def note_outcomes(self, outcomes: dict[int, Outcome]) -> None:
        rows = np.searchsorted(self.tracks["id"], list(outcomes))
        self.tracks["outcome"][rows] = list(outcomes.values())

    def update(
        self,
        found: Detections,
        spots: Spots,
        searched: np.ndarray,
        exposed_s: float,
        rules: ClassRules,
        confirm_frames: int,
        now_s: float,
    ) -> np.ndarray:
        """Take one frame's boxes, best first, and the outlines of the ground that was searched.

        Returns each box's track id, or 0 for none.
        """
        found = with_targets_pooled(found, spots, rules)
        ids, usable = np.zeros(len(found), np.int64), usable_boxes(found, spots, rules)
        if len(self.tracks) + len(usable) > MAX_TRACKS:
            self.overflowed_s = now_s
            return ids
        rows = np.zeros(0, int)
        if len(usable):
            keys = _keys(spots.points[usable, :2], found.class_ids[usable], rules)
            firsts = usable[originals(keys, spots.radii_m[usable])]
            boxes = usable[firsts == usable]
            own_spots = Spots(*(values[boxes] for values in spots))
            rows = self._follow(found[boxes], own_spots, exposed_s, rules)
            ids[boxes] = self.tracks["id"][rows]
            ids[usable] = ids[firsts]
        if len(self.tracks):
            was_looked_at = np.asarray(is_inside(self.tracks["point"], searched).any(0))
            was_looked_at[rows] = True
            # What has passed the boom is decided, and may be hidden by the spray itself.
            was_looked_at &= self.tracks["outcome"] == Outcome.OPEN
            self.tracks["looks"] += was_looked_at
            self._weigh(rules, confirm_frames, now_s)
        self._footprints.append(searched)
        return ids

    def _retire(self, leaving: np.ndarray) -> None:
        if leaving.any():
            self._on_retired(self.tracks.compress(leaving))
            self.tracks = self.tracks.compress(~leaving)

    def _follow(
        self, found: Detections, spots: Spots, seen_s: float, rules: ClassRules
    ) -> np.ndarray:
        """Move each sighting's track towards it, or start one. Returns their rows."""
        points, tracks = spots.points[:, :2], self.tracks
        errors_m2 = (_ERROR_M + _ERROR_PER_M_OF_RANGE * spots.ranges_m) ** 2
        errors_m2 += (_ERROR_PER_M_OF_RADIUS * spots.radii_m) ** 2
        wander = np.where(tracks["is_protected"], _ANIMAL_WANDER_M2_S, _PLANT_WANDER_M2_S)
        variances_m2 = tracks["variance_m2"] + wander * np.abs(seen_s - tracks["seen_s"])
        track_keys = _keys(tracks["point"], tracks["class_id"], rules)
        rows = nearest_tracks(
            _keys(points, found.class_ids, rules), errors_m2, track_keys, variances_m2
        )
        is_new, gains = rows < 0, np.ones(len(rows))
        known_m2 = variances_m2[rows[~is_new]]
        gains[~is_new] = known_m2 / (known_m2 + errors_m2[~is_new])
        if is_new.any():
            rows[is_new] = self._start(points[is_new], found.class_ids[is_new], rules)
        tracks = self.tracks
        tracks["point"][rows] += gains[:, None] * (points - tracks["point"][rows])
        tracks["radius_m"][rows] += gains * (spots.radii_m - tracks["radius_m"][rows])
        tracks["variance_m2"][rows] = gains * errors_m2
        is_best = found.scores > tracks["score"][rows]
        tracks["score"][rows[is_best]] = found.scores[is_best]
        tracks["class_id"][rows[is_best]] = found.class_ids[is_best]
        tracks["score_sum"][rows] += found.scores
        tracks["sightings"][rows] += found.scores >= rules.thresholds[found.class_ids]
        tracks["seen_s"][rows] = np.maximum(tracks["seen_s"][rows], seen_s)
        return rows

    def _start(self, points: np.ndarray, class_ids: np.ndarray, rules: ClassRules) -> np.ndarray:
        tracks = np.zeros(len(self.tracks) + len(class_ids), TRACK)
        _as_rows(tracks)[: len(self.tracks)] = _as_rows(self.tracks)
        fresh = tracks[len(self.tracks) :]
        fresh["id"] = self._next_id + np.arange(len(fresh))
        fresh["class_id"], fresh["is_protected"] = class_ids, rules.is_protected[class_ids]
        if self._footprints:
            firsts = np.cumsum([0, *map(len, self._footprints)])[:-1]
            was_inside = is_inside(points, np.concatenate(self._footprints))
            earlier_looks = np.logical_or.reduceat(was_inside, firsts).sum(0)
            fresh["looks"] = _EARLIER_LOOK_WEIGHT * earlier_looks
        self._next_id += len(fresh)
        self.tracks = tracks
        return np.arange(len(tracks) - len(fresh), len(tracks))

    def _weigh(self, rules: ClassRules, confirm_frames: int, now_s: float) -> None:
        """A plant is confirmed while its mean score reaches the threshold, an animal at once."""
        tracks = self.tracks
        is_convincing = (
            tracks["score_sum"] >= tracks["looks"] * rules.thresholds[tracks["class_id"]]
        )
        is_convincing &= tracks["sightings"] >= confirm_frames
        is_convincing |= tracks["is_protected"] | (tracks["outcome"] != Outcome.OPEN)
        is_new = is_convincing & ~tracks["is_confirmed"]
        tracks["confirmed_s"][is_new] = now_s
        tracks["is_confirmed"] = is_convincing
        self.confirmation_count += int(is_new.sum())
