"""Which back end runs a model here, and why not, when the GPU cannot."""

import logging
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from casa_perception.errors import CasaError, unknown_name
from casa_perception.inference.backend import Backend, core_count
from casa_perception.inference.model_file import ModelFile
from casa_perception.inference.networks import Networks
from casa_perception.inference.reference import Reference

if TYPE_CHECKING:
    from casa_perception.inference.tensorrt_backend import TensorRtBackend

BackendName = Literal["auto", "tensorrt", "openvino"]
# The release file is there even when the GPU's driver has not loaded, or a container hides it.
_JETSON_FILES = ("/etc/nv_tegra_release", "/dev/nvhost-gpu", "/dev/nvgpu")
_DESKTOP_GPU_FILE = "/dev/nvidiactl"


def _is_jetson() -> bool:
    return any(Path(file).exists() for file in _JETSON_FILES)


def _remedy(error: ImportError) -> str:
    if "libnvdla_compiler" in str(error):
        return "Run: sudo apt install nvidia-l4t-dla-compiler"
    if (error.name or "").partition(".")[0] == "cuda":
        return "Install the release of cuda-python that matches CUDA, as docs/jetson.md shows."
    if _is_jetson():
        return (
            "It needs `sudo apt install nvidia-jetpack`, and a virtual environment that was made "
            "with --system-site-packages."
        )
    return "In the checkout, run: pip install '.[tensorrt]'"


def open_tensorrt(graph: bytes, reference: Reference) -> "TensorRtBackend":
    try:
        from casa_perception.inference.tensorrt_backend import TensorRtBackend
    except ImportError as error:
        raise CasaError(f"TensorRT cannot run here: {error}. {_remedy(error)}") from error
    return TensorRtBackend(graph, reference)


def _should_use_tensorrt() -> bool:
    """Once this says yes, a failure is an error: an aircraft must not fly on its CPU unawares."""
    if _is_jetson():
        return True
    if not Path(_DESKTOP_GPU_FILE).exists():
        return False
    if find_spec("tensorrt") is None:
        logging.getLogger(__name__).warning("TensorRT is not installed, so the GPU stays unused.")
        return False
    return True


def _is_for_gpu(name: BackendName) -> bool:
    return name == "tensorrt" or (name == "auto" and _should_use_tensorrt())


def _open_backend(
    graph: bytes, reference: Reference, name: BackendName, threads: int | None
) -> Backend:
    if name not in get_args(BackendName):
        raise unknown_name("back end", name, get_args(BackendName))
    if _is_for_gpu(name):
        return open_tensorrt(graph, reference)
    from casa_perception.inference.openvino_backend import OpenVinoBackend

    return OpenVinoBackend(graph, reference, threads)


def open_networks(model: ModelFile, name: BackendName, threads: int | None = None) -> Networks:
    searcher = _open_backend(model.graph, model.info.reference, name, threads)
    if model.namer is None:
        return Networks(searcher)
    return Networks(
        searcher, _open_backend(model.namer.graph, model.namer.reference, name, threads)
    )


def open_copies(model: ModelFile, name: BackendName, most: int) -> list[Networks]:
    """Copies that share out the CPU's cores. There are none for a GPU or a single core."""
    cores = core_count()
    count = min(cores, most)
    if count < 2 or _is_for_gpu(name):
        return []
    return [open_networks(model, "openvino", cores // count) for _ in range(count)]
