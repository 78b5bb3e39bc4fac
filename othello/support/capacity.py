"""Refusing, before the work, a size that this machine's memory or disk cannot hold."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from othello.support.errors import require
from othello.support.storage import clear_abandoned


def require_memory(n_bytes: int, what: str, advice: str) -> None:
    """Refuse `what`, such as "5,000 games", if it needs more than all of the machine's memory."""
    require(
        n_bytes <= total_memory(),
        f"{what} would need {in_words(n_bytes)} of memory, more than this machine has. {advice}",
    )


def require_disk(path: Path, n_bytes: int, what: str, advice: str) -> None:
    """Refuse `what` if it needs more than is free on the disk of `path`, which need not exist."""
    path = path.resolve()
    clear_abandoned(path)
    nearest_existing = next(place for place in (path, *path.parents) if place.exists())
    free = shutil.disk_usage(nearest_existing).free
    require(
        n_bytes <= free,
        f"{what} would need {in_words(n_bytes)} of disk, and {in_words(free)} is free. {advice}",
    )


def total_memory() -> int:
    """In bytes, within a container's limit. Where the system does not say, as on Windows, it is
    the size of the largest array."""
    sizes = [sys.maxsize]
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(ValueError, OSError):
        sizes.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(sizes)


def in_words(n_bytes: int) -> str:
    if n_bytes < 10**8:
        return f"{n_bytes / 1e6:.1f} MB"
    # Whole numbers only: a size that was typed by mistake may be too large for a float.
    if n_bytes < 10**10:
        return f"{n_bytes // 10**6:,} MB"
    return f"{n_bytes // 10**9:,} GB"
