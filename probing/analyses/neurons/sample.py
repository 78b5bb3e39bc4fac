"""Samples a bounded number of positions, with the board and the neurons' activations at each.

Activations are grouped by owner. Most sets of neurons have the one owner 0. The latch's gate
detectors have 64, since a channel is a different neuron for each square that is played.
"""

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

_POSITIONS_PER_NEURON = 8000
"""A game's positions are much alike, so it is best to take a few from each of many games."""
_GAMES_AT_ONCE = 64


class Sample(NamedTuple):
    """The n positions at which one owner's K neurons are read."""

    rows: np.ndarray
    """(n,): each position's index, which is `59 * game + move`."""
    features: np.ndarray
    """(n, 320): the board, as `board_features` gives it."""
    activations: np.ndarray
    """(n, K)"""
    means: np.ndarray
    """(K,): the means of the hook point's raw values, for mean ablation."""


class _Batch(NamedTuple):
    """The positions that were sampled from one batch of games, of all owners."""

    owners: np.ndarray
    positions: np.ndarray
    features: np.ndarray
    activations: np.ndarray


@torch.no_grad()
def sample_neurons(
    neurons: Neurons, games: np.ndarray, seed: int, selected: np.ndarray | bool = True
) -> dict[int, Sample]:
    """Each owner's sample. The same games and seed give the same positions, for any weights."""
    is_allowed = after_the_first(games) & selected
    n_positions = is_allowed.sum()
    require(n_positions > 0, "this needs games of two moves or more")
    random = np.random.default_rng(derive_key(seed, "neurons"))
    keep_probability = _POSITIONS_PER_NEURON * neurons.owners / n_positions

    batches = []
    raw_sums: dict[int, np.ndarray] = {}
    for start in range(0, len(games), _GAMES_AT_ONCE):
        batch = games[start : start + _GAMES_AT_ONCE]
        activations, raw_values, owners = _read(neurons, batch)
        is_drawn = random.random(owners.shape) < keep_probability
        is_kept = is_allowed[start : start + _GAMES_AT_ONCE] & (owners >= 0) & is_drawn
        batches.append(
            _Batch(
                owners=owners[is_kept],
                positions=CONTEXT * start + np.flatnonzero(is_kept),
                features=board_features(batch, neurons.model.rules)[is_kept],
                activations=activations[is_kept],
            )
        )
        for owner in np.unique(owners[is_kept]).tolist():
            batch_sum = raw_values[is_kept & (owners == owner)].sum(axis=0)
            raw_sums[owner] = raw_sums.get(owner, 0) + batch_sum

    owners = np.concatenate([sampled.owners for sampled in batches])
    positions = np.concatenate([sampled.positions for sampled in batches])
    features = np.concatenate([sampled.features for sampled in batches])
    activations = np.concatenate([sampled.activations for sampled in batches])
    require(np.isfinite(activations).all(), f"the activations at {neurons.point} are not finite")

    samples = {}
    for owner in sorted(raw_sums):
        is_owned = owners == owner
        samples[owner] = Sample(
            rows=positions[is_owned],
            features=np.asfortranarray(features[is_owned]),
            activations=activations[is_owned],
            means=raw_sums[owner] / is_owned.sum(),
        )
    return samples


def _read(neurons: Neurons, games: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The activations (games, 59, K), the hook point's raw values, and the owners (games, 59)."""
    tokens = torch.from_numpy(to_xy(games)[0]).to(neurons.model.device)
    activations, raw_values, owners = neurons.read(tokens)
    return activations.cpu().numpy(), raw_values.cpu().numpy(), owners.cpu().numpy()
