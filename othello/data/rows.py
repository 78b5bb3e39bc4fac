"""Several arrays, usually memory maps, read as if they were one array."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np


class Rows:
    """Indexes `arrays` as if they were concatenated along axis 0, without copying them."""

    def __init__(self, arrays: Sequence[np.ndarray]) -> None:
        self.arrays = [np.asarray(array) for array in arrays]  # np.memmap is slower to index
        self._dtype = np.result_type(*{array.dtype for array in self.arrays})
        lengths = [len(array) for array in arrays]
        self._starts = np.cumsum([0, *lengths])  # where each array starts, and then the total

    def __len__(self) -> int:
        return int(self._starts[-1])

    def take(self, identifiers: np.ndarray) -> np.ndarray:
        """The entries at these indices, in the given order. Each array is read at most once."""
        order = np.argsort(identifiers)
        ascending = identifiers[order]
        if len(order) and not (ascending[0] >= 0 and ascending[-1] < len(self)):
            raise IndexError(f"rows run from 0 to {len(self) - 1}")

        # ascending[cuts[i] : cuts[i + 1]] are the indices that fall in array i.
        cuts = np.searchsorted(ascending, self._starts)
        within_array = ascending - np.repeat(self._starts[:-1], np.diff(cuts))

        entry_shape = self.arrays[0].shape[1:]
        taken = np.empty((len(order), *entry_shape), self._dtype)
        for array, (low, high) in zip(self.arrays, pairwise(cuts.tolist()), strict=True):
            if low < high:
                taken[order[low:high]] = array.take(within_array[low:high], axis=0)
        return taken
