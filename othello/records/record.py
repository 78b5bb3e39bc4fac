"""The types that readers take and yield. Readers parse the moves; the importer checks the rules."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, BinaryIO, Literal, NamedTuple

import numpy as np

from othello.data.numberings import NumberingName
from othello.support.errors import OthelloError
from othello.support.text import decode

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
RecordNumbering = Literal[NumberingName, "two_digit", "two_digit_from_zero"]
"""The numberings of models, and two that only records use: 10 * row + column, from 1 or from 0."""
Move = str | float | None
"""A move as it was written: a square's name, a number, or None for a pass or a missing value."""

# Reasons to skip a record that stop the import, unless the user passes --skip_invalid.
ILLEGAL = "illegal"
GARBLED = "garbled"
# Reasons to skip a record that only cause a notice.
EMPTY = "empty"
OTHER_SIZE = "other board size"
OTHER_START = "random start"

_ENCODING_SAMPLE_BYTES = 2**22
_MAX_EXCERPT_LENGTH = 40


class NoGamesError(OthelloError):
    """The file is undamaged but holds no games. The importer names the file and passes over it."""

    def __init__(self, reason: str, rows: Sequence[Any] = ()) -> None:
        super().__init__(reason)
        self.rows = rows
        """The first values that the file holds, for `resembles_games` to check."""


class GarbledError(OthelloError):
    """One record cannot be parsed. The rest of its file can still be read."""


class Game(NamedTuple):
    """One game as it was written, not yet checked against the rules."""

    squares: bytes
    """The square of each move, from 0 to 63."""
    passes: tuple[int, ...] = ()
    """For each pass that is written out, the number of moves before the pass."""
    colours: bytes = b""
    """BLACK or WHITE for each move, in formats that say which side played it."""
    has_mirrored_board: bool = False
    """Whether the record gives a start board on which the first player has d4 and e5."""


class Skip(NamedTuple):
    """Why a record is not imported."""

    reason: str
    """ILLEGAL, GARBLED, EMPTY, OTHER_SIZE or OTHER_START."""
    detail: str = ""


class Numbers(NamedTuple):
    """One game as numbers. Their numbering is chosen later, once for the whole file."""

    values: Sequence[Move]
    """Square names occur only where one part of the game, such as its opening, is in names."""
    n_opening: int = 0
    """How many of the values are a separate opening, which may have padding of its own."""


Content = Game | Numbers | Skip


class Record(NamedTuple):
    """One entry of a file: a game, or the reason to skip the entry."""

    place: str
    """Where the record is in its file, as in "line 3"."""
    content: Content


class Block(NamedTuple):
    """Many games at once, from a binary file."""

    first: int
    """The position of the block's first game in its file, counted from 1."""
    games: np.ndarray
    """(N, 60) int8 squares, padded with -1."""
    written: dict[int, Content]
    """The games that have a pass or a fault, by index. `games` has only padding at these."""


class Text(NamedTuple):
    """A line that is not a record, such as a title. It is reported in case it was a game."""

    line: int
    text: str


Item = Record | Block | Text


@dataclass(frozen=True)
class Source:
    """An open, seekable file, already unpacked from any archive."""

    name: str
    file: BinaryIO
    size: int
    packed: int
    """The size in bytes of the file on disk: the outermost archive, or else this file."""
    moves_column: str | None = None
    """The user's --moves_column."""
    tokens: str | None = None
    """The user's --tokens."""
    mirror: bool = False
    """The user's --mirror."""

    @cached_property
    def encoding(self) -> str:
        """The text encoding, guessed from the start of the file."""
        encoding = decode(self.head(_ENCODING_SAMPLE_BYTES)).encoding
        return encoding.replace("ascii", "utf_8")  # the rest of the file may not be ASCII

    def head(self, size: int) -> bytes:
        """The first `size` bytes. Leaves the file at its start."""
        self.file.seek(0)
        head = self.file.read(size)
        self.file.seek(0)
        return head


Reader = Callable[[Source], Iterator[Item]]


def attempt(place: str, parse: Callable[..., Content], *arguments: object) -> Record:
    """A record of `parse(*arguments)`. A `GarbledError` becomes a `Skip` with its message."""
    try:
        return Record(place, parse(*arguments))
    except GarbledError as error:
        return Record(place, Skip(GARBLED, str(error)))


def excerpt(value: object) -> str:
    """A value from a file, shortened, quoted and escaped for use in a message."""
    text = str(value).strip()
    if len(text) > _MAX_EXCERPT_LENGTH:
        text = text[: _MAX_EXCERPT_LENGTH - len("...")] + "..."
    return repr(text)
