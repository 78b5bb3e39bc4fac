"""The transcript control: what a probe reads from the list of moves alone, with no model."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from othello import replay
from othello.data.sampler import Sampler
from othello.engine.notation import CONTEXT, MAX_MOVES
from probing.positions import Positions, labels_at, occupied_at
from probing.targets import Target

FADING = 6
"""Moves over which the third feature falls by a factor of e."""
_SCORING_BATCH = 4096


def transcript_features(games: np.ndarray, moves: np.ndarray) -> Tensor:
    """(n, 192), for n games (n, 60), each after its move of index `moves`. For each square:
    whether it has been played; +1 if that was an even number of moves ago and -1 if odd; and that
    sign, fading with age. They know no rule, and so nothing of which discs have been turned."""
    index, now = torch.arange(MAX_MOVES), torch.from_numpy(moves)[:, None]
    tokens = torch.from_numpy(games).long() + 1
    latest = torch.full((len(games), 65), -1).scatter_reduce_(
        1, tokens, torch.where(index <= now, index, -1), "amax"
    )[:, 1:]
    played, age = (latest >= 0).float(), now - latest
    sign = played * (1 - 2 * (age & 1))
    return torch.cat([played, sign, sign * torch.exp(-age / FADING)], dim=-1)


class TranscriptPositions:
    """The features, as the layer 0 of no model, in the batches that a dump of these games gives."""

    def __init__(
        self, games: np.ndarray, targets: Sequence[Target], n_fitting: int, seed: int
    ) -> None:
        self._games, self._states, self._targets, self._seed = games, replay(games), targets, seed
        rows = np.flatnonzero(self._states.mover)
        self._fitting, self._scoring = np.split(rows, [np.searchsorted(rows, CONTEXT * n_fitting)])

    def fitting(self, batch_size: int) -> Iterator[Positions]:
        sampler = Sampler(len(self._fitting), self._seed)
        for first in itertools.count(0, batch_size):
            yield self._read(self._fitting[sampler(np.arange(first, first + batch_size))])

    def scoring(self) -> Iterator[Positions]:
        for first in range(0, len(self._scoring), _SCORING_BATCH):
            yield self._read(self._scoring[first : first + _SCORING_BATCH])

    def _read(self, rows: np.ndarray) -> Positions:
        features = transcript_features(self._games[rows // CONTEXT], rows % CONTEXT)
        labels = labels_at(self._states, rows, self._targets)
        return Positions({0: features}, labels, rows, occupied_at(self._states, rows))
