"""The transcript control: what a probe reads from the list of moves alone, with no model."""

import numpy as np
import torch
from torch import Tensor

from othello.engine.notation import CONTEXT, MAX_MOVES
from probing.positions import PositionSource, Reader

FADING = 6
"""Moves over which the third feature falls by a factor of e."""


def transcript_features(games: np.ndarray, moves: np.ndarray) -> Tensor:
    """(n, 192), for n games (n, 60), each after its move of index `moves`. For each square:
    whether it has been played; +1 if its latest move was an even number of moves ago and -1 if
    odd; and that sign, fading with age. They know no rule, and so nothing of which discs have been
    turned or removed."""
    index, now = torch.arange(MAX_MOVES), torch.from_numpy(moves)[:, None]
    tokens = torch.from_numpy(games).long() + 1
    latest = torch.full((len(games), 65), -1).scatter_reduce_(
        1, tokens, torch.where(index <= now, index, -1), "amax"
    )[:, 1:]
    played, age = (latest >= 0).float(), now - latest
    sign = played * (1 - 2 * (age & 1))
    return torch.cat([played, sign, sign * torch.exp(-age / FADING)], dim=-1)


class TranscriptPositions(PositionSource):
    """The features, as the layer 0 of no model."""

    def _reader(self, rows: np.ndarray) -> Reader:
        games, moves = np.divmod(rows, CONTEXT)
        return lambda part: {0: transcript_features(self.games[games[part]], moves[part])}
