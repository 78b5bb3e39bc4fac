"""What the readers produce. They read the spelling; the importer checks the rules."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, BinaryIO, Literal, NamedTuple

import charset_normalizer
import numpy as np

from othello.support.errors import OthelloError

Format = Literal[
    "wthor",
    "pgn",
    "ggf",
    "sgf",
    "transcripts",
    "csv",
    "json",
    "pickle",
    "npy",
    "torch",
    "parquet",
    "bin",
]

# Reasons to skip a record. The first two stop an import unless the user says otherwise.
ILLEGAL, GARBLED = "illegal", "garbled"
EMPTY, OTHER_SIZE, OTHER_START = "empty", "other board size", "random start"

_ENCODINGS = [f"utf_{bits}{order}" for bits in (16, 32) for order in ("", "_le", "_be")]
_ENCODINGS += ["ascii", "utf_8", "cp1252", "latin_1"]


class NoGamesError(OthelloError):
    """The file is sound but holds something other than games. It is named and passed over."""

    def __init__(self, reason: str, rows: Sequence[Any] = ()) -> None:
        super().__init__(reason)
        self.rows = rows
        """The first of what it does hold."""


class GarbledError(OthelloError):
    """One record cannot be read. The rest of its file can."""


class Game(NamedTuple):
    """One game as it was written."""

    squares: bytes
    passes: tuple[int, ...] = ()
    """For each pass that is written out, the number of moves before it."""
    colours: bytes = b""
    """The side that the record gives for each move, in formats that name it."""


class Skip(NamedTuple):
    """A record that is not a game to import."""

    reason: str
    detail: str = ""


class Numbers(NamedTuple):
    """One game as numbers, whose meaning is settled for the whole file."""

    values: Sequence[float | None]


Content = Game | Numbers | Skip


class Record(NamedTuple):
    place: str
    """Where it is in its file, as in "line 3"."""
    content: Content


class Block(NamedTuple):
    """Many games at once, from a binary file."""

    first: int
    """The number in its file, from 1, of the first game."""
    games: np.ndarray
    written: dict[int, Content]
    """By row, those with a pass or a fault. Their rows of `games` are empty."""


class Text(NamedTuple):
    """A line that is no record, such as a title. It is reported, in case it was meant as one."""

    line: int
    text: str


Item = Record | Block | Text


@dataclass(frozen=True)
class Source:
    """An open, seekable file, already out of any archive."""

    name: str
    file: BinaryIO
    size: int
    packed: int
    """The size of the file on disk that it is, or came out of."""
    moves_column: str | None = None
    tokens: str | None = None

    @cached_property
    def encoding(self) -> str:
        # Moves are ASCII in every code page, and are not prose, so no text is too messy.
        found = charset_normalizer.from_bytes(
            self.head(2**22), cp_isolation=_ENCODINGS, threshold=99
        )
        return found[0].encoding.replace("ascii", "utf_8")  # only the start was looked at

    def head(self, size: int) -> bytes:
        self.file.seek(0)
        head = self.file.read(size)
        self.file.seek(0)
        return head


Reader = Callable[[Source], Iterator[Item]]


def attempt(place: str, parse: Callable[..., Content], *arguments: object) -> Record:
    """The record that `parse` gives, or a garbled one with its complaint."""
    try:
        return Record(place, parse(*arguments))
    except GarbledError as error:
        return Record(place, Skip(GARBLED, str(error)))


def excerpt(value: object) -> str:
    """Someone's text, short and printable, for a message."""
    text = str(value).strip()
    return repr(text if len(text) <= 40 else text[:37] + "...")
