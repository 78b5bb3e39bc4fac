"""Reads a model's activations on games, and helps analyses to leave out the first move's."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from models.base import SequenceModel, in_eval_mode
from models.device import games_per_pass
from othello import to_xy
from othello.engine.notation import CONTEXT, PAD
from othello.support.errors import require


def residuals(
    model: SequenceModel, games: np.ndarray, layers: Sequence[int], hook: str | None = None
) -> dict[int, Tensor]:
    """The activations (B, 59, D) of each layer on games (B, 60).

    They are the residual stream after the layer or, with `hook`, that hook point inside the layer.
    """
    size = games_per_pass(model.device, len(games))
    passes = [
        _in_one_pass(model, games[start : start + size], layers, hook)
        for start in range(0, len(games), size)
    ]
    return {layer: torch.cat([each.pop(layer) for each in passes]) for layer in list(passes[0])}


@torch.no_grad()
def _in_one_pass(
    model: SequenceModel, games: np.ndarray, layers: Sequence[int], hook: str | None
) -> dict[int, Tensor]:
    tokens = torch.from_numpy(to_xy(games)[0]).to(model.device)
    hook_names = {layer: model.point(layer, hook) for layer in layers}
    with in_eval_mode(model):
        _, cache = model.run_with_cache(tokens, list(hook_names.values()))
    for name in hook_names.values():
        require(
            name in cache and cache[name].shape[:2] == tokens.shape,
            f"{name} does not hold one activation for each game and move, so it cannot be probed",
        )
    return {
        layer: cache[name].reshape(*tokens.shape, -1).float() for layer, name in hook_names.items()
    }


def after_the_first(games: np.ndarray) -> np.ndarray:
    """A boolean mask (N, 59) that selects every move after the first, in games (N, 60).

    It is False at each game's first move, and at padding. Analyses leave out the first move because
    a transformer's activations there can be tens of times larger than at the other moves, and would
    account for nearly all of any variance.
    """
    is_real = games[:, :CONTEXT] != PAD
    return is_real & (np.arange(CONTEXT) > 0)


def but_the_first(old: Tensor, new: Tensor) -> Tensor:
    """Replace the activations (B, T, ...) of every move but the first.

    Returns `old` at the first move, and `new` at all later moves. A hook uses this to edit the same
    moves that `after_the_first` selects.
    """
    return torch.cat([old[:, :1], new[:, 1:]], dim=1)
