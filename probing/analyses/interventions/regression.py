"""What each square's state adds to the activations, by least squares.

A probe's direction is the one along which a square is best read, and it leans on whatever else
predicts that square. This is the one along which the activations move when the square changes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.base import SequenceModel
from othello import replay, unpack
from probing.activations import residuals

_GAMES_AT_ONCE = 128


class Regression(NamedTuple):
    weight: Tensor
    """(D, 64, 3), like a linear `mine_yours` probe's. An empty square adds nothing."""


def fit_regression(
    model: SequenceModel, games: np.ndarray, layers: Sequence[int]
) -> dict[int, Regression]:
    """Regress each layer on the board's 128 mine and yours indicators, and a constant."""
    gram = torch.zeros(129, 129, dtype=torch.float64)
    moments = dict.fromkeys(layers, gram.new_zeros(()))
    for first in range(0, len(games), _GAMES_AT_ONCE):
        batch = games[first : first + _GAMES_AT_ONCE]
        states = replay(batch, rules=model.rules)
        is_real = torch.from_numpy(states.mover > 0)
        discs = torch.from_numpy(np.concatenate([unpack(states.mine), unpack(states.yours)], -1))
        board = F.pad(discs[is_real].double(), (0, 1), value=1)
        gram += board.T @ board
        for layer, x in residuals(model, batch, layers).items():
            moments[layer] = moments[layer] + board.T @ x.cpu()[is_real].double()
    inverse = torch.linalg.pinv(gram, hermitian=True)  # a centre square is always mine or yours
    return {
        layer: Regression(
            F.pad((inverse @ moment)[:128].T.unflatten(1, (2, 64)).mT, (1, 0))
            .float()
            .to(model.device)
        )
        for layer, moment in moments.items()
    }
