"""Reads WTHOR (`.wtb`), the format of the Fédération Française d'Othello's tournament database."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from othello.records.notations.numbers import Code
from othello.records.record import OTHER_SIZE, OTHER_START, Item, NoGamesError, Record, Skip, Source
from othello.support.errors import require

_HEADER_LAYOUT = struct.Struct("<4BIHH4B")
"""The 16 bytes of `_Header`, little-endian."""
_GAME_BYTES = {0: 68, 8: 68, 10: 104}
"""The size of one game, by the header's board size. A board size of 0 means 8."""
_BYTES_BEFORE_MOVES = 8
"""Each game starts with its tournament, players and scores."""
_MAX_PLAUSIBLE_GAMES = 2**24


_CODE = Code.two_digit(origin=1, blanks=(0,))._replace(meaning="a WTHOR move (11 to 88)")
"""WTHOR writes a move as 10 * row + column, both counted from 1: f5 is 56."""


class _Header(NamedTuple):
    century: int
    year: int
    month: int
    day: int
    n_games: int
    n_names: int
    year_of_games: int
    board_size: int
    solitaire: int
    """1 if the file holds puzzles, which start from other boards."""
    depth: int
    reserved: int

    @property
    def file_size(self) -> int:
        """The size in bytes that a file with this header should have."""
        return _HEADER_LAYOUT.size + _GAME_BYTES.get(self.board_size, 0) * self.n_games

    @property
    def has_real_date(self) -> bool:
        return self.century in (19, 20) and 1 <= self.month <= 12 and 1 <= self.day <= 31


def is_wthor(head: bytes, size: int) -> bool:
    """Whether a file's first bytes are a WTHOR header that matches `size` or has a real date."""
    if len(head) < _HEADER_LAYOUT.size:
        return False
    header = _Header(*_HEADER_LAYOUT.unpack_from(head))
    if header.board_size not in _GAME_BYTES:
        return False
    if header.n_games > 0 and header.file_size == size:
        return True
    return header.has_real_date and header.n_games < _MAX_PLAUSIBLE_GAMES


def read(source: Source) -> Iterator[Item]:
    """Yield the games in blocks. Each 10 by 10 game and each puzzle gives a skipped record."""
    header = _read_header(source)
    if header.board_size == 10:
        yield from _skip_all(header.n_games, OTHER_SIZE)
    elif header.solitaire == 1:
        yield from _skip_all(header.n_games, OTHER_START)
    else:
        games = np.frombuffer(source.file.read(), np.uint8).reshape(-1, _GAME_BYTES[8])
        yield from _CODE.blocks(games[:, _BYTES_BEFORE_MOVES:])


def _read_header(source: Source) -> _Header:
    """Read the header, and check that it describes a complete file of games."""
    require(
        source.size >= _HEADER_LAYOUT.size, "it is cut short: a WTHOR file has a 16-byte header"
    )
    header = _Header(*_HEADER_LAYOUT.unpack(source.file.read(_HEADER_LAYOUT.size)))
    if header.n_games == 0 and header.n_names:
        raise NoGamesError("it lists WTHOR's players or tournaments")
    require(header.board_size in _GAME_BYTES, "it is not a WTHOR file, or its header is damaged")
    if header.solitaire == 1 and header.file_size != source.size:
        raise NoGamesError("it holds WTHOR's solitaire puzzles")
    fault = "cut short" if source.size < header.file_size else "damaged"
    require(
        source.size == header.file_size,
        f"it is {fault}: the WTHOR header promises {header.n_games} games in {header.file_size} "
        f"bytes, but the file has {source.size}",
    )
    return header


def _skip_all(n_games: int, reason: str) -> Iterator[Record]:
    skip = Skip(reason)
    for number in range(1, n_games + 1):
        yield Record(f"game {number}", skip)
