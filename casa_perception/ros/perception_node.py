"""`perception_node`: a thin loop round the detector and the pipeline."""

import threading
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import TwistWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.clock import Clock, ClockType
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, NavSatFix, Range
from std_msgs.msg import Header
from std_srvs.srv import SetBool

from casa_perception.errors import CasaError
from casa_perception.inference.detector import Detector
from casa_perception.inference.frames import decode_frame
from casa_perception.msg import DetectionArray, SprayCommand
from casa_perception.pipeline import COMMAND_PERIOD_S, Pipeline
from casa_perception.ros import conversion
from casa_perception.ros.camera_input import CameraInput
from casa_perception.ros.diagnostics import Diagnostics
from casa_perception.ros.newest_frames import NewestFrames
from casa_perception.ros.optional_outputs import OptionalOutputs, Result
from casa_perception.ros.parameters import Parameters
from casa_perception.ros.process import ClosingNode, run
from casa_perception.settings import Settings
from casa_perception.spraying.hold import Hold, Reason
from casa_perception.spraying.schedule import Command
from casa_perception.stamps import SIMULATED_FRAME_PREFIX, seconds

_MATCH_PERIOD_S, _DIAGNOSTICS_PERIOD_S = 0.2, 1.0


class PerceptionNode(ClosingNode):
    def __init__(self) -> None:
        super().__init__("perception_node", automatically_declare_parameters_from_overrides=True)
        parameters = Parameters(self, Settings)
        settings = parameters.settings
        self._detector = Detector(settings.model, settings.backend, settings.min_score)
        self._pipeline = Pipeline(settings, self._detector.info)
        # It guards the pipeline. The clock is read inside it, so time never runs backwards there.
        self._lock = threading.Lock()
        parameters.declare(self._retune, self._detector.info.class_names)
        backend = self._detector.backend.description
        self._diagnostics = Diagnostics(
            self.get_fully_qualified_name(), backend, len(settings.cameras)
        )
        self._hold: Hold | None = None
        self._world_frame = ""
        self._saw_simulated_input = False

        self._commands = self.create_publisher(
            SprayCommand, "spray_command", conversion.COMMAND_QOS
        )
        self._detections = self.create_publisher(DetectionArray, "detections", 10)
        self._health = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._optional = OptionalOutputs(self)
        self._frames = NewestFrames(self._process)
        self._subscribe(settings)
        self.create_service(SetBool, "arm", self._arm)
        self.create_timer(COMMAND_PERIOD_S, self._send_command)
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # These also run before /clock does.
        self.create_timer(_MATCH_PERIOD_S, self._match_cameras, clock=steady)
        self.create_timer(_DIAGNOSTICS_PERIOD_S, self._send_diagnostics, clock=steady)
        self.get_logger().info(f"Running {settings.model} with {backend}.")

    def _subscribe(self, settings: Settings) -> None:
        # Best effort hears both kinds of publisher, and these messages are too small to get lost.
        subscribe = partial(self.create_subscription, qos_profile=qos_profile_sensor_data)
        subscribe(Odometry, "odometry", self._on_odometry)
        for topic, kind in (
            ("wind", TwistWithCovarianceStamped),
            ("range", Range),
            ("fix", NavSatFix),
        ):
            subscribe(kind, topic, partial(self._on_reading, topic))
        self._cameras = []
        for index, name in enumerate(settings.cameras):
            subscribe(CameraInfo, f"{name}/camera_info", partial(self._on_camera_info, index))
            on_image = partial(self._on_image, index)
            self._cameras.append(CameraInput(self, name, settings.image_transport, on_image))

    def _now_s(self) -> float:
        return float(self.get_clock().now().nanoseconds * 1e-9)

    def _retune(self, settings: Settings) -> None:
        with self._lock:
            self._pipeline.retune(settings)

    def _match_cameras(self) -> None:
        for camera in self._cameras:
            camera.match_publisher()

    def _note_source(self, header: Header) -> None:
        if header.frame_id.startswith(SIMULATED_FRAME_PREFIX):
            self._saw_simulated_input = True

    def _on_odometry(self, odometry: Odometry) -> None:
        self._note_source(odometry.header)
        self._world_frame = odometry.header.frame_id
        with self._lock:
            self._pipeline.add_odometry(odometry, self._now_s())
            self._announce_news()

    def _on_reading(self, topic: str, message: Any) -> None:
        with self._lock:
            self._pipeline.add_reading(topic, message, self._now_s())

    def _on_camera_info(self, camera: int, info: CameraInfo) -> None:
        self._diagnostics.frames[camera].camera_infos += 1
        with self._lock:
            self._pipeline.cameras[camera].calibrate(info)

    def _on_image(self, camera: int, image: Any) -> None:
        counts = self._diagnostics.frames[camera]
        counts.received += 1
        counts.skipped += self._frames.put(camera, image)

    def _process(self, camera: int, image: Any) -> None:
        """On the detector's thread. A failure costs one frame, and many make the gate hold."""
        try:
            self._answer(camera, image)
        except Exception as error:
            cause = str(error) if isinstance(error, CasaError) else repr(error)
            self._diagnostics.frames[camera].bad += 1
            self._pipeline.cameras[camera].trouble = cause
            if cause != self._diagnostics.last_errors[camera]:
                self._diagnostics.last_errors[camera] = cause
                self.get_logger().error(
                    f"Dropped a frame of {self._pipeline.cameras[camera].name}: {cause}"
                )

    def _answer(self, camera: int, image: Any) -> None:
        pipeline, header, stamp_s = self._pipeline, image.header, seconds(image.header.stamp)
        self._note_source(header)
        age_s, ticks_s = self._now_s() - stamp_s, [perf_counter()]
        frame = decode_frame(image)
        ticks_s.append(perf_counter())
        found = self._detector.detect(*frame)
        ticks_s.append(perf_counter())
        size_px = frame.pixels.shape[1], frame.pixels.shape[0]
        with self._lock:
            placed = pipeline.add_detections(camera, stamp_s, size_px, found, self._now_s())
        ticks_s.append(perf_counter())
        self._detections.publish(
            conversion.detection_array(header, found, placed, pipeline.rules.names)
        )
        ticks_s.append(perf_counter())
        with self._lock:
            self._announce_news()
        self._diagnostics.frames[camera].processed += 1
        self._diagnostics.stage_times_s.append([age_s, *np.diff(ticks_s)])
        self._optional.publish(
            Result(header, self._world_frame, frame, found, placed, pipeline.rules)
        )

    def _publish(self, command: Command) -> None:
        """With the lock held, so that commands leave in the order in which they were made."""
        simulated = self._saw_simulated_input or self.get_parameter("use_sim_time").value
        self._commands.publish(conversion.spray_command(command, simulated))
        before, self._hold = self._hold, command.hold
        if (before and before.reason) != (command.hold and command.hold.reason):
            self.get_logger().info(
                f"Held, {command.hold}" if command.hold else "Spraying is allowed."
            )

    def _announce_news(self) -> None:
        if self._pipeline.has_news(self._now_s()):
            self._publish(self._pipeline.command(self._now_s()))

    def _send_command(self) -> None:
        with self._lock:
            self._publish(self._pipeline.command(self._now_s()))

    def _send_diagnostics(self) -> None:
        with self._lock:
            statuses = self._diagnostics.statuses(self._pipeline, self._hold)
        header = Header(stamp=conversion.time_message(self._now_s()))
        self._health.publish(DiagnosticArray(header=header, status=statuses))

    def _arm(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        with self._lock:
            self._pipeline.armed = request.data
        self._send_command()
        response.success = True
        response.message = f"Held, {self._hold}" if self._hold else "Spraying is allowed."
        return response

    def close(self) -> None:
        with self._lock:
            self._pipeline.armed, now_s = False, self._now_s()
            self._publish(Command(now_s, now_s, hold=Hold(Reason.SHUTDOWN, "the node is stopping")))
        self._frames.close()


def main() -> None:
    run(PerceptionNode)
