"""Finds the columns or fields of a file that hold the two parts of a game: opening, then moves."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from othello.records.containers.field_names import may_name_openings, names_moves
from othello.records.notations.numbers import is_legal
from othello.records.notations.opening import repeats, starts_a_game
from othello.records.notations.value import written_moves
from othello.records.record import Move, excerpt
from othello.support.errors import require

_VALUES_CHECKED = 20
"""How many of each column's first values are compared with the rest of their rows."""
_MAX_OPENING_COLUMNS = 20
"""How many columns are tried as the openings."""
_MAX_COLUMNS = 500
"""A file with more columns or fields than this has a game in each, and is not searched."""

_Column = list[list[Move]]
"""The moves in each row. A value that is not moves gives none."""
_Parts = list[tuple[list[Move], list[Move]]]
"""For some games, the opening and the moves that follow it."""


class _Split(NamedTuple):
    opening: int
    """The index of the column with the openings."""
    example: list[Move]
    """One whole game."""


class SplitGames:
    """Which of a file's columns continue which, going by the moves in its first rows."""

    def __init__(self, names: Sequence[str], rows: Sequence[Mapping[int, Any]]) -> None:
        """Each row gives its values by the index of their column in `names`."""
        self._names = names
        self._columns: list[_Column] = []
        if 1 < len(names) <= _MAX_COLUMNS:
            self._columns = _parse_columns(rows, len(names))
        self._splits = self._find_splits()

    def opening_of(self, column: int) -> int | None:
        """The column with the openings that this column's moves follow, if there is one."""
        split = self._splits.get(column)
        return split.opening if split else None

    def whole_games(self, examples: Mapping[int, Any]) -> dict[int, Any]:
        """An example game by column, without the openings and with the columns that follow them."""
        openings = {split.opening for split in self._splits.values()}
        whole = {column: game for column, game in examples.items() if column not in openings}
        whole |= {column: split.example for column, split in self._splits.items()}
        return dict(sorted(whole.items()))

    def require_whole(self, column: int) -> None:
        """Raise `OthelloError` if the games of the chosen column seem to go on in another."""
        if column >= len(self._columns):
            return
        games = self._columns[column]
        if split := self._splits.get(column):
            openings = self._columns[split.opening]
            games = [opening + moves for opening, moves in zip(openings, games, strict=True)]
        name = self._names[column]
        for other, later in enumerate(self._columns):
            parts = _parts(games, later) if _has_lines(later) else []
            # Beside a column that is named for moves, a shorter line is an engine's advice.
            is_advice = names_moves(name) and not _is_mostly_later(parts)
            require(
                not parts or is_advice,
                f"the moves in {excerpt(name)} seem to go on in {excerpt(self._names[other])}: "
                "name the one in which the games end with --moves_column",
            )

    def assume_opening_of(self, column: int) -> int | None:
        """Like `opening_of`, for a column that the user has named: any legal opening counts."""
        if column in self._splits or column >= len(self._columns):
            return self.opening_of(column)
        for first in self._opening_columns():
            if _parts(self._columns[first], self._columns[column]):
                return first
        return None

    def _find_splits(self) -> dict[int, _Split]:
        splits: dict[int, _Split] = {}
        firsts = self._opening_columns()
        for second, later in enumerate(self._columns):
            if not _has_lines(later) and not names_moves(self._names[second]):
                continue
            for first in firsts:
                parts = _parts(self._columns[first], later)
                if parts and _is_one_game(self._names[first], self._names[second], parts):
                    opening, moves = parts[0]
                    splits[second] = _Split(first, opening + moves)
                    break
        return splits

    def _opening_columns(self) -> list[int]:
        """The columns whose values start games: most of them, or any if the name suggests it."""
        found = []
        for index, column in enumerate(self._columns):
            filled = [moves for moves in column if moves]
            n_starts = sum(map(starts_a_game, filled))
            if 2 * n_starts > len(filled) or (n_starts and may_name_openings(self._names[index])):
                found.append(index)
        return found[:_MAX_OPENING_COLUMNS]


def _parse_columns(rows: Sequence[Mapping[int, Any]], n_columns: int) -> list[_Column]:
    """Parse the rows that hold each column's first values. Few games may have an opening."""
    chosen: set[int] = set()
    for column in range(n_columns):
        filled = (index for index, row in enumerate(rows) if row.get(column))
        chosen.update(islice(filled, _VALUES_CHECKED))
    chosen_rows = [rows[index] for index in sorted(chosen)]
    return [
        [written_moves(row.get(column)) or [] for row in chosen_rows] for column in range(n_columns)
    ]


def _has_lines(column: _Column) -> bool:
    """Whether any value has several moves. A single move may be a hint, a round or a score."""
    return any(len(moves) > 1 for moves in column)


def _parts(first: _Column, second: _Column) -> _Parts:
    """The rows in which `second` legally continues `first`, or none unless most rows do.

    Rows in which `second` is a game of its own count neither way.
    """
    filled = (
        (opening, moves)
        for opening, moves in zip(first, second, strict=True)
        if opening and moves and starts_a_game(opening)
    )
    partial = (
        (opening, moves)
        for opening, moves in filled
        if not repeats(opening, moves) and not (len(moves) > 1 and is_legal(moves))
    )
    candidates = list(islice(partial, _VALUES_CHECKED))
    parts = [(opening, moves) for opening, moves in candidates if is_legal(moves, after=opening)]
    return parts if 2 * len(parts) > len(candidates) else []


def _is_one_game(first_name: str, second_name: str, parts: _Parts) -> bool:
    """Whether the parts are an opening and the game's moves, and not a game and a line after it."""
    if may_name_openings(first_name):
        return True
    if names_moves(first_name) != names_moves(second_name):
        return names_moves(second_name)
    return _is_mostly_later(parts)


def _is_mostly_later(parts: _Parts) -> bool:
    """Whether the second parts have more moves than the first. Padding counts once."""
    n_earlier = sum(len(set(opening)) for opening, _ in parts)
    n_later = sum(len(set(moves)) for _, moves in parts)
    return n_later > n_earlier
