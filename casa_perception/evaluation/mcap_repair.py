"""MCAP files that lost their end to a power cut."""

import struct
from pathlib import Path

_MAGIC = b"\x89MCAP0\r\n"
_RECORD_HEAD = struct.Struct("<BQ")
_HEADER, _FOOTER, _DATA_END = 0x01, 0x02, 0x0F
_ENDING = _RECORD_HEAD.pack(_DATA_END, 4) + bytes(4) + _RECORD_HEAD.pack(_FOOTER, 20) + bytes(20) + _MAGIC


def is_cut(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(_MAGIC), 0))
        return file.read() != _MAGIC


def copy_whole_records(source: Path, copy: Path) -> bool:
    """Write the records that are whole as a valid file without an index. False if there are none."""
    size, records = source.stat().st_size, 0
    with source.open("rb") as reading, copy.open("wb") as writing:
        if reading.read(len(_MAGIC)) != _MAGIC:
            return False
        writing.write(_MAGIC)
        while len(head := reading.read(_RECORD_HEAD.size)) == _RECORD_HEAD.size:
            opcode, length = _RECORD_HEAD.unpack(head)
            if not _HEADER <= opcode < _DATA_END or length > size - reading.tell():
                break
            writing.write(head + reading.read(length))
            records += 1
        writing.write(_ENDING)
    return records > 1
