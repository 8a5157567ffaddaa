"""Annotated frames of a replay: a few for the report, and all of them as a video."""

from pathlib import Path

import cv2
import numpy as np

from casa_perception.errors import CasaError
from casa_perception.evaluation.events import Event
from casa_perception.evaluation.replay import Observer, Seen
from casa_perception.inference.drawing import annotate
from casa_perception.inference.resize import fitted_size, resize
from casa_perception.pipeline import Pipeline, Placed
from casa_perception.spraying.classes import ClassRules
from casa_perception.spraying.schedule import Command

_SAMPLES = 6
_SAMPLE_SIZE_PX = (720, 1280)


class SampleFrames(Observer):
    """The frame with the most targets in each sixth of the flight."""

    def __init__(self, rules: ClassRules, seconds: float) -> None:
        self._rules, self._span_s = rules, max(seconds, 1e-3) / _SAMPLES
        self._start_s: float | None = None
        self._best: dict[int, tuple[int, float, Seen]] = {}

    def on_frame(self, image: Event, seen: Seen, placed: Placed, now_s: float) -> None:
        self._start_s = self._start_s or image.time_s
        time_s = image.time_s - self._start_s
        part = min(int(time_s / self._span_s), _SAMPLES - 1)
        count = int((seen.found.scores >= self._rules.thresholds[seen.found.class_ids]).sum())
        if part not in self._best or count > self._best[part][0]:
            self._best[part] = count, time_s, seen

    def jpegs(self) -> list[tuple[float, bytes]]:
        jpegs = []
        for _, time_s, seen in self._best.values():
            if seen.frame is not None:
                picture = annotate(
                    seen.frame, seen.found, self._rules.names, self._rules.thresholds.tolist()
                )
                picture = resize(picture, fitted_size(picture, *_SAMPLE_SIZE_PX))
                jpegs.append(
                    (
                        time_s,
                        cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, 75))[1].tobytes(),
                    )
                )
        return jpegs


class Video(Observer):
    """The first camera, with the valves' state along the bottom."""

    def __init__(self, path: Path, rules: ClassRules, frame_rate_hz: float) -> None:
        self._path, self._rules, self._frame_rate_hz = path, rules, min(max(frame_rate_hz, 1), 120)
        self._writer: cv2.VideoWriter | None = None
        self._status = ""

    def on_command(self, command: Command, pipeline: Pipeline) -> None:
        duties = command.duties(command.stamp_s, len(pipeline.settings.nozzle_left_m))
        valves = "  ".join(f"{duty:4.0%}" if duty else "shut" for duty in duties)
        self._status = f"held, {command.hold}" if command.hold else f"valves  {valves}"

    def on_frame(self, image: Event, seen: Seen, placed: Placed, now_s: float) -> None:
        if image.camera or seen.frame is None:
            return
        if self._writer is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._size_px, codec = seen.size_px, cv2.VideoWriter.fourcc(*"mp4v")
            self._writer = cv2.VideoWriter(
                str(self._path), codec, self._frame_rate_hz, self._size_px
            )
            if not self._writer.isOpened():
                raise CasaError(
                    f"Cannot write the video {self._path}. Name it .mp4, in a writable folder."
                )
        picture = annotate(
            seen.frame, seen.found, self._rules.names, self._rules.thresholds.tolist()
        )
        picture = np.ascontiguousarray(resize(picture, self._size_px))
        picture[-36:] //= 4
        corner = 10, self._size_px[1] - 11
        cv2.putText(
            picture,
            self._status,
            corner,
            cv2.FONT_HERSHEY_SIMPLEX,
            0.7,
            (255, 255, 255),
            2,
            cv2.LINE_AA,
        )
        self._writer.write(picture)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()
