"""The batches that a `Trainer` reads, and how they are moved to the device."""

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
    """An endless stream of examples, in which an index always gives the same example.

    So a step's batch is a range of indices. It does not depend on what was read before, or on
    which process reads it. `positions` are such indices in the stream, not board positions.
    """

    def __len__(self) -> int:
        """The number of examples in an epoch."""

    def batch(self, positions: np.ndarray) -> Sequence[np.ndarray | Tensor]:
        """The examples at these stream indices, as arrays whose first axis is the example."""


class ShuffledTensors:
    """A `BatchSource` for tensors in memory, whose first axis is the example."""

    def __init__(self, *tensors: Tensor, seed: int = 0) -> None:
        require(len({len(tensor) for tensor in tensors}) == 1, "the tensors differ in length")
        self.tensors = tensors
        self.sampler = Sampler(len(tensors[0]), seed)

    def __len__(self) -> int:
        return self.sampler.size

    def batch(self, positions: np.ndarray) -> list[Tensor]:
        indices = torch.from_numpy(self.sampler(positions))
        return [tensor[indices] for tensor in self.tensors]


def to_device(batch: Sequence[np.ndarray | Tensor], device: torch.device) -> list[Tensor]:
    """The batch as tensors on the device. A copy to a CUDA device does not block the caller."""
    tensors = [torch.as_tensor(array) for array in batch]
    if device.type == "cuda":
        with torch.cuda.device(device):  # a new thread would otherwise use the first GPU
            pinned = [tensor if tensor.is_cuda else tensor.pin_memory() for tensor in tensors]
            return [tensor.to(device, non_blocking=True) for tensor in pinned]
    return [tensor.to(device) for tensor in tensors]


def prefetch(
    load: Callable[[int], T], steps: Iterable[int], ahead: int = 2
) -> Generator[T, None, None]:
    """Yield `load(step)` for each step. A background thread loads up to `ahead` steps early."""
    with ThreadPoolExecutor(1, thread_name_prefix="prefetch") as pool:
        pending: deque[Future[T]] = deque()
        for step in steps:
            pending.append(pool.submit(load, step))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
