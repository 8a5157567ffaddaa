"""A frame on which a broken back end shows, made without any photo.

On an ordinary frame a model may detect nothing, and its attention moves the output less than
rounding does. So a rendered frame is changed by gradient descent until both stand out.
"""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from casa_perception.inference.cells import STRIDES_PX, cell_grid
from casa_perception.network.dasa import RowAttention
from casa_perception.network.namer import Namer
from casa_perception.network.network import CasaYolo, FlightGraph
from casa_perception.simulation.training_photos import render_photo

_COLUMNS, _ROWS = 3, 2
DETECTION_COUNT = _COLUMNS * _ROWS
_WANTED_LOGIT = 3.0
_ATTENTION_WEIGHT = 3.0
_STEP_COUNT, _STEP_GREY_LEVELS = 60, 6.0
_PIECES_A_SIDE = 6
_GRAIN_PX = 2  # Finer changes would not survive JPEG.


class _Int8Clipping(TorchFunctionMode):
    """For one pass, since a frame that works by overdriving a layer does nothing in INT8."""

    def __init__(self, reaches: Sequence[float]) -> None:
        super().__init__()
        self._reaches = iter(reaches)

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        if function is functional.conv2d:
            reach = next(self._reaches)
            arguments = arguments[0].clamp(-reach, reach), *arguments[1:]
        return function(*arguments, **(options or {}))


def reference_frame(
    network: CasaYolo, height_px: int, width_px: int, reaches: Sequence[float]
) -> np.ndarray:
    """RGB. `reaches` are where the INT8 graph clips the convolutions' inputs."""
    graph = FlightGraph(network).eval()
    effects = {part: 0.0 for part in network.modules() if isinstance(part, RowAttention)}
    rendered = cv2.resize(render_photo(np.random.default_rng(2))[0], (width_px, height_px))
    change = torch.zeros(1, 3, height_px // _GRAIN_PX, width_px // _GRAIN_PX, requires_grad=True)

    def frames() -> Tensor:
        enlarged = functional.interpolate(change, (height_px, width_px), mode="bilinear")
        return (torch.from_numpy(rendered) + enlarged.permute(0, 2, 3, 1)).clamp(0, 255)

    def run() -> Tensor:
        with _Int8Clipping(reaches):
            return graph(frames())[0]

    def run_without(attention: RowAttention) -> Tensor:
        with attention.project.register_forward_pre_hook(lambda _, inputs: inputs[0] * 0):
            return run()

    optimiser = torch.optim.Adam([change], _STEP_GREY_LEVELS)
    for _ in range(_STEP_COUNT):
        cells = run()
        x_px, y_px, stride_px = torch.tensor(cell_grid(height_px, width_px)[-len(cells) :]).T
        patch = x_px * _COLUMNS // width_px * _ROWS + y_px * _ROWS // height_px
        best_logits = torch.stack([cells[patch == index, 4].max() for index in patch.unique()])
        loss = (_WANTED_LOGIT - best_logits).relu().mean()
        if effects:
            faintest = min(effects, key=effects.__getitem__)
            moved = cells - run_without(faintest)
            effect = moved[stride_px == STRIDES_PX[-1], :4].abs().mean()
            effects[faintest] = effect.item()
            loss = loss - _ATTENTION_WEIGHT * (effect + 1e-6).log()
        (change.grad,) = torch.autograd.grad(loss, change)
        optimiser.step()
    return frames()[0].detach().round().byte().numpy()


@torch.no_grad()
def reference_look(namer: Namer, look_px: int) -> np.ndarray:
    """RGB. Of some pieces of a rendered frame, the one that the namer takes most for an object."""
    rendered = render_photo(np.random.default_rng(2))[0]
    rendered = cv2.resize(rendered, (_PIECES_A_SIDE * look_px,) * 2)
    rows = np.split(rendered, _PIECES_A_SIDE)
    looks = np.stack([piece for row in rows for piece in np.split(row, _PIECES_A_SIDE, axis=1)])
    return np.asarray(looks[int(namer(torch.from_numpy(looks)).amax((1, 2)).argmax())])
