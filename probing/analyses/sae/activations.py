"""One layer's activations at games' positions, in bounded memory."""

from threading import Lock

import numpy as np
import torch
from torch import Tensor

from models.base import SequenceModel, in_eval_mode
from othello import to_array
from othello.engine.hashing import derive_key
from othello.engine.notation import CONTEXT
from othello.support.errors import require
from probing.activations import after_the_first, residuals

AT_ONCE = 50
"""Games. Asking in such batches, from the first game on, finds those that are kept."""
_KEPT_BYTES, _BUFFERED_BYTES = 192 * 2**20, 48 * 2**20


class Activations:
    """Called on games, it gives (positions, D), from move 2 on. It keeps the first 192 MB."""

    def __init__(self, model: SequenceModel, layer: int, hook: str | None = None) -> None:
        self.model, self.layer, self.hook = model, layer, hook
        self.width = self._compute(to_array(["f5"])).shape[1]
        self.batch_bytes = 4 * AT_ONCE * CONTEXT * self.width
        self._kept: dict[bytes, Tensor] = {}

    def __call__(self, games: np.ndarray) -> Tensor:
        return torch.cat([self._recall(each) for each in batches(games)])

    def forget(self) -> None:
        self._kept.clear()

    def _recall(self, games: np.ndarray) -> Tensor:
        """Games come round in order, so keeping the latest would find none, and churn the heap."""
        if (found := self._kept.get(games.tobytes())) is None:
            found = self._compute(games)
            if len(self._kept) < _KEPT_BYTES // self.batch_bytes:
                self._kept[games.tobytes()] = found
        return found

    def _compute(self, games: np.ndarray) -> Tensor:
        with in_eval_mode(self.model):
            x = residuals(self.model, games, [self.layer], self.hook)[self.layer]
        require(x.isfinite().all(), "the activations are not finite")
        return x[torch.from_numpy(after_the_first(games))]


class ActivationStream:
    """A `BatchSource`. It goes round the games a buffer at a time, in a new order each time."""

    def __init__(self, activations: Activations, games: np.ndarray, seed: int) -> None:
        most = AT_ONCE * max(1, _BUFFERED_BYTES // activations.batch_bytes)
        self._activations, self._seed, self._lock = activations, seed, Lock()
        self._parts = [games[first : first + most] for first in range(0, len(games), most)]
        self._ends = np.cumsum([after_the_first(part).sum() for part in self._parts])
        self._turn, self._buffer = (-1, -1), torch.empty(0)

    def __len__(self) -> int:
        return int(self._ends[-1])

    def batch(self, positions: np.ndarray) -> list[Tensor]:
        epochs, rows = np.divmod(positions, len(self))
        parts, found = np.searchsorted(self._ends, rows, "right"), []
        with self._lock:  # the trainer reads ahead on another thread, and hooks are shared
            for turn in sorted({*zip(epochs.tolist(), parts.tolist(), strict=True)}):
                if turn != self._turn:
                    x = self._activations(self._parts[turn[1]])
                    random = np.random.default_rng(derive_key(self._seed, f"buffer {turn}"))
                    self._turn, self._buffer = turn, x[random.permutation(len(x))]
                here = (epochs == turn[0]) & (parts == turn[1])
                found.append(self._buffer[rows[here] - self._ends[turn[1]]])
        return [torch.cat(found)]


def batches(games: np.ndarray) -> list[np.ndarray]:
    return np.split(games, range(AT_ONCE, len(games), AT_ONCE))
