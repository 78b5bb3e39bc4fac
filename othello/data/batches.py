"""Training batches, read from the memory-mapped shards a whole batch at a time."""

from typing import Literal, NamedTuple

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
_WINDOW_GAMES = 16_384


class _Window(NamedTuple):
    """A stretch of the stream that has been read ahead."""

    first: int
    """The index in the stream of the window's first game."""
    games: np.ndarray


class GameBatches:
    """The shuffled, endless stream of a folder's games, addressed by index in the stream.

    `positions` are such indices, not board positions.

    With `augment`, each game is transformed by a random one of the four symmetries.
    """

    def __init__(
        self,
        shards: Shards,
        seed: int | None = None,
        *,
        augment: bool = False,
        targets: TrainingTargets = "next_move",
        rules: Rules = STANDARD,
    ) -> None:
        self.shards = shards
        self.augment = augment
        self.targets = targets
        self.rules = rules
        self.sampler = Sampler(len(shards), seed)
        self._symmetry_key = derive_key(self.sampler.seed, "symmetries")
        self._window = _empty_window()

    def __getstate__(self) -> dict[str, object]:
        """Leave the games that were read ahead out of the copy that goes to a worker."""
        return {**vars(self), "_window": _empty_window()}

    def __len__(self) -> int:
        return len(self.shards)

    def games(self, positions: np.ndarray) -> np.ndarray:
        """The games (B, 60) at these indices (B,) of the stream.

        A read costs much the same for one game from each shard as for many, so small batches come
        from a window of the stream that is read ahead.
        """
        low, high = int(positions.min()), int(positions.max())
        if high - low >= _WINDOW_GAMES // 4:
            return self._read(positions)
        window = self._window  # one attribute, read once, so that threads never see half an update
        if low < window.first or high >= window.first + len(window.games):
            window = _Window(low, self._read(np.arange(low, low + _WINDOW_GAMES)))
            self._window = window
        return window.games.take(positions - window.first, axis=0)

    def _read(self, stream_indices: np.ndarray) -> np.ndarray:
        games = self.shards.take(self.sampler(stream_indices))
        if self.augment:
            # The symmetry depends on the index and the seed alone, so it is reproducible too.
            symmetries = [draw(self._symmetry_key, index) % 4 for index in stream_indices]
            games = transform(games, np.array(symmetries))
        return games

    def batch(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The input tokens (B, 59) and the targets of the games at these indices of the stream.

        The targets are the next tokens (B, 59), or booleans for the legal squares (B, 59, 64).
        """
        games = self.games(positions)
        inputs, next_tokens = to_xy(games)
        if self.targets == "next_move":
            return inputs, next_tokens
        return inputs, unpack(replay(games, rules=self.rules).legal)


def _empty_window() -> _Window:
    return _Window(0, np.empty((0, MAX_MOVES), np.int8))
