"""Finds the files under the paths that a user gives, and opens the archives among them."""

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

_GZIP, _ZIP = b"\x1f\x8b", (b"PK\x03\x04", b"PK\x05\x06")
_ARCHIVE_ERRORS = (
    *(OSError, EOFError, ValueError, RuntimeError, NotImplementedError),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError),
)


def open_sources(paths: Iterable[Path], hidden: list[str]) -> Iterator[Source]:
    """Each file in turn: paths as given, and the contents of folders and archives by name.

    Hidden files and folders are not opened. Their names are added to `hidden`.
    """
    for given in paths:
        for path in _walk(given, hidden, frozenset()):
            with path.open("rb") as file:
                source = Source(str(path), file, size := path.stat().st_size, size)
                yield from _Unpacker(source, hidden).contents(source, depth=0)


def checksum_sources(paths: Iterable[Path]) -> str:
    """One checksum for the contents of all the files that `open_sources` would open."""
    files = [file for given in paths for file in _walk(given, [], frozenset())]
    return checksum(" ".join(map(checksum, files)).encode())


def _walk(path: Path, hidden: list[str], parents: frozenset[Path]) -> Iterator[Path]:
    require(path.exists(), f"{path}: no such file or folder")
    if not path.is_dir():
        require(path.is_file(), f"{path} is not a regular file, but a pipe or a device")
        yield path
    elif path.resolve() not in parents:  # a link can lead back up
        for entry in sorted(path.iterdir(), key=natural_key):
            if entry.name.startswith("."):
                hidden.append(str(entry))
            else:
                yield from _walk(entry, hidden, parents | {path.resolve()})


class _Unpacker:
    """Opens one file's archives, nested or not, within one budget of unpacked bytes."""

    def __init__(self, outermost: Source, hidden: list[str]) -> None:
        self._name, self._packed, self._hidden = outermost.name, outermost.size, hidden
        self._limit = self._left = max_unpacked(outermost.size)

    def contents(self, source: Source, depth: int) -> Iterator[Source]:
        magic = source.head(4)
        if not magic.startswith((_GZIP, *_ZIP)):
            if source.name.lower().endswith((".gz", ".zip")) and magic.startswith((b"P", b"\x1f")):
                raise OthelloError(f"{source.name}: the archive is cut short or damaged")
            yield source
            return
        require(
            depth < MAX_ARCHIVE_DEPTH,
            f"{source.name}: archives are nested deeper than the limit of {MAX_ARCHIVE_DEPTH}",
        )
        for member in self._members(source):
            yield from [member] if member is source else self.contents(member, depth + 1)

    def _members(self, source: Source) -> Iterator[Source]:
        try:
            if source.head(2) == _GZIP:
                name = f"{source.name}/{PurePosixPath(source.name).stem}"
                yield from self._unpack(name, cast(IO[bytes], gzip.GzipFile(fileobj=source.file)))
                return
            with zipfile.ZipFile(source.file) as archive:
                entries = sorted(archive.infolist(), key=lambda entry: natural_key(entry.filename))
                self._require_room(sum(entry.file_size for entry in entries))
                if any(entry.filename.endswith("/data.pkl") for entry in entries) and any(
                    entry.filename.endswith("/version") for entry in entries
                ):
                    yield source  # PyTorch's files are archives, for it to open
                    return
                for entry in entries:
                    name = f"{source.name}/{entry.filename}"
                    parts = PurePosixPath(entry.filename).parts
                    if any(part.startswith(".") and part != ".." for part in parts):
                        self._hidden.append(name)
                    elif not entry.is_dir():
                        yield from self._unpack(name, archive.open(entry))
        except OthelloError:
            raise
        except _ARCHIVE_ERRORS as error:
            raise OthelloError(f"{source.name}: the archive cannot be unpacked: {error}") from None

    def _unpack(self, name: str, stream: IO[bytes]) -> Iterator[Source]:
        """Copy a member out whole, so that its checksum has passed before any game is read."""
        with stream, tempfile.TemporaryFile() as copy:
            while chunk := stream.read(2**20):
                self._require_room(len(chunk))
                self._left -= len(chunk)
                copy.write(chunk)
            yield Source(name, cast(BinaryIO, copy), copy.tell(), self._packed)

    def _require_room(self, size: int) -> None:
        require(
            size <= self._left,
            f"{self._name} unpacks to more than the limit of {self._limit:,} bytes for an archive "
            "of its size. If it is sound, unpack it yourself.",
        )
