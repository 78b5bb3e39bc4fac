"""Files that are either whole or absent: atomic writes, locks, checksums and format versions."""

import errno
import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from othello.support.errors import OthelloError, require

PathLike = str | os.PathLike[str]
JOURNAL = ".journal"


def natural_key(name: PathLike) -> tuple[list[str | int], str]:
    """Sorts by name, with numbers by value: shard_2 comes before shard_10."""
    parts = re.split(r"([0-9]+)", str(name))
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], str(name)


def list_files(folder: Path, pattern: str) -> list[Path]:
    """The matching files, hidden ones aside, in an order that depends on their names alone."""
    visible = (path for path in folder.glob(pattern) if not path.name.startswith("."))
    return sorted(visible, key=natural_key)


def checksum(data: Any) -> str:
    """The SHA-256 of a file (given as a Path), of bytes, or of a contiguous array."""
    if isinstance(data, Path):
        with data.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return hashlib.sha256(data).hexdigest()


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise OthelloError(f"{path} is not valid JSON: {error}") from None
    require(isinstance(content, dict), f"{path} must hold a JSON object")
    return content


def check_version(record: dict[str, Any], known: int, path: Path, *keys: str) -> dict[str, Any]:
    """Return a stored record, if this code understands its format and it has the given keys."""
    version = record.get("format_version")
    if not isinstance(version, int):
        raise OthelloError(f"{path} has no format_version: it is damaged, or not this toolkit's")
    require(
        version <= known,
        f"{path} has format version {version}, which is newer than this code reads ({known}). "
        "Upgrade othello-world-models.",
    )
    for key in keys:
        require(key in record, f"{path} is damaged: it has no {key!r}")
    return record


def read_versioned(path: Path, known: int, *keys: str) -> dict[str, Any]:
    return check_version(read_json(path), known, path, *keys)


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, (json.dumps(content, indent=2, allow_nan=False) + "\n").encode())


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_file(path) as partial:
        partial.write_bytes(content)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path` if the block succeeds, and is removed if not."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with _naming(path):
            yield partial
            _sync(partial)
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder to fill. It replaces `path` if the block succeeds.

    The work is done in a hidden folder beside `path`. What a killed process left there is
    cleared by the next one, which first puts back the old folder if it was killed mid-swap.
    """
    path = path.resolve()
    stage = path.with_name(f".{path.name}.partial")
    new, old = stage / "new", stage / "old"
    stage.mkdir(parents=True, exist_ok=True)

    def clear() -> None:
        if old.exists() and not path.exists():
            old.rename(path)
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)

    def remove_stage() -> None:
        with suppress(OSError):  # only now, since Windows cannot delete an open lock
            (stage / "lock").unlink(missing_ok=True)
            stage.rmdir()

    with (
        ExitStack() as after,
        exclusive(stage / "lock", f"another process is writing {path}"),
        _naming(path),
    ):
        after.callback(remove_stage)
        try:
            clear()
            new.mkdir()
            yield new
            for entry in [*new.rglob("*"), new]:
                _sync(entry)
            if path.exists():
                path.rename(old)
            new.rename(path)
            _sync(path.parent)
        finally:
            clear()


def write_together(root: Path, files: Mapping[Path, bytes | None]) -> None:
    """Write all of these files under `root`, or none. None deletes one. The caller holds a lock.

    They go to a journal first. Once that is whole the change is made, by this process or, if it
    is killed, by the next `finish_writing`.
    """
    with atomic_folder(root / JOURNAL) as journal:
        for path, content in files.items():
            entry = journal / ("delete" if content is None else "write") / path.relative_to(root)
            entry.parent.mkdir(parents=True, exist_ok=True)
            entry.write_bytes(content or b"")
    finish_writing(root)


def finish_writing(root: Path) -> None:
    for action in ("write", "delete"):
        folder = root / JOURNAL / action
        for entry in [each for each in folder.rglob("*") if each.is_file()]:
            path = root / entry.relative_to(folder)
            path.parent.mkdir(parents=True, exist_ok=True)
            if action == "write":
                entry.replace(path)
            else:
                path.unlink(missing_ok=True)
    shutil.rmtree(root / JOURNAL, ignore_errors=True)


def require_writable(folder: Path) -> None:
    """Refuse, before any work, a folder that could not be made or written to."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise OthelloError(f"cannot write to {folder}: {error.strerror}") from None


@contextmanager
def exclusive(lock_file: Path, busy_message: str, wait: float = 0) -> Iterator[None]:
    """Hold a lock, or refuse after `wait` seconds. It is released however the process ends."""
    lock = FileLock(lock_file)
    try:
        lock.acquire(timeout=wait)
    except Timeout:
        raise OthelloError(busy_message) from None
    try:
        yield
    finally:
        lock.release()


def allow_open_files(count: int) -> None:
    """Each memory map holds a file open, and the default limit is as low as 256 on macOS."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = len(os.listdir("/dev/fd")) + count + 256
        if soft != resource.RLIM_INFINITY and soft < wanted:
            most = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """A failed `write` does not say which file it was writing."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise


def _sync(path: Path) -> None:
    if os.name != "posix":  # Windows cannot open a folder, nor flush a file opened for reading
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some shared folders cannot do it
            raise
    finally:
        os.close(descriptor)
