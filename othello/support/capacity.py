"""Refusing, before the work, a size that this machine's memory or disk cannot hold."""

import os
import shutil
import sys
from pathlib import Path

from othello.support.errors import require


def require_memory(n_bytes: int, what: str, advice: str) -> None:
    """Refuse `what`, such as "5,000 games", if it needs more than all of the machine's memory."""
    require(
        n_bytes <= _total_memory(),
        f"{what} would need {_size(n_bytes)} of memory, more than this machine has. {advice}",
    )


def require_disk(path: Path, n_bytes: int, what: str, advice: str) -> None:
    """Refuse `what` if it needs more than is free on the disk of `path`, which need not exist."""
    path = path.resolve()
    nearest_existing = next(place for place in (path, *path.parents) if place.exists())
    free = shutil.disk_usage(nearest_existing).free
    require(
        n_bytes <= free,
        f"{what} would need {_size(n_bytes)} of disk, and {_size(free)} is free. {advice}",
    )


def _total_memory() -> int:
    """In bytes. Where the system does not say, as on Windows, the size of the largest array."""
    try:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError, OSError):
        return sys.maxsize


def _size(n_bytes: int) -> str:
    # Whole numbers only: a size that was typed by mistake may be too large for a float.
    if n_bytes < 10**10:
        return f"{n_bytes // 10**6:,} MB"
    return f"{n_bytes // 10**9:,} GB"
