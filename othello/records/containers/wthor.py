"""WTHOR (`.wtb`), the format of the Fédération Française d'Othello's tournament database."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from othello.records.notations.numbers import Code
from othello.records.record import OTHER_SIZE, OTHER_START, Item, NoGamesError, Record, Skip, Source
from othello.support.errors import require

_HEADER = struct.Struct("<4BIHH4B")
_GAME_BYTES = {0: 68, 8: 68, 10: 104}  # by board size
_SQUARES = {10 * (square // 8 + 1) + square % 8 + 1: square for square in range(64)}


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
    depth: int
    reserved: int

    @property
    def file_size(self) -> int:
        return _HEADER.size + _GAME_BYTES.get(self.board_size, 0) * self.n_games


def is_wthor(head: bytes, size: int) -> bool:
    """Whether the file has a WTHOR header: one that matches its size, or that has a real date."""
    if len(head) < _HEADER.size:
        return False
    header = _Header(*_HEADER.unpack_from(head))
    dated = header.century in (19, 20) and 1 <= header.month <= 12 and 1 <= header.day <= 31
    fits = header.n_games > 0 and header.file_size == size
    return header.board_size in _GAME_BYTES and (fits or (dated and header.n_games < 2**24))


def read(source: Source) -> Iterator[Item]:
    require(source.size >= _HEADER.size, "it is cut short: a WTHOR file has a 16-byte header")
    header = _Header(*_HEADER.unpack(source.file.read(_HEADER.size)))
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
    if header.board_size == 10 or header.solitaire == 1:
        skip = Skip(OTHER_SIZE if header.board_size == 10 else OTHER_START)
        yield from (Record(f"game {number + 1}", skip) for number in range(header.n_games))
        return
    moves = np.frombuffer(source.file.read(), np.uint8).reshape(-1, 68)[:, 8:]
    yield from Code(_SQUARES, (0,), "a WTHOR move (11 to 88)").blocks(moves)
