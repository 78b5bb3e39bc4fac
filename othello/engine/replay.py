"""Batched replay: checks games against the rules and turns them into labels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from othello.engine.bitboard import ONE, moves_under, play_under, start_under, unpack
from othello.engine.board import BLACK, WHITE, Board, IllegalMoveError
from othello.engine.notation import CONTEXT, MAX_MOVES, PAD, Moves, to_array
from othello.engine.rules import STANDARD, Masks, Rules, checked
from othello.engine.threads import run_in_slices
from othello.support.jit import cached_njit

MINE = 1
"""The label of a disc of the side that did not make the last move."""
YOURS = 2
"""The label of a disc of the side that made the last move."""
IGNORE = -100
"""The label of every square at a position that is padding."""


def _no_positions() -> np.ndarray:
    return np.zeros((0, CONTEXT), np.int8)


@dataclass(frozen=True)
class Replay:
    """The positions that a model reads. Each field is (N, 59); column t is the state after move t.

    Sets of squares are uint64 bitboards, which `unpack` turns into booleans. Every field but
    `moves` is 0 at padding.
    """

    mover: np.ndarray
    """BLACK or WHITE: the side that made the move."""
    yours: np.ndarray
    """The discs of the side that has just moved."""
    mine: np.ndarray
    """The other side's discs, even when that side must pass."""
    flipped: np.ndarray
    """The discs that the move flipped, or removed."""
    legal: np.ndarray
    """The legal moves of the side to play, after any forced pass: none once the game is over."""
    rules: Rules = STANDARD
    moves: np.ndarray = field(default_factory=_no_positions)
    """The square that was played, and -1 at padding."""
    passes: np.ndarray = field(default_factory=_no_positions)
    """The number of passes before the move. A pass that the move forces counts from the next."""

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
        colour = np.where(must_pass, self.mover, BLACK + WHITE - self.mover)
        return colour * (self.legal != 0)

    def take(self, rows: np.ndarray) -> "Replay":
        """Select positions, each given as `59 * game + move`. The result's fields are flat."""
        return self._mapped(lambda values: values.reshape(-1)[rows])

    def copy(self) -> "Replay":
        """A replay with arrays of its own, to hand to a function that might change them."""
        return self._mapped(np.copy)

    def _mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "Replay":
        changed: dict[str, Any] = {
            name: function(values)
            for name, values in vars(self).items()
            if isinstance(values, np.ndarray) and values.shape == self.mover.shape
        }
        return replace(self, **changed)


class Verdict(NamedTuple):
    """What `check_games` finds out about N games."""

    faults: np.ndarray
    """(N,): the index of each game's first illegal move, or -1 if it has none."""
    to_play: np.ndarray
    """(N, 61): the side to play after t moves; 0 if the game is over or has fewer than t moves."""


def replay(
    games: Iterable[Moves] | np.ndarray, *, threads: int | None = None, rules: Rules = STANDARD
) -> Replay:
    """Replay games, given as an (N, 60) array, lists of squares or transcripts.

    Raises `IllegalMoveError`, with the game, the move and the reason, if a game breaks the rules.
    """
    squares = to_array(games)
    verdict, states = _replay_in_threads(squares, CONTEXT, threads, rules)
    is_illegal = verdict.faults >= 0
    if is_illegal.any():
        game = int(np.argmax(is_illegal))
        raise IllegalMoveError(f"game {game + 1}, {explain_fault(squares[game], rules)}")
    mover = np.where(squares[:, :CONTEXT] == PAD, np.int8(0), verdict.to_play[:, :CONTEXT])
    yours, mine, flipped, legal = states
    moves = squares[:, :CONTEXT].copy()
    return Replay(mover, yours, mine, flipped, legal, rules, moves, _count_passes(mover))


def _count_passes(mover: np.ndarray) -> np.ndarray:
    """A side moves twice in a row only when the other has passed."""
    follows_pass = np.zeros(mover.shape, bool)
    follows_pass[:, 1:] = mover[:, 1:] == mover[:, :-1]
    return follows_pass.cumsum(axis=1, dtype=np.int8) * (mover != 0)


def check_games(
    games: np.ndarray, *, threads: int | None = None, rules: Rules = STANDARD
) -> Verdict:
    """Replay (N, 60) games to find the illegal ones, keeping no boards."""
    verdict, _ = _replay_in_threads(to_array(games), 0, threads, rules)
    return verdict


def moves_of(me: np.ndarray, opponent: np.ndarray, rules: Rules = STANDARD) -> np.ndarray:
    """The legal moves of `me`, for bitboards of any shape."""
    moves = _moves_of(me.ravel(), opponent.ravel(), rules.masks)
    return moves.reshape(me.shape)


def explain_fault(game: Moves, rules: Rules = STANDARD) -> str:
    """Say which move of an illegal game breaks the rules, and why."""
    try:
        Board.from_moves(game, rules)
    except IllegalMoveError as error:
        return str(error)
    raise AssertionError(f"the kernel rejects a game that Board accepts: {game}")


def _replay_in_threads(
    games: np.ndarray, n_positions: int, threads: int | None, rules: Rules
) -> tuple[Verdict, np.ndarray]:
    """Check (N, 60) games, and keep the states after their first `n_positions` moves.

    The states are (4, N, n_positions) bitboards: `Replay`'s yours, mine, flipped and legal.
    """
    masks = checked(rules).masks
    n_games = len(games)
    faults = np.full(n_games, -1, np.int8)
    to_play = np.zeros((n_games, MAX_MOVES + 1), np.int8)
    states = np.zeros((4, n_games, n_positions), np.uint64)

    def replay_slice(part: slice) -> None:
        _replay(games, part.start, part.stop, faults, to_play, states, masks)

    run_in_slices(replay_slice, n_games, threads)
    return Verdict(faults, to_play), states


@cached_njit(nogil=True)
def _replay(
    games: np.ndarray,
    start: int,
    stop: int,
    faults: np.ndarray,
    to_play: np.ndarray,
    states: np.ndarray,
    rules: Masks | None,
) -> None:
    """Replay games `start` to `stop`, filling in `faults`, `to_play` and `states`."""
    for game in range(start, stop):
        me, opponent = start_under(rules)
        colour = BLACK
        legal = moves_under(rules, me, opponent)
        to_play[game, 0] = colour
        for t in range(MAX_MOVES):
            if games[game, t] == PAD:
                if games[game, t:].max() != PAD:  # a move after the padding
                    faults[game] = t
                break
            move = ONE << np.uint64(games[game, t])
            if not move & legal:
                faults[game] = t
                break
            yours, mine = play_under(rules, me, opponent, move)
            flipped = opponent ^ mine
            legal = moves_under(rules, mine, yours)
            if legal:
                me, opponent = mine, yours
                colour = BLACK + WHITE - colour
            else:  # a forced pass: the same side moves again
                me, opponent = yours, mine
                legal = moves_under(rules, yours, mine)
            to_play[game, t + 1] = colour if legal else 0
            if t < states.shape[2]:
                for index, bitboard in enumerate((yours, mine, flipped, legal)):
                    states[index, game, t] = bitboard


@cached_njit()
def _moves_of(me: np.ndarray, opponent: np.ndarray, rules: Masks | None) -> np.ndarray:
    moves = np.empty_like(me)
    for i in range(len(me)):
        moves[i] = moves_under(rules, me[i], opponent[i])
    return moves
