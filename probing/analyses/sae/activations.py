"""Computes one layer's activations in bounded memory, and streams them for training."""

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
"""Games in a batch. The cache holds whole batches, so a request hits the cache only if it starts a
multiple of this many games after the first game."""
_CACHED_BYTES = 192 * 2**20
_BUFFERED_BYTES = 48 * 2**20
_BYTES_PER_FLOAT = 4


class Activations:
    """A function from games to one layer's activations (positions, D), from move 2 on.

    The first 192 MB of activations that are computed stay in a cache.
    """

    def __init__(self, model: SequenceModel, layer: int, hook: str | None = None) -> None:
        self.model = model
        self.layer = layer
        self.hook = hook
        self.width = self._compute(to_array(["f5"])).shape[1]
        self.batch_bytes = _BYTES_PER_FLOAT * AT_ONCE * CONTEXT * self.width
        self._cache: dict[bytes, Tensor] = {}

    def __call__(self, games: np.ndarray) -> Tensor:
        return torch.cat([self._cached(batch) for batch in batches(games)])

    def forget(self) -> None:
        """Empty the cache."""
        self._cache.clear()

    def _cached(self, games: np.ndarray) -> Tensor:
        key = games.tobytes()
        if key in self._cache:
            return self._cache[key]
        x = self._compute(games)
        # Nothing is ever evicted. The games are read in a cycle, so a cache of the most recent
        # batches would never be hit, and would churn the heap.
        if len(self._cache) < _CACHED_BYTES // self.batch_bytes:
            self._cache[key] = x
        return x

    def _compute(self, games: np.ndarray) -> Tensor:
        with in_eval_mode(self.model):
            x = residuals(self.model, games, [self.layer], self.hook)[self.layer]
        require(x.isfinite().all(), "the activations are not finite")
        return x[torch.from_numpy(after_the_first(games))]


class ActivationStream:
    """An endless stream of activations to train on. Its length is the positions in one epoch.

    The games are divided into chunks that each fill a buffer. The chunks are read in order, and a
    chunk's positions are shuffled afresh in each epoch.
    """

    def __init__(self, activations: Activations, games: np.ndarray, seed: int) -> None:
        self._activations = activations
        self._seed = seed

        chunk_size = AT_ONCE * max(1, _BUFFERED_BYTES // activations.batch_bytes)
        starts = range(0, len(games), chunk_size)
        self._chunks = [games[start : start + chunk_size] for start in starts]
        self._chunk_ends = np.cumsum([after_the_first(chunk).sum() for chunk in self._chunks])

        self._buffer = torch.empty(0)
        self._buffered: tuple[int, int] | None = None
        """The epoch and the chunk that the buffer holds."""

    def __len__(self) -> int:
        return int(self._chunk_ends[-1])

    def batch(self, positions: np.ndarray) -> list[Tensor]:
        """One (n, D) tensor: the activations at these indices of the stream, across all epochs."""
        epochs, offsets = np.divmod(positions, len(self))
        chunks = np.searchsorted(self._chunk_ends, offsets, "right")
        needed = sorted(set(zip(epochs.tolist(), chunks.tolist(), strict=True)))

        pieces = []
        for epoch, chunk in needed:
            if (epoch, chunk) != self._buffered:
                self._fill_buffer(epoch, chunk)
            is_in_buffer = (epochs == epoch) & (chunks == chunk)
            negative_indices = offsets[is_in_buffer] - self._chunk_ends[chunk]
            pieces.append(self._buffer[negative_indices])
        return [torch.cat(pieces)]

    def _fill_buffer(self, epoch: int, chunk: int) -> None:
        x = self._activations(self._chunks[chunk])
        random = np.random.default_rng(derive_key(self._seed, f"buffer ({epoch}, {chunk})"))
        self._buffer = x[random.permutation(len(x))]
        self._buffered = (epoch, chunk)


class StreamIndices:
    """The trainer's `BatchSource`. A batch holds only its indices in an `ActivationStream`.

    The trainer reads batches on a second thread, where the model must not run: MPS crashes if two
    threads use it. So the loss function looks the activations up.
    """

    def __init__(self, stream: ActivationStream) -> None:
        self._length = len(stream)

    def __len__(self) -> int:
        return self._length

    def batch(self, positions: np.ndarray) -> list[np.ndarray]:
        return [positions]


def batches(games: np.ndarray) -> list[np.ndarray]:
    """The games in order, `AT_ONCE` at a time."""
    return np.split(games, range(AT_ONCE, len(games), AT_ONCE))
