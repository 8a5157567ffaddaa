"""Listening to the live topics, and saying what is ready for a flight."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from timeit import timeit
from typing import Any

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.utilities import get_rmw_implementation_identifier

from casa_perception.errors import CasaError
from casa_perception.inference.detector import Detector
from casa_perception.pipeline import Pipeline
from casa_perception.ros.autopilot_check import AutopilotCheck, Line
from casa_perception.ros.diagnostics import LOSS_CURE
from casa_perception.ros.inputs import Inputs
from casa_perception.ros.process import ClosingNode, prepare_for_large_frames
from casa_perception.searching.reach import reach, search_lines
from casa_perception.settings.declaration import Settings
from casa_perception.stamps import seconds
from casa_perception.world.geometry import Mount
from casa_perception.world.inputs import Input
from casa_perception.world.lens import Lens

_MIN_RATES_HZ = {Input.IMAGE: 10, Input.ODOMETRY: 15, Input.RANGE: 2, Input.FIX: 1}
_MAX_LOST_SHARE = 0.1
_TIMED_RUNS = 10
_DISCOVERY_S = 7.0
_WITHOUT = {
    Input.WIND: "drift is not allowed for",
    Input.RANGE: "the height comes from crop_height_m",
    Input.FIX: "no maps, no positions in the spray log, and a restart forgets what was dosed",
}


class Preflight:
    def __init__(self, settings: Settings, ros_arguments: Sequence[str]) -> None:
        self._settings = settings
        self._detector = Detector.of(settings)
        self._pipeline = Pipeline(settings, self._detector.info)
        prepare_for_large_frames()
        rclpy.init(args=["casa", *ros_arguments])
        self._node = ClosingNode("casa_check")
        self._arrivals: dict[tuple[Input, int], list[tuple[float, float]]] = defaultdict(list)
        self._newest: dict[tuple[Input, int], Any] = {}
        self._autopilot = AutopilotCheck(settings)
        self._inputs = Inputs(self._node, settings, self._on_input, self._autopilot.require_state)
        self._cameras = self._inputs.cameras

    def _on_input(self, kind: Input, camera: int, message: Any) -> None:
        if kind is Input.SPRAYER_READY:
            return
        now_s = self._node.now_s()
        self._arrivals[kind, camera].append((now_s, seconds(message.header.stamp)))
        self._newest[kind, camera] = message
        self._autopilot.add(kind, message)
        if kind is not Input.IMAGE:
            self._pipeline.add(kind, message, now_s, camera)

    def _listen(self, duration_s: float) -> float:
        """From the first message on, since DDS can take seconds to find the publishers.

        Returns the time at which it stopped.
        """
        executor, until_s = SingleThreadedExecutor(), time.monotonic() + _DISCOVERY_S
        executor.add_node(self._node)
        while not self._arrivals and time.monotonic() < until_s:
            executor.spin_once(timeout_sec=0.05)
        until_s = time.monotonic() + duration_s
        while time.monotonic() < until_s:
            executor.spin_once(timeout_sec=0.05)
        return self._node.now_s()

    def _rate_and_age(self, kind: Input, camera: int) -> tuple[float, float]:
        arrived_s, stamps_s = np.transpose(self._arrivals[kind, camera])
        span_s = max(float(np.ptp(arrived_s)), 1e-3)
        return (len(arrived_s) - 1) / span_s, np.median(arrived_s - stamps_s)

    def _topic(self, kind: Input, camera: int, topic: str, max_age_s: float) -> Line:
        if not self._arrivals[kind, camera]:
            if kind in _WITHOUT:
                return "note", f"{topic}: silent, so {_WITHOUT[kind]}."
            return "FIX", f"{topic}: silent. Start its publisher, or give its real name."
        rate_hz, age_s = self._rate_and_age(kind, camera)
        found = f"{topic}: {rate_hz:.0f} Hz, stamped {age_s * 1e3:.0f} ms before arrival."
        if not -0.1 < age_s < max_age_s:
            return "FIX", f"{found} Put its publisher on this computer's clock."
        if rate_hz < _MIN_RATES_HZ.get(kind, 0):
            return "FIX", f"{found} Raise it to {_MIN_RATES_HZ[kind]} Hz or more."
        return "ok", found

    def _camera(self, index: int, height_m: float) -> Iterator[Line]:
        settings, source = self._settings, self._cameras[index]
        name, mount = settings.cameras[index], Mount.of_camera(settings, index)
        yield self._topic(Input.IMAGE, index, source.description, settings.max_frame_age_s)
        image, info = (self._newest.get((kind, index)) for kind in (Input.IMAGE, Input.CAMERA_INFO))
        if image is None:
            yield "note", source.other_topics()
            return
        rate_hz, age_s = self._rate_and_age(Input.IMAGE, index)
        if info is None:
            cure = f"Calibrate it, and publish {name}/camera_info."
            yield "FIX", f"{name}: no CameraInfo has come. {cure}"
            return
        lost = 1 - rate_hz / max(self._rate_and_age(Input.CAMERA_INFO, index)[0], 1e-3)
        if lost > _MAX_LOST_SHARE:
            yield "FIX", f"{name}: {lost:.0%} of frames are lost in transport. {LOSS_CURE}"
        try:
            runs = [self._detector.see(image) for _ in range(_TIMED_RUNS)]
            size_px, lens = runs[0].size_px, Lens(info)
            lens.check_frame(size_px)
        except CasaError as error:
            yield "FIX", f"{name}: {error}"
            return
        work_s = float(np.mean([run.decode_s + run.detect_s for run in runs]))
        yield "ok", f"{name}: calibrated, {size_px[0]}x{size_px[1]}, {work_s * 1e3:.0f} ms a frame."
        latency_s = max(age_s - mount.time_offset_s, 0) + work_s
        period_s = max(1 / max(rate_hz, 1e-3), work_s * len(self._cameras))
        state, model = self._pipeline.snapshot(), self._detector.info
        wind = None if state.why_no_wind else state.wind
        can = reach(settings, model, lens, mount, size_px, height_m, latency_s, period_s, wind)
        yield "note", f"{name}: at {height_m:g} m {can}."
        if can.scale_objection:
            yield "FIX", f"{name}: at {height_m:g} m {can.scale_objection}."
        if can.windows_per_m:
            run_s = timeit(self._detector.backend.run, number=_TIMED_RUNS) / _TIMED_RUNS
            for verdict, text in search_lines(can, run_s * len(self._cameras), settings):
                yield verdict, f"{name}: {text}"

    def lines(self, duration_s: float, height_m: float) -> Iterator[Line]:
        settings, ended_s = self._settings, self._listen(duration_s)
        yield "ok", f"{settings.model} runs with {self._detector.backend.description}."
        middleware, profile = (
            get_rmw_implementation_identifier(),
            os.environ.get("FASTRTPS_DEFAULT_PROFILES_FILE"),
        )
        if "fastrtps" in middleware:
            yield "ok", f"DDS profile: {profile}. The camera's driver needs it too."
        else:
            yield "note", f"DDS is {middleware}, which the large-frame profile does not cover."
        for kind, max_age_s in (
            (Input.ODOMETRY, settings.max_odometry_age_s),
            (Input.WIND, settings.max_wind_age_s),
            (Input.RANGE, settings.max_range_age_s),
            (Input.FIX, settings.max_fix_age_s),
        ):
            yield self._topic(kind, 0, self._node.resolve_topic_name(kind.value), max_age_s)
        odometry_topic = self._node.resolve_topic_name(Input.ODOMETRY.value)
        yield from self._autopilot.lines(odometry_topic, self._inputs.state.topic)
        if hold := self._pipeline.input_hold(ended_s):
            yield "FIX", f"The valves would be held: {hold}."
        for index in range(len(self._cameras)):
            yield from self._camera(index, height_m)
        rclpy.try_shutdown()
