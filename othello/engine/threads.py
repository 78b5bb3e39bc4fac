"""Spreads a kernel that releases the GIL over threads.

These are plain threads that end with the call. numba's own `parallel=True` keeps an OpenMP pool,
which aborts or hangs in a forked DataLoader worker.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numba


def default_threads() -> int:
    """The cores that this process may use, or NUMBA_NUM_THREADS where it is set."""
    return int(os.environ.get("NUMBA_NUM_THREADS", numba.config.NUMBA_NUM_THREADS))


def run_in_slices(
    work: Callable[[slice], object], n: int, threads: int | None = None, grain: int = 2048
) -> None:
    """Call `work` on disjoint slices that cover `range(n)`, each at least `grain` long."""
    threads = max(1, min(threads or default_threads(), n // grain))
    first, *rest = (slice(n * i // threads, n * (i + 1) // threads) for i in range(threads))
    if not rest:
        work(first)
        return
    with ThreadPoolExecutor(len(rest)) as pool:
        others = pool.map(work, rest)
        work(first)
        list(others)
