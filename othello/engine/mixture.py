"""The exact truth about random games of a mixture of rule sets (MetaOthello, arXiv 2602.23164).

Each rule set is equally likely at the start. Under one rule set, a prefix's likelihood is the
product of 1 / (number of legal moves) along it, or 0 if one of its moves is illegal.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from othello.engine.bitboard import unpack
from othello.engine.board import Board, IllegalMoveError
from othello.engine.notation import CONTEXT, MAX_MOVES, PAD, Moves, to_array
from othello.engine.replay import Replay, check_games, explain_fault, replay
from othello.engine.rules import Rules, checked
from othello.engine.twins import cut
from othello.support.errors import require


@dataclass(frozen=True)
class MixtureTruth:
    """All that the moves of N games tell of K rule sets. Column t is the state after move t.

    Rule sets are in the order of `rules.components`: the standard rules come first.
    """

    games: np.ndarray
    """(N, 60)."""
    replays: tuple[Replay, ...]
    """The games under each rule set. From a move that it forbids, a game is padding."""
    posterior: np.ndarray
    """(N, 59, K): each rule set's probability given the moves so far, and 0 at padding."""

    @property
    def has_next_move(self) -> np.ndarray:
        """(N, 59) booleans: the positions that a loss is taken over."""
        return self.games[:, 1:] != PAD

    @property
    def prediction(self) -> np.ndarray:
        """(N, 59, 64): the best possible probabilities of the next move, given that there is one.

        Each rule set's uniform distribution is weighted by its posterior. A rule set under which
        the game is over is left out, as a model is never asked to predict the end. Where the game
        is over under all of them, and at padding, the probabilities are 0.
        """
        probabilities = np.zeros((len(self.games), CONTEXT, 64))
        for states, per_move in zip(self.replays, self._probability_per_move(), strict=True):
            probabilities += unpack(states.legal) * per_move[..., None]
        return probabilities

    @property
    def loss(self) -> np.ndarray:
        """(N, 59): `prediction`'s cross-entropy on the move that was played, or 0 with no move."""
        played = np.where(self.has_next_move, self.games[:, 1:], 0).astype(np.uint64)
        probability = np.zeros(played.shape)
        for states, per_move in zip(self.replays, self._probability_per_move(), strict=True):
            is_legal = (states.legal >> played) & np.uint64(1)
            probability += is_legal * per_move
        return -np.log(np.where(self.has_next_move, probability, 1))

    @property
    def loss_floor(self) -> float:
        """The mean of `loss` over the positions with a next move: no model can expect a lower."""
        require(self.has_next_move.any(), "these games have no position with a next move to score")
        return float(self.loss[self.has_next_move].mean())

    def _probability_per_move(self) -> np.ndarray:
        """(K, N, 59): what each rule set adds to the probability of each of its legal moves."""
        n_legal = np.stack([np.bitwise_count(states.legal) for states in self.replays])
        weights = np.moveaxis(self.posterior, -1, 0) * (n_legal > 0)
        return _normalised(weights, axis=0) / np.maximum(n_legal, 1)


def mixture_truth(games: Iterable[Moves] | np.ndarray, rules: Rules) -> MixtureTruth:
    """The posterior over the rule sets after each move, and from it the best possible prediction.

    Games may be unfinished. One that is legal under no rule set raises `IllegalMoveError`.
    `rules` may be a single rule set too, whose posterior is always 1.
    """
    squares = to_array(games)
    components = checked(rules).components
    faults = np.stack([check_games(squares, rules=each).faults for each in components])
    _require_legal_under_one(squares, faults, components)
    replays = tuple(
        replay(cut(squares, np.where(fault < 0, MAX_MOVES, fault)), rules=each)
        for each, fault in zip(components, faults, strict=True)
    )
    likelihoods = np.stack([_likelihoods(states) for states in replays], axis=-1)
    return MixtureTruth(squares, replays, _normalised(likelihoods, axis=-1))


def _likelihoods(states: Replay) -> np.ndarray:
    """(N, 59): the probability that a random game of one rule set starts with each prefix.

    The smallest possible, 64**-59, is far above the smallest float64, so no logarithms are needed.
    """
    n_choices = np.ones(states.legal.shape)
    n_choices[:, 0] = len(Board(rules=states.rules).legal_moves())
    n_choices[:, 1:] = np.bitwise_count(states.legal[:, :-1])
    is_played = states.mover != 0
    return is_played / np.cumprod(np.maximum(n_choices, 1), axis=1)


def _normalised(weights: np.ndarray, axis: int) -> np.ndarray:
    """Weights scaled to sum to 1 along an axis. Those that are all 0 stay so."""
    totals = weights.sum(axis=axis, keepdims=True)
    return weights / np.where(totals > 0, totals, 1)


def _require_legal_under_one(
    games: np.ndarray, faults: np.ndarray, components: tuple[Rules, ...]
) -> None:
    is_illegal = (faults >= 0).all(axis=0)
    if not is_illegal.any():
        return
    game = int(np.argmax(is_illegal))
    reasons = [f"under {each}, {explain_fault(games[game], each)}" for each in components]
    raise IllegalMoveError(f"game {game + 1}: {'; '.join(reasons)}")
