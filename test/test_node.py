"""The node as a separate process, over DDS."""

import itertools
import json
import os
import re
import signal
import subprocess
import time

import cv2
import numpy as np
import pytest
from flights import fly, score
from support import FOCAL_PX, MODEL, ROOT, pixel_of
from test_detector import canopy_with

pytest.importorskip("casa_perception.msg", reason="ROS is not set up: run scripts/test")

from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from ros_support import PATIENT, Autopilot, image
from rosbags.highlevel import AnyReader
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from std_srvs.srv import SetBool

from casa_perception.bags.reader import open_bag
from casa_perception.datasets.photos import read_bgr
from casa_perception.datasets.reading import read_dataset
from casa_perception.inference.cells import Detections
from casa_perception.inference.detector import Detector
from casa_perception.inference.guard import Guard
from casa_perception.inference.model_file import read_model
from casa_perception.replay.player import Observer, Replay, Timing
from casa_perception.ros.conversion import time_message
from casa_perception.ros.simulator_node import message_class
from casa_perception.scoring.detection_scores import Compared, score_detections
from casa_perception.settings.declaration import Settings
from casa_perception.simulation.camera import BAYER_ENCODING, bayer_mosaic
from casa_perception.simulation.flight import FlightPlan
from casa_perception.simulation.ground_plan import GroundPlan
from casa_perception.simulation.simulator import BAG_START_S, Simulator
from casa_perception.spraying.schedule import read_command
from casa_perception.stamps import seconds

SPOT = canopy_with([(400, 300, 40)])[..., ::-1].copy()
FLYING = {"armed": True, "crop_height_m": 0, **PATIENT}


def only_spot(answer):
    """The best box. Any other sure one must be its double."""
    best, *others = [d for d in answer.detections if d.score >= MODEL.thresholds[0]]
    assert all(abs(d.x_min - best.x_min) < 5 and d.track_id == best.track_id for d in others)
    return best


def test_the_test_photos_come_back_with_their_spots(ros, coffee):
    ros.start("perception_node")
    camera, frames = ros.publisher(Image, "camera/image_raw"), []
    for photo in read_dataset(coffee).test:
        pixels = read_bgr(photo.path)
        found = ros.answer(camera, image(pixels)).detections
        boxes = np.reshape([(d.x_min, d.y_min, d.x_max, d.y_max) for d in found], (-1, 4))
        scores = np.array([d.score for d in found])
        frames.append(
            Compared(
                photo.boxes_px(pixels),
                photo.class_ids,
                Detections(boxes, scores, np.zeros(len(found), int)),
            )
        )
    ap50 = score_detections(frames, 1).map50
    print(f"AP50 over ROS: {ap50:.3f}")
    assert ap50 >= 0.77


@pytest.mark.parametrize(("column_px", "nozzle"), [(430, 0), (850, 3)])
def test_a_real_lesion_gives_pulses_on_its_nozzle(ros, coffee, column_px, nozzle):
    photos = [photo for photo in read_dataset(coffee).valid if len(photo.boxes) == 1]
    photo = max(
        photos,
        key=lambda photo: (
            np.prod(photo.boxes[0, 2:] - photo.boxes[0, :2])
            * (photo.boxes[0, 2] - photo.boxes[0, 0] < 0.08)
        ),
    )
    pixels = read_bgr(photo.path)
    centre = photo.boxes_px(pixels).reshape(2, 2).mean(0)
    ros.start("perception_node", guard=False, **FLYING)  # A leaf 3 m long is no field.
    camera, autopilot = ros.publisher(Image, "camera/image_raw"), Autopilot(ros, speed_m_s=2.0)
    ros.answer(camera, image(np.zeros_like(SPOT)))
    ros.spin(0.5)
    target_x_m, left_m = autopilot.x_m(time.time()) + 2.2, (640 - column_px) / 280
    while (ahead_m := target_x_m - autopilot.x_m(now_s := time.time())) > -1:
        shift = np.subtract(pixel_of(ahead_m, left_m, 3)[:2], centre)
        view = cv2.warpAffine(
            pixels, np.c_[np.eye(2), shift], (1280, 720), borderMode=cv2.BORDER_REPLICATE
        )
        ros.answer(camera, image(view, now_s))
    pulses = [
        pulse
        for command in ros.heard["spray_command"]
        for pulse in command.pulses
        if pulse.nozzle == nozzle
    ]
    assert pulses
    assert 3 - nozzle not in {
        pulse.nozzle for command in ros.heard["spray_command"] for pulse in command.pulses
    }
    passing_s = now_s + (ahead_m + 0.3) / 2 - 0.06
    assert min(seconds(p.start) for p in pulses) < passing_s < max(seconds(p.end) for p in pulses)


