"""Makes pairs of unfinished games that reach the same board, or different boards.

The two games of a pair have the same length and the same side to play. The pairs' lengths are
spread over the whole game.
"""

from typing import NamedTuple

import numpy as np

from othello import replay
from othello.engine.hashing import derive_key
from othello.engine.notation import CONTEXT, MAX_MOVES, PAD
from othello.engine.rules import STANDARD, Rules
from othello.engine.twins import cut, swapped_twins

SHORTEST = 4
"""The fewest moves in a game of a pair."""


class Pairs(NamedTuple):
    """n pairs of games."""

    first: np.ndarray
    """(n, 60): the first game of each pair, padded."""
    second: np.ndarray
    """(n, 60): the second game of each pair, padded."""

    @property
    def lengths(self) -> np.ndarray:
        """(n,): the number of moves in either game of a pair."""
        return (self.first != PAD).sum(axis=1)

    def take(self, index: np.ndarray | slice) -> "Pairs":
        return Pairs(self.first[index], self.second[index])


def same_boards(games: np.ndarray, seed: int = 0, rules: Rules = STANDARD) -> Pairs:
    """Transpositions: pairs that reach one board by different move orders. At most one per game.

    The second game is the first with two moves swapped, and both end where their boards first
    agree again. The swap is chosen so that this is as near as possible to a random move number.
    """
    random = np.random.default_rng(derive_key(seed, "same boards"))
    pairs = []
    for game in games:
        swapped = swapped_twins(game, rules)
        lengths = _transposition_lengths(game, swapped, rules)
        wanted_length = random.integers(SHORTEST, rules.max_moves)
        tie_breakers = random.random(len(swapped))
        distances = np.abs(lengths - wanted_length) + tie_breakers
        is_usable = lengths >= SHORTEST
        if is_usable.any():
            nearest = np.where(is_usable, distances, np.inf).argmin()
            pairs.append(cut(np.stack([game, swapped[nearest]]), lengths[nearest]))
    return _stack_pairs(pairs)


def _transposition_lengths(game: np.ndarray, swapped: np.ndarray, rules: Rules) -> np.ndarray:
    """For each swapped game, the number of moves after which it first rejoins the game's board.

    That is 0 if the boards never agree again while there is a move to play.
    """
    states = replay(game[None], rules=rules)
    swapped_states = replay(swapped, rules=rules)
    is_same_position = (
        (states.mine == swapped_states.mine)
        & (states.yours == swapped_states.yours)
        & (states.mover == swapped_states.mover)
    )
    has_next_move = states.legal != 0
    has_diverged = np.logical_or.accumulate(swapped != game, axis=1)[:, :CONTEXT]
    rejoins = is_same_position & has_next_move & has_diverged
    return np.where(rejoins.any(axis=1), 1 + rejoins.argmax(axis=1), 0)


def different_boards(games: np.ndarray, seed: int = 0, rules: Rules = STANDARD) -> Pairs:
    """Pairs that reach different boards, cut after a random move. At most one per two games."""
    random = np.random.default_rng(derive_key(seed, "different boards"))
    n_pairs = len(games) // 2
    pairs = []
    for two_games in games[: 2 * n_pairs].reshape(-1, 2, MAX_MOVES):
        states = replay(two_games, rules=rules)
        boards_differ = (states.mine[0] != states.mine[1]) | (states.yours[0] != states.yours[1])
        same_to_play = states.to_play[0] == states.to_play[1]
        same_mover = states.mover[0] == states.mover[1]
        has_next_move = states.to_play[0] != 0
        is_usable = boards_differ & same_to_play & same_mover & has_next_move
        lengths = SHORTEST + np.flatnonzero(is_usable[SHORTEST - 1 :])
        if len(lengths):
            pairs.append(cut(two_games, random.choice(lengths)))
    return _stack_pairs(pairs)


def _stack_pairs(pairs: list[np.ndarray]) -> Pairs:
    """Join arrays of shape (2, 60). The list may be empty."""
    stacked = np.array(pairs, np.int8).reshape(-1, 2, MAX_MOVES)
    return Pairs(stacked[:, 0], stacked[:, 1])
