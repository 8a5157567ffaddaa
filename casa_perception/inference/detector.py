"""The detector that the node, replay and the command line all use."""

from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from casa_perception.errors import CasaError
from casa_perception.inference.backend_choice import BackendName, open_copies, open_networks
from casa_perception.inference.cells import Detections, no_boxes
from casa_perception.inference.crew import MOST_COPIES, Crew
from casa_perception.inference.frames import CompressedFrame, open_frame
from casa_perception.inference.model_file import read_model
from casa_perception.inference.picture import Picture
from casa_perception.inference.pixels import Frame, check_size
from casa_perception.inference.raw_frame import RawFrame
from casa_perception.inference.tiles import chosen_zoom
from casa_perception.inference.windows import Choose, Windows
from casa_perception.settings.declaration import Settings
from casa_perception.stamps import seconds

DEFAULT_MIN_SCORE = 0.05
_GUARD_WIDTH_PX = 640


class Seen(NamedTuple):
    """What was found in one camera message."""

    stamp_s: float
    size_px: tuple[int, int]
    found: Detections
    decode_s: float = 0.0
    detect_s: float = 0.0
    frame: Frame | RawFrame | None = None
    picture: Picture | None = None
    windows: Windows | None = None
    """None where the whole frame was searched."""
    checksum: int | None = None
    """Of the message's own bytes, since not every frame is decoded."""

    @property
    def was_searched(self) -> bool:
        return self.windows is None or len(self.windows.boxes) > 0


class Detector:
    """Finds boxes in frames, one at a time: it is not safe to share between threads.

    `model` is a shipped model's name or the path of an exported one. With `tiles`, a frame is
    also seen in tiles of its own pixels. A model that was trained on tiles always uses its own.
    On a CPU it uses every core, or as many as `threads`. `ground_mm_per_px` is the node's
    setting, and only readies it for windows.
    """

    def __init__(
        self,
        model: str | Path = "leaf-spot",
        backend: BackendName = "auto",
        min_score: float = DEFAULT_MIN_SCORE,
        tiles: bool = False,
        threads: int | None = None,
        ground_mm_per_px: float | None = 0,
    ) -> None:
        if not 0 < min_score < 1:
            raise CasaError(f"The lowest score must lie between 0 and 1, not at {min_score}.")
        file = read_model(model)
        self.info = file.info
        self.min_score = min_score
        self.tile_zoom = chosen_zoom(file.info.tile_zoom, tiles)
        self.networks = open_networks(file, backend, threads)
        self.backend = self.networks.searcher
        has_windows = file.info.search_mm_per_px(ground_mm_per_px) is not None
        copies = open_copies(file, backend, MOST_COPIES) if has_windows else []
        self._crew = Crew(copies or [self.networks])

    @classmethod
    def of(cls, settings: Settings) -> "Detector":
        return cls(
            settings.model,
            settings.backend,
            settings.min_score,
            settings.tiles,
            ground_mm_per_px=settings.ground_mm_per_px,
        )

    def detect(self, image: np.ndarray, bgr: bool = False) -> Detections:
        """`image` is uint8 RGB of shape (height, width, 3), or BGR as OpenCV reads it."""
        if not isinstance(image, np.ndarray):
            raise CasaError(f"A frame must be a NumPy array, not {type(image).__name__}.")
        if image.dtype != np.uint8 or image.shape[2:] != (3,):
            raise CasaError(
                f"A frame must be uint8 (height, width, 3), not {image.dtype} {image.shape}."
            )
        check_size(image.shape[1], image.shape[0])
        return self.detect_frame(Frame(image, bgr))

    def see(self, message: Any, choose: Choose = lambda *_: None) -> Seen:
        """Decodes an Image or a CompressedImage and detects in it, or in the chosen windows."""
        opened, stamp_s = open_frame(message), seconds(message.header.stamp)
        windows = choose(stamp_s, opened.size_px)
        checksum = opened.checksum()
        if windows is not None and not windows.is_examined:
            return Seen(stamp_s, opened.size_px, no_boxes(), windows=windows, checksum=checksum)
        started_s = perf_counter()
        frame = self._ready_to_search(opened, windows)
        picture = frame.picture()
        decoded_s = perf_counter()
        if windows is not None:
            found = self._crew.search(frame, windows, self.min_score)
        else:
            assert isinstance(frame, Frame)
            found = self.detect_frame(frame)
        times_s = decoded_s - started_s, perf_counter() - decoded_s
        return Seen(stamp_s, frame.size_px, found, *times_s, frame, picture, windows, checksum)

    def _ready_to_search(
        self, opened: RawFrame | CompressedFrame, windows: Windows | None
    ) -> Frame | RawFrame:
        """A raw frame is converted a window at a time. A compressed one has no parts."""
        if isinstance(opened, RawFrame):
            return opened.whole() if windows is None else opened
        if windows is None:
            return opened.whole(self.info.finest_zoom(opened.size_px, self.tile_zoom))
        return opened.whole(max(windows.finest_zoom, _GUARD_WIDTH_PX / opened.size_px[0]))

    def detect_frame(self, frame: Frame) -> Detections:
        """Boxes are in the camera's pixels."""
        shrinkage, zoom = frame.size_px[0] / frame.pixels.shape[1], self.tile_zoom
        found = self.networks.find_boxes(
            frame.pixels, frame.bgr, self.min_score, zoom and zoom * shrinkage
        )
        return found.scaled(shrinkage)