def test_it_sees_in_tiles_and_saves_what_it_doubts(ros, tmp_path):
    # With the threshold at 1, a sure box is a doubtful one.
    options = {"tiles": True, "uncertain_folder": tmp_path, "class_threshold.leaf_spot": 1.0}
    node = ros.start("perception_node", **options)
    pixels = np.tile(canopy_with([], 1536, 1080), (1, 2, 1))
    pixels[:, :1536] = canopy_with([(636, 500, 18)], 1536, 1080)
    answer = ros.answer(ros.publisher(Image, "camera/image_raw"), image(pixels[..., ::-1].copy()))
    assert (only_spot(answer).x_min, only_spot(answer).y_max) == pytest.approx((627, 509), abs=4)
    node.terminate()
    assert node.wait(20) == 0
    (photo,) = read_dataset(tmp_path).train
    assert photo.boxes_px(read_bgr(photo.path))[0, 0] == pytest.approx(627, abs=4)


def test_any_camera_works_and_bad_frames_do_not_stop_it(ros):
    node = ros.start("perception_node")
    ros.node.create_publisher(Image, "camera/imag_raw", 1)
    ros.wait(lambda: f"{ros.namespace}/camera/imag_raw" in ros.log(node))
    assert "Class leaf_spot: target, sprayed at 80 L/ha" in ros.log(node)
    assert "OpenVINO INT8" in ros.log(node) or "TensorRT" in ros.log(node)
    jpeg = CompressedImage(
        header=image(SPOT).header, format="jpeg", data=cv2.imencode(".jpg", SPOT)[1].tobytes()
    )
    assert only_spot(
        ros.answer(ros.publisher(CompressedImage, "camera/image_raw/compressed"), jpeg)
    ).x_min == pytest.approx(380, abs=7)
    for qos in (1, qos_profile_sensor_data):
        camera = ros.publisher(Image, "camera/image_raw", qos)
        spot = only_spot(ros.answer(camera, image(SPOT, width=1278)))
        assert (spot.class_name, spot.x_min, spot.y_max) == (
            "leaf_spot",
            pytest.approx(380, abs=7),
            pytest.approx(320, abs=7),
        )
        assert spot.track_id == 0 and np.isnan(spot.position.x)
        camera.publish(image(SPOT, step=100 + bool(qos == 1)))
        ros.wait(lambda qos=qos: f"step is {100 + bool(qos == 1)}" in ros.log(node))
        ros.node.destroy_publisher(camera)
    ros.wait(lambda: any("step is 100" in status.message for status in ros.diagnostic("camera")))
    assert ros.hold_reason().startswith("disarmed")


def test_a_flood_is_answered_with_the_newest_frame_and_losses_are_named(ros):
    ros.start("perception_node")
    camera, info = (
        ros.publisher(Image, "camera/image_raw", 1),
        ros.publisher(CameraInfo, "camera/camera_info"),
    )
    ros.answer(camera, image(SPOT))
    burst = [image(SPOT[:90, :160].copy(), 100 + index) for index in range(100)]
    for message in burst:
        camera.publish(message)
    ros.wait(lambda: ros.heard["detections"][-1].header == burst[-1].header)
    assert len(ros.heard["detections"]) < 60
    ros.wait(
        lambda: any("fastdds.xml" in s.message for s in ros.diagnostic("camera")),
        lambda: info.publish(CameraInfo()),
    )


