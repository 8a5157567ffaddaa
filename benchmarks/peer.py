"""The peer: Ultralytics in OpenVINO INT8, always in a process of its own.

Its weights are untrained, which costs the network nothing and spares it all work on boxes.
Usage: peer.py export NAME FOLDER | peer.py node MODEL | peer.py predict MODEL PHOTO
"""

import os
import sys
from pathlib import Path

os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}

import numpy as np
from python_calls import time_sizes
from ultralytics import YOLO

INPUT_PX = (384, 640)


def export(name: str, folder: Path) -> None:
    from casa_perception.simulation.training_photos import write_training_photos

    write_training_photos(folder, "leaf_spot", 8)
    os.chdir(folder)
    Path("data.yaml").write_text("train: train/images\nval: train/images\nnames: [leaf_spot]\n")
    YOLO(f"{name}.yaml").export(
        format="openvino", int8=True, imgsz=INPUT_PX, data=str(folder / "data.yaml")
    )


def node(path: str) -> None:
    import rclpy
    from sensor_msgs.msg import Image

    from casa_perception.msg import Detection, DetectionArray
    from casa_perception.ros.process import prepare_for_large_frames

    prepare_for_large_frames()
    rclpy.init()
    model, plain = YOLO(path, task="detect"), rclpy.create_node("peer")
    answers = plain.create_publisher(DetectionArray, "detections", 10)

    def on_image(image: Image) -> None:
        pixels = np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, 3)
        rows = model.predict(pixels, imgsz=INPUT_PX, verbose=False)[0].boxes.data.tolist()
        boxes = [
            Detection(x_min=r[0], y_min=r[1], x_max=r[2], y_max=r[3], score=r[4]) for r in rows
        ]
        answers.publish(DetectionArray(header=image.header, detections=boxes))

    plain.create_subscription(Image, "camera/image_raw", on_image, 1)
    rclpy.spin(plain)


if __name__ == "__main__":
    if sys.argv[1] == "export":
        export(sys.argv[2], Path(sys.argv[3]))
    elif sys.argv[1] == "node":
        node(sys.argv[2])
    else:
        model = YOLO(sys.argv[2], task="detect")
        time_sizes(lambda frame: model.predict(frame, imgsz=INPUT_PX, verbose=False), sys.argv[3])
