"""Training batches, read whole from the memory maps."""

from typing import Literal

import numpy as np

from othello.data.sampler import Sampler
from othello.data.shards import Shards
from othello.data.vocabulary import to_xy
from othello.engine.bitboard import unpack
from othello.engine.hashing import derive_key, draw
from othello.engine.notation import MAX_MOVES
from othello.engine.replay import replay
from othello.engine.rules import STANDARD, Rules
from othello.engine.symmetry import transform

TrainingTargets = Literal["next_move", "legal_moves"]
_WINDOW = 16_384


class GameBatches:
    """The shuffled, endless stream of a folder's games, addressed by position."""

    def __init__(
        self,
        shards: Shards,
        seed: int | None = None,
        *,
        augment: bool = False,
        targets: TrainingTargets = "next_move",
        rules: Rules = STANDARD,
    ) -> None:
        self.shards, self.augment, self.targets, self.rules = shards, augment, targets, rules
        self.sampler = Sampler(len(shards), seed)
        self._symmetry_key = derive_key(self.sampler.seed, "symmetries")
        self._window = 0, np.empty((0, MAX_MOVES), np.int8)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_window": (0, self._window[1][:0].copy())}

    def __len__(self) -> int:
        return len(self.shards)

    def games(self, positions: np.ndarray) -> np.ndarray:
        """(B, 60) squares.

        A read costs much the same for one game from each shard as for many, so small batches come
        from a window of the stream that is read ahead.
        """
        low, high = int(positions.min()), int(positions.max())
        if high - low >= _WINDOW // 4:
            return self._read(positions)
        first, games = self._window  # one attribute, so that threads never see half an update
        if low < first or high >= first + len(games):
            first, games = self._window = low, self._read(np.arange(low, low + _WINDOW))
        return games.take(positions - first, axis=0)

    def _read(self, positions: np.ndarray) -> np.ndarray:
        """A game's symmetry follows from its position, so it repeats too."""
        games = self.shards.take(self.sampler(positions))
        if self.augment:
            games = transform(games, np.array([draw(self._symmetry_key, p) % 4 for p in positions]))
        return games

    def batch(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """x (B, 59), and y: the next tokens (B, 59), or the legal squares (B, 59, 64)."""
        games = self.games(positions)
        x, y = to_xy(games)
        return (
            (x, y)
            if self.targets == "next_move"
            else (x, unpack(replay(games, rules=self.rules).legal))
        )
