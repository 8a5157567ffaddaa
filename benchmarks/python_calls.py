"""Times one Python call per frame. Run with a photo, it times our Detector."""

import json
import sys
import timeit
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

SIZES_PX = {"480p": (854, 480), "720p": (1280, 720), "1080p": (1920, 1080), "4K": (3840, 2160)}


def time_sizes(detect_bgr: Callable[[np.ndarray], object], photo: str) -> None:
    """Prints the median milliseconds at each size, as JSON."""
    frames = {name: cv2.resize(cv2.imread(photo), size) for name, size in SIZES_PX.items()}
    times_s = {
        n: timeit.repeat(partial(detect_bgr, f), number=1, repeat=40) for n, f in frames.items()
    }
    print(json.dumps({name: 1e3 * np.median(own[5:]) for name, own in times_s.items()}))


if __name__ == "__main__":
    from casa_perception.inference.detector import Detector

    time_sizes(partial(Detector(backend="openvino").detect, bgr=True), sys.argv[1])
