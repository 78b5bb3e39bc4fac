"""Which games are kept, and on which side of the train/val split."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from othello.data.shards import SHARD_GAMES
from othello.engine.generate import generate_games
from othello.engine.notation import parse_square
from othello.engine.rules import STANDARD, Rules
from othello.engine.symmetry import canonical, game_hashes


@dataclass(frozen=True)
class Split:
    """A game's side follows from the game, up to symmetry, and the seed. Copies stay together."""

    seed: int
    val_fraction: float
    exclude_opening: str | None = None
    """A first move that no training game may have. Validation keeps it, to be tested on."""

    def is_val(self, games: np.ndarray) -> np.ndarray:
        uniform = (game_hashes(games, self.seed) >> np.uint64(11)) * 2.0**-53
        return uniform < self.val_fraction

    def without_excluded(self, games: np.ndarray) -> np.ndarray:
        if self.exclude_opening is None:
            return games
        return games[(games[:, 0] != parse_square(self.exclude_opening)) | self.is_val(games)]

    def random_games(self, n_games: int, rules: Rules = STANDARD) -> Iterator[np.ndarray]:
        """The first `n_games` of the seed's games that are not excluded, a chunk at a time."""
        start = 0
        while n_games > 0:
            size = min(n_games, SHARD_GAMES)
            games = self.without_excluded(generate_games(size, self.seed, start=start, rules=rules))
            start, n_games = start + size, n_games - len(games)
            yield games


def distinct(games: np.ndarray) -> np.ndarray:
    """The first copy of each game, up to symmetry, in input order."""
    _, firsts, groups = np.unique(game_hashes(games), return_index=True, return_inverse=True)
    original = firsts[groups]
    keep = original == np.arange(len(games))
    # An equal hash only makes a game a suspect: it is dropped if its moves are equal too.
    keep[~keep] = (canonical(games[~keep]) != canonical(games[original[~keep]])).any(axis=1)
    return games[keep]
