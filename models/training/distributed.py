"""The processes that `torchrun` starts. With one process, every call here does the plain thing."""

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
    return dist.get_rank() if _joined() else 0


def world_size() -> int:
    return dist.get_world_size() if _joined() else 1


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Join the other ranks, if torchrun started any: by NCCL on GPUs, and by gloo on CPUs."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or _joined():
        yield
        return
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        dist.destroy_process_group()


def sum_over_ranks(tensor: Tensor) -> Tensor:
    if world_size() > 1:
        dist.all_reduce(tensor)
    return tensor


def max_over_ranks(value: int, device: torch.device) -> int:
    if world_size() == 1:
        return value
    # By way of the CPU where it can, so as not to wait for the device.
    tensor = torch.tensor(value, device="cpu" if "gloo" in dist.get_backend_config() else device)
    dist.all_reduce(tensor, dist.ReduceOp.MAX)
    return int(tensor)


def gather(value: T) -> list[T]:
    """Every rank's value, on every rank."""
    values: list[Any] = [value] * world_size()
    if world_size() > 1:
        dist.all_gather_object(values, value)
    return values


def on_first_rank(work: Callable[[], T]) -> T:
    """Do something once, and give all ranks its result. If it fails, they all stop."""
    outcome: Any = None
    if rank() == 0:
        try:
            outcome = work()
        except (OthelloError, OSError):
            gather(OthelloError())
            raise
    outcome = gather(outcome)[0]
    if isinstance(outcome, OthelloError):
        raise SystemExit(1)  # the first rank gives the message
    return outcome


def _joined() -> bool:
    return dist.is_available() and dist.is_initialized()
