"""Text as a stream, whatever its encoding and line endings."""

import io
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

from othello.records.limits import MAX_LINE
from othello.records.record import Source
from othello.support.errors import OthelloError

_BOM = "\ufeffï»¿"  # and as it reads in a Windows code page
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060\u00ad"))


@contextmanager
def open_text(source: Source) -> Iterator[io.TextIOWrapper]:
    """The file from its start, with every line ending read as a newline."""
    text = io.TextIOWrapper(source.file, source.encoding, "replace")
    text.seek(0)
    try:
        yield text
    finally:
        if not text.closed:
            text.detach()  # or the wrapper would close a file that it does not own


def sample(source: Source, size: int = 2**17) -> str:
    """The start of the text, for telling its format."""
    with open_text(source) as text:
        return text.read(size).lstrip(_BOM)


def read_lines(source: Source, *, verbatim: bool = False) -> Iterator[tuple[int, str]]:
    """Each line with its number, from 1, and without its ending.

    Formats with quoting need `verbatim`: a full-width comma in a name must not become a comma.
    """
    with open_text(source) as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE + 1), ""), start=1):
            require_short(len(line), f"line {number}")
            line = line.lstrip(_BOM).rstrip("\n\x1a")  # joined files; DOS's end-of-file mark
            yield number, line if verbatim else plain(line)


def require_short(length: int, place: str) -> None:
    if length > MAX_LINE:
        raise OthelloError(f"{place} is longer than the limit of {MAX_LINE:,} characters")


def plain(text: str) -> str:
    """Full-width letters and no-break spaces as plain ones, and zero-width marks gone."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_INVISIBLE)
