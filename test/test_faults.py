"""Faults in flight, with the node and a controller as separate processes."""

import itertools
import math
import os
import re
import resource
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest
from support import FOCAL_PX, camera_info, fix, odometry
from test_detector import canopy_with

pytest.importorskip("casa_perception.msg", reason="ROS is not set up: run scripts/test")

from nav_msgs.msg import Odometry
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from ros_support import image
from sensor_msgs.msg import CameraInfo, Image, JointState, NavSatFix
from std_srvs.srv import SetBool
from visualization_msgs.msg import MarkerArray

from casa_perception.jobs.aircraft import state_folder
from casa_perception.jobs.spray_log import read_treatment
from casa_perception.ros.conversion import time_message
from casa_perception.simulation.messages import serialise
from casa_perception.stamps import seconds

SETTINGS = {"armed": True, "crop_height_m": 0, "camera_tilt_deg": 0, "job": "test"}
GROUND = canopy_with([(640, 100 + 170 * n, 36) for n in range(4)])[..., ::-1].copy()
SPEED_M_S = 3.5
SCHEDULING_S = 0.15
THROWING_NODE = """
import pathlib, sys
from casa_perception.inference.detector import Detector
from casa_perception.ros.perception_node import main
detect, switch = Detector.detect_frame, pathlib.Path(sys.argv.pop(1))
def fail_on_demand(detector, frame):
    if switch.exists() and detector.info.class_names[0] in switch.read_text():
        raise RuntimeError("the GPU fell off the bus")
    return detect(detector, frame)
Detector.detect_frame = fail_on_demand
main()
"""


class Flight:
    """30 fps over an endless row of lesions. `fault` names what the sensors do wrong."""

    def __init__(self, ros):
        self.ros, self.fault, self._start_s, self._shift_m = ros, None, time.time(), 0.0
        kinds = {
            "odometry": Odometry,
            "fix": NavSatFix,
            "camera/camera_info": CameraInfo,
            "camera/image_raw": Image,
        }
        self._outputs = {
            topic: ros.node.create_publisher(kind, topic, 2) for topic, kind in kinds.items()
        }
        self._frame = image(GROUND)
        ros.listen(JointState, "valves")
        self.sprayer = ros.start("example_sprayer")
        ros.node.create_timer(0.02, self._navigate)
        ros.node.create_timer(1 / 30, self._look)

    def _x_m(self, time_s):
        return SPEED_M_S * (time_s - self._start_s)

    def _navigate(self):
        now_s = time.time()
        if self.fault == "jump":
            self._shift_m += 5
        if self.fault != "no odometry":
            position = (
                self._x_m(now_s),
                self._shift_m,
                math.nan if self.fault == "nan pose" else 3,
            )
            self._outputs["odometry"].publish(serialise(odometry(now_s, position, SPEED_M_S)))
            self._outputs["fix"].publish(serialise(fix(now_s, (self._x_m(now_s), 0))))

    def _look(self):
        now_s = time.time()
        if self.fault == "frozen picture":
            self._frame.header.stamp = time_message(now_s)
        elif self.fault != "frozen camera":
            stamp_s = now_s + 37 * (self.fault == "camera clock")
            pixels = np.roll(GROUND, round(self._x_m(now_s) * FOCAL_PX / 3), axis=0)
            if self.fault == "black frames":
                pixels //= 40
            if self.fault == "bystander":
                cv2.ellipse(pixels, (300, 200), (130, 60), 30, 0, 360, (150, 60, 40), -1)
                cv2.circle(pixels, (300, 200), 40, (110, 140, 200), -1)
            self._frame = image(
                pixels, stamp_s, **({"step": 7} if self.fault == "bad frames" else {})
            )
        if self.fault != "no camera":
            info = camera_info(k=np.zeros(9)) if self.fault == "no calibration" else camera_info()
            self._outputs["camera/camera_info"].publish(serialise(info))
            self._outputs["camera/image_raw"].publish(self._frame)

    def is_open(self):
        return bool(self.ros.heard["valves"]) and any(self.ros.heard["valves"][-1].position)

    def spraying(self):
        self.ros.wait(lambda: self.ros.hold_reason() == "" and self.is_open())

    def held(self, reason):
        self.ros.wait(lambda: self.ros.hold_reason().startswith(reason) and not self.is_open())

    def check_shut_in_time(self, fault_s):
        """By the stamps: no input may be trusted for over 0.6 s, and no command for over 0.25 s."""
        opening = [command for command in self.ros.heard["spray_command"] if command.pulses][-1]
        assert seconds(opening.header.stamp) < fault_s + 0.61
        shut_s = seconds(self.ros.heard["valves"][-1].header.stamp)
        assert shut_s < seconds(opening.valid_until) + SCHEDULING_S

    def check_and_forget(self):
        """No pulse came with a hold, and no valve was opened after the last horizon before it."""
        commands, valves = self.ros.heard["spray_command"], self.ros.heard["valves"]
        assert not any(command.hold_reason and command.pulses for command in commands)
        spans = [(seconds(c.header.stamp), seconds(c.valid_until)) for c in commands if c.pulses]
        for state in valves[1:]:
            time_s = seconds(state.header.stamp)
            if any(state.position) and seconds(commands[0].valid_until) < time_s < seconds(
                commands[-1].header.stamp
            ):
                assert any(start_s <= time_s <= end_s + 0.02 for start_s, end_s in spans)
        for heard in self.ros.heard.values():
            del heard[:-1]


