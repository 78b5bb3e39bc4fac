"""Fits what each square's state adds to the activations, by least squares.

A probe's direction is the best direction for reading a square, so it also uses anything else that
predicts the square. The regression's direction is the direction in which the activations move when
the square changes.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.base import SequenceModel
from othello import Replay, replay, to_xy, unpack
from othello.data.vocabulary import IMPOSSIBLE
from probing.activations import residuals

_GAMES_AT_ONCE = 32
_N_INDICATORS = 2 * 64
"""Whether each square is mine, and then whether each square is yours."""
_N_FEATURES = _N_INDICATORS + 1
"""The indicators, and a constant."""


class Regression(NamedTuple):
    """One layer's fitted effects."""

    weight: Tensor
    """(D, 64, 3), shaped like a linear `mine_yours` probe's weight. An empty square adds zero."""


def fit_regression(
    model: SequenceModel, games: np.ndarray, layers: Sequence[int]
) -> dict[int, Regression]:
    """Regress each layer's activations on the board's 128 mine and yours indicators and a constant.

    `games` is (N, 60). Returns the regressions by layer, on the model's device.
    """
    return _regress(model, games, lambda batch: residuals(model, batch, layers))


def fit_logit_regression(model: SequenceModel, games: np.ndarray) -> Regression:
    """The same regression of the model's 65 output logits. It sees nothing inside the model."""

    @torch.no_grad()
    def logits_of(batch: np.ndarray) -> dict[int, Tensor]:
        tokens = torch.from_numpy(to_xy(batch)[0]).to(model.device)
        logits = model(tokens).float()
        # A user's model may mask moves with minus infinity, which least squares cannot take.
        return {0: logits.clamp(min=IMPOSSIBLE)}

    return _regress(model, games, logits_of)[0]


def _regress(
    model: SequenceModel,
    games: np.ndarray,
    values_of: Callable[[np.ndarray], Mapping[int, Tensor]],
) -> dict[int, Regression]:
    """Regress on the board each of the tensors (games, 59, D) that `values_of` gives for games."""
    # The normal equations, for board features B and values X: gram = B'B and moment = B'X.
    gram = torch.zeros(_N_FEATURES, _N_FEATURES, dtype=torch.float64)
    moments: dict[int, Tensor] = {}
    for first in range(0, len(games), _GAMES_AT_ONCE):
        batch = games[first : first + _GAMES_AT_ONCE]
        positions = replay(batch, rules=model.rules)
        has_mover = torch.from_numpy(positions.mover > 0)
        features = _board_features(positions, has_mover)
        gram += features.T @ features
        for layer, values in values_of(batch).items():
            moment = features.T @ values.cpu()[has_mover].double()
            moments[layer] = moments.get(layer, 0) + moment

    # The matrix is singular: a centre square is always mine or yours, which sums to the constant.
    inverse = torch.linalg.pinv(gram, hermitian=True)
    regressions = {}
    for layer, moment in moments.items():
        weight = _as_probe_weight(inverse @ moment)
        regressions[layer] = Regression(weight.float().to(model.device))
    return regressions


def _board_features(positions: Replay, has_mover: Tensor) -> Tensor:
    """(positions, 129): the indicators and a 1, for each position in which a side is to move."""
    indicators = np.concatenate([unpack(positions.mine), unpack(positions.yours)], axis=-1)
    kept = torch.from_numpy(indicators)[has_mover].double()
    return F.pad(kept, (0, 1), value=1)


def _as_probe_weight(coefficients: Tensor) -> Tensor:
    """Reshape (129, D) to (D, 64, 3). The constant is dropped, and the empty class gets zeros."""
    by_colour = coefficients[:_N_INDICATORS].T.unflatten(1, (2, 64))  # (D, 2, 64)
    return F.pad(by_colour.mT, (1, 0))
