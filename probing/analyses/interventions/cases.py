"""Cases for an intervention: a position, and the disc to flip or erase in it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from othello import Replay, replay, unpack
from othello.engine.hashing import derive_key
from othello.engine.notation import CONTEXT, MAX_MOVES, PAD
from othello.engine.replay import MINE, YOURS, moves_of
from othello.engine.rules import STANDARD, Rules
from othello.engine.twins import cut, swapped_twins
from probing.analyses.interventions.config import Edit


@dataclass(frozen=True)
class Cases:
    games: np.ndarray
    """(n, 60): the 1 to 59 moves that lead to each position."""
    squares: np.ndarray
    """(n,): the disc to edit."""
    edit: Edit
    rules: Rules = STANDARD

    def __len__(self) -> int:
        return len(self.squares)

    def take(self, index: np.ndarray) -> "Cases":
        return Cases(self.games[index], self.squares[index], self.edit, self.rules)

    @property
    def lengths(self) -> np.ndarray:
        return (self.games != PAD).sum(axis=1)

    @cached_property
    def positions(self) -> Replay:
        return replay(self.games, rules=self.rules).take(
            CONTEXT * np.arange(len(self)) + self.lengths - 1
        )

    @property
    def present(self) -> np.ndarray:
        """(n,): the square's `mine_yours` label."""
        return self.positions.boards[np.arange(len(self)), self.squares].astype(np.int64)

    @property
    def wanted(self) -> np.ndarray:
        """(n,): its label after the edit."""
        return (MINE + YOURS - self.present) * (self.edit == "flip")

    @property
    def edited_legal(self) -> np.ndarray:
        """(n,) bitboards: the moves on the edited board, of the other side if one must pass."""
        mine, yours = self.positions.mine, self.positions.yours
        disc = np.uint64(1) << self.squares.astype(np.uint64)
        mine, yours = (x ^ disc if self.edit == "flip" else x & ~disc for x in (mine, yours))
        own = moves_of(mine, yours, self.rules)
        return np.where(own, own, moves_of(yours, mine, self.rules))

    def is_telling(self) -> np.ndarray:
        """Li's rule: on a square that can be played, so none of his centre's, and with other legal
        moves than before. There must be some."""
        after, is_played = self.edited_legal, np.isin(self.squares, self.rules.possible_moves)
        return is_played & (after != self.positions.legal) & (after != 0)


class Reachable(NamedTuple):
    cases: Cases
    witnesses: np.ndarray
    """(n, 60): for each case, a legal game that ends on its edited board."""


def arbitrary_cases(
    games: np.ndarray,
    edit: Edit,
    seed: int = 0,
    lengths: np.ndarray | None = None,
    rules: Rules = STANDARD,
) -> Cases:
    """At most one case a game: a random disc, after a number of moves drawn from `lengths`, by
    default any. Most of the edited boards cannot arise in play."""
    random = np.random.default_rng(derive_key(seed, f"cases to {edit}"))
    choices = np.arange(1, rules.max_moves) if lengths is None else lengths
    found = []
    for game in games:
        length = min(random.choice(choices), (game != PAD).sum())
        discs = game[:length]
        if rules.removes_flanked:
            discs = np.flatnonzero(replay(game[None], rules=rules).boards[0, length - 1] > 0)
        played = cut(np.tile(game, (len(discs), 1)), length)
        options = Cases(played, random.permutation(discs), edit, rules)
        found.append(options.take(np.flatnonzero(options.is_telling())[:1]))
    return _joined(found, edit, rules)


def reachable_cases(games: np.ndarray, seed: int = 0, rules: Rules = STANDARD) -> Reachable:
    """At most one flip a game, whose edited board another legal game reaches with the same side
    to play. That game is found by swapping two moves. The case is as near to a random move number
    as the game allows."""
    random = np.random.default_rng(derive_key(seed, "reachable cases"))
    found, witnesses = [], [games[:0]]
    for game in games:
        twins = swapped_twins(game, rules)
        own, other = replay(game[None], rules=rules), replay(twins, rules=rules)
        differing = own.yours ^ other.yours
        twin, move = np.nonzero(
            (own.mover == other.mover)
            & ((own.mine | own.yours) == (other.mine | other.yours))
            & (np.bitwise_count(differing) == 1)
        )
        squares = unpack(differing[twin, move]).argmax(axis=1)
        options = Cases(cut(np.tile(game, (len(twin), 1)), move + 1), squares, "flip", rules)
        distance = np.abs(move - random.integers(rules.max_moves - 1)) + random.random(len(move))
        order = np.argsort(distance)
        chosen = order[options.is_telling()[order]][:1]
        found.append(options.take(chosen))
        witnesses.append(cut(twins[twin[chosen]], move[chosen] + 1))
    return Reachable(_joined(found, "flip", rules), np.concatenate(witnesses))


def _joined(parts: list[Cases], edit: Edit, rules: Rules) -> Cases:
    games = np.concatenate([np.empty((0, MAX_MOVES), np.int8), *(each.games for each in parts)])
    squares = np.concatenate([np.empty(0, np.int64), *(each.squares for each in parts)])
    return Cases(games, squares, edit, rules)
