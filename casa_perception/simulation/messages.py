"""ROS messages built without ROS, with every field that is not given at zero."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_typestore

from casa_perception.stamps import stamp_fields

TYPES = get_typestore(Stores.ROS2_JAZZY)


def _zero(kind: Nodetype, detail: Any) -> Any:
    if kind == Nodetype.NAME:
        return build(detail)
    if kind == Nodetype.BASE:
        return "" if detail[0] == "string" else 0
    return np.zeros(detail[1] if kind == Nodetype.ARRAY else 0)


@cache
def _fields(type_name: str) -> dict[str, tuple[Any, Any]]:
    return {name: (field[1], _zero(*field)) for name, field in TYPES.fielddefs[type_name][1]}


def build(type_name: str, **given: Any) -> Any:
    """A dict stands for a nested message."""
    values = {}
    for name, (detail, zero) in _fields(type_name).items():
        value = given.get(name, zero)
        values[name] = build(detail, **value) if isinstance(value, dict) else value
    return TYPES.types[type_name](**values)


def header(time_s: float, frame_id: str) -> dict[str, Any]:
    return {"stamp": stamp_fields(time_s), "frame_id": frame_id}


def xyz(values: Iterable[float]) -> dict[str, float]:
    return dict(zip("xyzw", map(float, values), strict=False))


def serialise(message: Any) -> bytes:
    return bytes(TYPES.serialize_cdr(message, message.__msgtype__))
