"""This process's place among those that torchrun started. Alone, it is the first of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import distributed

_PATIENCE = timedelta(hours=2)  # The others wait while the leader validates.


@dataclass(frozen=True)
class Process:
    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader saves, scores and exports."""
        return self.rank == 0

    def from_leader(self, content: bytes) -> bytes:
        """The leader's `content`, so that machines need not share a disk."""
        if self.count == 1:
            return content
        box = [content]
        distributed.broadcast_object_list(box)
        return box[0]


@contextmanager
def joined() -> Iterator[Process]:
    on_gpu = torch.cuda.is_available()
    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if on_gpu else "cpu")
    if not distributed.is_torchelastic_launched():
        yield Process(device)
        return
    if on_gpu:
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if on_gpu else "gloo", timeout=_PATIENCE)
    try:
        yield Process(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
