"""Reads a file as a stream of text, whatever its encoding and line endings."""

import io
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

from othello.records.limits import MAX_LINE
from othello.records.record import Source
from othello.support.errors import OthelloError

# The byte order mark, followed by the three characters that it becomes in a Windows code page.
_BYTE_ORDER_MARK = "\ufeffï»¿"
_DOS_END_OF_FILE = "\x1a"
# A table for `str.translate` that deletes zero-width marks and soft hyphens.
_DELETE_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060\u00ad"))


@contextmanager
def open_text(source: Source) -> Iterator[io.TextIOWrapper]:
    """Open the file as text from its start, with every line ending read as a newline."""
    text = io.TextIOWrapper(source.file, source.encoding, errors="replace")
    text.seek(0)
    try:
        yield text
    finally:
        if not text.closed:
            text.detach()  # otherwise the wrapper would close a file that it does not own


def sample(source: Source, size: int = 2**17) -> str:
    """The first `size` characters of the file, for detecting its format."""
    with open_text(source) as text:
        return text.read(size).lstrip(_BYTE_ORDER_MARK)


def read_lines(source: Source, *, verbatim: bool = False) -> Iterator[tuple[int, str]]:
    """Yield (line number from 1, line without its ending). Lines go through `plain` by default.

    Formats with quoting need `verbatim`: a full-width comma in a name must not become a comma.
    """
    with open_text(source) as text:
        number = 0
        while line := text.readline(MAX_LINE + 1):
            number += 1
            require_short(len(line), f"line {number}")
            # Concatenated files can have these marks on any line.
            line = line.lstrip(_BYTE_ORDER_MARK).rstrip("\n" + _DOS_END_OF_FILE)
            if not verbatim:
                line = plain(line)
            yield number, line


def require_short(length: int, place: str) -> None:
    """Raise `OthelloError` if the text at `place` has more than `MAX_LINE` characters."""
    if length > MAX_LINE:
        raise OthelloError(f"{place} is longer than the limit of {MAX_LINE:,} characters")


def plain(text: str) -> str:
    """Replace full-width letters and no-break spaces by ordinary ones; delete zero-width marks."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFKC", text).translate(_DELETE_INVISIBLE)
