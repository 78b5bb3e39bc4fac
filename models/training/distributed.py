"""Communication between the processes, or ranks, that `torchrun` starts.

Every function here also works with a single process, and then communicates nothing.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from othello.support.errors import OthelloError

T = TypeVar("T")


def rank() -> int:
    """The index of this process, from 0."""
    return dist.get_rank() if _joined() else 0


def world_size() -> int:
    """The number of processes."""
    return dist.get_world_size() if _joined() else 1


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Join the other ranks, if torchrun started any: by NCCL on GPUs, and by gloo on CPUs."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    n_processes = int(os.environ.get("WORLD_SIZE", 1))
    if n_processes == 1 or _joined():
        yield
        return
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend)
    try:
        yield
    finally:
        dist.destroy_process_group()


def sum_over_ranks(tensor: Tensor) -> Tensor:
    """Replace the tensor, in place, by the sum of every rank's tensor, and return it."""
    if world_size() > 1:
        dist.all_reduce(tensor)
    return tensor


def max_over_ranks(value: int, device: torch.device) -> int:
    """The greatest of every rank's value."""
    if world_size() == 1:
        return value
    # Communicate on the CPU if the backend can, so as not to wait for the device.
    can_use_cpu = "gloo" in dist.get_backend_config()
    tensor = torch.tensor(value, device="cpu" if can_use_cpu else device)
    dist.all_reduce(tensor, dist.ReduceOp.MAX)
    return int(tensor)


def gather(value: T) -> list[T]:
    """Give each rank a list of every rank's value, in the order of the ranks."""
    values: list[Any] = [value] * world_size()
    if world_size() > 1:
        dist.all_gather_object(values, value)
    return values


def on_first_rank(work: Callable[[], T]) -> T:
    """Call `work` on rank 0 only, and return its result on every rank. If it fails, all stop."""
    outcome: Any = None
    if rank() == 0:
        try:
            outcome = work()
        except (OthelloError, OSError):
            gather(OthelloError())  # tells the other ranks, which are waiting below
            raise
    outcome = gather(outcome)[0]
    if isinstance(outcome, OthelloError):
        raise SystemExit(1)  # rank 0 prints the message
    return outcome


def _joined() -> bool:
    return dist.is_available() and dist.is_initialized()
