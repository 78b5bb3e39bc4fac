"""The order of examples: an endless stream in which each epoch is a fresh shuffle of them all."""

import secrets

import numpy as np

from othello.engine.hashing import derive_key, draw
from othello.support.errors import require
from othello.support.jit import cached_njit

# Changing either number changes the order that every seed gives. `tests/test_datasets.py` checks
# that the shuffle is uniform with these values, for 4 examples and for 20 million.
_FEISTEL_ROUNDS = 8
"""How many times one half of a value's bits is mixed into the other half."""
_MIN_HALF_BITS = 4
"""The fewest bits in a half. So at least 256 values are permuted, however few the examples."""


class Sampler:
    """Maps an index in the stream to the identifier of an example, from 0 to `size` - 1.

    The shuffle is computed, not stored, so it takes no memory, any index can be reached at once,
    and workers or ranks that take disjoint indices get disjoint examples of an epoch.
    """

    def __init__(self, size: int, seed: int | None = None) -> None:
        require(size > 0, "there are no examples to sample")
        self.size = size
        self.seed = secrets.randbits(63) if seed is None else seed
        self._key = derive_key(self.seed, "shuffle")
        identifier_bits = (size - 1).bit_length()
        self._half_bits = max(_MIN_HALF_BITS, (identifier_bits + 1) // 2)

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        """The examples' identifiers. `positions` are indices in the stream, not board positions."""
        return _shuffle(np.asarray(positions, np.int64), self.size, self._key, self._half_bits)


@cached_njit(nogil=True)
def _shuffle(stream_indices: np.ndarray, size: int, key: np.uint64, half_bits: int) -> np.ndarray:
    """The identifier of the example at each index of the stream.

    A Feistel network permutes the integers of `2 * half_bits` bits. Applying it again until the
    value falls below `size` (cycle walking) makes that a permutation of `range(size)`.
    """
    identifiers = np.empty_like(stream_indices)
    mask = (1 << half_bits) - 1
    for i, stream_index in enumerate(stream_indices):
        epoch, value = divmod(stream_index, size)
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
