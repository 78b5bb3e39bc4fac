"""Spreads a kernel that releases the GIL over threads.

These are plain threads that end with the call. numba's own `parallel=True` keeps an OpenMP pool,
which aborts or hangs in a forked DataLoader worker.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numba


def default_threads() -> int:
    """The number of cores that this process may use, or NUMBA_NUM_THREADS if that is set."""
    return int(os.environ.get("NUMBA_NUM_THREADS", numba.config.NUMBA_NUM_THREADS))


def run_in_slices(
    work: Callable[[slice], object], n: int, threads: int | None = None, grain: int = 2048
) -> None:
    """Call `work` on disjoint slices that cover `range(n)`, each in its own thread.

    Fewer threads are used if the slices would otherwise be shorter than `grain`.
    """
    wanted = threads or default_threads()
    n_slices = max(1, min(wanted, n // grain))
    slices = [slice(n * i // n_slices, n * (i + 1) // n_slices) for i in range(n_slices)]
    if n_slices == 1:
        work(slices[0])
        return
    with ThreadPoolExecutor(n_slices - 1) as pool:
        results = pool.map(work, slices[1:])
        work(slices[0])  # the calling thread takes a slice too
        list(results)  # waits for the other threads, and raises their errors
