"""The pipeline's results as our messages."""

from collections.abc import Sequence

from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point
from rclpy.qos import QoSProfile
from std_msgs.msg import Header

from casa_perception.inference.cells import Detections
from casa_perception.msg import Detection, DetectionArray, NozzlePulse, SprayCommand
from casa_perception.pipeline import Placed
from casa_perception.spraying.schedule import Command
from casa_perception.stamps import stamp_fields

COMMAND_QOS = QoSProfile(depth=1)  # Reliable and volatile.


def time_message(time_s: float) -> Time:
    return Time(**stamp_fields(time_s))


def detection_array(
    header: Header, found: Detections, placed: Placed, names: Sequence[str]
) -> DetectionArray:
    columns = found.class_ids, found.scores, found.boxes, placed.track_ids, placed.points
    detections = [
        Detection(
            class_name=names[class_id],
            score=score,
            x_min=box[0],
            y_min=box[1],
            x_max=box[2],
            y_max=box[3],
            track_id=track_id,
            position=Point(x=x, y=y, z=z),
        )
        for class_id, score, box, track_id, (x, y, z) in zip(
            *(c.tolist() for c in columns), strict=True
        )
    ]
    return DetectionArray(header=header, detections=detections)


def spray_command(command: Command, simulated: bool) -> SprayCommand:
    pulses = [
        NozzlePulse(
            nozzle=pulse.nozzle,
            start=time_message(pulse.start_s),
            end=time_message(pulse.end_s),
            duty=pulse.duty,
            rate_l_ha=pulse.rate_l_ha,
        )
        for pulse in command.pulses
    ]
    return SprayCommand(
        header=Header(stamp=time_message(command.stamp_s)),
        valid_until=time_message(command.valid_until_s),
        pulses=pulses,
        hold_reason=str(command.hold or ""),
        simulated=simulated,
    )
