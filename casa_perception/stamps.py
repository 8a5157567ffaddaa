"""Message headers: stamps as seconds and back, for rclpy's messages and a bag's alike."""

from datetime import datetime, timezone
from typing import Any

SIMULATED_FRAME_PREFIX = "simulated_"
"""A header whose frame_id starts with this never opens a real valve."""


def seconds(stamp: Any) -> float:
    return float(stamp.sec + stamp.nanosec * 1e-9)


def nanoseconds(stamp: Any) -> int:
    return int(stamp.sec * 10**9 + stamp.nanosec)


def stamp_fields(time_s: float) -> dict[str, int]:
    """Whole microseconds, since a double holds no more of a date."""
    sec, microsec = divmod(round(max(time_s, 0.0) * 1e6), 10**6)
    return {"sec": sec, "nanosec": microsec * 1000}


def utc(time_s: float) -> str:
    return datetime.fromtimestamp(time_s, timezone.utc).isoformat(timespec="milliseconds")
