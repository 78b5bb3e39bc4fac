"""Training batches with more games that have passes, weighted so that the targets stay unbiased.

Drawing such games more often, and nothing else, would teach the model that moves which lead to a
pass are likelier than they are. So a game that is drawn r times as often has its positions before
the pass weighted by 1 / r. Only the positions from the pass on gain weight. The moves so far tell
which those are, so at every position the next move keeps its true distribution.
"""

import numpy as np

from othello.data.batches import GameBatches
from othello.data.sampler import Sampler
from othello.data.shards import SHARD_GAMES, Shards
from othello.engine.notation import CONTEXT
from othello.engine.replay import check_games
from othello.engine.rules import STANDARD, Rules


def first_passes(games: np.ndarray, rules: Rules = STANDARD) -> np.ndarray:
    """(N,): the index of each game's first move that forces a pass, or 59 if none does."""
    to_play = check_games(games, rules=rules).to_play
    mover = to_play[:, :CONTEXT]
    forces_pass = (to_play[:, 1 : CONTEXT + 1] == mover) & (mover != 0)
    return np.where(forces_pass.any(axis=1), forces_pass.argmax(axis=1), CONTEXT)


class PassWeightedBatches(GameBatches):
    """A game comes `1 + pass_weight * n` times in an epoch, rounded, where n is the number of
    positions from its first pass to move 59. Early passes are rare, and so gain most."""

    def __init__(
        self,
        shards: Shards,
        seed: int,
        pass_weight: float,
        *,
        augment: bool = False,
        rules: Rules = STANDARD,
    ) -> None:
        super().__init__(shards, seed, augment=augment, rules=rules)
        self.pass_weight = pass_weight
        repeats = []
        for start in range(0, len(shards), SHARD_GAMES):
            games = shards.take(np.arange(start, min(start + SHARD_GAMES, len(shards))))
            repeats.append(self._repeats(first_passes(games, rules)))
        self._ends = np.concatenate(repeats).cumsum()
        """Game i has the copies from `_ends[i - 1]` up to `_ends[i]`."""
        self.sampler = Sampler(int(self._ends[-1]), seed)

    def _repeats(self, first_pass: np.ndarray) -> np.ndarray:
        return 1 + np.rint(self.pass_weight * (CONTEXT - first_pass)).astype(np.int64)

    def _game_indices(self, stream_indices: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._ends, self.sampler(stream_indices), side="right")

    def batch(self, positions: np.ndarray) -> tuple[np.ndarray, ...]:  # type: ignore[override]
        """The input tokens, the next tokens, and each position's weight, all (B, 59)."""
        first_pass = first_passes(self.games(positions), self.rules)[:, None]
        is_before_pass = np.arange(CONTEXT) < first_pass
        weights = np.where(is_before_pass, 1 / self._repeats(first_pass), 1)
        return *super().batch(positions), weights.astype(np.float32)
