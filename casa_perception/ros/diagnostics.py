"""The node's health, as /diagnostics."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

from casa_perception.inference.frame_counts import FrameCounts
from casa_perception.pipeline import Snapshot
from casa_perception.searching.search import UNSEEN_CURE
from casa_perception.spraying.tally import Counts

STAGES = ("stamp_to_start", "decode", "detect", "track", "publish")
_OK, _WARN, _ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
_LITTLE_GROUND_M2 = 0.5
LOSS_CURE = (
    "Start the camera's driver with FASTRTPS_DEFAULT_PROFILES_FILE set to this package's "
    "config/fastdds.xml, or make it reliable."
)


class Diagnostics:
    """Each report's levels and rates cover the time since the one before."""

    def __init__(self, node_name: str, backend: str, camera_count: int) -> None:
        self._node_name, self._backend = node_name, backend
        self.frames = [FrameCounts() for _ in range(camera_count)]
        self.stage_times_s: deque[Sequence[float]] = deque(maxlen=100)
        self.command_times_s: deque[float] = deque(maxlen=100)
        self.window_times_s: deque[float] = deque(maxlen=100)
        self.last_errors = [""] * camera_count
        self._frames_before = [FrameCounts() for _ in range(camera_count)]
        self._counts_before = Counts()
        self._reported_s = time.monotonic()

    def _status(
        self, part: str, level: bytes, message: str, values: dict[str, Any]
    ) -> DiagnosticStatus:
        return DiagnosticStatus(
            name=f"{self._node_name}: {part}",
            hardware_id=self._backend,
            level=level,
            message=message,
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )

    def _spraying(self, state: Snapshot) -> DiagnosticStatus:
        hold, counts, before = state.hold, state.counts, self._counts_before
        level, message = _OK, "Spraying is allowed."
        if hold:
            level, message = _WARN, f"Held, {hold}"
        elif counts.periods_under_rate > before.periods_under_rate:
            level, message = _WARN, "The rate cannot be reached: fly slower, or fit larger nozzles."
        elif left := [
            why for why, count in counts.unsprayed.items() if count > before.unsprayed.get(why, 0)
        ]:
            level, message = _WARN, f"Targets were not sprayed: {', '.join(left)}."
        elif counts.unseen_m2 > before.unseen_m2 + _LITTLE_GROUND_M2:
            level, message = _WARN, f"Ground passes unseen. {UNSEEN_CURE}"
        self._counts_before = counts
        values: dict[str, Any] = asdict(counts) | {
            "hold_reason": hold.reason.value if hold else "",
            "wind": f"unmeasured: {state.why_no_wind}" if state.why_no_wind else "measured",
            "litres_left": "" if state.tank_left_l is None else f"{state.tank_left_l:.2f}",
            "tracks": state.track_count,
            "keep_outs": state.keep_out_count,
            "late_targets": counts.late_targets,
            "gnss_error_m": f"{state.earth.error_m:.2f}" if state.earth else "",
        }
        values["sprayed"] = counts.sprayed.total()
        values |= {f"unsprayed_{why}": count for why, count in values.pop("unsprayed").items()}
        return self._status("spraying", level, message, values)

    def _detector(self) -> DiagnosticStatus:
        values = {"backend": self._backend}
        if times_s := self.stage_times_s.copy():
            medians_ms = np.median(times_s, axis=0) * 1e3
            values |= {
                f"{stage}_ms": f"{ms:.2f}" for stage, ms in zip(STAGES, medians_ms, strict=True)
            }
        for name, own_s in (("command", self.command_times_s), ("window", self.window_times_s)):
            if own_s:
                values[f"{name}_ms"] = f"{np.median(own_s.copy()) * 1e3:.2f}"
        return self._status("detector", _OK, self._backend, values)

    def _camera(
        self, index: int, name: str, scale_objection: str, elapsed_s: float
    ) -> DiagnosticStatus:
        counts, before = replace(self.frames[index]), self._frames_before[index]
        self._frames_before[index] = counts
        level, message = _OK, "Frames arrive."
        if counts.bad > before.bad:
            level, message = _ERROR, f"Frames are dropped: {self.last_errors[index]}"
        elif counts.lost > before.lost:
            level, message = _WARN, f"Frames are lost in transport. {LOSS_CURE}"
        elif counts.received == before.received:
            level, message = _ERROR, "No frames arrive."
        elif scale_objection:
            level, message = _WARN, f"The scale is wrong: {scale_objection}."
        rates = {
            "received_hz": f"{(counts.received - before.received) / elapsed_s:.1f}",
            "processed_hz": f"{(counts.processed - before.processed) / elapsed_s:.1f}",
        }
        return self._status(name, level, message, rates | asdict(counts) | {"lost": counts.lost})

    def statuses(self, state: Snapshot) -> list[DiagnosticStatus]:
        now_s = time.monotonic()
        elapsed_s, self._reported_s = now_s - self._reported_s, now_s
        cameras = [
            self._camera(i, name, state.scale_objections[i], elapsed_s)
            for i, name in enumerate(state.settings.cameras)
        ]
        return [self._spraying(state), self._detector(), *cameras]
