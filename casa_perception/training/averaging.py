"""The mean of checkpoints that were fine-tuned from one another, which often beats each of them.

python -m casa_perception.training.averaging OUT CHECKPOINT CHECKPOINT ...
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import torch

from casa_perception.errors import CasaError
from casa_perception.training.checkpoint import load_network, save_model


def write_average(out: Path, checkpoints: Sequence[Path]) -> None:
    """It keeps the last one's recipe and roles."""
    infos, networks = zip(*map(load_network, checkpoints), strict=True)
    if len({(info.architecture, info.class_names) for info in infos}) > 1:
        raise CasaError("Only checkpoints with the same network and classes can be averaged.")
    states = [network.state_dict() for network in networks]
    for name, tensor in states[-1].items():
        if tensor.is_floating_point():
            tensor.copy_(torch.stack([state[name] for state in states]).mean(0))
    save_model(out, infos[-1], networks[-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("checkpoints", type=Path, nargs="+")
    given = parser.parse_args()
    write_average(given.out, given.checkpoints)
