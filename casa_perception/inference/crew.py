"""Several copies of a network that search a frame's windows side by side."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from casa_perception.inference.cells import Detections
from casa_perception.inference.networks import Networks
from casa_perception.inference.pixels import Frame
from casa_perception.inference.raw_frame import RawFrame
from casa_perception.inference.windows import Windows, merge_windows

MOST_COPIES = 4


class Crew:
    """So small a network gains little from a second core, and a second copy gains nearly all."""

    def __init__(self, copies: Sequence[Networks]) -> None:
        self._copies = copies
        self._others = ThreadPoolExecutor(MOST_COPIES, "windows")

    def search(self, frame: Frame | RawFrame, windows: Windows, min_score: float) -> Detections:
        boxes, zoomed_px = windows.boxes.tolist(), windows.zoomed_px.tolist()
        found: dict[int, Detections] = {}
        waiting = iter(range(len(boxes)))

        def work(networks: Networks) -> None:
            for index in waiting:
                left, top, right, bottom = box = boxes[index]
                size_px, part = (right - left, bottom - top), frame.part(box)
                found[index] = networks.boxes_in(
                    part.pixels, part.bgr, size_px, tuple(zoomed_px[index]), min_score
                )

        shifts = [self._others.submit(work, each) for each in self._copies[1 : len(boxes)]]
        try:
            work(self._copies[0])
        finally:  # No copy may still be at work when the next frame comes.
            failures = [shift.exception() for shift in shifts]
        for failure in filter(None, failures):
            raise failure
        return merge_windows(frame.size_px, windows.boxes, [found[i] for i in range(len(boxes))])
