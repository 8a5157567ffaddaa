"""Bag files that are compressed, or that lost their end to a power cut."""

import struct
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import apsw
from mcap.exceptions import McapError
from mcap.records import Channel, Message, Schema
from mcap.stream_reader import StreamReader
from mcap.writer import CompressionType, Writer
from zstandard import ZstdDecompressor, ZstdError

_MAGIC = b"\x89MCAP0\r\n"
_SQLITE_SIZES = struct.Struct(">16xH10xI")


def unpack(source: Path, copy: Path) -> None:
    """As much of a .zstd file as is whole. `is_cut` then tells whether that was all."""
    with source.open("rb") as reading, copy.open("wb") as writing, suppress(ZstdError):
        ZstdDecompressor().copy_stream(reading, writing)


def is_cut(path: Path) -> bool:
    size = path.stat().st_size
    with path.open("rb") as file:
        if path.suffix == ".db3":
            page_bytes, pages = _SQLITE_SIZES.unpack(
                file.read(_SQLITE_SIZES.size).ljust(_SQLITE_SIZES.size, b"\xff")
            )
            return bool(size < pages * (65536 if page_bytes == 1 else page_bytes))
        file.seek(max(size - len(_MAGIC), 0))
        return file.read() != _MAGIC


def _copy_mcap(source: Path, copy: Path) -> bool:
    schema_ids, channel_ids, has_messages = {0: 0}, {}, False
    with source.open("rb") as reading, copy.open("wb") as writing:
        writer = Writer(writing, compression=CompressionType.NONE)
        writer.start(profile="ros2")
        # A cut may fall in any record or chunk, and each has its own way to fail.
        with suppress(McapError, struct.error, ValueError, KeyError, RuntimeError, ZstdError):
            for record in StreamReader(reading).records:
                if isinstance(record, Schema) and record.id not in schema_ids:
                    described = record.name, record.encoding, record.data
                    schema_ids[record.id] = writer.register_schema(*described)
                elif isinstance(record, Channel) and record.id not in channel_ids:
                    channel_ids[record.id] = writer.register_channel(
                        record.topic,
                        record.message_encoding,
                        schema_ids[record.schema_id],
                        record.metadata,
                    )
                elif isinstance(record, Message):
                    channel_id, has_messages = channel_ids[record.channel_id], True
                    writer.add_message(
                        channel_id, record.log_time, record.data, record.publish_time
                    )
        writer.finish()
    return has_messages


def _rows_before_the_cut(reading: apsw.Connection, table: str) -> Iterator[tuple[Any, ...]]:
    try:
        yield from reading.execute(f"SELECT * FROM {table}")
    except apsw.IOError as error:
        # Older versions of SQLite call a cut file corrupt instead.
        if getattr(error, "extendedresult", None) != apsw.SQLITE_IOERR_SHORT_READ:
            raise


def _copy_sqlite(source: Path, copy: Path) -> bool:
    with (
        closing(apsw.Connection(str(source), apsw.SQLITE_OPEN_READONLY)) as reading,
        closing(apsw.Connection(str(copy))) as writing,
        writing,
    ):
        with suppress(apsw.CorruptError, apsw.NotADBError):
            # It also accepts a file that is too short.
            reading.execute("PRAGMA writable_schema = ON")
            tables = "SELECT name, sql FROM sqlite_master WHERE type = 'table'"
            definitions = {row[0]: str(row[1]) for row in reading.execute(tables)}
            for name in ("schema", "topics", "message_definitions", "messages"):
                if name in definitions:
                    writing.execute(definitions[name])
                    for row in _rows_before_the_cut(reading, name):
                        writing.execute(
                            f"INSERT INTO {name} VALUES ({','.join('?' * len(row))})", row
                        )
        if found := writing.table_exists("main", "messages"):
            writing.execute("CREATE INDEX timestamp_idx ON messages (timestamp)")
    return found


def copy_what_is_whole(source: Path, copy: Path) -> bool:
    """Write the messages before the cut as a valid file. False if there are none."""
    return _copy_sqlite(source, copy) if source.suffix == ".db3" else _copy_mcap(source, copy)
