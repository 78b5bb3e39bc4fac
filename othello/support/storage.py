"""Files that are either whole or absent: atomic writes, locks, checksums and format versions."""

import errno
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from natsort import natsort_key

from othello.support.errors import OthelloError, require

PathLike = str | os.PathLike[str]
JOURNAL = ".journal"
"""The folder in which `write_together` stages its changes."""
_SPARE_OPEN_FILES = 256


def natural_key(name: PathLike) -> tuple[Any, str]:
    """A sort key by which shard_2 comes before shard_10. The name settles shard_2 and shard_02."""
    return natsort_key(str(name)), str(name)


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
    """The JSON object in a file. Raises `OthelloError` if the file holds anything else."""
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise OthelloError(f"{path} is not valid JSON: {error}") from None
    require(isinstance(content, dict), f"{path} must hold a JSON object")
    return content


def check_version(record: dict[str, Any], known: int, path: Path, *keys: str) -> dict[str, Any]:
    """Return `record`, after checking that it has the `keys` and a format version up to `known`.

    `path` is the file that error messages name.
    """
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
    """Read a JSON object, and check it with `check_version`."""
    return check_version(read_json(path), known, path, *keys)


def write_json(path: Path, content: Any) -> None:
    """Write indented JSON atomically. NaN and infinity are refused."""
    text = json.dumps(content, indent=2, allow_nan=False) + "\n"
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file atomically, making its folder if need be."""
    with atomic_file(path) as partial:
        partial.write_bytes(content)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path` if the block succeeds, and is removed if not."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with _name_in_errors(path):
            yield partial
            _sync(partial)
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder to fill. It replaces `path` if the block succeeds.

    The work is done in a hidden staging folder beside `path`. If a process is killed, the next
    call clears what it left there, after putting back the old folder if it was killed mid-swap.
    """
    path = path.resolve()
    with _staging(path) as stage, _name_in_errors(path):
        new = stage / "new"
        new.mkdir()
        yield new
        for entry in [*new.rglob("*"), new]:
            _sync(entry)
        if path.exists():
            path.rename(stage / "old")
        new.rename(path)
        _sync(path.parent)


def clear_abandoned(path: Path) -> None:
    """Give back the disk that a killed `atomic_folder(path)` still holds."""
    if _stage_of(path).is_dir():
        with _staging(path):
            pass


def _stage_of(path: Path) -> Path:
    return path.parent / f".{path.name}.partial"


@contextmanager
def _staging(path: Path) -> Iterator[Path]:
    """Lock the staging folder of `path`, which is empty when the block begins and gone after it."""
    stage = _stage_of(path)
    lock_file = stage / "lock"
    stage.mkdir(parents=True, exist_ok=True)

    def clear_leftovers() -> None:
        if (stage / "old").exists() and not path.exists():
            (stage / "old").rename(path)
        for leftover in ("new", "old"):
            shutil.rmtree(stage / leftover, ignore_errors=True)

    def remove_stage() -> None:
        with suppress(OSError):
            lock_file.unlink(missing_ok=True)
            stage.rmdir()

    with ExitStack() as after_unlocking, exclusive(lock_file, f"another process is writing {path}"):
        after_unlocking.callback(remove_stage)  # Windows cannot delete a lock file that is open
        try:
            clear_leftovers()
            yield stage
        finally:
            clear_leftovers()


def write_together(root: Path, files: Mapping[Path, bytes | None]) -> None:
    """Write all of these files under `root`, or none of them. The caller must hold a lock.

    A file whose content is None is deleted. The changes go to a journal first. Once the journal is
    complete, this process applies them. If it is killed, the next `finish_writing` does.
    """
    with atomic_folder(root / JOURNAL) as journal:
        for path, content in files.items():
            action = "delete" if content is None else "write"
            entry = journal / action / path.relative_to(root)
            entry.parent.mkdir(parents=True, exist_ok=True)
            entry.write_bytes(content or b"")
    finish_writing(root)


def finish_writing(root: Path) -> None:
    """Apply the changes in the journal under `root`, if there is one, and then remove it."""
    for action in ("write", "delete"):
        folder = root / JOURNAL / action
        entries = [entry for entry in folder.rglob("*") if entry.is_file()]
        for entry in entries:
            path = root / entry.relative_to(folder)
            path.parent.mkdir(parents=True, exist_ok=True)
            if action == "write":
                entry.replace(path)
            else:
                path.unlink(missing_ok=True)
    shutil.rmtree(root / JOURNAL, ignore_errors=True)


def require_writable(folder: Path) -> None:
    """Check, before any work is done, that `folder` can be made and written to."""
    candidates = (folder, *folder.absolute().parents)
    nearest_existing = next(path for path in candidates if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest_existing).close()
    except OSError as error:
        raise OthelloError(f"cannot write to {folder}: {error.strerror}") from None


@contextmanager
def exclusive(lock_file: Path, busy_message: str, wait: float = 0) -> Iterator[None]:
    """Hold a lock for the block. It is released however the process ends, unless the file system
    has no `flock`, as on some clusters.

    Raises `OthelloError` with `busy_message` if the lock is still taken after `wait` seconds.
    """
    lock = FileLock(lock_file)
    try:
        lock.acquire(timeout=wait)
    except Timeout:
        advice = f"If none is running, on any machine, delete {lock_file}."
        raise OthelloError(f"{busy_message}. {advice}") from None
    try:
        yield
    finally:
        lock.release()


def allow_open_files(count: int) -> None:
    """Raise the limit on open files, as far as the system allows, to make room for `count` more.

    Each memory map holds a file open, and the default limit is as low as 256 on macOS.
    """
    with suppress(ImportError, ValueError, OSError):
        import resource  # not on Windows

        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        already_open = len(os.listdir("/dev/fd"))
        wanted = already_open + count + _SPARE_OPEN_FILES
        if soft_limit != resource.RLIM_INFINITY and soft_limit < wanted:
            if hard_limit != resource.RLIM_INFINITY:
                wanted = min(wanted, hard_limit)
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard_limit))


@contextmanager
def _name_in_errors(path: Path) -> Iterator[None]:
    """Add `path` to any OSError that names no file. A failed `write` raises such an error."""
    try:
        yield
    except OSError as error:
        if not error.errno:  # numpy's says only how many bytes were written
            raise OSError(errno.EIO, f"{error}: is the disk full?", str(path)) from error
        if not error.filename:
            error.filename = str(path)
        raise


def _sync(path: Path) -> None:
    """Flush a file or folder to disk, so that it survives a crash."""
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
