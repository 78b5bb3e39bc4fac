"""Batched replay: checks games against the rules and turns them into labels."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from othello.engine.bitboard import ONE, moves_under, play_under, start_under, unpack
from othello.engine.board import BLACK, WHITE, Board, IllegalMoveError
from othello.engine.notation import CONTEXT, MAX_MOVES, PAD, Moves, to_array
from othello.engine.rules import STANDARD, Masks, Rules, checked
from othello.engine.threads import run_in_slices

MINE, YOURS = 1, 2
IGNORE = -100
"""The label of every square at a position that is padding."""


@dataclass(frozen=True)
class Replay:
    """The positions that a model reads. Each field is (N, 59); column t is the state after move t.

    Sets of squares are uint64 bitboards, which `unpack` opens. Every field is 0 at padding.
    """

    mover: np.ndarray
    """BLACK or WHITE: the side that made the move."""
    yours: np.ndarray
    """The discs of the side that has just moved."""
    mine: np.ndarray
    """The other side's discs, also when that side must now pass."""
    flipped: np.ndarray
    """The discs that the move turned, or removed."""
    legal: np.ndarray
    """The moves of the side that really is to play: none once the game is over."""
    rules: Rules = STANDARD

    @property
    def boards(self) -> np.ndarray:
        """(N, 59, 64) int8 labels: 0 empty, 1 mine, 2 yours, and -100 at padding."""
        labels = MINE * unpack(self.mine).view(np.int8) + YOURS * unpack(self.yours).view(np.int8)
        labels[self.mover == 0] = IGNORE
        return labels

    @property
    def to_play(self) -> np.ndarray:
        """BLACK or WHITE: the side whose moves `legal` holds, and 0 once the game is over."""
        must_pass = moves_of(self.mine, self.yours, self.rules) == 0
        return np.where(must_pass, self.mover, BLACK + WHITE - self.mover) * (self.legal != 0)

    def take(self, rows: np.ndarray) -> "Replay":
        """Single positions, each given as `59 * game + move`. The result's fields are flat."""
        fields = self.mover, self.yours, self.mine, self.flipped, self.legal
        mover, yours, mine, flipped, legal = (field.reshape(-1)[rows] for field in fields)
        return Replay(mover, yours, mine, flipped, legal, self.rules)


class Verdict(NamedTuple):
    faults: np.ndarray
    """(N,): the index of each game's first illegal move, or -1 if it has none."""
    to_play: np.ndarray
    """(N, 61): the side to play after t moves; 0 once the game is over, or past its record."""


def replay(
    games: Iterable[Moves] | np.ndarray, *, threads: int | None = None, rules: Rules = STANDARD
) -> Replay:
    """Replay games, given as an (N, 60) array, lists of squares or transcripts.

    Raises `IllegalMoveError`, with the game, the move and the reason, if one breaks the rules.
    """
    squares = to_array(games)
    (faults, to_play), states = _run(squares, CONTEXT, threads, rules)
    if (faults >= 0).any():
        game = int(np.argmax(faults >= 0))
        raise IllegalMoveError(f"game {game + 1}, {explain_fault(squares[game], rules)}")
    mover = np.where(squares[:, :CONTEXT] == PAD, np.int8(0), to_play[:, :CONTEXT])
    yours, mine, flipped, legal = states
    return Replay(mover, yours, mine, flipped, legal, rules)


def check_games(
    games: np.ndarray, *, threads: int | None = None, rules: Rules = STANDARD
) -> Verdict:
    """Replay (N, 60) games to find the illegal ones, keeping no boards."""
    return _run(to_array(games), 0, threads, rules)[0]


def moves_of(me: np.ndarray, opponent: np.ndarray, rules: Rules = STANDARD) -> np.ndarray:
    """The legal moves of `me`, for bitboards of any shape."""
    return _moves_of(me.ravel(), opponent.ravel(), rules.masks).reshape(me.shape)


def explain_fault(game: Moves, rules: Rules = STANDARD) -> str:
    """The move and the reason, in words, for a game that breaks the rules."""
    try:
        Board.from_moves(game, rules)
    except IllegalMoveError as error:
        return str(error)
    raise AssertionError(f"the kernel rejects a game that Board accepts: {game}")


def _run(
    games: np.ndarray, positions: int, threads: int | None, rules: Rules
) -> tuple[Verdict, np.ndarray]:
    masks = checked(rules).masks
    n = len(games)
    verdict = Verdict(np.full(n, -1, np.int8), np.zeros((n, MAX_MOVES + 1), np.int8))
    states = np.zeros((4, n, positions), np.uint64)
    run_in_slices(
        lambda part: _replay(games, part.start, part.stop, *verdict, states, masks),
        n,
        threads,
    )
    return verdict, states


@njit(cache=True, nogil=True)
def _replay(
    games: np.ndarray,
    start: int,
    stop: int,
    faults: np.ndarray,
    to_play: np.ndarray,
    states: np.ndarray,
    rules: Masks | None,
) -> None:
    for g in range(start, stop):
        (me, opponent), colour = start_under(rules), BLACK
        legal = moves_under(rules, me, opponent)
        to_play[g, 0] = colour
        for t in range(MAX_MOVES):
            if games[g, t] == PAD:
                if games[g, t:].max() != PAD:  # a move after the padding
                    faults[g] = t
                break
            move = ONE << np.uint64(games[g, t])
            if not move & legal:
                faults[g] = t
                break
            yours, mine = play_under(rules, me, opponent, move)
            turned = opponent ^ mine
            legal = moves_under(rules, mine, yours)
            if legal:
                me, opponent, colour = mine, yours, BLACK + WHITE - colour
            else:  # a forced pass: the same side moves again
                me, opponent, legal = yours, mine, moves_under(rules, yours, mine)
            to_play[g, t + 1] = colour if legal else 0
            if t < states.shape[2]:
                for field, value in enumerate((yours, mine, turned, legal)):
                    states[field, g, t] = value


@njit(cache=True)
def _moves_of(me: np.ndarray, opponent: np.ndarray, rules: Masks | None) -> np.ndarray:
    moves = np.empty_like(me)
    for i in range(len(me)):
        moves[i] = moves_under(rules, me[i], opponent[i])
    return moves