# Which of the node's two networks throws, by its class.
FAILING_CLASSES = {"detector's back end": "leaf_spot", "guard's back end": "bystander"}
SENSOR_FAULTS = {
    "no camera": "stale_camera",
    "frozen camera": "blind_camera",
    "frozen picture": "blind_camera",
    "black frames": "blind_camera",
    "bystander": "bystander",
    "bad frames": "stale_camera",
    "camera clock": "clock_offset",
    "no calibration": "invalid_calibration",
    "no odometry": "stale_odometry",
    "nan pose": "invalid_odometry",
    "jump": "odometry_jump",
}


def resident_mb(process):
    return (
        int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
        * resource.getpagesize()
        / 1e6
    )


def segments(process):
    """The shared memory that it owns."""
    names = []
    for link in Path(f"/proc/{process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):  # A running process may close a file meanwhile.
            names.append(os.readlink(link))
    return [
        Path(name[:-3]) for name in names if re.fullmatch(r"/dev/shm/\w+_[0-9a-f]{16}_el", name)
    ]


def test_every_fault_closes_the_valves_and_work_resumes(ros, tmp_path, request):
    """With --soak-minutes N this is the soak test."""
    minutes, switch = request.config.getoption("soak_minutes"), tmp_path / "throw"
    given = [part for name, value in SETTINGS.items() for part in ("-p", f"{name}:={value}")]
    node = ros.run(
        sys.executable,
        "-c",
        THROWING_NODE,
        switch,
        "--ros-args",
        "-r",
        f"__ns:={ros.namespace}",
        *given,
    )
    flight, memory_mb = Flight(ros), []
    log = state_folder() / "jobs" / "test" / ros.namespace[1:] / "spray_log.jsonl"
    faults = [
        *SENSOR_FAULTS,
        "frozen node",
        *FAILING_CLASSES,
        "full disk",
        "disarm",
        "dead sprayer",
    ]
    for fault in itertools.islice(itertools.cycle(faults), minutes or len(faults)):
        until_s = time.monotonic() + 60 * bool(minutes)
        flight.spraying()
        if fault == "frozen node":
            node.send_signal(signal.SIGSTOP)
            try:
                ros.spin(1)
                ros.wait(lambda: not flight.is_open())
                flight.check_shut_in_time(time.time())
            finally:
                node.send_signal(signal.SIGCONT)
        elif fault in FAILING_CLASSES:
            switch.write_text(FAILING_CLASSES[fault])
            flight.held("stale_camera")
            assert "fell off the bus" in ros.hold_reason()
            switch.unlink()
        elif fault == "full disk":
            limits = resource.prlimit(node.pid, resource.RLIMIT_FSIZE)
            resource.prlimit(node.pid, resource.RLIMIT_FSIZE, (log.stat().st_size, limits[1]))
            flight.held("log_unwritable")
            resource.prlimit(node.pid, resource.RLIMIT_FSIZE, limits)
        elif fault == "dead sprayer":
            flight.sprayer.terminate()
            flight.held("stale_sprayer")
            flight.sprayer = ros.start("example_sprayer")
        elif fault == "disarm":
            ros.call(SetBool, "arm", data=False)
            flight.held("disarmed")
            ros.call(SetBool, "arm", data=True)
        else:
            flight.fault, since_s = fault, time.time()
            flight.held(SENSOR_FAULTS[fault])
            flight.check_shut_in_time(since_s)
            flight.fault = None
        flight.spraying()
        ros.spin(until_s - time.monotonic())
        flight.check_and_forget()
        memory_mb.append(resident_mb(node))
    assert node.poll() is None
    print(f"Memory after each fault, in MB: {np.round(memory_mb).tolist()}")
    assert memory_mb[-1] < 1.15 * memory_mb[1]
    owned = segments(node) + segments(flight.sprayer)
    for process in (node, flight.sprayer):
        process.terminate()
        assert process.wait(20) == 0
    assert owned and not any(segment.exists() for segment in owned)
    assert len(read_treatment(log, "").lon_lat) > len(memory_mb)


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_dead_node_leaves_valves_shut_and_its_successor_carries_on(ros, death):
    node, flight = ros.start("perception_node", **SETTINGS), Flight(ros)
    flight.spraying()
    ros.spin(1)
    owned, sprayers = segments(node), segments(flight.sprayer)
    node.send_signal(death)
    ros.wait(lambda: node.poll() is not None and not flight.is_open())
    assert node.returncode == (-death if death == signal.SIGKILL else 0)
    ros.heard["spray_command"].clear()
    ros.start("perception_node", **SETTINGS)
    flight.spraying()
    assert owned and not any(segment.exists() for segment in owned)
    assert sprayers and all(segment.exists() for segment in sprayers)


@pytest.mark.parametrize("act", ["disarm", "change"])
def test_the_operators_will_survives_a_respawn_in_any_job(ros, act):
    def hold_after_respawn(node, job):
        node.kill()
        node.wait()
        ros.spin(0.3)
        ros.heard["spray_command"].clear()
        node = ros.start("perception_node", **SETTINGS | {"job": job})
        return node, ros.wait(lambda: ros.heard["spray_command"])[-1].hold_reason

    node = ros.start("perception_node", **SETTINGS)
    if act == "disarm":
        ros.call(SetBool, "arm", data=False)
    else:
        change = Parameter("class_rate_l_ha.leaf_spot", value=0.0).to_parameter_msg()
        ros.call(SetParameters, "perception_node/set_parameters", parameters=[change])
    node, hold = hold_after_respawn(node, "none")
    assert hold.startswith("disarmed")
    assert ("not left it armed" if act == "disarm" else "class_rate_l_ha had been") in ros.log(node)
    ros.call(SetBool, "arm", data=True)
    assert hold_after_respawn(node, "tomorrow")[1].startswith("stale_odometry")


def test_a_second_node_for_the_same_valves_is_refused(ros):
    ros.start("perception_node", **SETTINGS)
    ros.wait(lambda: ros.heard["spray_command"])
    second = ros.start("perception_node", **SETTINGS | {"job": "none"})
    assert second.wait(60) == 2 and "Another perception_node" in ros.log(second)


@pytest.mark.parametrize("verb", ["offer_frame", "add_detections"])
def test_a_failure_of_the_planner_ends_the_node_and_is_not_a_dropped_frame(ros, verb):
    broken = (
        "from casa_perception.ros.perception_node import Pipeline, main;"
        f"Pipeline.{verb} = lambda *_: 1 / 0; main()"
    )
    node = ros.run(sys.executable, "-c", broken, "--ros-args", "-r", f"__ns:={ros.namespace}")
    Flight(ros)
    ros.wait(lambda: node.poll() is not None and ros.hold_reason().startswith("shutdown"))
    assert "ZeroDivisionError" in ros.log(node) and "Dropped a frame" not in ros.log(node)


def test_planned_spots_lie_on_the_row_of_lesions(ros):
    ros.listen(MarkerArray, "planned_spots")
    ros.start("perception_node", **SETTINGS)
    Flight(ros).spraying()
    heard = ros.heard["planned_spots"]
    planned = ros.wait(lambda: [array.markers[0] for array in heard if array.markers[0].points])[0]
    assert planned.header.frame_id == "map"
    assert max(abs(point.y) for point in planned.points) == pytest.approx(0.5, abs=0.01)


def test_the_preflight_check_says_what_to_fix_and_then_what_the_rig_can_do(ros, tmp_path):
    def check(*options):
        command = (
            sys.executable,
            "-m",
            "casa_perception",
            "check",
            "--namespace",
            ros.namespace,
            "--seconds",
            "3",
        )
        process = ros.run(*command, *options)
        ros.wait(lambda: process.poll() is not None)
        return process.returncode, ros.log(process)

    Flight(ros)
    status, text = check("--remap", "odometry:=odom", "--remap", "camera/image_raw:=nothing")
    assert status == 1 and f"FIX  {ros.namespace}/odom: silent" in text
    assert f"{ros.namespace}/camera/image_raw" in text.split("Image topics that exist")[1]
    (tmp_path / "c.yaml").write_text("/**:\n  ros__parameters: {crop_height_m: 0}")
    status, text = check("--config", tmp_path / "c.yaml")
    assert "camera/image_raw (reliable)" in text and "sees targets from 6 cm" in text
    assert "0.8 to 8.7 m/s" in text and "silent. Start" not in text
    assert status == 0 and text.endswith("Ready.\n"), text
