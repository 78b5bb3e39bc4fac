"""Continues games from their edited boards, to test whether an edit lasts."""

from typing import NamedTuple

import numpy as np

from othello import EMPTY, Board
from othello.engine.board import other
from othello.engine.hashing import derive_key
from othello.engine.notation import CONTEXT, to_squares
from othello.engine.rules import Rules
from probing.analyses.interventions.cases import Cases
from probing.analyses.interventions.config import Edit


class PlayedOn(NamedTuple):
    """Cases, with the moves that were played after the edit."""

    cases: Cases
    games: np.ndarray
    """(n, 60): each case's moves, followed by the moves that were played on its edited board."""
    legal: np.ndarray
    """(n, 64): the legal moves at the end of each continued game."""


def play_on(cases: Cases, n_moves: int, seed: int = 0) -> PlayedOn:
    """Play `n_moves` random legal moves on each case's edited board.

    A case is left out if no move remains to be predicted afterwards. With the same seed, a longer
    continuation begins with the moves of a shorter one.
    """
    games = cases.games.copy()
    legal = np.zeros((len(cases), 64), bool)
    random = np.random.default_rng(derive_key(seed, "playing on"))
    draws = random.random((len(cases), CONTEXT))  # one for each move, whatever `n_moves` is
    fits_in_context = cases.lengths + n_moves <= CONTEXT
    for case in np.flatnonzero(fits_in_context):
        moves = to_squares(games[case])
        board = _edited_board(moves, int(cases.squares[case]), cases.edit, cases.rules)
        for turn in range(len(moves), len(moves) + n_moves):
            options = board.legal_moves()
            if not options:
                break
            move = options[int(draws[case, turn] * len(options))]
            games[case, turn] = move
            board = board.play(move)
        legal[case, board.legal_moves()] = True
    kept = np.flatnonzero(legal.any(axis=1))
    return PlayedOn(cases.take(kept), games[kept], legal[kept])


def _edited_board(moves: list[int], square: int, edit: Edit, rules: Rules) -> Board:
    """The board after these moves, with the disc on `square` flipped or erased."""
    before_last_move = Board.from_moves(moves[:-1], rules)
    cells = list(before_last_move.play(moves[-1]).cells)
    cells[square] = other(cells[square]) if edit == "flip" else EMPTY
    # Offer the turn to the last mover's opponent: the edit may change whether that side must pass.
    return Board(tuple(cells), other(before_last_move.to_play), rules)
