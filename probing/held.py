"""A train split that is read once, and then held in memory for every epoch of a fit."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from othello.engine.notation import CONTEXT
from probing.positions import Positions, PositionSource, for_torch
from probing.whitening import Whitening

_MOST_BYTES = 2**30
_LARGEST = torch.finfo(torch.half).max


class HeldPositions(PositionSource):
    """The train split of another source, in that source's order, with its activations whitened.

    They are held in half precision, which loses nothing once every direction has unit variance.
    Its batches have labels only: `whitened` gives the activations, for the layers still in use.
    """

    def __init__(self, source: PositionSource, whitenings: dict[int, Whitening]) -> None:
        super().__init__(
            source.games, (), source.n_fitting, source.seed, source.rules, source.selected
        )
        self._source = source
        self._whitenings = whitenings
        n_rows = CONTEXT * source.n_fitting
        self._activations = {
            layer: torch.empty(n_rows, len(whitening.mean), dtype=torch.half)
            for layer, whitening in whitenings.items()
        }
        self._labels: dict[str, Tensor] = {}
        for batch in source.in_order(range(source.n_fitting)):
            for layer, whitening in whitenings.items():
                whitened = whitening(batch.activations[layer]).clamp_(-_LARGEST, _LARGEST)
                self._activations[layer][batch.rows] = whitened.half().cpu()
            for target, labels in batch.labels.items():
                if target not in self._labels:
                    dtype = labels.dtype if labels.is_floating_point() else torch.int32
                    self._labels[target] = torch.empty(n_rows, labels.shape[1], dtype=dtype)
                self._labels[target][batch.rows] = labels.to(self._labels[target])

    @staticmethod
    def has_room_for(source: PositionSource, whitenings: dict[int, Whitening]) -> bool:
        width = sum(len(whitening.mean) for whitening in whitenings.values())
        return CONTEXT * source.n_fitting * width * torch.half.itemsize <= _MOST_BYTES

    def whitened(self, positions: Positions, layer: int) -> Tensor:
        """One layer's whitened activations (n, D) at a batch's positions."""
        held = self._activations[layer].index_select(0, torch.as_tensor(positions.rows))
        return held.to(self._whitenings[layer].mean)

    def shuffled_train_split(self) -> Callable[[np.ndarray], np.ndarray]:
        return self._source.shuffled_train_split()

    def _batches(self, indices: np.ndarray, batch_size: int) -> Iterator[Positions]:
        for rows in torch.from_numpy(indices).split(batch_size):
            labels = {
                target: for_torch(held.index_select(0, rows))
                for target, held in self._labels.items()
            }
            yield Positions({}, labels, rows.numpy())
