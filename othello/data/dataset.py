"""`OthelloDataset`: games one at a time, for a DataLoader."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from othello.data.batches import GameBatches
from othello.data.folder import MANIFEST, SPLITS, DataFolder
from othello.data.shards import Shards
from othello.support.storage import PathLike

Example = tuple[torch.Tensor, torch.Tensor]
_READ_AHEAD = 256


class OthelloDataset(IterableDataset[Example]):
    """An endless stream of (x int32 (59,), y int64 (59,)) from a folder of shards.

    Each epoch is every game once, in a new order. DataLoader workers share each epoch between
    them. With `seed=None` a seed is drawn here, so that the workers agree on it.
    """

    def __init__(self, dir: PathLike = "data/train", seed: int | None = None) -> None:
        folder = Path(dir)
        if folder.name in SPLITS and (folder.parent / MANIFEST).exists():
            # Opening the folder verifies its checksums, which catch a shard cut between two games.
            DataFolder(folder.parent)
        self._batches = GameBatches(Shards(dir), seed)
        self.n_games = len(self._batches)
        self.seed = self._batches.sampler.seed

    def __iter__(self) -> Iterator[Example]:
        return stream_examples(self._batches.batch)


def stream_examples(
    read: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
) -> Iterator[Example]:
    """Yield this DataLoader worker's share of an endless stream, one example at a time.

    `read` returns the inputs and the labels at the given indices of the stream. Of n workers,
    each takes every n-th index.
    """
    worker = get_worker_info()
    worker_id = worker.id if worker else 0
    n_workers = worker.num_workers if worker else 1
    for first in itertools.count(0, _READ_AHEAD):
        stream_indices = worker_id + n_workers * np.arange(first, first + _READ_AHEAD)
        inputs, labels = read(stream_indices)
        for example_input, example_label in zip(inputs, labels, strict=True):
            yield torch.from_numpy(example_input), torch.from_numpy(example_label)
