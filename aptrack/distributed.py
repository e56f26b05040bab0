"""Working as one of the processes that torchrun started, or alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import distributed

PATIENCE = timedelta(hours=24)  # shards of a benchmark can end hours apart


@dataclass(frozen=True)
class Process:
    rank: int
    world: int
    local_rank: int
    device: torch.device

    def wait_for_all(self) -> None:
        if self.world > 1:
            distributed.barrier()


@contextmanager
def join_processes(device: torch.device) -> Iterator[Process]:
    """Under torchrun, plain `cuda` means this process's own GPU."""
    rank, local_rank = int(os.environ.get("RANK", 0)), int(os.environ.get("LOCAL_RANK", 0))
    world = int(os.environ.get("WORLD_SIZE", 1))
    if world == 1:
        yield Process(0, 1, 0, device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", local_rank if device.index is None else device.index)
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
    try:
        yield Process(rank, world, local_rank, device)
    finally:
        distributed.destroy_process_group()
