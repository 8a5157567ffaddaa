"""Detections, odometry and time in; spray commands out.

The pipeline reads no clock and imports no ROS, so a replay gives the commands that the node gave.
Messages may be rclpy's or a bag's. It is not thread-safe, and every call is quick: detection,
the one slow step, holds no state and runs outside it.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from casa_perception.inference.detector import Seen
from casa_perception.inference.model_file import ModelInfo
from casa_perception.inference.windows import Windows
from casa_perception.jobs.ground_memory import GroundMemory
from casa_perception.jobs.job import Job
from casa_perception.searching.scale import scale_line, scale_objection
from casa_perception.searching.search import PASSED_OVER, Search
from casa_perception.settings.declaration import Settings
from casa_perception.spraying.coverage import Coverage, Dose
from casa_perception.spraying.dosing import Burst
from casa_perception.spraying.gate import flight_hold, input_hold, rate_hold, state_hold, view_hold
from casa_perception.spraying.planner import Planner
from casa_perception.spraying.scene import Scene, Targets, spared_plants
from casa_perception.spraying.schedule import Command
from casa_perception.spraying.swath import predict_swath
from casa_perception.spraying.tally import Counts, Tally
from casa_perception.spraying.valves import Valves
from casa_perception.tracking.classes import ClassRules
from casa_perception.tracking.keep_outs import MAX_KEEP_OUTS, Discs
from casa_perception.tracking.tracks import MAX_TRACKS, Outcome, Tracker
from casa_perception.tracking.watch import Watch
from casa_perception.world.camera import Camera
from casa_perception.world.flight_state import FlightState
from casa_perception.world.geometry import Mount, Spots, Viewpoint
from casa_perception.world.georeference import Georeference
from casa_perception.world.hold import Hold, Reason
from casa_perception.world.inputs import Input
from casa_perception.world.navigation import Navigation
from casa_perception.world.poses import Pose
from casa_perception.world.reading import Reading
from casa_perception.world.surface import Surface

if TYPE_CHECKING:
    from casa_perception.world.field_maps import FieldMaps

COMMAND_PERIOD_S = 0.02
_CLOCK_JITTER_S = 0.02
# A clock that is being corrected steps back less than this, and a looping bag more.
_NEW_FLIGHT_STEP_S = 1.0
_OVERFLOW_HOLD_S = 1.0
# A longer silence may be a step of the clock, which must not age a keep-out.
_LONGEST_TICK_S = 0.5
_SPRAYER_SILENCE_S = 0.7
# A frame is examined, whether or not it has a window, well before its camera would be stale.
_EXAMINE_AT_SHARE_OF_AGE = 0.4


class Placed(NamedTuple):
    """Per detection: its track, or 0, and its point in the odometry's frame, or NaN."""

    track_ids: np.ndarray
    points: np.ndarray
    viewpoint: Viewpoint | None
    is_for_guard: bool
    """The guard must look at this frame, and `add_bystanders` be told what it saw."""


class Snapshot(NamedTuple):
    """One moment of the pipeline, for diagnostics, viewers and reports. It never changes."""

    settings: Settings
    """With the arming and the live changes that are in force."""
    rules: ClassRules
    hold: Hold | None
    """That of the last command."""
    pose: Pose | None
    surface: Surface | None
    wind: np.ndarray
    why_no_wind: str
    """Empty while the wind is measured."""
    flight_state: FlightState | None
    tank_left_l: float | None
    earth: Georeference | None
    maps: "FieldMaps | None"
    """In the odometry's frame, once a fix has placed them."""
    track_count: int
    counts: Counts
    planned_doses: tuple[Dose, ...]
    keep_out_count: int
    scale_objections: tuple[str, ...]
    """For each camera, why the network cannot see the ground as it should, or nothing."""


def _read_maps(settings: Settings) -> "FieldMaps | None":
    if not settings.has_maps:
        return None
    from casa_perception.world.field_maps import FieldMaps  # It loads shapely.

    return FieldMaps(settings)


