"""Building a TensorRT engine, and keeping it between flights."""

import hashlib
import logging
from pathlib import Path

import tensorrt as trt

from casa_perception.errors import CasaError
from casa_perception.files import cache_folder, replacing

LOGGER = trt.Logger(trt.Logger.WARNING)
# TensorRT 11 has no such flag and takes every type from the graph. FP16 stays off before it
# too: the layers left in float are few, and are the ones that need the precision.
_FLAG_NAMES = [name for name in ("INT8",) if hasattr(trt.BuilderFlag, name)]
_DIGEST_BYTES = hashlib.sha256().digest_size


def build_engine(graph: bytes) -> bytes:
    builder = trt.Builder(LOGGER)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, LOGGER)
    if not parser.parse(graph):
        causes = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
        raise CasaError(f"TensorRT cannot parse the model: {causes}")
    config = builder.create_builder_config()
    # So that an inspector can say which layers are INT8.
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    for name in _FLAG_NAMES:
        config.set_flag(getattr(trt.BuilderFlag, name))
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise CasaError("TensorRT could not build an engine. Its own log above has the cause.")
    return bytes(memoryview(engine))


def engine_path(graph: bytes, gpu_name: str) -> Path:
    key = hashlib.sha256(graph + repr((trt.__version__, gpu_name, _FLAG_NAMES)).encode())
    return cache_folder() / f"{key.hexdigest()[:32]}.engine"


def _digest(path: Path, engine: bytes) -> bytes:
    """It covers the name too, so an engine copied over another's file is not trusted."""
    return hashlib.sha256(path.name.encode() + engine).digest()


def read_engine(path: Path) -> bytes | None:
    """The cached engine, or None when there is none that is whole."""
    content = path.read_bytes() if path.is_file() else b""
    digest, engine = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    return engine if digest == _digest(path, engine) else None


def write_engine(path: Path, engine: bytes) -> None:
    try:
        with replacing(path) as scratch:
            scratch.write_bytes(_digest(path, engine) + engine)
    except OSError as error:
        logging.getLogger(__name__).warning("The engine will be built again next time: %s", error)
