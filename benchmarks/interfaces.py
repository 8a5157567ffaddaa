"""The time of work that has no peer: other cameras and loads through ROS, and whole commands."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import rclpy
from ros_driver import OUR_NODE, Driver, Scene

from casa_perception.ros.process import prepare_for_large_frames
from casa_perception.simulation.training_photos import write_training_photos

_SCENES = {
    "bgr8": Scene(),
    "YUYV": Scene("yuv422_yuy2"),
    "Bayer": Scene("bayer_rggb8"),
    "JPEG": Scene("jpeg"),
    "Two cameras at once": Scene(cameras=("left", "right")),
    "300 lesions in view": Scene(crowded=True),
    "With the annotated image": Scene(watched=True),
}


def _through_ros() -> None:
    prepare_for_large_frames()
    rclpy.init()
    print("| 720p at 30 fps | Median (ms) | p99 (ms) | Flooded (/s) |\n|---|---|---|---|")
    for title, scene in _SCENES.items():
        driver = Driver(scene)
        timing = driver.measure([*OUR_NODE, "-p", f"cameras:={list(scene.cameras)}"])
        driver.close()
        if scene.crowded and driver.most_detections < 300:
            raise SystemExit(f"The crowded frame gave only {driver.most_detections} detections.")
        median_ms, p99_ms = 1e3 * np.percentile(timing.latencies_s, [50, 99])
        print(f"| {title} | {median_ms:.1f} | {p99_ms:.1f} | {timing.flooded_hz:.0f} |", flush=True)


def _commands(folder: Path) -> None:
    write_training_photos(folder / "photos", "leaf_spot", 100)
    commands = {
        "`casa --help`": ["--help"],
        "`casa simulate`, 20 s": ["simulate", "bag", "--seconds", "20"],
        "`casa replay` of that": ["replay", "bag"],
        "`casa evaluate`, 100 photos": ["evaluate", "photos", "--split", "train"],
        "`casa screen`, 100 photos": ["screen", "photos"],
    }
    print("\n| Whole process | Seconds |\n|---|---|")
    for title, arguments in commands.items():
        started_s = time.perf_counter()
        subprocess.run(["casa", *arguments], check=True, capture_output=True, cwd=folder)
        print(f"| {title} | {time.perf_counter() - started_s:.1f} |", flush=True)


if __name__ == "__main__":
    _through_ros()
    with tempfile.TemporaryDirectory() as scratch:
        _commands(Path(scratch))
