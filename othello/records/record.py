"""What the readers produce. They read the spelling; the importer checks the rules."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import BinaryIO, Literal, NamedTuple

import numpy as np

from othello.errors import OthelloError

Format = Literal["wthor", "pgn", "ggf", "transcripts", "csv", "json", "pickle", "npy", "bin"]

# Reasons to skip a record. The first two stop an import unless the user says otherwise.
ILLEGAL, GARBLED = "illegal", "garbled"
EMPTY, OTHER_SIZE, OTHER_START = "empty", "other board size", "random start"


class NoGamesError(OthelloError):
    """The file is sound but holds something other than games. It is named and passed over."""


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


class Record(NamedTuple):
    place: str
    """Where it is in its file, as in "line 3"."""
    content: Game | Skip


class Block(NamedTuple):
    """Many games at once, from a binary file."""

    first: int
    """The number in its file, from 1, of the first game."""
    games: np.ndarray
    skips: dict[int, Skip]
    """By row, the games that could not be decoded."""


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
    moves_column: str | None = None

    def head(self, size: int) -> bytes:
        self.file.seek(0)
        head = self.file.read(size)
        self.file.seek(0)
        return head


Reader = Callable[[Source], Iterator[Item]]


def attempt(place: str, parse: Callable[..., Game | Skip], *arguments: object) -> Record:
    """The record that `parse` gives, or a garbled one with its complaint."""
    try:
        return Record(place, parse(*arguments))
    except GarbledError as error:
        return Record(place, Skip(GARBLED, str(error)))


def excerpt(value: object) -> str:
    """Someone's text, short and printable, for a message."""
    text = str(value).strip()
    return repr(text if len(text) <= 40 else text[:37] + "...")
