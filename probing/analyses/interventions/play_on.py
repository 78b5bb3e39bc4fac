"""Carries games on from their edited boards, to see whether an edit lasts."""

from typing import NamedTuple

import numpy as np

from othello import EMPTY, Board
from othello.engine.board import other
from othello.engine.hashing import derive_key
from othello.engine.notation import CONTEXT, to_squares
from othello.engine.rules import Rules
from probing.analyses.interventions.cases import Cases


class PlayedOn(NamedTuple):
    cases: Cases
    games: np.ndarray
    """(n, 60): each case's moves, and then those that were played on its edited board."""
    legal: np.ndarray
    """(n, 64): the legal moves at the end of them."""


def play_on(cases: Cases, n_moves: int, seed: int = 0) -> PlayedOn:
    """Random legal moves. A case is left out unless there is a move to predict after them.

    A case's first moves are the same for any `n_moves`.
    """
    games, legal = cases.games.copy(), np.zeros((len(cases), 64), bool)
    draws = np.random.default_rng(derive_key(seed, "playing on")).random((len(cases), CONTEXT))
    for i in np.flatnonzero(cases.lengths + n_moves <= CONTEXT):
        moves = to_squares(games[i])
        board = _edited_board(moves, int(cases.squares[i]), cases.edit == "flip", cases.rules)
        for t in range(len(moves), len(moves) + n_moves):
            if options := board.legal_moves():
                games[i, t] = move = options[int(draws[i, t] * len(options))]
                board = board.play(move)
        legal[i, board.legal_moves()] = True
    kept = np.flatnonzero(legal.any(axis=1))
    return PlayedOn(cases.take(kept), games[kept], legal[kept])


def _edited_board(moves: list[int], square: int, flip: bool, rules: Rules) -> Board:
    before = Board.from_moves(moves[:-1], rules)
    cells = list(before.play(moves[-1]).cells)
    cells[square] = other(cells[square]) if flip else EMPTY
    return Board(tuple(cells), other(before.to_play), rules)
