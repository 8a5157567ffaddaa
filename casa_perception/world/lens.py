"""Pixels to rays, from a CameraInfo."""

from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np

from casa_perception.errors import CasaError, unknown_name

# OpenCV's one model goes by two names in ROS, and drivers give either with any of its lengths.
_COEFFICIENT_COUNTS = {"plumb_bob": 14, "rational_polynomial": 14, "equidistant": 4}
# OpenCV's default of five steps leaves a wide lens's corners several pixels out.
_UNDISTORT_UNTIL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 60, 2e-6)


def is_rectified(image_topic: str) -> bool:
    """As image_proc names its topics: `image_rect`, `image_rect_color` and the like."""
    return "rect" in image_topic.removesuffix("/compressed").rpartition("/")[2].split("_")


def for_rectified_frames(info: Any) -> Any:
    """A CameraInfo that describes those frames: they follow P, and have no distortion left."""
    layout = ("header", "width", "height", "roi", "binning_x", "binning_y")
    matrix = np.reshape(info.p, (3, 4))[:, :3]
    return SimpleNamespace(
        k=matrix.ravel(),
        d=(),
        distortion_model="",
        **{name: getattr(info, name) for name in layout},
    )


def calibration_of(info: Any) -> tuple[object, ...]:
    """All of a CameraInfo that a lens is made from. It is much quicker to compare than to make."""
    roi, numbers = info.roi, (np.asarray(each, float).tobytes() for each in (info.k, info.d))
    window = roi.x_offset, roi.y_offset, roi.width, roi.height, info.binning_x, info.binning_y
    return *numbers, info.distortion_model, info.width, info.height, window


def _coefficients(model: str, given: np.ndarray) -> np.ndarray:
    """As many as OpenCV takes. Drivers pad D with zeros, or leave them out."""
    used = np.trim_zeros(given, "b")
    if not len(used):
        return np.zeros(4)
    if model not in _COEFFICIENT_COUNTS:
        raise unknown_name("distortion model", model, _COEFFICIENT_COUNTS)
    count = _COEFFICIENT_COUNTS[model]
    if len(used) > count or len(given) < 4:
        raise CasaError(f"CameraInfo's D has {len(given)} numbers, which {model} does not take")
    return np.pad(used, (0, count - len(used)))


class Lens:
    def __init__(self, info: Any) -> None:
        self._matrix = np.array(info.k, float).reshape(3, 3)
        self._distortion = np.array(info.d, float)
        focal_px = min(self._matrix[0, 0], self._matrix[1, 1])
        if not (
            np.isfinite(self._matrix).all() and np.isfinite(self._distortion).all() and focal_px > 0
        ):
            raise CasaError("CameraInfo's K has no focal length, so the camera is not calibrated")
        if not (info.width and info.height):
            raise CasaError("CameraInfo gives no width and height")
        model = info.distortion_model.lower()
        self._fisheye = model == "equidistant"
        self._distortion = _coefficients(model, self._distortion)
        self._window_px = info.roi.width or info.width, info.roi.height or info.height
        self._window_corner_px = info.roi.x_offset, info.roi.y_offset
        self._binning = max(info.binning_x, 1), max(info.binning_y, 1)

    @classmethod
    def pinhole(cls, size_px: tuple[int, int], view_deg: float) -> "Lens":
        """An ideal one, which sees `view_deg` across the frame's width."""
        (width, height), focal_px = size_px, size_px[0] / 2 / np.tan(np.radians(view_deg / 2))
        k = focal_px, 0, (width - 1) / 2, 0, focal_px, (height - 1) / 2, 0, 0, 1
        whole = SimpleNamespace(width=0, height=0, x_offset=0, y_offset=0)
        layout = {"width": width, "height": height, "roi": whole, "binning_x": 1, "binning_y": 1}
        return cls(SimpleNamespace(k=k, d=(), distortion_model="", **layout))

    def focal_px(self, size_px: tuple[int, int]) -> float:
        """In the pixels of a frame of that size."""
        return self._matrix.item(0, 0) * size_px[0] / int(self._window_px[0])

    def check_frame(self, size_px: tuple[int, int]) -> None:
        """A frame may be a scaled copy of the calibrated one, but not another shape."""
        width, height = (
            side // step for side, step in zip(self._window_px, self._binning, strict=True)
        )
        if abs(size_px[0] * height - size_px[1] * width) > 0.005 * size_px[0] * height:
            raise CasaError(
                f"CameraInfo is for {width}x{height}, but the frames are {size_px[0]}x{size_px[1]}"
            )

    def rays(self, pixels: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
        """Optical-frame rays with z = 1, for points that count from the frame's corner."""
        rays = np.ones((len(pixels), 3))
        if len(pixels):
            sensor = pixels * np.divide(self._window_px, size_px) + self._window_corner_px - 0.5
            distorted = (sensor - self._matrix[:2, 2]) / self._matrix.diagonal()[:2]
            arguments = distorted[:, None], np.eye(3), self._distortion
            if self._fisheye:
                rays[:, :2] = cv2.fisheye.undistortPoints(*arguments)[:, 0]
            else:
                # Of the calls that take a limit, only this one is alike in OpenCV 4 and 5.
                rays[:, :2] = cv2.undistortImagePoints(*arguments, None, _UNDISTORT_UNTIL)[:, 0]
        return rays
