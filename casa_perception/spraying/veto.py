"""The planner's last stage: no spray near a keep-out, a no-spray zone or the field's edge.

Nor near ground that may hold a protected animal, because it has not been searched lately.
"""

import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from casa_perception.settings.declaration import Settings
from casa_perception.spraying.dosing import Burst
from casa_perception.spraying.scene import Looks, Scene
from casa_perception.spraying.swath import Swath
from casa_perception.tracking.keep_outs import Discs

_DRIFT_SIGMAS = 4.0
_COMPASS_ERROR_RAD = math.radians(10)


def _drift_m(swath: Swath) -> float:
    return float(_DRIFT_SIGMAS * swath.errors_m.max() + swath.unmeasured_drift_m)


def veto_distance_m(swath: Swath, settings: Settings) -> float:
    """How far from a fan's edge an animal stops it."""
    return settings.protected_buffer_m + _drift_m(swath)


def _fan_halves_m(travel_m: float, settings: Settings) -> tuple[float, float]:
    return (settings.fan_length_m + travel_m) / 2, settings.fan_width_m / 2


def _too_near(
    points: np.ndarray, travel_m: float, animals: Discs, scene: Scene
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the animals that may matter, and whether each of those vetoes each point."""
    swath, halves_m = scene.swath, _fan_halves_m(travel_m, scene.settings)
    clearances_m = animals.radii_m + veto_distance_m(swath, scene.settings)
    places, others = swath.from_world(points), swath.from_world(animals.points)
    farthest_m = np.abs(places).max() + max(halves_m)
    rows = np.flatnonzero(np.abs(others).max(1) <= farthest_m + clearances_m)
    along_m, across_m = (
        np.maximum(np.abs(places[:, axis, None] - others[rows, axis]) - half_m, 0)
        for axis, half_m in enumerate(halves_m)
    )
    return rows, along_m**2 + across_m**2 <= clearances_m[rows] ** 2


def is_vetoed(points: np.ndarray, travel_m: float, scene: Scene) -> np.ndarray:
    """Whether a fan that moves by `travel_m` over each point could wet what must stay dry."""
    settings, swath = scene.settings, scene.swath
    vetoed = np.zeros(len(points), bool)
    if len(scene.keep_outs.points):
        vetoed |= _too_near(points, travel_m, scene.keep_outs, scene)[1].any(1)
    if scene.maps is not None:
        map_errors_m = scene.map_error_m + _COMPASS_ERROR_RAD * np.hypot(*(points - swath.origin).T)
        fan_m = math.hypot(*_fan_halves_m(travel_m, settings))
        clearances_m = fan_m + _drift_m(swath) + map_errors_m + settings.zone_buffer_m
        vetoed |= scene.maps.forbidden(points, clearances_m)
    return vetoed


class Landings(NamedTuple):
    """Where some bursts land, and when their valves open."""

    points: np.ndarray
    travel_m: float
    switch_on_s: np.ndarray

    @classmethod
    def of(cls, bursts: Sequence[Burst]) -> "Landings":
        return cls(
            np.array([(burst.dose.x_m, burst.dose.y_m) for burst in bursts]),
            max(burst.dose.length_m for burst in bursts),
            np.array([burst.switch_on_s for burst in bursts]),
        )


def awaited_looks(
    landings: Landings, looks: Looks, scene: Scene, further_m: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Which of them wait for a newer look at ground within veto distance, and at which points."""
    needed_s = landings.switch_on_s - looks.max_age_s
    old = np.flatnonzero(looks.looked_s < needed_s.max())
    anywhere = Discs(looks.points[old], np.full(len(old), further_m))
    rows, is_near = _too_near(landings.points, landings.travel_m, anywhere, scene)
    is_awaited = is_near & (looks.looked_s[old[rows]] < needed_s[:, None])
    return is_awaited.any(1), old[rows[is_awaited.any(0)]]


def without_vetoed(bursts: Sequence[Burst], scene: Scene) -> list[Burst]:
    if not bursts or not (len(scene.keep_outs.points) or scene.maps):
        return list(bursts)
    landings = Landings.of(bursts)
    vetoed = is_vetoed(landings.points, landings.travel_m, scene)
    return [burst for burst, is_barred in zip(bursts, vetoed, strict=True) if not is_barred]


def split_by_search(bursts: Sequence[Burst], scene: Scene) -> tuple[list[Burst], list[Burst]]:
    """Those whose surroundings were searched for animals late enough, and the others."""
    if not bursts or scene.looks is None:
        return list(bursts), []
    must_wait = awaited_looks(Landings.of(bursts), scene.looks, scene)[0]
    return list(compress(bursts, ~must_wait)), list(compress(bursts, must_wait))