def test_arming_holds_and_shutdown(ros):
    node = ros.start("perception_node", crop_height_m=0, **PATIENT)
    camera = ros.publisher(Image, "camera/image_raw")
    assert ros.call(SetBool, "arm", data=True).message.startswith("Held, stale_odometry")
    autopilot = Autopilot(ros)
    ros.wait(lambda: ros.hold_reason() == "", lambda: camera.publish(image(SPOT)))
    spot = only_spot(ros.answer(camera, image(SPOT)))
    assert spot.track_id > 0 and spot.position.y == pytest.approx(0.83, abs=0.05)
    ros.wait(lambda: ros.hold_reason().startswith("stale_camera"))
    autopilot.timer.cancel()
    ros.wait(
        lambda: any(
            "stale_odometry" in status.message for status in ros.diagnostic("spraying")[-1:]
        )
    )
    assert ros.call(SetBool, "arm", data=False).message.startswith("Held, disarmed")
    node.terminate()
    ros.wait(lambda: ros.hold_reason().startswith("shutdown"))
    assert node.wait(20) == 0
    assert all(
        seconds(c.valid_until) - seconds(c.header.stamp) <= 0.3 for c in ros.heard["spray_command"]
    )


def test_the_shipped_file_applies_in_a_namespace_and_rates_change_live(ros, tmp_path):
    (tmp_path / "drone.yaml").write_text(
        (ROOT / "config/drone.yaml").read_text().replace("rate_l_ha: 80.0", "rate_l_ha: 55")
    )
    ros.start("perception_node", "--params-file", str(tmp_path / "drone.yaml"))

    def change(name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return ros.call(
            SetParameters, "perception_node/set_parameters", parameters=parameters
        ).results[0]

    assert (
        ros.call(GetParameters, "perception_node/get_parameters", names=["rate_l_ha"])
        .values[0]
        .double_value
        == 55
    )
    assert (
        change("rate_l_ha", 60).successful and change("class_rate_l_ha.leaf_spot", 40.0).successful
    )
    assert "'rate_l_ha' is -5" in change("rate_l_ha", -5).reason
    assert "read-only" in change("boom_forward_m", 1.0).reason


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"rate_lha": 5}, "Did you mean 'rate_l_ha'"),
        ({"model": "/absent.onnx"}, "/absent.onnx does not exist"),
    ],
)
def test_a_bad_setting_stops_the_start_with_its_cause(ros, setting, cause):
    node = ros.start("perception_node", **setting)
    assert node.wait(60) == 2
    assert cause in ros.log(node) and "Traceback" not in ros.log(node)


@pytest.mark.parametrize("topic", ["image", "points", "vision"])
def test_optional_outputs(ros, topic):
    package = pytest.importorskip(
        {
            "image": "sensor_msgs",
            "points": "sensor_msgs_py.point_cloud2",
            "vision": "vision_msgs.msg",
        }[topic]
    )
    ros.listen(
        {"image": Image, "points": PointCloud2}.get(topic) or package.Detection2DArray,
        f"detections/{topic}",
    )
    ros.start("perception_node", **FLYING)
    camera, _ = ros.publisher(Image, "camera/image_raw"), Autopilot(ros)
    heard = ros.heard[f"detections/{topic}"]
    ros.wait(
        lambda: ros.hold_reason() == "" and len(heard) > 5, lambda: ros.answer(camera, image(SPOT))
    )
    if topic == "image":
        assert (heard[-1].encoding, heard[-1].step) == ("bgr8", 3 * SPOT.shape[1])
        picture = np.reshape(heard[-1].data, SPOT.shape)
        assert (picture[270:330, 370:430] == (255, 0, 255)).all(2).sum() > 100
    elif topic == "points":
        assert heard[-1].header.frame_id == "map"
        assert package.read_points_list(heard[-1])[0].y == pytest.approx(0.83, abs=0.05)
    else:
        best = heard[-1].detections[0]
        assert (best.results[0].hypothesis.class_id, best.bbox.center.position.x) == (
            "leaf_spot",
            pytest.approx(400, abs=4),
        )


