"""INT8 on an NVIDIA GPU: upload, network and download replayed as one CUDA graph."""

import numpy as np
import tensorrt as trt

from casa_perception.errors import CasaError
from casa_perception.inference.backend import check_reference
from casa_perception.inference.compiled_cache import load_or_build
from casa_perception.inference.cuda import Gpu
from casa_perception.inference.model_file import INPUT_NAME, OUTPUT_NAME
from casa_perception.inference.reference import Reference
from casa_perception.inference.tensorrt_engine import build_engine, cache_path, start
from casa_perception.inference.tensorrt_layers import LayerCounts, count_layers


class TensorRtBackend:
    def __init__(self, graph: bytes, reference: Reference) -> None:
        self._gpu = Gpu()
        self._runtime = start(trt.Runtime)
        self.description = f"TensorRT {trt.__version__} INT8 on {self._gpu.identity}"
        self.engine_path = cache_path(graph, self._gpu.identity)
        load_or_build(
            self.engine_path,
            lambda engine: self._load(engine, reference),
            lambda: build_engine(graph),
        )

    def _load(self, engine: bytes, reference: Reference) -> None:
        gpu = self._gpu
        self._engine = self._runtime.deserialize_cuda_engine(engine)
        context = None if self._engine is None else self._engine.create_execution_context()
        if context is None:
            raise CasaError("TensorRT could not load the engine. Its own log above has the cause.")
        frames, frames_address = gpu.allocate(tuple(context.get_tensor_shape(INPUT_NAME)), np.uint8)
        cells, cells_address = gpu.allocate(
            tuple(context.get_tensor_shape(OUTPUT_NAME)), np.float32
        )
        for name, address in ((INPUT_NAME, frames_address), (OUTPUT_NAME, cells_address)):
            if not context.set_tensor_address(name, address):
                raise CasaError(f"TensorRT refused the buffer for '{name}'.")

        def enqueue() -> None:
            gpu.upload(frames, frames_address)
            if not context.execute_async_v3(int(gpu.stream)):
                raise CasaError("TensorRT could not run the engine.")
            gpu.download(cells, cells_address)

        # The graph points into the context's memory, so the context must outlive it.
        self._context, self._graph = context, gpu.capture(enqueue)
        self.canvas: np.ndarray = frames[0]
        self._cells: np.ndarray = cells[0]
        check_reference(self, reference)

    def run(self) -> np.ndarray:
        self._gpu.replay(self._graph)
        return self._cells

    def layer_counts(self) -> LayerCounts:
        inspector = self._engine.create_engine_inspector()
        return count_layers(inspector.get_engine_information(trt.LayerInformationFormat.JSON))
