"""Counter-based randomness: a value depends on its seed and its index, never on what ran before.

That is what makes games, splits and shuffles the same on any number of threads or processes.
"""

import hashlib
import operator

import numpy as np

from othello.support.jit import cached_njit

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""2**64 divided by the golden ratio: the step between SplitMix64's states."""


@cached_njit(forceinline=True)
def mix(x: np.uint64) -> np.uint64:
    """The output function of SplitMix64 (Steele, Lea and Flood): a well-mixed bijection."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@cached_njit(forceinline=True)
def draw(key: np.uint64, index: int | np.integer) -> np.uint64:
    """The 64 random bits at `index` in the random stream of `key`."""
    return mix(key + np.uint64(index) * GOLDEN)


def derive_key(seed: int, purpose: str) -> np.uint64:
    """The key of a random stream. One seed gives an independent stream for each `purpose`."""
    text = f"{purpose}:{operator.index(seed)}"
    digest = hashlib.blake2b(text.encode(), digest_size=8).digest()
    return np.uint64(int.from_bytes(digest, "little"))
