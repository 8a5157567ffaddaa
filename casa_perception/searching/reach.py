"""What a rig can do at a given height, in level flight."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from casa_perception.inference.model_file import ModelInfo
from casa_perception.inference.tiles import chosen_zoom
from casa_perception.searching.pace import SEARCH_SHARE
from casa_perception.searching.scale import camera_mm_per_px, scale_objection
from casa_perception.searching.vigil import last_look_windows
from casa_perception.settings.declaration import Settings
from casa_perception.spraying.swath import predict_swath
from casa_perception.spraying.veto import veto_distance_m
from casa_perception.tracking.classes import ClassRules
from casa_perception.world.geometry import Mount, Viewpoint
from casa_perception.world.lens import Lens
from casa_perception.world.navigation import Wind
from casa_perception.world.poses import Pose
from casa_perception.world.reading import Reading
from casa_perception.world.surface import Surface

SMALLEST_OBJECT_PX = 8
# Of a window, this share is new ground. The rest is overlap and second looks.
_NEW_SHARE = 0.55
_STILL_AIR = np.zeros(2)


class Reach(NamedTuple):
    timing_speed_m_s: float
    """Faster than this, a target is confirmed too late."""
    smallest_target_m: float
    windows_per_m: float
    """Roughly. It is 0 where whole frames are searched."""
    last_look_windows: float
    """Roughly, round one pulse. It is 0 where no animal is searched for in windows."""
    scale_objection: str

    def search_speed_m_s(self, window_s: float) -> float:
        """Faster than this, ground passes unseen."""
        return SEARCH_SHARE / (self.windows_per_m * window_s)

    def needed_frame_age_s(self, window_s: float) -> float:
        """A last look must be made, and its first window still be fresh when the pulse ends."""
        return 2 * self.last_look_windows * window_s / SEARCH_SHARE

    def __str__(self) -> str:
        return (
            f"it sees targets from {self.smallest_target_m * 100:.0f} cm, and hits them at up to "
            f"{self.timing_speed_m_s:.1f} m/s"
        )


def _veto_m(settings: Settings, pose: Pose, wind: np.ndarray | None) -> float:
    air = Reading(Wind(_STILL_AIR, 0.0))
    if wind is not None:
        air = air.renewed(Wind(wind, math.hypot(*wind)), pose.time_s)
    return veto_distance_m(predict_swath(pose, np.zeros(3), Surface(0.0), air, settings), settings)


def reach(
    settings: Settings,
    model: ModelInfo,
    lens: Lens,
    mount: Mount,
    size_px: tuple[int, int],
    height_m: float,
    latency_s: float,
    frame_period_s: float,
    wind: np.ndarray | None = _STILL_AIR,
) -> Reach:
    """`wind` is east and north, or None where nothing measures it."""
    level = Pose(0.0, np.array([0, 0, height_m]), np.eye(3), np.zeros(3), np.zeros((3, 3)))
    viewpoint = Viewpoint(size_px, lens, mount, level, Surface(0.0))
    zoom = model.finest_zoom(size_px, chosen_zoom(model.tile_zoom, settings.tiles))
    windows_per_m = look_windows = veto_m = 0.0
    if mm_per_px := model.search_mm_per_px(settings.ground_mm_per_px):
        zoom = min(camera_mm_per_px(viewpoint) / mm_per_px, 1)
        width_m, length_m = (
            np.array([model.input_width_px, model.input_height_px]) * mm_per_px / 1e3
        )
        view_m = np.multiply(size_px, camera_mm_per_px(viewpoint) / 1e3)
        if ClassRules.of(settings, model).is_protected.any():
            veto_m = min(_veto_m(settings, level, wind), view_m.min() / 2)
            look_windows = last_look_windows(settings, veto_m, width_m * length_m)
        searched_m = settings.swath_width_m + settings.nozzle_spacing_m + 2 * veto_m
        across = math.ceil(searched_m / width_m)
        windows_per_m = across / (_NEW_SHARE * length_m)
    half = SMALLEST_OBJECT_PX / 2 / zoom
    # The middle of the frame, then a line through it each way, since a camera may be turned.
    steps = np.linspace(0, 1, 41)
    shares = np.r_[[(0.5, 0.5)], np.c_[steps, np.full(41, 0.5)], np.c_[np.full(41, 0.5), steps]]
    boxes = np.tile(shares * size_px, 2) + np.array([-half, -half, half, half])
    spots = viewpoint.locate(boxes)
    ahead_m = np.nan_to_num(spots.points[:, 0], nan=-np.inf).max()
    room_m = ahead_m - settings.boom_forward_m - settings.fan_length_m / 2
    delay_s = latency_s + settings.confirm_frames * frame_period_s + settings.command_delay_s
    delay_s += max(settings.valve_open_lag_s) + settings.carry_s
    return Reach(
        max(room_m / delay_s, 0.0),
        2 * spots.radii_m[0],
        windows_per_m,
        look_windows,
        scale_objection(settings, model, viewpoint),
    )


def search_lines(can: Reach, window_s: float, settings: Settings) -> Iterator[tuple[str, str]]:
    """For `casa check`, about a computer that takes so long over a window."""
    speed_m_s = can.search_speed_m_s(window_s)
    yield "note", f"this computer searches the ground at about {speed_m_s:.1f} m/s."
    if (needed_s := can.needed_frame_age_s(window_s)) > settings.max_frame_age_s:
        yield (
            "FIX",
            (
                "the last look for protected animals takes too long, so bursts would be withheld. "
                f"Raise ground_mm_per_px, or max_frame_age_s to {math.ceil(10 * needed_s) / 10}."
            ),
        )
