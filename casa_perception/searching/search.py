"""The search of the ground from frame to frame: what is due, what was done, and what was missed."""

import math
from collections.abc import Sequence

import numpy as np

from casa_perception.inference.model_file import ModelInfo
from casa_perception.inference.windows import Windows
from casa_perception.searching.layout import Layout
from casa_perception.searching.ledger import Ledger
from casa_perception.searching.pace import Pace
from casa_perception.searching.view import Grid
from casa_perception.searching.vigil import Vigil, last_look_steps
from casa_perception.searching.wants import Course, Need, ground_in_view, suspects
from casa_perception.settings.declaration import Settings
from casa_perception.spraying.dosing import Burst
from casa_perception.spraying.scene import Looks, Scene
from casa_perception.spraying.swath import Swath
from casa_perception.tracking.classes import ClassRules
from casa_perception.world.geometry import Viewpoint

UNSEEN_CURE = "Fly slower, tilt the camera further forward, or raise ground_mm_per_px."
NO_WINDOWS = Windows(np.zeros((0, 4), int), np.zeros((0, 2), int))
PASSED_OVER = NO_WINDOWS._replace(is_examined=False)
# The network sees little of what lies this near the edge of its input.
_EDGE_PX = 8
# A thing with a larger radius, as a share of a window's short side, is cut wherever that lies.
_WHOLE_SHARE = 0.3
_AUDIT_STEP_M, _LONGEST_AUDIT_S = 0.1, 0.5


class Search:
    def __init__(self, settings: Settings, model: ModelInfo, mm_per_px: float) -> None:
        self._mm_per_px = mm_per_px
        self._input_px = model.input_width_px, model.input_height_px
        self._window_m2 = math.prod(self._input_px) * (mm_per_px / 1000) ** 2
        self._grids = [Grid(mm_per_px) for _ in settings.cameras]
        self._paces = [Pace(len(settings.cameras)) for _ in settings.cameras]
        self._ledger = Ledger()
        self._vigil = Vigil(len(settings.cameras))
        self._audited_s = -math.inf

    def forget(self) -> None:
        """After a step of the clock or the odometry, all ground is new."""
        self._ledger, self._vigil = Ledger(), Vigil(len(self._grids))

    def add_frame(self, camera: int, stamp_s: float) -> None:
        self._paces[camera].add_frame(stamp_s)

    def is_resting(self, camera: int) -> bool:
        """Whether that frame may be passed over, with no call to `choose`."""
        return self._paces[camera].is_resting

    def choose(
        self,
        camera: int,
        viewpoint: Viewpoint,
        scene: Scene,
        tracks: np.ndarray,
        rules: ClassRules,
        coming: Sequence[Burst],
        now_s: float,
    ) -> Windows:
        """`coming` are the bursts that are not yet begun."""
        pace, view = self._paces[camera], self._grids[camera].view(viewpoint)
        step_s, speed_m_s = pace.step_s, abs(scene.swath.speed_m_s)
        strides_m = speed_m_s * step_s, speed_m_s * pace.longest_step_s
        has_animals = any(rules.is_protected)
        course = Course(scene.swath, scene.settings, now_s, *strides_m, pace.search_s, has_animals)
        ground = ground_in_view(view, self._ledger, course)
        # Every look must fit between the far edge of the view and the boom.
        pace.add_plan(0 if has_animals else ground.depth_m / course.looks / speed_m_s)
        if has_animals:
            look_steps = last_look_steps(course, self._window_m2, step_s, pace.most_windows)
            ground.needs[Need.VETO] = self._vigil.add_view(
                camera, viewpoint, ground, scene, coming, course, step_s, look_steps
            )
        most_radius_m = _WHOLE_SHARE * min(self._input_px) * self._mm_per_px / 1000
        wanted = suspects(tracks, rules, self._ledger, course, ground.last_chance_m, most_radius_m)
        if not (wanted.is_due.any() or any(is_due.any() for is_due in ground.needs.values())):
            self._end_frame(camera)
            return NO_WINDOWS
        layout = Layout(view, self._input_px, self._mm_per_px)
        return layout.windows(ground, wanted, pace.most_windows)

    def add(
        self, camera: int, viewpoint: Viewpoint, windows: Windows, took_s: float, now_s: float
    ) -> np.ndarray:
        """Windows that have been searched. Returns the outlines of their ground."""
        self._paces[camera].add_search(len(windows.boxes), took_s)
        boxes = windows.boxes
        edges_px = (
            _EDGE_PX * (boxes[:, 2:] - boxes[:, :2]) / np.maximum(windows.zoomed_px, 4 * _EDGE_PX)
        )
        inner = np.hstack([boxes[:, :2] + edges_px, boxes[:, 2:] - edges_px])
        outlines = self._ledger.add(viewpoint.rims(inner), viewpoint.pose.time_s, now_s)
        self._end_frame(camera)
        self._vigil.add_search(outlines, viewpoint.pose.time_s)
        return outlines

    def _end_frame(self, camera: int) -> None:
        self._paces[camera].rest()
        self._vigil.end_view(camera)

    def looks(self) -> Looks | None:
        return self._vigil.looks()

    def audit(self, swath: Swath, settings: Settings, is_held: bool, now_s: float) -> float:
        """The square metres that have passed under the boom unseen, since the last call."""
        passing_s, self._audited_s = now_s - self._audited_s, now_s
        if is_held or not 0 < passing_s <= _LONGEST_AUDIT_S:
            return 0.0
        steps = math.ceil(abs(swath.speed_m_s) * passing_s / _AUDIT_STEP_M)
        ago_s = passing_s * (np.arange(steps) + 0.5) / steps
        lines = math.ceil(settings.nozzle_spacing_m / _AUDIT_STEP_M)
        aside_m = settings.nozzle_spacing_m * ((np.arange(lines) + 0.5) / lines - 0.5)
        # By step, nozzle and line.
        centres = swath.centres - swath.velocities * ago_s[:, None, None]
        places = centres[:, :, None] + aside_m[:, None] * (0, 1)
        notice_s = settings.command_delay_s + max(settings.valve_open_lag_s)
        needed_s = np.repeat(now_s - ago_s - notice_s, places[0, ..., 0].size)
        was_seen = self._ledger.was_answered_by(swath.to_world(places.reshape(-1, 2)), needed_s)
        areas_m2 = np.abs(swath.velocities[:, 0]) * passing_s * settings.nozzle_spacing_m
        return float(areas_m2 @ (1 - was_seen.reshape(places.shape[:3]).mean((0, 2))))
