"""Outputs for viewers and other stacks, built only while somebody listens."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2, PointField
from std_msgs.msg import Header

from casa_perception.inference.cells import Detections
from casa_perception.inference.drawing import annotate
from casa_perception.inference.frames import decode_frame
from casa_perception.inference.resize import fitted_size, resize
from casa_perception.inference.windows import Windows
from casa_perception.pipeline import Placed
from casa_perception.ros.newest_only import NewestOnly
from casa_perception.tracking.classes import ClassRules

_POINT_FIELDS = ("x", "y", "z", "score", "class_id")
# A larger picture would crowd the commands out of the node's shared memory.
_MOST_PICTURE_BYTES, _SHRUNK_PICTURE_PX = 4_000_000, (960, 1280)


class Result(NamedTuple):
    header: Header
    world_frame: str
    image: Any
    found: Detections
    windows: Windows | None
    placed: Placed
    rules: ClassRules


def _image(result: Result) -> Image:
    sure = result.found.reaching(result.rules.thresholds)
    picture = annotate(decode_frame(result.image), sure, result.rules.names, result.windows)
    if picture.size > _MOST_PICTURE_BYTES:
        picture = resize(picture, fitted_size(picture, *_SHRUNK_PICTURE_PX))
    height, width = picture.shape[:2]
    message = Image(header=result.header, height=height, width=width, encoding="bgr8")
    message.step = 3 * width
    message.data.frombytes(picture.tobytes())
    return message


def _points(result: Result) -> PointCloud2:
    from sensor_msgs_py.point_cloud2 import create_cloud

    rows = np.c_[result.placed.points, result.found.scores, result.found.class_ids]
    fields = [
        PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
        for index, name in enumerate(_POINT_FIELDS)
    ]
    header = Header(stamp=result.header.stamp, frame_id=result.world_frame)
    return create_cloud(header, fields, rows[np.isfinite(rows[:, 0])].tolist())


def _vision(result: Result) -> Any:
    from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

    found, message = result.found, Detection2DArray(header=result.header)
    rows = found.boxes.tolist(), found.scores.tolist(), found.class_ids, result.placed.track_ids
    for (x_min, y_min, x_max, y_max), score, class_id, track_id in zip(*rows, strict=True):
        guess = ObjectHypothesisWithPose()
        guess.hypothesis.class_id, guess.hypothesis.score = result.rules.names[class_id], score
        detection = Detection2D(header=result.header, results=[guess], id=str(track_id or ""))
        box = detection.bbox
        box.center.position.x, box.center.position.y = (x_min + x_max) / 2, (y_min + y_max) / 2
        box.size_x, box.size_y = x_max - x_min, y_max - y_min
        message.detections.append(detection)
    return message


class OptionalOutputs:
    """They are built on a thread of their own, so that a viewer never delays a detection."""

    def __init__(self, node: Node) -> None:
        self._logger = node.get_logger()
        self._results: NewestOnly[Result] = NewestOnly("viewers", self._publish)
        self._outputs: list[tuple[Any, Callable[[Result], Any]]] = []
        for topic, package, kind, build in (
            ("detections/image", "sensor_msgs", Image, _image),
            ("detections/points", "sensor_msgs_py", PointCloud2, _points),
            ("detections/vision", "vision_msgs", None, _vision),
        ):
            if find_spec(package) is None:
                node.get_logger().info(f"{topic} is off, because {package} is not installed.")
                continue
            if kind is None:
                from vision_msgs.msg import Detection2DArray

                kind = Detection2DArray
            self._outputs.append((node.create_publisher(kind, topic, 1), build))

    def offer(self, camera: int, result: Result) -> None:
        if any(publisher.get_subscription_count() for publisher, _ in self._outputs):
            self._results.put(camera, result)

    def _publish(self, _camera: int, result: Result) -> None:
        for publisher, build in self._outputs:
            if not publisher.get_subscription_count():
                continue
            try:
                publisher.publish(build(result))
            except Exception as error:  # No viewer is worth a flight.
                cause = f"Cannot publish {publisher.topic_name}: {error!r}"
                self._logger.error(cause, throttle_duration_sec=10)

    def close(self) -> None:
        self._results.close()
