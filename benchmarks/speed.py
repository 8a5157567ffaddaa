"""720p frame in to detections out through ROS, beside Ultralytics in a plain rclpy node."""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
import rclpy
from ros_driver import Driver, Timing

from casa_perception.files import cache_folder
from casa_perception.ros.process import prepare_for_large_frames

_PEER = [sys.executable, str(Path(__file__).with_name("peer.py"))]
_PEER_MODELS = ("yolo11n", "yolo26n")


def _peer_model(name: str) -> Path:
    folder = cache_folder() / "peers"
    model = folder / f"{name}_int8_openvino_model"
    if not (model / "metadata.yaml").exists():
        print(f"Exporting {name}", file=sys.stderr)
        subprocess.run([*_PEER, "export", name, str(folder)], check=True, capture_output=True)
    return model


def _figures(rounds: list[Timing]) -> dict[str, float]:
    latencies_ms = 1e3 * np.concatenate([timing.latencies_s for timing in rounds])
    return {
        "Frame to detections, median (ms)": np.median(latencies_ms),
        "Frame to detections, p99 (ms)": np.percentile(latencies_ms, 99),
        "Frames answered when flooded (/s)": np.median([timing.flooded_hz for timing in rounds]),
        "Memory (MB)": np.median([timing.memory_mb for timing in rounds]),
        "Start to first detection (s)": np.median([timing.start_s for timing in rounds]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    commands = {
        "ours": [
            "perception_node",
            "--ros-args",
            "-p",
            "armed:=true",
            "-p",
            "job:=none",
            "-p",
            "backend:=openvino",
        ]
    }
    commands |= {name: [*_PEER, "node", str(_peer_model(name))] for name in _PEER_MODELS}
    prepare_for_large_frames()
    rclpy.init()
    driver, timings = Driver(), {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            timings[name].append(driver.measure(command))
    if not driver.pulses:
        raise SystemExit("Our node planned no pulse, so it was not timed at full work.")
    figures = {name: _figures(own) for name, own in timings.items()}
    print("| | Ours | YOLO11n | YOLO26n | Times better |\n|---|---|---|---|---|")
    for row, ours in figures["ours"].items():
        peers = np.array([figures[name][row] for name in _PEER_MODELS])
        gains = ours / peers if "/s" in row else peers / ours
        cells = [f"{value:.1f}" for value in (ours, *peers)] + [
            " and ".join(f"{g:.2f}" for g in gains)
        ]
        print(f"| {row} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
