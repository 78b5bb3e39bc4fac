"""Runs a numba kernel on tensors, on as many threads as torch uses."""

import ctypes
import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from othello.engine.threads import run_in_slices

# After each of torch's operations its OpenMP threads spin for milliseconds, and would starve any
# other thread. So on Linux the kernels run on torch's threads, and elsewhere on Python threads.
# numba's own OpenMP is never started: beside torch's, it can crash a Mac.
_TORCH_LIBRARY = ctypes.CDLL(torch._C.__file__) if sys.platform == "linux" else None
_ON_TORCHS_THREADS = getattr(_TORCH_LIBRARY, "GOMP_parallel", None)
"""OpenMP's function that runs a task on every thread, or None if it is not available."""
_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)

_MIN_GAMES_PER_THREAD = 2


def can_fuse(*tensors: Tensor) -> bool:
    """Whether all the tensors are float32 and on the CPU, as the kernels require."""
    return all(tensor.device.type == "cpu" and tensor.dtype == torch.float32 for tensor in tensors)


def launch(kernel: Callable[..., None], n: int, *tensors: Tensor, grain: int = 1) -> None:
    """Call `kernel(first, end, *arrays)` in parallel, on slices that together cover `range(n)`.

    `grain` is the shortest slice that is worth a thread. Each tensor becomes a numpy array, and a
    tensor of three axes has its first two joined. Outputs must be contiguous, or the kernel would
    write to a copy. Nothing checks bounds.
    """
    arrays: list[np.ndarray] = []
    for tensor in tensors:
        if tensor.ndim == 3:
            tensor = tensor.flatten(0, 1)
        arrays.append(_as_array(tensor))

    def run_slice(first: int, end: int) -> None:
        kernel(first, end, *arrays)

    _run_in_parallel(run_slice, n, grain)


def launch_by_game(kernel: Callable[..., None], *tensors: Tensor) -> None:
    """Call `kernel(*arrays)` in parallel, on slices of the tensors' first axis, the games."""
    arrays = [_as_array(tensor) for tensor in tensors]

    def run_games(first: int, end: int) -> None:
        slices = [array[first:end] for array in arrays]
        kernel(*slices)

    _run_in_parallel(run_games, len(arrays[0]), _MIN_GAMES_PER_THREAD)


def _as_array(tensor: Tensor) -> np.ndarray:
    tensor = tensor.detach().contiguous()
    if tensor.dtype == torch.bfloat16:  # numpy has no such type, so `simd.py` takes the bits
        tensor = tensor.view(torch.uint16)
    return tensor.numpy()


def _run_in_parallel(work: Callable[[int, int], None], n: int, grain: int) -> None:
    """Split `range(n)` into at most one slice for each thread, and call `work(first, end)`."""
    n_slices = max(1, min(torch.get_num_threads(), n // grain))
    if n_slices == 1 or _ON_TORCHS_THREADS is None:
        run_in_slices(lambda part: work(part.start, part.stop), n, n_slices, grain)
    else:
        bounds = [n * i // n_slices for i in range(n_slices + 1)]
        jobs = [partial(work, first, end) for first, end in pairwise(bounds)]
        _run_on_torchs_threads(jobs)


def _run_on_torchs_threads(jobs: Sequence[Callable[[], None]]) -> None:
    """Each thread takes jobs from a shared queue until none is left."""
    waiting = iter(jobs)
    failures: list[BaseException] = []

    def take_jobs(_: object) -> None:
        try:
            for job in waiting:
                job()
        except BaseException as failure:  # an exception cannot be raised through C
            failures.append(failure)

    assert _ON_TORCHS_THREADS is not None
    # The arguments are the task, the task's data, the number of threads, and flags.
    _ON_TORCHS_THREADS(_Task(take_jobs), None, torch.get_num_threads(), 0)
    if failures:
        raise failures[0]