def test_4k_frames_are_searched_in_windows_and_a_wrong_scale_is_told(ros):
    ros.listen(Image, "detections/image")
    node = ros.start("perception_node", **FLYING, guard=False, ground_mm_per_px=2.0)
    camera, _ = ros.publisher(Image, "camera/image_raw"), Autopilot(ros, (3840, 2160))
    mosaic = bayer_mosaic(cv2.resize(SPOT, (3840, 2160)))

    def send():
        ros.answer(camera, image(mosaic, encoding=BAYER_ENCODING))

    def runs():
        values = (v for status in ros.diagnostic("spraying")[-1:] for v in status.values)
        return sum(int(v.value) for v in values if v.key == "network_runs")

    ros.wait(lambda: ros.hold_reason() == "" and runs() and ros.heard["detections/image"], send)
    assert ros.heard["detections/image"][-1].width == 1280
    assert {v.key: v.value for v in ros.diagnostic("spraying")[-1].values}["sprayed"].isdigit()
    assert "searched at 2 mm per pixel" in ros.log(node)
    # This lens is wide, so even 4K is too coarse.
    ros.wait(lambda: "the camera gives 3.4 mm" in ros.log(node), send)


def test_the_live_node_and_replay_give_the_same_pulses(ros, bag, detector):
    """The bag is played with /clock, waiting for each answer, so speed is no matter."""

    class Commands(Observer, list):
        def on_command(self, command, state):
            self.append(command)

    replayed = Commands()
    with open_bag(bag) as opened:
        Replay(
            Settings(armed=True),
            detector.info,
            detector.see,
            Guard(Settings()).look,
            [replayed],
            Timing(0.0),
        ).run(opened.events(["camera"]))
    ticks_s = itertools.count(BAG_START_S - 100, 0.02)
    ros.start("perception_node", armed=True, use_sim_time=True)
    clock, commands = ros.publisher(Clock, "/clock"), ros.heard["spray_command"]
    ros.wait(lambda: commands, lambda: clock.publish(Clock(clock=time_message(next(ticks_s)))))
    with AnyReader([bag]) as reader:
        inputs = [c for c in reader.connections if "truth" not in c.topic]
        outputs = {c.topic: ros.publisher(message_class(c.msgtype), c.topic[1:]) for c in inputs}
        for connection, time_ns, data in reader.messages(inputs):
            tick_s = time_ns // 20_000_000 * 0.02
            if not commands or seconds(commands[-1].header.stamp) < tick_s - 1e-5:
                clock.publish(Clock(clock=time_message(tick_s)))
                ros.wait(
                    lambda t=tick_s: commands and seconds(commands[-1].header.stamp) > t - 1e-5
                )
            clock.publish(Clock(clock=time_message(time_ns * 1e-9)))
            ros.spin(0.003)
            answers = len(ros.heard["detections"])
            outputs[connection.topic].publish(bytes(data))
            if "image" in connection.topic:
                ros.wait(lambda answers=answers: len(ros.heard["detections"]) > answers)
    assert all(command.simulated for command in commands)

    def open_ms(commands):
        stamps_s = [command.stamp_s for command in commands]
        times_s = replayed[0].stamp_s + 0.5 + np.arange(4300) / 1000
        return (
            np.array(
                [commands[np.searchsorted(stamps_s, t, "right") - 1].duties(t, 4) for t in times_s]
            )
            > 0
        )

    live, expected = open_ms([read_command(command) for command in commands]), open_ms(replayed)
    assert expected.sum() > 500
    for one, other in ((live, expected), (expected, live)):
        within_a_frame = cv2.dilate(other.astype(np.uint8), np.ones((67, 1), np.uint8))
        assert not (one & (within_a_frame == 0)).any()


