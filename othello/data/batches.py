"""Training batches, read whole from the memory maps."""

from typing import Literal

import numpy as np

from othello.data.sampler import Sampler
from othello.data.shards import Shards
from othello.data.vocabulary import to_xy
from othello.engine.bitboard import unpack
from othello.engine.hashing import derive_key, draw
from othello.engine.replay import replay
from othello.engine.symmetry import transform

Targets = Literal["next_move", "legal_moves"]


class GameBatches:
    """The shuffled, endless stream of a folder's games, addressed by position."""

    def __init__(
        self,
        shards: Shards,
        seed: int | None = None,
        *,
        augment: bool = False,
        targets: Targets = "next_move",
    ) -> None:
        self.shards, self.augment, self.targets = shards, augment, targets
        self.sampler = Sampler(len(shards), seed)
        self._symmetry_key = derive_key(self.sampler.seed, "symmetries")

    def __len__(self) -> int:
        return len(self.shards)

    def games(self, positions: np.ndarray) -> np.ndarray:
        """(B, 60) squares. A game's symmetry follows from its position, so it repeats too."""
        games = self.shards.take(self.sampler(positions))
        if self.augment:
            games = transform(games, np.array([draw(self._symmetry_key, p) % 4 for p in positions]))
        return games

    def batch(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """x (B, 59), and y: the next tokens (B, 59), or the legal squares (B, 59, 64)."""
        games = self.games(positions)
        x, y = to_xy(games)
        return (x, y) if self.targets == "next_move" else (x, unpack(replay(games).legal))
