"""Which games are kept, and on which side of the train/val split."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from othello.data.shards import SHARD_GAMES
from othello.engine.generate import MixedGames, Policy, generate_games, generate_mixture
from othello.engine.notation import parse_square
from othello.engine.rules import STANDARD, Rules
from othello.engine.symmetry import canonical, game_hashes
from othello.support.errors import require


@dataclass(frozen=True)
class Split:
    """Assigns each game to training or validation by a seeded hash of its moves.

    Copies of a game, including its symmetric forms, therefore always land in the same split. So do
    a mixture's games that have the same moves under different rules.
    """

    seed: int
    val_fraction: float
    exclude_opening: str | None = None
    """A first move that no training game may have. Validation games keep it, for testing."""

    def is_val(self, games: np.ndarray) -> np.ndarray:
        """(N,) booleans: whether each game is a validation game."""
        # The top 53 bits of the hash, all that a float64 holds, give a uniform number in [0, 1).
        uniform = (game_hashes(games, self.seed) >> np.uint64(64 - 53)) * 2.0**-53
        return uniform < self.val_fraction

    def without_excluded(self, games: np.ndarray) -> np.ndarray:
        """Drop the training games that open with `exclude_opening`."""
        if self.exclude_opening is None:
            return games
        has_other_opening = games[:, 0] != parse_square(self.exclude_opening)
        return games[has_other_opening | self.is_val(games)]

    def generated_games(
        self, n_games: int, rules: Rules, policy: Policy
    ) -> Iterator[np.ndarray] | Iterator[MixedGames]:
        """A data folder's games, a chunk at a time. A mixture's come with their rule sets."""
        if not rules.is_mixture:
            return self.random_games(n_games, rules, policy)
        require(self.exclude_opening is None, "a mixture cannot exclude an opening")
        return (
            generate_mixture(min(SHARD_GAMES, n_games - start), self.seed, start=start, rules=rules)
            for start in range(0, n_games, SHARD_GAMES)
        )

    def random_games(
        self, n_games: int, rules: Rules = STANDARD, policy: Policy = "random"
    ) -> Iterator[np.ndarray]:
        """The first `n_games` of the seed's games that are not excluded, a chunk at a time."""
        start = 0
        remaining = n_games
        while remaining > 0:
            size = min(remaining, SHARD_GAMES)
            games = generate_games(size, self.seed, start=start, rules=rules, policy=policy)
            games = self.without_excluded(games)
            start += size
            remaining -= len(games)
            yield games


def distinct(games: np.ndarray) -> np.ndarray:
    """The first copy of each game, up to symmetry, in input order."""
    _, firsts, groups = np.unique(game_hashes(games), return_index=True, return_inverse=True)
    first_with_same_hash = firsts[groups]
    keep = first_with_same_hash == np.arange(len(games))
    # Two different games can share a hash, so a suspect is dropped only if its moves are equal too.
    is_suspect = ~keep
    keep[is_suspect] = _differ(games[is_suspect], games[first_with_same_hash[is_suspect]])
    return games[keep]


def _differ(games: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(N,) booleans: whether each game differs from its counterpart under every symmetry."""
    games = canonical(games)
    others = canonical(others)
    return (games != others).any(axis=1)
