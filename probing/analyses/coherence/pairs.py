"""Pairs of openings of one length, with the same side to play, from the whole of the game."""

from typing import NamedTuple

import numpy as np

from othello import replay
from othello.engine.hashing import derive_key
from othello.engine.notation import CONTEXT, MAX_MOVES, PAD
from othello.engine.rules import STANDARD, Rules
from othello.engine.twins import cut, swapped_twins

SHORTEST = 4


class Pairs(NamedTuple):
    first: np.ndarray
    """(n, 60)"""
    second: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return (self.first != PAD).sum(axis=1)

    def take(self, index: np.ndarray | slice) -> "Pairs":
        return Pairs(self.first[index], self.second[index])


def same_boards(games: np.ndarray, seed: int = 0, rules: Rules = STANDARD) -> Pairs:
    """At most one pair a game: two moves are swapped, and it ends where the boards first agree
    again. That is as near to a random move number as the game allows."""
    random, found = np.random.default_rng(derive_key(seed, "same boards")), []
    for game in games:
        twins = swapped_twins(game, rules)
        own, other = replay(game[None], rules=rules), replay(twins, rules=rules)
        agree = (own.mine == other.mine) & (own.yours == other.yours) & (own.mover == other.mover)
        agree &= (own.legal != 0) & np.logical_or.accumulate(twins != game, axis=1)[:, :CONTEXT]
        lengths = np.where(agree.any(axis=1), 1 + agree.argmax(axis=1), 0)
        distance = np.abs(lengths - random.integers(SHORTEST, rules.max_moves)) + random.random(
            len(twins)
        )
        if (lengths >= SHORTEST).any():
            best = np.where(lengths >= SHORTEST, distance, np.inf).argmin()
            found.append(cut(np.stack([game, twins[best]]), lengths[best]))
    return _pairs(found)


def different_boards(games: np.ndarray, seed: int = 0, rules: Rules = STANDARD) -> Pairs:
    """At most one pair from each two games, after a random number of moves."""
    random, found = np.random.default_rng(derive_key(seed, "different boards")), []
    for two in games[: len(games) // 2 * 2].reshape(-1, 2, MAX_MOVES):
        states = replay(two, rules=rules)
        differ = (states.mine[0] != states.mine[1]) | (states.yours[0] != states.yours[1])
        one, other = states.to_play
        suits = differ & (one == other) & (one != 0) & (states.mover[0] == states.mover[1])
        if len(lengths := SHORTEST + np.flatnonzero(suits[SHORTEST - 1 :])):
            found.append(cut(two, random.choice(lengths)))
    return _pairs(found)


def _pairs(found: list[np.ndarray]) -> Pairs:
    return Pairs(*np.array(found, np.int8).reshape(-1, 2, MAX_MOVES).swapaxes(0, 1))
