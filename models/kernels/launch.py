"""Runs a numba kernel on tensors, on as many threads as torch uses."""

import ctypes
import sys
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from othello.engine.threads import run_in_slices

# After each of torch's operations its OpenMP threads spin for milliseconds, and would starve any
# other thread. So on Linux the kernels run on those threads, and elsewhere on plain ones.
# numba's own OpenMP is never started: beside torch's, it can crash a Mac.
_TORCH = ctypes.CDLL(torch._C.__file__) if sys.platform == "linux" else None
_ON_TORCHS_THREADS = getattr(_TORCH, "GOMP_parallel", None)
_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def can_fuse(*tensors: Tensor) -> bool:
    return all(each.device.type == "cpu" and each.dtype == torch.float32 for each in tensors)


def launch(kernel: Callable[..., None], n: int, *tensors: Tensor, grain: int = 1) -> None:
    """Call `kernel(first, end, *arrays)` on slices that cover `range(n)`. Nothing checks bounds.

    An array of three axes has its first two joined. Outputs must be contiguous.
    """
    arrays = [
        (each.flatten(0, 1) if each.ndim == 3 else each).detach().contiguous().numpy()
        for each in tensors
    ]
    _in_parts(kernel, n, arrays, grain)


def launch_by_game(kernel: Callable[..., None], *tensors: Tensor) -> None:
    """Call `kernel(*arrays)` on slices of the tensors' first axis."""
    arrays = [each.detach().contiguous().numpy() for each in tensors]
    _in_parts(lambda first, end: kernel(*(x[first:end] for x in arrays)), len(arrays[0]), (), 2)


def _in_parts(kernel: Callable[..., None], n: int, arrays: Sequence[object], grain: int) -> None:
    parts = max(1, min(torch.get_num_threads(), n // grain))
    if parts == 1 or _ON_TORCHS_THREADS is None:
        run_in_slices(lambda part: kernel(part.start, part.stop, *arrays), n, parts, grain)
    else:
        ends = [n * i // parts for i in range(parts + 1)]
        _share([partial(kernel, *ends[i : i + 2], *arrays) for i in range(parts)])


def _share(jobs: Sequence[Callable[[], None]]) -> None:
    waiting, failures = iter(jobs), []

    def work(_: object) -> None:
        try:
            for job in waiting:
                job()
        except BaseException as failure:  # it cannot be raised through C
            failures.append(failure)

    assert _ON_TORCHS_THREADS is not None
    _ON_TORCHS_THREADS(_Task(work), None, torch.get_num_threads(), 0)
    if failures:
        raise failures[0]
