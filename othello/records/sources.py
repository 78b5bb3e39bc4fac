"""Finds the files under the paths that a user gives, and unpacks the archives among them."""

import gzip
import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, BinaryIO, cast

from othello.records.limits import MAX_ARCHIVE_DEPTH, max_unpacked
from othello.records.record import Source
from othello.support.errors import OthelloError, require
from othello.support.storage import checksum, natural_key

_GZIP_MAGIC = b"\x1f\x8b"
_ZIP_MAGIC = b"PK\x03\x04"
_EMPTY_ZIP_MAGIC = b"PK\x05\x06"
_CHUNK_BYTES = 2**20
_ARCHIVE_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    NotImplementedError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)


def open_sources(paths: Iterable[Path], hidden: list[str]) -> Iterator[Source]:
    """Open each file in turn: `paths` in the given order, folders and archives sorted by name.

    Hidden files and folders are not opened. Their names are appended to `hidden`.
    """
    for given in paths:
        for path in _walk(given, hidden, frozenset()):
            with path.open("rb") as file:
                size = path.stat().st_size
                source = Source(str(path), file, size, packed=size)
                yield from _Unpacker(source, hidden).contents(source, depth=0)


def checksum_sources(paths: Iterable[Path]) -> str:
    """One checksum for the contents of all the files that `open_sources` would open."""
    files: list[Path] = []
    for given in paths:
        files.extend(_walk(given, hidden=[], parents=frozenset()))
    return checksum(" ".join(map(checksum, files)).encode())


def _walk(path: Path, hidden: list[str], parents: frozenset[Path]) -> Iterator[Path]:
    """Yield the files at or under `path`. `parents` are the folders that led to `path`."""
    require(path.exists(), f"{path}: no such file or folder")
    if not path.is_dir():
        require(path.is_file(), f"{path} is not a regular file, but a pipe or a device")
        yield path
        return
    folder = path.resolve()
    if folder in parents:  # a symbolic link has led back up
        return
    for entry in sorted(path.iterdir(), key=natural_key):
        if entry.name.startswith("."):
            hidden.append(str(entry))
        else:
            yield from _walk(entry, hidden, parents | {folder})


class _Unpacker:
    """Unpacks one file on disk. All archives nested in it share one budget of unpacked bytes."""

    def __init__(self, outermost: Source, hidden: list[str]) -> None:
        self._outermost_name = outermost.name
        self._packed = outermost.size
        self._hidden = hidden
        self._limit = max_unpacked(outermost.size)
        self._bytes_left = self._limit

    def contents(self, source: Source, depth: int) -> Iterator[Source]:
        """Yield the files in an archive, at any depth, or `source` if it is not an archive."""
        magic = source.head(4)
        if not magic.startswith((_GZIP_MAGIC, _ZIP_MAGIC, _EMPTY_ZIP_MAGIC)):
            is_named_as_archive = source.name.lower().endswith((".gz", ".zip"))
            starts_as_archive = magic.startswith((_GZIP_MAGIC[:1], _ZIP_MAGIC[:1]))
            if is_named_as_archive and starts_as_archive:
                raise OthelloError(f"{source.name}: the archive is cut short or damaged")
            yield source
            return
        require(
            depth < MAX_ARCHIVE_DEPTH,
            f"{source.name}: archives are nested deeper than the limit of {MAX_ARCHIVE_DEPTH}",
        )
        for member in self._members(source):
            if member is source:  # a PyTorch file, which stays packed
                yield member
            else:
                yield from self.contents(member, depth + 1)

    def _members(self, source: Source) -> Iterator[Source]:
        """Yield the files directly inside an archive."""
        try:
            if source.head(2) == _GZIP_MAGIC:
                name = f"{source.name}/{PurePosixPath(source.name).stem}"
                stream = cast(IO[bytes], gzip.GzipFile(fileobj=source.file))
                yield from self._unpack(name, stream)
            else:
                yield from self._zip_members(source)
        except OthelloError:  # a ValueError too, but its message is already fit for the user
            raise
        except _ARCHIVE_ERRORS as error:
            raise OthelloError(f"{source.name}: the archive cannot be unpacked: {error}") from None

    def _zip_members(self, source: Source) -> Iterator[Source]:
        with zipfile.ZipFile(source.file) as archive:
            entries = sorted(archive.infolist(), key=lambda entry: natural_key(entry.filename))
            self._require_room(sum(entry.file_size for entry in entries))
            if _is_torch_file(entries):
                yield source  # `torch.load` opens the archive itself
                return
            for entry in entries:
                name = f"{source.name}/{entry.filename}"
                if _is_hidden(entry):
                    self._hidden.append(name)
                elif not entry.is_dir():
                    yield from self._unpack(name, archive.open(entry))

    def _unpack(self, name: str, stream: IO[bytes]) -> Iterator[Source]:
        """Copy a whole member to a temporary file, so its checksum passes before it is parsed."""
        with stream, tempfile.TemporaryFile() as copy:
            while chunk := stream.read(_CHUNK_BYTES):
                self._require_room(len(chunk))
                self._bytes_left -= len(chunk)
                copy.write(chunk)
            yield Source(name, cast(BinaryIO, copy), copy.tell(), self._packed)

    def _require_room(self, size: int) -> None:
        require(
            size <= self._bytes_left,
            f"{self._outermost_name} unpacks to more than the limit of {self._limit:,} bytes for "
            "an archive of its size. If it is sound, unpack it yourself.",
        )


def _is_torch_file(entries: list[zipfile.ZipInfo]) -> bool:
    """Whether a zip archive with these entries was written by `torch.save`."""
    has_pickle = any(entry.filename.endswith("/data.pkl") for entry in entries)
    has_version = any(entry.filename.endswith("/version") for entry in entries)
    return has_pickle and has_version


def _is_hidden(entry: zipfile.ZipInfo) -> bool:
    """Whether the entry is a hidden file, or is inside a hidden folder."""
    parts = PurePosixPath(entry.filename).parts
    return any(part.startswith(".") and part != ".." for part in parts)