def test_the_launch_file(ros):
    pytest.importorskip("launch_ros")
    pytest.importorskip("ros2launch")
    arguments = f"namespace:={ros.namespace}", "simulate:=true"
    launch = ros.run("ros2", "launch", "casa_perception", "drone.launch.py", *arguments)
    ros.wait(lambda: any(command.pulses for command in ros.heard["spray_command"]))
    crashed_pid = int(re.search(r"perception_node.*pid \[(\d+)", ros.log(launch))[1])
    os.kill(crashed_pid, signal.SIGKILL)
    ros.spin(0.5)
    ros.heard["spray_command"].clear()
    ros.wait(lambda: any(command.pulses for command in ros.heard["spray_command"]))
    launch.send_signal(signal.SIGINT)
    assert launch.wait(60) == 0


def demo(folder, *arguments):
    printed = subprocess.check_output(
        [ROOT / "scripts/demo", arguments[0], folder, *arguments[1:]], text=True, timeout=200
    )
    assert "Targets hit" in printed and "Chemical saved" in printed
    return json.loads((folder / "score.json").read_text())


def test_the_demo(tmp_path):
    result = demo(tmp_path, "10")
    assert result["targets"] >= 8 and result["hit_rate"] >= 0.8 and result["chemical_saved"] > 0.7
    assert cv2.imread(str(tmp_path / "field.png")).shape[1] > 1000


def test_the_real_node_sprays_real_docks(tmp_path, dock):
    """The first of the flights that benchmarks/real_ground.py scores."""
    ground = f"photos:={dock}", "mm_per_px:=5", "split:=test"
    result = demo(tmp_path, "40", "model:=weeds", "seed:=201", *ground)
    assert result["by_class"]["dock"]["targets"] > 100

    rig, model = Settings(armed=True, model="weeds"), read_model("weeds").info
    where = GroundPlan(photos=dock, mm_per_px=5, split="test")
    simulator = Simulator(FlightPlan(seed=201), rig, where)
    labelled = score(fly(simulator, rig.cameras, None, model.class_names), rig, model)
    times_the_labels = (1 - result["chemical_saved"]) / (1 - labelled["chemical_saved"])
    print(f"{result['hit_rate']:.1%} hit, with {times_the_labels:.2f} times the labels' chemical")
    assert result["hit_rate"] >= 0.85 and times_the_labels < 1.4


def test_pests_spares_a_real_bee_and_sprays_the_real_weevil_further_on(ros, agropest):
    """Photos 2 m across, which is what this model needs. A weevil lies beside the bee too."""
    data, detector = read_dataset(agropest), Detector("pests")

    def clearest(name):
        class_id = data.class_names.index(name)
        photos = [read_bgr(p.path) for p in data.valid if p.class_ids.tolist() == [class_id]][:20]
        photos = [cv2.resize(photo, (400, 400)) for photo in photos]
        return max(photos, key=lambda photo: detector.detect(photo, bgr=True).scores.max(initial=0))

    ground = np.random.default_rng(0).integers(110, 118, (6000, 1280, 3), np.uint8)
    for name, x_m, column in (("bee", 6, 230), ("weevil", 6, 650), ("weevil", 13, 650)):
        row = len(ground) - 360 - round(x_m * FOCAL_PX / 3)
        ground[row - 200 : row + 200, column : column + 400] = clearest(name)
    ros.start(
        "perception_node",
        model="pests",
        ground_mm_per_px=0.0,
        max_target_m=3.0,
        guard=False,
        camera_tilt_deg=0,
        boom_forward_m=-1.0,
        **FLYING,
    )
    camera = ros.publisher(Image, "camera/image_raw")
    ros.answer(camera, image(ground[-720:]))
    autopilot = Autopilot(ros, speed_m_s=2.0)
    while (x_m := autopilot.x_m(now_s := time.time())) < 16:
        bottom = len(ground) - round(x_m * FOCAL_PX / 3)
        ros.answer(camera, image(ground[bottom - 720 : bottom], now_s))
    seen = {
        d.class_name for array in ros.heard["detections"] for d in array.detections if d.score > 0.5
    }
    assert seen >= {"bee", "weevil"}
    opened_m = [
        autopilot.x_m(seconds(command.header.stamp)) - 1
        for command in ros.heard["spray_command"]
        if any(read_command(command).duties(seconds(command.header.stamp), 4))
    ]
    assert min(opened_m) > 11 and max(opened_m) < 15
