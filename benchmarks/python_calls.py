"""Times one Python call per frame. Run with a photo, it times our Detector."""

import json
import sys
import timeit
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

SIZES_PX = {"480p": (854, 480), "720p": (1280, 720), "1080p": (1920, 1080)}


def _median_ms(call: Callable[[], object], runs: int) -> float:
    return 1e3 * float(np.median(timeit.repeat(call, number=1, repeat=runs)[runs // 8 :]))


_Detect = Callable[[np.ndarray], object]


def time_calls(whole: _Detect, tiled: _Detect, photo: str) -> None:
    """Prints each row's milliseconds, as JSON."""
    frames = {name: cv2.resize(cv2.imread(photo), size) for name, size in SIZES_PX.items()}
    rows = {f"Python call, {n} (ms)": _median_ms(partial(whole, f), 40) for n, f in frames.items()}
    # Repeated and not enlarged, so that the objects keep their size.
    large = np.tile(frames["720p"], (3, 3, 1))
    print(
        json.dumps(rows | {"4K in tiles, against SAHI (ms)": _median_ms(partial(tiled, large), 3)})
    )


if __name__ == "__main__":
    from casa_perception.inference.detector import Detector

    detectors = (Detector(backend="openvino", tiles=tiles) for tiles in (False, True))
    time_calls(*(partial(detector.detect, bgr=True) for detector in detectors), sys.argv[1])
