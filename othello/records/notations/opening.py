"""Puts a separate opening in front of the moves that follow it."""

from collections.abc import Iterable
from typing import Any

from othello.engine.notation import SQUARES
from othello.records.notations.numbers import is_first_move, is_legal, opens_legally
from othello.records.notations.value import parse, written_moves
from othello.records.record import Content, Game, Move, Numbers

_MAX_MOVES_BY_CHANCE = 3
"""So few moves that follow an opening may be legal from the start too."""


def parse_after(openings: Iterable[Any], value: Any, *, is_separate: bool = False) -> Content:
    """Parse a game, after the first of `openings` that its moves follow, if there is one.

    `is_separate` says that the file's other games follow their openings. Only then is a record
    with no moves read as its opening: otherwise the opening may be just a label.
    """
    for written in openings:
        if isinstance(value, str) and isinstance(written, str) and value.startswith(written):
            continue  # the fast path, for an opening that is a label
        opening = written_moves(written)
        if not opening or not starts_a_game(opening):
            continue
        moves = written_moves(value)
        if moves is None or not (moves or is_separate):
            continue
        if not _stands_alone(moves, opening, is_separate):
            return _joined(opening, moves)
    return parse(value)


def starts_a_game(moves: list[Move]) -> bool:
    """Whether the first move, after any padding, is legal in some numbering."""
    return is_first_move(_first_move(moves))


def repeats(opening: list[Move], moves: list[Move]) -> bool:
    """Whether the moves have the opening's first move too, so that they cannot follow it."""
    return _first_move(opening) in moves


def _first_move(moves: list[Move]) -> Move:
    return next((move for move in moves if move not in (None, 0, -1, -100)), None)


def _stands_alone(moves: list[Move], opening: list[Move], is_separate: bool) -> bool:
    """Whether the moves are a game of their own, of which the opening is only a label."""
    if repeats(opening, moves):
        return True
    # The label may be in another notation, or turned to another symmetry.
    opens_a_game = opens_legally(moves) or (len(moves) == 1 and starts_a_game(moves))
    if not opens_a_game:
        return False
    if not is_legal(moves, after=opening):
        return True
    return not is_separate and len(set(moves)) > _MAX_MOVES_BY_CHANCE and is_legal(moves)


def _joined(opening: list[Move], moves: list[Move]) -> Game | Numbers:
    whole = opening + moves
    squares = bytearray()
    passes: list[int] = []
    for index, move in enumerate(whole):
        if isinstance(move, str):
            squares.append(SQUARES[move])
        elif move is not None:
            return Numbers(whole, n_opening=len(opening))
        elif index >= len(opening):
            passes.append(len(squares))
    # Passes after the last move are padding.
    return Game(bytes(squares), tuple(position for position in passes if position < len(squares)))
