"""Building a TensorRT engine."""

import logging
from pathlib import Path

import tensorrt as trt

from casa_perception.errors import CasaError
from casa_perception.inference.compiled_cache import engine_path

LOGGER = trt.Logger(trt.Logger.WARNING)
# TensorRT 11 has no such flag and takes every type from the graph. FP16 stays off before it
# too: the layers left in float are few, and are the ones that need the precision.
_FLAG_NAMES = [name for name in ("INT8",) if hasattr(trt.BuilderFlag, name)]


def build_engine(graph: bytes) -> bytes:
    logging.getLogger(__name__).warning(
        "Building the TensorRT engine. On a Jetson it takes minutes."
    )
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


def cache_path(graph: bytes, gpu_name: str) -> Path:
    return engine_path(graph, trt.__version__, gpu_name, _FLAG_NAMES)
