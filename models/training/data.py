"""What a `Trainer` reads, and how it gets to the device."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from othello.data.sampler import Sampler
from othello.support.errors import require

T = TypeVar("T")


class BatchSource(Protocol):
    """An endless stream of examples, in which a position always gives the same example.

    A step's batch is then a range of positions, whatever was read before and by whom.
    """

    def __len__(self) -> int:
        """The number of examples in an epoch."""

    def batch(self, positions: np.ndarray) -> Sequence[np.ndarray | Tensor]: ...


class ShuffledTensors:
    """A `BatchSource` for tensors in memory, whose rows are the examples."""

    def __init__(self, *tensors: Tensor, seed: int = 0) -> None:
        require(len({len(tensor) for tensor in tensors}) == 1, "the tensors differ in length")
        self.tensors, self.sampler = tensors, Sampler(len(tensors[0]), seed)

    def __len__(self) -> int:
        return self.sampler.size

    def batch(self, positions: np.ndarray) -> list[Tensor]:
        rows = torch.from_numpy(self.sampler(positions))
        return [tensor[rows] for tensor in self.tensors]


def to_device(batch: Sequence[np.ndarray | Tensor], device: torch.device) -> list[Tensor]:
    tensors = [torch.as_tensor(each) for each in batch]
    if device.type == "cuda":
        with torch.cuda.device(device):  # a new thread starts on the first GPU
            pinned = [each if each.is_cuda else each.pin_memory() for each in tensors]
            return [each.to(device, non_blocking=True) for each in pinned]
    return [each.to(device) for each in tensors]


def prefetch(
    load: Callable[[int], T], steps: Iterable[int], ahead: int = 2
) -> Generator[T, None, None]:
    """`load(step)` for each step, computed on a background thread a little before it is needed."""
    with ThreadPoolExecutor(1, thread_name_prefix="prefetch") as pool:
        pending: deque[Future[T]] = deque()
        for step in steps:
            pending.append(pool.submit(load, step))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
