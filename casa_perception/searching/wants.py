"""What should be searched in a frame. Every function here is pure.

Nothing is searched before it has to be, so that one window serves as much as it can.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from casa_perception.searching.ledger import Ledger
from casa_perception.searching.view import View
from casa_perception.settings.declaration import Settings
from casa_perception.spraying.swath import Swath
from casa_perception.spraying.veto import veto_distance_m
from casa_perception.tracking.classes import ClassRules
from casa_perception.tracking.tracks import Outcome

# Ground that was searched longer ago is new again, since its tracks may have run out.
_LOOK_LIFE_S = 2.0
# A track that is not yet confirmed must be seen again before the tracker drops it.
_LONGEST_WAIT_S = 0.3
_MOST_BEND_M = 1.0


class Need(IntEnum):
    """When time runs short, the last of these is given up first."""

    CONFIRMING = 0
    """A target was seen, and cannot be sprayed until it is seen again."""
    NEW_GROUND = 1
    VETO = 2
    """A pulse waits for a last look for animals."""
    TOO_NEAR = 3
    """New ground on which a target could hardly be confirmed any more."""
    SECOND_LOOK = 4


class Course(NamedTuple):
    """How the ground ahead comes towards the boom."""

    swath: Swath
    settings: Settings
    now_s: float
    stride_m: float
    """The distance flown from one chance of a look to the next."""
    longest_stride_m: float
    """The same after a stall. Nothing is put off that such a one could lose."""
    search_s: float
    """How long a frame's search takes."""
    has_animals: bool

    @property
    def looks(self) -> int:
        """How often a target is looked at. One look may miss it."""
        return self.settings.confirm_frames + 1

    @property
    def too_late_m(self) -> float:
        """A valve cannot open in time for what is found less far ahead than this."""
        settings = self.settings
        notice_s = self.search_s + settings.command_delay_s + max(settings.valve_open_lag_s)
        return abs(self.swath.speed_m_s) * notice_s

    @property
    def margin_m(self) -> float:
        settings = self.settings
        return min(settings.margin_sigmas * self.swath.errors_m.item(0), settings.max_margin_m)

    @property
    def in_good_time_m(self) -> float:
        """What is found this far ahead gets the whole of its margin."""
        return self.too_late_m + self.settings.fan_length_m / 2 + self.margin_m

    @property
    def veto_m(self) -> float:
        return veto_distance_m(self.swath, self.settings) if self.has_animals else 0.0

    def place(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far ahead of the fans each point lies, and how far beside the ground they reach."""
        swath = self.swath
        ahead_m, left_m = swath.metres_ahead(points), (points - swath.origin) @ swath.axes[1]
        lefts_m, (alongs_m_s, acrosses_m_s) = (
            swath.centres[:, 1].tolist(),
            swath.velocities.T.tolist(),
        )
        low_m, high_m = min(lefts_m), max(lefts_m)
        # The aircraft may crab, and in a turn the outer nozzles are faster.
        times_s = ahead_m / abs(swath.speed_m_s)
        left_m -= times_s * (sum(acrosses_m_s) / len(lefts_m)) + (low_m + high_m) / 2
        gain_m_s = alongs_m_s[lefts_m.index(low_m)] - alongs_m_s[lefts_m.index(high_m)]
        turn_rad_s = gain_m_s / max(high_m - low_m, 1e-3)
        bend_m = (turn_rad_s * swath.speed_m_s / 2 * times_s**2).clip(-_MOST_BEND_M, _MOST_BEND_M)
        reach_m = (high_m - low_m + self.settings.fan_width_m) / 2 + swath.errors_m.item(1)
        return ahead_m, np.minimum(np.abs(left_m), np.abs(left_m - bend_m)) - reach_m


class Ground(NamedTuple):
    """The cells of a view that matter. Each array has a row for each."""

    cells: np.ndarray
    points: np.ndarray
    looked_s: np.ndarray
    is_useful: np.ndarray
    """It is still early enough to hit."""
    is_new: np.ndarray
    needs: dict[Need, np.ndarray]
    """Which must be searched in this frame, by the reason."""
    last_chance_m: float
    """How far ahead the last look at anything is due."""
    depth_m: float
    """How far the view reaches past the ground that it is too late for."""


def ground_in_view(view: View, ledger: Ledger, course: Course) -> Ground:
    ahead_m, beside_m = course.place(view.points)
    nearest_m = -course.veto_m if course.has_animals else course.too_late_m
    is_in_reach = beside_m <= course.veto_m
    cells = np.flatnonzero((ahead_m > nearest_m) & is_in_reach)
    # A camera that is tilted far forward loses the ground before it is too late for it.
    edge_m = ahead_m[view.is_border & is_in_reach]
    near_edge_m = edge_m[edge_m <= edge_m.mean()].max() if len(edge_m) else 0.0
    last_chance_m = max(course.in_good_time_m, near_edge_m)
    points, ahead_m = view.points[cells], ahead_m[cells]
    looked_s = ledger.last_looked_s(points)
    is_useful = ahead_m > course.too_late_m
    is_new = is_useful & (looked_s < course.now_s - _LOOK_LIFE_S)
    # With animals, the last look of all is for the veto.
    is_due = ahead_m < last_chance_m + (course.looks + course.has_animals) * course.longest_stride_m
    confirming_m = course.too_late_m + (course.settings.confirm_frames - 1) * course.stride_m
    needs = {
        Need.NEW_GROUND: is_new & is_due & (ahead_m >= confirming_m),
        Need.TOO_NEAR: is_new & (ahead_m < confirming_m),
    }
    depth_m = ahead_m.max(initial=0) - max(course.too_late_m, near_edge_m)
    return Ground(cells, points, looked_s, is_useful, is_new, needs, last_chance_m, depth_m)


class Suspects(NamedTuple):
    """Possible targets that have not had all their looks. Each array has a row for each."""

    points: np.ndarray
    radii_m: np.ndarray
    needs: np.ndarray
    is_due: np.ndarray


def suspects(
    tracks: np.ndarray,
    rules: ClassRules,
    ledger: Ledger,
    course: Course,
    last_chance_m: float,
    most_radius_m: float,
) -> Suspects:
    """`most_radius_m` is that of the largest thing that a window can hold whole."""
    tracks = tracks.compress(
        (rules.rates_l_ha[tracks["class_id"]] > 0) & (tracks["outcome"] == Outcome.OPEN)
    )
    points, radii_m = tracks["point"], np.minimum(tracks["radius_m"], most_radius_m)
    ahead_m, beside_m = course.place(points)
    looks_left = course.looks - np.floor(tracks["looks"])
    # No look is spent on a track whose fate it cannot change.
    is_sure = tracks["is_confirmed"] & (
        tracks["score_sum"] >= course.looks * rules.thresholds[tracks["class_id"]]
    )
    is_hopeless = tracks["sightings"] + looks_left < course.settings.confirm_frames
    looks_left[is_sure | is_hopeless] = 0
    is_unconfirmed = ~tracks["is_confirmed"]
    is_promising = is_unconfirmed & (tracks["sightings"] > 0)
    was_always_cut = np.isinf(ledger.last_looked_s(points, radii_m))
    looks_left = np.maximum(looks_left, was_always_cut)
    is_due = ahead_m - radii_m < last_chance_m + looks_left * course.longest_stride_m
    is_due |= is_unconfirmed & (tracks["seen_s"] < course.now_s - _LONGEST_WAIT_S)
    needs = np.where(is_promising, Need.CONFIRMING, Need.SECOND_LOOK)
    is_wanted = (looks_left > 0) & (ahead_m > course.too_late_m) & (beside_m < radii_m)
    return Suspects(*(each[is_wanted] for each in (points, radii_m, needs, is_due)))
