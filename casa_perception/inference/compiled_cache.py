"""What a back end compiled from a graph, kept between flights."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path

from casa_perception.errors import CasaError
from casa_perception.files import cache_folder, replacing

_DIGEST_BYTES = hashlib.sha256().digest_size

_log = logging.getLogger(__name__)


def engine_path(graph: bytes, *circumstances: object) -> Path:
    """`circumstances` are all else that the result depends on, such as hardware and versions."""
    key = hashlib.sha256(graph + repr(circumstances).encode())
    return cache_folder() / f"{key.hexdigest()[:32]}.engine"


def _digest(path: Path, engine: bytes) -> bytes:
    """It covers the name too, so an engine copied over another's file is not trusted."""
    return hashlib.sha256(path.name.encode() + engine).digest()


def read_engine(path: Path) -> bytes | None:
    """The cached engine, or None when there is none that is whole."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    digest, engine = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    return engine if digest == _digest(path, engine) else None


def write_engine(path: Path, engine: bytes) -> None:
    try:
        with replacing(path) as scratch:
            scratch.write_bytes(_digest(path, engine) + engine)
    except OSError as error:
        _log.warning("The model will be compiled again next time: %s", error)


def load_or_build(path: Path, load: Callable[[bytes], None], build: Callable[[], bytes]) -> None:
    """`load` raises for an engine that is unfit, and such a one is never kept."""
    if cached := read_engine(path):
        try:
            load(cached)
            return
        except CasaError as error:
            _log.warning("The cached engine is unusable: %s", error)
    engine = build()
    load(engine)
    write_engine(path, engine)