class Pipeline:
    """With a `job`, it starts from the ground that the job has dosed."""

    def __init__(
        self,
        settings: Settings,
        model: ModelInfo,
        job: Job | None = None,
        on_dose: Callable[[Dose, Georeference | None], None] = lambda dose, earth: None,
        on_retired: Callable[[np.ndarray], None] = lambda tracks: None,
    ) -> None:
        self._settings, self._model, self._on_dose = settings, model, on_dose
        self._rules = ClassRules.of(settings, model)
        maps = _read_maps(settings)
        self._map_lines = maps.lines if maps else []
        self._navigation = Navigation(settings, maps, job.plane() if job else None)
        self._cameras = [
            Camera(name, Mount.of_camera(settings, index))
            for index, name in enumerate(settings.cameras)
        ]
        self._tracker = Tracker(on_retired)
        mm_per_px = model.search_mm_per_px(settings.ground_mm_per_px)
        self._search = Search(settings, model, mm_per_px) if mm_per_px else None
        self._scale_objections = [""] * len(settings.cameras)
        self._valves = Valves.of(settings)
        self._planner = Planner(settings, self._book)
        self._tally = Tally()
        self._memory = GroundMemory(settings, job, self._navigation.plane)
        self._watch = Watch(settings)
        self._sprayer = Reading(None)
        self._tank_left_l = settings.tank_l
        self._log_failure = ""
        self._now_s = -math.inf
        self._last_command = Command(-math.inf, -math.inf, hold=self.hold(-math.inf))
        self._confirmations_announced = 0

    # What the operator and the node tell it.

    def arm(self, is_armed: bool) -> None:
        self._settings = self._settings.model_copy(update={"armed": is_armed})

    def retune(self, settings: Settings) -> None:
        """Take new values of the settings that may change in flight. The arming stays."""
        self._rules = ClassRules.of(settings, self._model)
        self._settings = settings.model_copy(update={"armed": self._settings.armed})

    def leave_job(self) -> None:
        """Forget the job's dosed ground, since the flight turns out to be simulated."""
        self._memory = GroundMemory(self._settings, None, None)

    def set_tank(self, left_l: float) -> None:
        """It does nothing for a rig without `tank_l`."""
        if self._settings.tank_l is not None:
            self._tank_left_l = left_l

    def require_state(self, why_none: str) -> None:
        """There is an autopilot that can give its state, so hold for as long as it does not."""
        self._navigation.require_state(why_none)

    def require_sprayer(self) -> None:
        """There is a controller that can say that it is ready, so hold until it does."""
        self._sprayer = self._sprayer.expected()

    def note_log_failure(self, cause: str) -> None:
        """Nothing is sprayed that cannot be recorded. An empty cause says that all is well."""
        self._log_failure = cause

    def stop(self, now_s: float) -> Command:
        """End the flight, and give its last command."""
        self.arm(False)
        self._planner.stop(now_s)
        self._tracker.clear()
        self._last_command = Command(
            now_s, now_s, hold=Hold(Reason.SHUTDOWN, "the node is stopping")
        )
        return self._last_command

    # Its inputs.

    def add(self, kind: Input, message: Any, now_s: float, camera: int = 0) -> None:
        """Any message but an image."""
        self._advance(now_s)
        match kind:
            case Input.STATE:
                self._navigation.add_state(message, now_s)
            case Input.ODOMETRY:
                self._add_odometry(message, now_s)
            case Input.WIND:
                self._navigation.add_wind(message, now_s)
            case Input.RANGE:
                self._navigation.add_range(message, now_s)
            case Input.FIX:
                self._navigation.add_fix(message, now_s)
                if earth := self._navigation.settled_earth:
                    self._memory.follow_earth(earth)
            case Input.SPRAYER_READY:
                self._sprayer = self._sprayer.renewed(None, now_s)
            case Input.CAMERA_INFO:
                self._cameras[camera].calibrate(message)
            case _:
                raise ValueError(f"{kind} must go through the detector.")

    def offer_frame(
        self, camera: int, stamp_s: float, size_px: tuple[int, int], now_s: float
    ) -> Windows | None:
        """What the detector should search of a frame. None stands for all of it."""
        if self._search is None and self._model.ground_mm_per_px is None:
            return None
        self._advance(now_s)
        settings, own = self._settings, self._cameras[camera]
        must_examine = (
            self._watch.is_look_due(camera, stamp_s, self._speed_m_s)
            or own.frame_age_s(now_s) > _EXAMINE_AT_SHARE_OF_AGE * settings.max_frame_age_s
        )
        if self._search is not None:
            self._search.add_frame(camera, stamp_s)
            if self._search.is_resting(camera) and not must_examine:
                return PASSED_OVER
        viewpoint, scene = own.viewpoint(stamp_s, size_px, self._navigation), self._scene(now_s)
        if viewpoint is None or scene is None:
            return None
        if viewpoint.surface.heights_m(viewpoint.pose.position) < settings.min_height_m:
            return None
        self._scale_objections[camera] = scale_objection(settings, self._model, viewpoint)
        if self._search is None:
            return None
        tracks, coming = self._tracker.tracks, self._planner.coming_bursts()
        windows = self._search.choose(camera, viewpoint, scene, tracks, self._rules, coming, now_s)
        return windows if must_examine or len(windows.boxes) else PASSED_OVER

    def add_detections(self, camera: int, seen: Seen, now_s: float) -> Placed:
        self._advance(now_s)
        found, windows = seen.found, seen.windows
        is_for_guard, viewpoint = False, None
        if windows is None or windows.is_examined:
            is_for_guard = self._watch.offer(camera, seen.stamp_s, self._speed_m_s)
            viewpoint = self._cameras[camera].take_frame(seen, self._navigation, now_s)
        else:
            self._cameras[camera].pass_over(seen)
        if viewpoint is None or not seen.was_searched:
            nowhere = np.full((len(found), 3), np.nan)
            return Placed(np.zeros(len(found), np.int64), nowhere, viewpoint, is_for_guard)
        if windows is None or self._search is None:
            searched = viewpoint.footprint()
        else:
            searched = self._search.add(camera, viewpoint, windows, seen.detect_s, now_s)
            self._tally.add_search(network_runs=len(windows.boxes))
        spots = viewpoint.locate(found.boxes)
        is_animal = self._rules.is_protected[found.class_ids]
        self._keep_out(spots, is_animal & (found.scores >= self._settings.veto_score))
        track_ids = self._tracker.update(
            found,
            spots,
            searched,
            viewpoint.pose.time_s,
            self._rules,
            self._settings.confirm_frames,
            now_s,
        )
        return Placed(track_ids, spots.points, viewpoint, is_for_guard)

    def add_bystanders(self, camera: int, seen: Seen, now_s: float) -> None:
        """A sighting holds even when it cannot be placed on the ground."""
        self._advance(now_s)
        boxes = seen.found.boxes
        own = self._cameras[camera]
        if len(boxes) and (
            viewpoint := own.viewpoint(seen.stamp_s, seen.size_px, self._navigation)
        ):
            self._keep_out(viewpoint.locate(boxes), np.ones(len(boxes), bool))
        self._watch.add_look(camera, len(boxes) > 0, now_s)

    def add_bad_frame(self, camera: int, cause: str) -> None:
        self._cameras[camera].lose_frame(cause)

    def add_failed_look(self, camera: int, cause: str) -> None:
        self._watch.add_failed_look(camera, cause)

    # Its output.

    def command(self, now_s: float) -> Command:
        """The whole schedule from now to the horizon."""
        self._advance(now_s)
        self._tracker.expire(now_s)
        hold, valid_until_s = self.hold(now_s), now_s + self._settings.horizon_s
        if hold or now_s > self._last_command.valid_until_s:
            self._close_valves(now_s)
        if hold:
            self._tally.note_hold(now_s)
        pulses, scene = [], self._scene(now_s)
        if scene and not hold:
            pulses = self._planner.plan(scene, now_s)
            self._tally.add_withheld(self._planner.withheld, now_s)
        if scene and self._tally.is_review_due(now_s):
            self._memory.coverage.settle(now_s, abs(scene.swath.speed_m_s))
            self._tracker.note_outcomes(self._tally.review(scene, self._tracker.open_ids(), now_s))
            if self._search is not None:
                self._tally.add_search(
                    self._search.audit(scene.swath, self._settings, bool(hold), now_s)
                )
        self._last_command = Command(now_s, valid_until_s, pulses, hold)
        self._confirmations_announced = self._tracker.confirmation_count
        return self._last_command

    # Questions, which change nothing.

    def hold(self, now_s: float) -> Hold | None:
        """Why the valves must stay shut, or None when spraying is safe."""
        settings = self._settings
        if not settings.armed:
            return Hold(Reason.DISARMED, "call the arm service")
        if self._log_failure:
            return Hold(Reason.LOG_UNWRITABLE, self._log_failure)
        if self._tank_left_l is not None and self._tank_left_l <= 0:
            return Hold(Reason.TANK_EMPTY, "fill it, and call the refill service")
        if hold := state_hold(self._navigation, settings, now_s) or self.input_hold(now_s):
            return hold
        if self._memory.needs_earth and self._navigation.settled_earth is None:
            return Hold(
                Reason.STALE_FIX, "ground was dosed or closed, and only fixes can say where"
            )
        if self._sprayer.is_stale(now_s, _SPRAYER_SILENCE_S):
            return Hold(Reason.STALE_SPRAYER, "the sprayer does not say that it is ready")
        for camera in self._cameras:
            if hold := camera.hold(now_s, settings.max_frame_age_s):
                return hold
        if now_s - self._tracker.overflowed_s < _OVERFLOW_HOLD_S:
            return Hold(Reason.TOO_MANY_TARGETS, f"more than {MAX_TRACKS} at once")
        if len(self._memory.keep_outs) >= MAX_KEEP_OUTS:
            return Hold(Reason.TOO_MANY_TARGETS, f"more than {MAX_KEEP_OUTS} keep-outs")
        navigation, has_animals = self._navigation, self._rules.is_protected.any()
        return (
            self._watch.hold(now_s)
            or flight_hold(navigation, settings)
            or rate_hold(navigation, self._valves, self._rules, settings)
            or (view_hold(navigation, self._cameras, settings) if has_animals else None)
        )

    def input_hold(self, now_s: float) -> Hold | None:
        """The part of `hold` that can be checked on the ground, without frames."""
        return input_hold(self._navigation, self._settings, now_s)

    def is_command_due(self, now_s: float) -> bool:
        """Whether a hold has begun or a track was confirmed, so that a command should not wait."""
        if self._last_command.hold:
            return False
        is_newly_confirmed = self._tracker.confirmation_count != self._confirmations_announced
        return is_newly_confirmed or self.hold(now_s) is not None

    def description(self) -> list[str]:
        """What is loaded, for an operator to check: the maps, classes, scale and guard."""
        guard = "on" if self._settings.guard else "OFF: nothing looks for people or animals"
        scale = scale_line(self._settings, self._model)
        return [*self._map_lines, *self._rules.lines(), scale, f"The guard is {guard}."]

    def snapshot(self) -> Snapshot:
        navigation = self._navigation
        return Snapshot(
            settings=self._settings,
            rules=self._rules,
            hold=self._last_command.hold,
            pose=navigation.poses.latest,
            surface=navigation.surface.value,
            wind=navigation.wind.value.mean,
            why_no_wind=navigation.why_no_wind,
            flight_state=navigation.state.value,
            tank_left_l=self._tank_left_l,
            earth=navigation.earth.value,
            maps=navigation.maps,
            track_count=len(self._tracker.tracks),
            counts=self._tally.counts,
            planned_doses=self._planner.planned_doses(),
            keep_out_count=len(self._memory.keep_outs),
            scale_objections=tuple(self._scale_objections),
        )

    def stored_keep_outs(self) -> tuple[np.ndarray, np.ndarray]:
        """Copies, for a job to keep."""
        return self._memory.keep_outs.stored()

    @property
    def _speed_m_s(self) -> float:
        pose = self._navigation.poses.latest
        return math.hypot(*pose.velocity[:2]) if pose else 0.0

    def _advance(self, now_s: float) -> None:
        step_s = now_s - self._now_s
        if step_s < -_CLOCK_JITTER_S:
            self._step_back(-step_s, now_s)
        elif step_s < 0:
            return
        elif step_s > _LONGEST_TICK_S and math.isfinite(step_s):
            self._watch.follow_clock(step_s)
        self._memory.keep_outs.age(min(max(step_s, 0), _LONGEST_TICK_S))
        self._now_s = now_s

    def _step_back(self, step_back_s: float, now_s: float) -> None:
        self._drop_targets(self._now_s)
        self._memory.follow_jump(np.zeros(2))
        self._navigation.forget_time(step_back_s, now_s)
        self._watch.follow_clock(-step_back_s)
        self._sprayer = self._sprayer.outdated()
        for camera in self._cameras:
            camera.forget_time()
        if step_back_s > _NEW_FLIGHT_STEP_S and self._memory.job_name is None:
            self._memory.coverage = Coverage(self._settings)

    def _keep_out(self, spots: Spots, chosen: np.ndarray) -> None:
        chosen = chosen & np.isfinite(spots.radii_m)
        self._memory.add_keep_outs(Discs(spots.points[chosen, :2], spots.radii_m[chosen]))

    def _add_odometry(self, odometry: Any, now_s: float) -> None:
        moved = self._navigation.add_odometry(odometry, now_s)
        if moved is not None:
            self._drop_targets(now_s)
            self._navigation.follow_jump(moved)
            self._memory.follow_jump(moved[:2])

    def _close_valves(self, now_s: float) -> None:
        self._planner.stop(now_s)
        self._memory.coverage.settle()

    def _drop_targets(self, now_s: float) -> None:
        """They could now be sprayed in the wrong place."""
        self._close_valves(now_s)
        targets = Targets.of(self._tracker.tracks, self._rules, self._settings)
        lost_count = np.isin(targets.ids, self._tracker.open_ids()).sum()
        self._tally.add_unsprayed([Outcome.POSITION_LOST] * lost_count)
        self._tracker.clear()
        if self._search is not None:
            self._search.forget()

    def _scene(self, now_s: float) -> Scene | None:
        """None while it is not known where the spray would land."""
        navigation, settings, tracks = self._navigation, self._settings, self._tracker.tracks
        pose, surface = navigation.poses.latest, navigation.surface.value
        earth = navigation.earth.value
        if pose is None or surface is None:
            return None
        keep_outs = self._memory.keep_outs.discs()
        if earth is not None:  # They follow GNSS, so they are as unsure as it is unsteady.
            keep_outs = keep_outs._replace(radii_m=keep_outs.radii_m + earth.disagreement_m)
        return Scene(
            settings=settings,
            swath=predict_swath(
                pose.at(now_s), navigation.poses.acceleration(), surface, navigation.wind, settings
            ),
            targets=Targets.of(tracks, self._rules, settings),
            spared=spared_plants(tracks, self._rules),
            keep_outs=keep_outs,
            maps=navigation.maps,
            map_error_m=earth.error_m if earth else 0.0,
            coverage=self._memory.coverage,
            looks=self._search.looks() if self._search else None,
        )

    def _book(self, burst: Burst) -> None:
        self._memory.coverage.add(burst.dose)
        self._tally.add_burst(burst)
        if self._tank_left_l is not None:
            self._tank_left_l = max(self._tank_left_l - burst.dose.litres, 0.0)
        self._on_dose(burst.dose, self._navigation.earth.value)
