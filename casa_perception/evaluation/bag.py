"""Reading a ROS 2 bag as a stream of events, with no ROS installed."""

import struct
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import apsw
from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.rosbag2 import ReaderError
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from casa_perception.errors import CasaError
from casa_perception.evaluation import mcap_repair
from casa_perception.evaluation.bag_topics import assign_roles
from casa_perception.evaluation.events import Event

_DAMAGE = (AnyReaderError, ReaderError, apsw.Error, struct.error)
_DETECTIONS = "casa_perception/msg/DetectionArray"


class Bag:
    def __init__(self, reader: AnyReader, cameras: Sequence[str], chosen: Sequence[str], was_cut: bool) -> None:
        self._reader = reader
        types = {c.topic: c.msgtype for c in reader.connections}
        self.roles = assign_roles(types, cameras, chosen)
        self.was_cut = was_cut
        self.unreadable_messages = 0
        self.seconds = reader.duration * 1e-9
        image = next(topic for topic, role in self.roles.items() if role == ("image", 0))
        self.frame_rate_hz = reader.topics[image].msgcount / max(self.seconds, 1e-3)

    def finish_times_s(self) -> dict[int, float]:
        """When the flight's own node answered each frame, by stamp. Empty if that was not recorded."""
        recorded = [c for c in self._reader.connections if c.msgtype == _DETECTIONS]
        times_s = {}
        for _, time_ns, data in self._messages(recorded):
            sec, nanosec = struct.unpack_from("<iI" if data[1] else ">iI", data, 4)  # The header's stamp.
            times_s[sec * 10**9 + nanosec] = time_ns * 1e-9
        return times_s

    def _messages(self, connections: list) -> Iterator[tuple]:  # type: ignore[type-arg]
        try:
            if connections:  # No connections would mean all of them.
                yield from self._reader.messages(connections)
        except _DAMAGE:
            self.was_cut = True

    def events(self) -> Iterator[Event]:
        wanted = [c for c in self._reader.connections if c.topic in self.roles]
        for connection, time_ns, data in self._messages(wanted):
            try:
                message = self._reader.deserialize(data, connection.msgtype)
            except (SerdeError, AssertionError, ValueError, struct.error):
                self.unreadable_messages += 1
                continue
            yield Event(time_ns * 1e-9, *self.roles[connection.topic], message)


@contextmanager
def open_bag(path: Path, cameras: Sequence[str], chosen: Sequence[str] = ()) -> Iterator[Bag]:
    """A bag's folder, with or without its metadata.yaml, or one of its files."""
    if not path.exists():
        raise CasaError(f"{path} does not exist.")
    files = sorted(f for f in (path.iterdir() if path.is_dir() else [path]) if f.suffix in (".mcap", ".db3"))
    cut = [file for file in files if file.suffix == ".mcap" and mcap_repair.is_cut(file)]
    with ExitStack() as stack:
        for file in cut:
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), file.name)
            files.remove(file)
            files += [copy] if mcap_repair.copy_whole_records(file, copy) else []
        metadata = path / "metadata.yaml"
        sources = [path] if metadata.is_file() and metadata.stat().st_size and not cut else files
        if not sources:
            raise CasaError(f"{path} is not a ROS 2 bag: it has no readable .mcap or .db3 file.")
        try:
            # Only Humble's SQLite bags lack their own message definitions.
            reader = stack.enter_context(AnyReader(sources, default_typestore=get_typestore(Stores.ROS2_HUMBLE)))
        except _DAMAGE as error:
            raise CasaError(f"Cannot read the bag {path}: {error}") from error
        yield Bag(reader, cameras, chosen, was_cut=bool(cut))
