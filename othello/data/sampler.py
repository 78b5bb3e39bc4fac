"""The order of examples: an endless stream in which each epoch is a fresh shuffle of them all."""

import secrets

import numpy as np
from numba import njit

from othello.engine.hashing import derive_key, draw
from othello.support.errors import require

_FEISTEL_ROUNDS = 8
_MIN_HALF_BITS = 4


class Sampler:
    """Maps a position in the stream to the identifier of an example, from 0 to `size` - 1.

    The shuffle is computed, not stored, so it takes no memory, any position can be reached at
    once, and workers or ranks that take disjoint positions get disjoint examples of an epoch.
    """

    def __init__(self, size: int, seed: int | None = None) -> None:
        require(size > 0, "there are no examples to sample")
        self.size = size
        self.seed = secrets.randbits(63) if seed is None else seed
        self._key = derive_key(self.seed, "shuffle")
        identifier_bits = (size - 1).bit_length()
        self._half_bits = max(_MIN_HALF_BITS, (identifier_bits + 1) // 2)

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        return _shuffle(np.asarray(positions, np.int64), self.size, self._key, self._half_bits)


@njit(cache=True, nogil=True)
def _shuffle(positions: np.ndarray, size: int, key: np.uint64, half_bits: int) -> np.ndarray:
    """The identifier of the example at each position of the stream.

    A Feistel network permutes the integers of `2 * half_bits` bits. Applying it again until the
    value falls below `size` (cycle walking) makes that a permutation of `range(size)`.
    """
    identifiers = np.empty_like(positions)
    mask = (1 << half_bits) - 1
    for i, position in enumerate(positions):
        epoch, value = divmod(position, size)
        epoch_key = draw(key, epoch)
        while True:
            left, right = value >> half_bits, value & mask
            for round_number in range(_FEISTEL_ROUNDS):
                noise = np.int64(draw(epoch_key, right * _FEISTEL_ROUNDS + round_number))
                left, right = right, (left + noise) & mask
            value = (left << half_bits) | right
            if value < size:
                break
        identifiers[i] = value
    return identifiers
