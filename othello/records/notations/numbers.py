"""Decodes moves that are written as numbers.

Projects number the squares in different ways. A file's numbering is taken to be the one in which
its games replay legally.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice
from typing import Any, NamedTuple

import numpy as np

from othello.data.numberings import NUMBERINGS, Numbering
from othello.data.shards import SHARD_GAMES
from othello.engine.notation import MAX_MOVES, PAD, SQUARES, to_array
from othello.engine.replay import check_games
from othello.records.limits import SAMPLE
from othello.records.notations.movetext import OPENINGS
from othello.records.notations.orientation import (
    MIRROR,
    MIRRORED_OPENINGS,
    N_TELLING_MOVES,
    is_legal_either_way,
)
from othello.records.record import (
    Block,
    Game,
    GarbledError,
    Item,
    Move,
    Numbers,
    Record,
    attempt,
)
from othello.support.errors import notice, require

_TABLE_OFFSET = 256
"""A lookup table covers the numbers from -256 to 255, and is indexed by number + 256."""
_UNKNOWN = 127
"""A lookup table's entry for a number that is neither a square nor a blank."""
_ALWAYS_ILLEGAL = SQUARES["d4"]
"""A square that is occupied from the start."""
_N_OPENING_MOVES = 4
"""How many moves `opens_legally` replays from the standard start."""


