"""Handing frames to the detector's thread, so that a slow detector never builds a queue."""

import threading
from collections.abc import Callable
from typing import Any


class NewestFrames:
    """Holds one frame per camera. Cameras take turns."""

    def __init__(self, process: Callable[[int, Any], None]) -> None:
        self._process = process
        self._waiting: dict[int, Any] = {}
        self._changed = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._work, name="detector", daemon=True)
        self._thread.start()

    def put(self, camera: int, image: Any) -> bool:
        """True if it replaced a frame that was still waiting."""
        with self._changed:
            replaced = camera in self._waiting
            self._waiting[camera] = image
            self._changed.notify()
        return replaced

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join(timeout=2)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if self._closed:
                    return
                camera = next(iter(self._waiting))
                image = self._waiting.pop(camera)
            self._process(camera, image)
