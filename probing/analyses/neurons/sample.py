"""Neurons' activations beside the boards, at a bounded sample of positions."""

from typing import NamedTuple

import numpy as np
import torch

from models.neurons import Neurons
from othello import to_xy
from othello.engine.hashing import derive_key
from othello.engine.notation import CONTEXT
from othello.support.errors import require
from probing.activations import after_the_first
from probing.analyses.neurons.rules import board_features

_POSITIONS = 8000
"""For each neuron. A game's positions are much alike, so a few of each of many games do best."""


class Sample(NamedTuple):
    """The positions at which one owner's neurons are read."""

    rows: np.ndarray
    """(n,): `59 * game + move`."""
    features: np.ndarray
    activations: np.ndarray
    """(n, K)"""
    means: np.ndarray
    """(K,): of the hook point's own values."""


@torch.no_grad()
def sample_neurons(neurons: Neurons, games: np.ndarray, seed: int) -> dict[int, Sample]:
    """By owner. The same games and seed give the same positions."""
    require(after_the_first(games).any(), "this needs games of two moves or more")
    random = np.random.default_rng(derive_key(seed, "neurons"))
    share, parts = _POSITIONS * neurons.owners / after_the_first(games).sum(), []
    sums: dict[int, np.ndarray] = {}
    for first in range(0, len(games), 64):
        batch = games[first : first + 64]
        tokens = torch.from_numpy(to_xy(batch)[0]).to(neurons.model.device)
        activations, values, owners = (x.cpu().numpy() for x in neurons.read(tokens))
        kept = after_the_first(batch) & (owners >= 0) & (random.random(owners.shape) < share)
        rows = CONTEXT * first + np.flatnonzero(kept)
        parts.append(
            (
                owners[kept],
                rows,
                board_features(batch, neurons.model.rules)[kept],
                activations[kept],
            )
        )
        for owner in np.unique(owners[kept]).tolist():
            sums[owner] = sums.get(owner, 0) + values[kept & (owners == owner)].sum(axis=0)
    owners, rows, features, activations = map(np.concatenate, zip(*parts, strict=True))
    require(np.isfinite(activations).all(), f"the activations at {neurons.point} are not finite")
    return {
        owner: Sample(
            rows[mine], np.asfortranarray(features[mine]), activations[mine], total / mine.sum()
        )
        for owner, total in sorted(sums.items())
        for mine in [owners == owner]
    }