class Code(NamedTuple):
    """A decoder for one numbering."""

    squares: dict[Any, int]
    """The square that each number stands for. A square's name may stand for it too."""
    blanks: tuple[int | None, ...]
    """The numbers that are padding before or after the moves, and a pass between two moves.

    Like any written pass, such a pass must be forced.
    """
    meaning: str
    """What a valid number is, for messages: "a square (0 to 63)"."""

    @classmethod
    def of(cls, name: str, numbering: Numbering) -> "Code":
        """The decoder for one of `NUMBERINGS`."""
        kind = "a square" if name == "squares" else f"a token of the numbering {name}"
        return cls(
            squares=dict(enumerate(numbering.squares.tolist(), start=numbering.first)) | SQUARES,
            blanks=(None, *numbering.padding, *numbering.passes),
            meaning=f"{kind} ({numbering.first} to {numbering.end - 1})",
        )

    @classmethod
    def two_digit(cls, origin: int, blanks: tuple[int | None, ...]) -> "Code":
        """The decoder for 10 * row + column, with both counted from `origin`."""
        a1 = 11 * origin
        squares = {a1 + 10 * (square // 8) + square % 8: square for square in range(64)}
        return cls(squares | SQUARES, blanks, f"a row and a column ({a1:02} to {a1 + 77})")

    def mirrored(self) -> "Code":
        """This numbering with left and right swapped."""
        squares = {number: int(MIRROR[square]) for number, square in self.squares.items()}
        return self._replace(squares=squares)

    def game(self, numbers: Sequence[Any]) -> Game:
        """Decode one game. Raises `GarbledError` on a number that is not in the numbering."""
        squares = bytearray()
        blank_positions: list[int] = []
        for number in numbers:
            if number in self.squares:
                squares.append(self.squares[number])
            elif number in self.blanks:
                blank_positions.append(len(squares))
            else:
                raise GarbledError(f"move {len(squares) + 1}: {number} is not {self.meaning}")
        passes = tuple(position for position in blank_positions if 0 < position < len(squares))
        return Game(bytes(squares), passes)

    def blocks(self, rows: np.ndarray) -> Iterator[Block]:
        """Decode an (N, width) array of games through a lookup table, many games at a time.

        Games that have a pass or a fault are decoded one by one, by `game`.
        """
        table = self._lookup_table()
        for start in range(0, len(rows), SHARD_GAMES):
            numbers = rows[start : start + SHARD_GAMES]
            games = table[_table_indices(numbers)]
            irregular = _irregular_games(games)
            games[irregular] = PAD
            written = {
                index: attempt("", self.game, numbers[index].tolist()).content
                for index in irregular.tolist()
            }
            yield Block(start + 1, to_array(games[:, :MAX_MOVES]), written)

    def replay(self, rows: Iterable[Sequence[Any]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Decode and replay games, ignoring blanks. An unknown number counts as an illegal move.

        Returns the (N, 60) games, their (N,) lengths, and the (N,) number of legal moves before
        each game's first fault.
        """
        games = to_array([self.played(numbers)[:MAX_MOVES] for numbers in rows])
        lengths = (games != PAD).sum(axis=1)
        faults = check_games(games).faults
        n_legal = np.where(faults < 0, lengths, faults)
        return games, lengths, n_legal

    def played(self, numbers: Sequence[Any]) -> list[int]:
        """The squares of a game's moves. An unknown number gives a square that is never legal."""
        moves = [number for number in numbers if number not in self.blanks]
        return [self.squares.get(number, _ALWAYS_ILLEGAL) for number in moves]

    def _lookup_table(self) -> np.ndarray:
        """(512,) int8: each number's square, PAD for a blank, and otherwise `_UNKNOWN`."""
        numbers = [number for number in self.squares if isinstance(number, int)]
        square_indices = [number + _TABLE_OFFSET for number in numbers]
        blank_indices = [number + _TABLE_OFFSET for number in self.blanks if number is not None]
        table = np.full(2 * _TABLE_OFFSET, _UNKNOWN, np.int8)
        table[square_indices] = [self.squares[number] for number in numbers]
        table[blank_indices] = PAD
        return table


CODES = {name: Code.of(name, numbering) for name, numbering in NUMBERINGS.items()} | {
    "two_digit": Code.two_digit(origin=1, blanks=(None, 0, -1, -100, 99)),
    "two_digit_from_zero": Code.two_digit(origin=0, blanks=(None, -1, -100, 88, 99)),
}
MIRRORED_CODES = {name: code.mirrored() for name, code in CODES.items()}
_FIRST_SQUARES = OPENINGS | MIRRORED_OPENINGS
_FIRST_MOVES = frozenset(
    number
    for code in CODES.values()
    for number, square in code.squares.items()
    if square in _FIRST_SQUARES
)


def _table_indices(numbers: np.ndarray) -> np.ndarray:
    """Indices into a lookup table. Numbers out of range go to its ends, which are `_UNKNOWN`."""
    indices = numbers.astype(np.float32).clip(-_TABLE_OFFSET, _TABLE_OFFSET - 1)
    indices += _TABLE_OFFSET
    return indices.astype(np.intp)


def _irregular_games(games: np.ndarray) -> np.ndarray:
    """The indices of the games with an unknown number, a move after a blank, or over 60 moves."""
    has_unknown = (games == _UNKNOWN).any(axis=1)
    has_seen_blank = np.maximum.accumulate(games == PAD, axis=1)
    has_move_after_blank = (has_seen_blank & (games != PAD)).any(axis=1)
    is_too_long = (games[:, MAX_MOVES:] != PAD).any(axis=1)
    return np.flatnonzero(has_unknown | has_move_after_blank | is_too_long)


def is_first_move(move: Move) -> bool:
    """Whether a move can open a game, in some numbering and either way round."""
    return move in _FIRST_MOVES


def is_legal(moves: Sequence[Move], after: Sequence[Move] = ()) -> bool:
    """Whether there are moves, and they are legal in some numbering and either way round.

    `after` are the moves that come before them.
    """
    games = set()
    for code in CODES.values():
        if squares := code.played(moves):
            games.add((*code.played(after), *squares))
    return any(is_legal_either_way(game) for game in games if game[0] in _FIRST_SQUARES)


def opens_legally(numbers: Sequence[Any]) -> bool:
    """Whether there are two moves or more, and the first few are legal in some numbering."""
    for code in CODES.values():
        after_padding = dropwhile(code.blanks.__contains__, numbers)
        opening = list(islice(after_padding, N_TELLING_MOVES))
        first_square = code.squares.get(opening[0]) if opening else None
        if first_square in OPENINGS:
            opening = opening[:_N_OPENING_MOVES]
        elif first_square not in MIRRORED_OPENINGS:
            continue
        squares = code.played(opening)
        if len(squares) > 1 and is_legal_either_way(squares):
            return True
    return False


class _Fit(NamedTuple):
    """How well a numbering fits some games. Fits compare as tuples, and the greater is better."""

    n_legal_games: int
    n_legal_moves: int


def _replay_each(
    codes: dict[str, Code], rows: Sequence[Sequence[Any]]
) -> tuple[dict[str, np.ndarray], dict[str, _Fit]]:
    """The games that each numbering gives, and how well it fits, both by the numbering's name."""
    games: dict[str, np.ndarray] = {}
    fits: dict[str, _Fit] = {}
    for name, code in codes.items():
        games[name], lengths, n_legal = code.replay(rows)
        is_legal_game = (n_legal == lengths) & (n_legal > 0)
        fits[name] = _Fit(int(is_legal_game.sum()), int(n_legal.sum()))
    return games, fits


def choose(
    rows: Sequence[Sequence[Any]], tokens: str | None, usual: Sequence[str], mirror: bool = False
) -> Code:
    """The decoder that `tokens` names, or else the one under which `rows` replay best.

    If numberings tie but give different games, the first is used, with a notice, provided that it
    is one of the `usual` numberings. Otherwise the tie raises `OthelloError`. `mirror` says that
    the games will be mirrored later: the decoder itself gives the squares as they are written.
    """
    if tokens:
        return CODES[tokens]
    asked, opposite = (MIRRORED_CODES, CODES) if mirror else (CODES, MIRRORED_CODES)
    games, fits = _replay_each(asked, rows)
    n_legal_games = max(fits.values()).n_legal_games
    if 2 * n_legal_games < len(rows):
        # If `mirror` is set wrongly, the importer can say so only given the right numbering.
        _, opposite_fits = _replay_each(opposite, rows)
        name = max(opposite_fits, key=opposite_fits.__getitem__)
        if opposite_fits[name].n_legal_games > n_legal_games:
            return CODES[name]

    best_fit = max(fits.values())
    best, *tied = [name for name, fit in fits.items() if fit == best_fit]
    for other in tied:
        if best_fit.n_legal_games and not np.array_equal(games[best], games[other]):
            doubt = f"the numberings {best} and {other} fit equally well, and give different games"
            require(best in usual, f"{doubt}: choose one with --tokens")
            notice(f"Reading numbers as --tokens {best}, though {doubt}")
    return CODES[best]


def decoded(items: Iterator[Item], tokens: str | None, mirror: bool = False) -> Iterator[Item]:
    """A file's items, with each `Numbers` decoded to a `Game`.

    The numbering is chosen once, from the first `Numbers` and the `SAMPLE` items that follow it.
    """
    for item in items:
        if _numbers_of(item) is None:
            yield item
            continue
        lookahead = [item, *islice(items, SAMPLE)]
        sample_games = [_numbers_of(sampled) or () for sampled in lookahead]
        code = choose(sample_games, tokens, usual=["squares"], mirror=mirror)
        yield from _decoded_with(code, chain(lookahead, items))


def _numbers_of(item: Item) -> Sequence[Any] | None:
    if isinstance(item, Record) and isinstance(item.content, Numbers):
        return item.content.values
    return None


def _decoded_with(code: Code, items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        if isinstance(item, Record) and isinstance(item.content, Numbers):
            values, n_opening = item.content
            if n_opening:
                opening = [move for move in values[:n_opening] if move not in code.blanks]
                values = [*opening, *values[n_opening:]]
            yield attempt(item.place, code.game, values)
        else:
            yield item
