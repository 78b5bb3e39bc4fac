"""When activations may be stored in half precision."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from models.base import SequenceModel
from othello.engine.notation import CONTEXT, PAD
from probing.activations import residuals
from probing.whitening import Whitening

LARGE_BYTES = 10**9
"""Activations that take less than this in single precision stay as they are."""
_MOST_NOISE = 0.001
"""Rounding may add this share to the variance of any direction."""
_GAMES_CHECKED = 48


def layers_to_halve(model: SequenceModel, games: np.ndarray, layers: Sequence[int]) -> list[int]:
    """The layers that survive half precision, judged on the first of the games."""
    games = games[:_GAMES_CHECKED]
    is_real = torch.from_numpy(games[:, :CONTEXT] != PAD)
    by_layer = residuals(model, games, layers)
    return [layer for layer in layers if survives_half_precision(by_layer[layer].cpu()[is_real])]


def survives_half_precision(sample: Tensor) -> bool:
    """Whether a probe would read the same from these activations (n, D) once they are rounded.

    A probe also reads directions in which the activations hardly vary, so each one is checked.
    Rounding would fill unused directions with noise, and only one is allowed: that of a LayerNorm.
    """
    if not sample.half().isfinite().all():
        return False
    matrix = Whitening.of(sample).matrix
    n_unused = int((matrix == 0).all(dim=0).sum())
    noise = (sample.half().float() - sample) @ matrix
    return n_unused <= 1 and bool(noise.square().mean(dim=0).max() <= _MOST_NOISE)


def halved(activations: Tensor) -> Tensor:
    """In half precision, unless a value is too large for it."""
    rounded = activations.to(torch.half)
    return rounded if rounded.isfinite().all() else activations
