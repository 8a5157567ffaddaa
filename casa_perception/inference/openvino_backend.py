"""INT8 on a CPU, through OpenVINO."""

import sys

import numpy as np

from casa_perception.errors import CasaError

# OpenVINO imports its model converter if it can, and that import sends usage statistics.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]

import openvino  # noqa: E402


class OpenVinoBackend:
    def __init__(self, graph: bytes) -> None:
        core = openvino.Core()
        options = {
            "PERFORMANCE_HINT": "LATENCY",
            # Newer CPUs would otherwise run the float layers in bfloat16, which blurs the boxes.
            "INFERENCE_PRECISION_HINT": "f32",
        }
        try:
            compiled = core.compile_model(core.read_model(graph), "CPU", options)
        except RuntimeError as error:
            raise CasaError(f"OpenVINO cannot load the model: {error}") from error
        self._request = compiled.create_infer_request()
        self.canvas: np.ndarray = self._request.get_input_tensor().data[0]
        self.description = (
            f"OpenVINO INT8 on {core.get_property('CPU', 'FULL_DEVICE_NAME').strip()}"
        )

    def run(self) -> np.ndarray:
        return self._request.infer(share_outputs=True)[0][0]
