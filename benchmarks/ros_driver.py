"""A camera and autopilot that time how fast a node answers raw 720p frames."""

import array
import subprocess
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import psutil
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import CameraInfo, Image, Range

from casa_perception.inference.frames import decode_frame
from casa_perception.msg import DetectionArray, SprayCommand
from casa_perception.ros.conversion import time_message
from casa_perception.ros.process import ClosingNode
from casa_perception.settings import Settings
from casa_perception.simulation.flight import FlightPlan
from casa_perception.simulation.messages import serialise
from casa_perception.simulation.simulator import Simulator
from casa_perception.stamps import nanoseconds

_FLIGHT_S, _FLOOD_S, _WARM_UP_FRAMES = 8, 3.0, 15
_FLOOD_FRAMES_IN_FLIGHT = 2


class Timing(NamedTuple):
    latencies_s: list[float]
    flooded_hz: float
    memory_mb: float
    start_s: float


class Driver:
    def __init__(self) -> None:
        self._simulator = Simulator(FlightPlan(seed=1, seconds=_FLIGHT_S), Settings())
        frames = (
            decode_frame(s.make()).pixels for s in self._simulator.messages() if "image" in s.topic
        )
        self._images = [
            Image(
                width=1280,
                height=720,
                step=3840,
                encoding="bgr8",
                data=array.array("B", frame.tobytes()),
            )
            for frame in frames
        ]
        self._node, self._executor = ClosingNode("driver"), SingleThreadedExecutor()
        self._executor.add_node(self._node)
        self._camera = self._node.create_publisher(Image, "camera/image_raw", 2)
        kinds = {"odometry": Odometry, "range": Range, "camera/camera_info": CameraInfo}
        self._outputs = {
            topic: self._node.create_publisher(kind, topic, 5) for topic, kind in kinds.items()
        }
        self._node.create_subscription(DetectionArray, "detections", self._on_answer, 10)
        self._node.create_subscription(SprayCommand, "spray_command", self._on_command, 1)
        self._sent_s: dict[int, float] = {}
        self._latencies_s: list[float] = []
        self.pulses = 0

    def _on_answer(self, answer: DetectionArray) -> None:
        self._latencies_s.append(
            time.perf_counter() - self._sent_s[nanoseconds(answer.header.stamp)]
        )

    def _on_command(self, command: Any) -> None:
        self.pulses += len(command.pulses)

    def _send(self, index: int, stamp_s: float) -> None:
        image = self._images[index % len(self._images)]
        image.header.stamp = time_message(stamp_s)
        self._sent_s[nanoseconds(image.header.stamp)] = time.perf_counter()
        self._camera.publish(image)

    def _spin_until(self, time_s: float) -> None:
        while (left_s := time_s - time.time()) > 0:
            self._executor.spin_once(timeout_sec=left_s)

    def _fly(self) -> list[float]:
        """30 frames a second, with the odometry that keeps our planner at work."""
        self._latencies_s, start_s, frame = [], time.time() + 0.5, 0
        wanted = [
            s
            for s in self._simulator.messages(start_s)
            if s.topic in self._outputs or "image" in s.topic
        ]
        prepared = [(s, None if "image" in s.topic else serialise(s.make())) for s in wanted]
        for sent, data in prepared:
            self._spin_until(sent.arrival_s)
            if data is None:
                self._send(frame, start_s + frame / 30)
                frame += 1
            else:
                self._outputs[sent.topic].publish(data)
        self._spin_until(time.time() + 0.3)
        return self._latencies_s[_WARM_UP_FRAMES:]

    def _flood(self) -> float:
        self._latencies_s, sent, end_s = [], 0, time.time() + _FLOOD_S
        while time.time() < end_s:
            answered = len(self._latencies_s)
            if sent - answered < _FLOOD_FRAMES_IN_FLIGHT:
                self._send(sent, time.time())
                sent += 1
                self._spin_until(time.time() + 0.002 * (sent == 1))
                continue
            waited_until_s = time.time() + 0.1
            while len(self._latencies_s) == answered and time.time() < waited_until_s:
                self._executor.spin_once(timeout_sec=0.1)
            if len(self._latencies_s) == answered:  # A frame was replaced by the next.
                sent -= 1
        rate_hz = len(self._latencies_s) / _FLOOD_S
        self._spin_until(time.time() + 0.3)
        return rate_hz

    def measure(self, command: Sequence[str]) -> Timing:
        self._latencies_s, started_s = [], time.time()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            while not self._latencies_s:
                if process.poll() is not None or time.time() > started_s + 120:
                    raise SystemExit(f"No answer from: {' '.join(command)}")
                if self._camera.get_subscription_count():
                    self._send(0, time.time())
                self._spin_until(time.time() + 0.05)
            start_s = time.time() - started_s
            self._spin_until(time.time() + 0.5)
            latencies_s, flooded_hz = self._fly(), self._flood()
            return Timing(
                latencies_s,
                flooded_hz,
                psutil.Process(process.pid).memory_info().rss / 1e6,
                start_s,
            )
        finally:
            process.terminate()
            process.wait()
