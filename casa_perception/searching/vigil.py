"""For a model that protects a class: when the ground round each pulse was last searched."""

import math
from collections.abc import Sequence

import numpy as np

from casa_perception.searching.wants import Course, Ground
from casa_perception.settings.declaration import Settings
from casa_perception.spraying.dosing import Burst
from casa_perception.spraying.scene import Looks, Scene
from casa_perception.spraying.veto import Landings, awaited_looks, is_vetoed, veto_distance_m
from casa_perception.world.geometry import Viewpoint
from casa_perception.world.outlines import is_inside

# In steps from frame to frame, beyond those that the last look itself takes. It begins this long
# before a valve opens, and serves for this long. It is made again a little before it runs out.
_LEAD_STEPS, _LIFE_STEPS, _SLACK_STEPS = 1.5, 3.0, 0.5
# It takes in a little more ground too, since a burst may still move.
_SLACK_M = 0.2
_MOST_OWED = 20_000
_NOWHERE = np.zeros((0, 2))

# Of a window, this share is ground that no other window of the same look shows.
_OWN_SHARE = 0.7


def last_look_windows(settings: Settings, veto_m: float, window_m2: float) -> float:
    """Roughly how many it takes to search round a pulse of the whole boom."""
    margins_m = 2 * (veto_m + _SLACK_M)
    area_m2 = (settings.swath_width_m + margins_m) * (settings.fan_length_m + margins_m)
    return area_m2 / (_OWN_SHARE * window_m2)


def last_look_steps(course: Course, window_m2: float, step_s: float, most_windows: int) -> int:
    """How many frames that look takes, with the windows that new ground leaves to it."""
    settings, stride_m = course.settings, abs(course.swath.speed_m_s) * step_s
    new_m2 = stride_m * (settings.swath_width_m + 2 * (course.veto_m + _SLACK_M))
    spare_windows = max(most_windows - new_m2 / (_OWN_SHARE * window_m2), 1)
    return math.ceil(last_look_windows(settings, course.veto_m, window_m2) / spare_windows)


def _foreseen(scene: Scene, course: Course, until_s: float) -> Landings:
    """The first bursts at targets that are too far ahead to be planned, but open by then."""
    swath, points = scene.swath, scene.targets.points
    ahead_m, beside_m = course.place(points)
    switch_on_s = course.now_s + (ahead_m - course.in_good_time_m) / abs(swath.speed_m_s)
    is_coming = (switch_on_s > course.now_s) & (switch_on_s < until_s)
    rows = np.flatnonzero(is_coming & (beside_m < scene.targets.radii_m))
    travel_m = 2 * course.margin_m
    if len(rows):
        rows = rows[~is_vetoed(points[rows], 0.0, scene)]
    return Landings(points[rows], travel_m, switch_on_s[rows])


class Vigil:
    def __init__(self, camera_count: int) -> None:
        self._in_view: list[Looks | None] = [None] * camera_count
        # Ground that was due for its first look, and has not had it. It may have left the view.
        self._owed: list[np.ndarray] = [_NOWHERE] * camera_count
        # A view counts once its search is over. Until then, its new ground would stop every pulse.
        self._being_searched: dict[int, tuple[Looks, np.ndarray]] = {}

    def add_view(
        self,
        camera: int,
        viewpoint: Viewpoint,
        ground: Ground,
        scene: Scene,
        coming: Sequence[Burst],
        course: Course,
        step_s: float,
        look_steps: int,
    ) -> np.ndarray:
        """Returns whether each piece of that ground must be searched now, for a coming burst.

        `look_steps` is how many frames it takes to search all round a pulse.
        """
        age_s = course.now_s - viewpoint.pose.time_s
        life_s = min(age_s + (_LIFE_STEPS + look_steps) * step_s, scene.settings.max_frame_age_s)
        owed = self._still_owed(camera, viewpoint, ground, scene)
        self._being_searched[camera] = Looks(ground.points, ground.looked_s, life_s), owed
        # A look that began earlier than its life allows would run out before the valve opens.
        steps_of_life = max((life_s - age_s) / step_s, _LIFE_STEPS + 1)
        until_s = course.now_s + (steps_of_life - _LIFE_STEPS + _LEAD_STEPS) * step_s
        early = Looks(ground.points, ground.looked_s, life_s - _SLACK_STEPS * step_s)
        is_due = np.zeros(len(ground.points), bool)
        if soon := [burst for burst in coming if burst.switch_on_s < until_s]:
            is_due[awaited_looks(Landings.of(soon), early, scene, _SLACK_M)[1]] = True
        if len((foreseen := _foreseen(scene, course, until_s)).points):
            is_due[awaited_looks(foreseen, early, scene, _SLACK_M)[1]] = True
        return is_due

    def _still_owed(
        self, camera: int, viewpoint: Viewpoint, ground: Ground, scene: Scene
    ) -> np.ndarray:
        owed, swath = self._owed[camera], scene.swath
        if len(owed):
            passed_m = veto_distance_m(swath, scene.settings) + scene.settings.fan_length_m
            is_gone = ~is_inside(owed, viewpoint.footprint())[0]
            owed = owed[is_gone & (swath.metres_ahead(owed) > -passed_m)][-_MOST_OWED:]
        is_due = np.any(list(ground.needs.values()), axis=0)
        return np.concatenate([owed, ground.points[is_due]])

    def end_view(self, camera: int) -> None:
        if camera in self._being_searched:
            self._in_view[camera], self._owed[camera] = self._being_searched.pop(camera)

    def add_search(self, outlines: np.ndarray, exposed_s: float) -> None:
        for camera, looks in enumerate(self._in_view):
            if looks is not None:
                is_searched = is_inside(looks.points, outlines).any(0)
                looked_s = np.where(is_searched, exposed_s, looks.looked_s)
                self._in_view[camera] = looks._replace(looked_s=looked_s)
                owed = self._owed[camera]
                self._owed[camera] = owed[~is_inside(owed, outlines).any(0)]

    def looks(self) -> Looks | None:
        """None before any view, and for a model that protects nothing."""
        views = [looks for looks in self._in_view if looks is not None]
        if not views:
            return None
        owed = np.concatenate(self._owed)
        return Looks(
            np.concatenate([owed, *(looks.points for looks in views)]),
            np.concatenate([np.full(len(owed), -np.inf), *(looks.looked_s for looks in views)]),
            max(looks.max_age_s for looks in views),
        )
