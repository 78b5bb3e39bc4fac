"""Squares and games as text and as arrays. A square is `8 * row + column`: a1 = 0, f5 = 37."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from othello.support.errors import OthelloError

MAX_MOVES = 60
CONTEXT = MAX_MOVES - 1
"""The number of moves that a model reads. The last move of a full game is a target only."""
PAD = -1
"""Fills the places after the last move of a game."""
CENTRE = (27, 28, 35, 36)
"""d4, e4, d5 and e5, which are occupied from the start of a standard game."""
NAMES = tuple(column + row for row in "12345678" for column in "abcdefgh")
SQUARES = {name: square for square, name in enumerate(NAMES)}

Moves = str | Sequence[int] | np.ndarray
"""One game: a transcript such as "f5d6c3", or squares, padded or not."""


def square_name(square: int) -> str:
    """The name of a square: 37 gives "f5"."""
    if not 0 <= square < 64:
        raise OthelloError(f"{square} is not a square: squares run from 0 to 63")
    return NAMES[square]


def parse_square(name: str) -> int:
    """The square with this name, in upper or lower case: "f5" gives 37."""
    if name.lower() not in SQUARES:
        raise OthelloError(f"{name!r} is not a square: squares run from a1 to h8")
    return SQUARES[name.lower()]


def to_squares(moves: Moves) -> list[int]:
    """A game's squares, with no padding. Checks the spelling, not the rules."""
    if isinstance(moves, str):
        names = re.findall(r"[^\s,]{1,2}", moves)  # two characters each, skipping spaces and commas
        return [parse_square(name) for name in names]
    squares = [int(square) for square in moves]
    while squares and squares[-1] == PAD:
        squares.pop()
    return squares


def to_transcript(moves: Moves) -> str:
    """A game as text, such as "f5d6c3"."""
    return "".join(square_name(square) for square in to_squares(moves))


def to_array(games: Iterable[Moves] | np.ndarray) -> np.ndarray:
    """Games as (N, 60) int8 squares, padded with -1. Checks the range, not the rules."""
    if isinstance(games, str):
        raise OthelloError(f"expected several games: write [{games!r}] for one")
    if not isinstance(games, np.ndarray) or games.dtype.kind in "UO":  # strings or objects
        games = _stack_padded([to_squares(game) for game in games])
    if games.ndim != 2 or games.shape[1] > MAX_MOVES or games.dtype.kind not in "iu":
        raise OthelloError(
            f"games must be integers of shape (N, at most 60), not {games.dtype} {games.shape}"
        )
    if games.size and (games.min() < PAD or games.max() > 63):
        game, move = np.argwhere((games < PAD) | (games > 63))[0]
        raise OthelloError(f"game {game + 1}, move {move + 1}: {games[game, move]} is not a square")
    games = np.ascontiguousarray(games, dtype=np.int8)
    n_missing = MAX_MOVES - games.shape[1]
    if n_missing:
        return np.pad(games, ((0, 0), (0, n_missing)), constant_values=PAD)
    return games


def _stack_padded(games: list[list[int]]) -> np.ndarray:
    """Games of different lengths as one array, padded to the length of the longest."""
    longest = max(map(len, games), default=0)
    stacked = np.full((len(games), longest), PAD)
    for padded, squares in zip(stacked, games, strict=True):
        padded[: len(squares)] = squares
    return stacked
