"""Several arrays, usually memory maps, read as one."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np


class Rows:
    """The rows of `arrays`, numbered from the first array's first to the last one's last."""

    def __init__(self, arrays: Sequence[np.ndarray]) -> None:
        self.arrays = [np.asarray(array) for array in arrays]  # np.memmap is slower to index
        self._starts = np.cumsum([0, *map(len, arrays)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def take(self, identifiers: np.ndarray) -> np.ndarray:
        """The given rows, in the given order, with one read from each array that has any."""
        order = np.argsort(identifiers)
        ascending = identifiers[order]
        if len(order) and not (ascending[0] >= 0 and ascending[-1] < len(self)):
            raise IndexError(f"rows run from 0 to {len(self) - 1}")
        cuts = np.searchsorted(ascending, self._starts)
        local = ascending - np.repeat(self._starts[:-1], np.diff(cuts))
        rows = np.empty((len(order), *self.arrays[0].shape[1:]), self.arrays[0].dtype)
        for array, (low, high) in zip(self.arrays, pairwise(cuts.tolist()), strict=True):
            if low < high:
                rows[order[low:high]] = array.take(local[low:high], axis=0)
        return rows
