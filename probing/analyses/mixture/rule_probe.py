"""Scores the probe for which rule set is in play, beside the exact posterior.

A probe's reading is its probability (N, 59) that a game follows the variant.
"""

import numpy as np

from othello.intervals import estimate, with_intervals
from probing.analyses.mixture.contrast import contrast
from probing.analyses.mixture.split import Games
from probing.result_file import Row


def rule_accuracy(reading: np.ndarray, games: Games) -> float:
    """The share of positions at which the probe names the game's own rule set."""
    return _is_right(reading, games).sum() / games.is_real.sum()


def score_rule_probe(by_input: dict[str, np.ndarray], games: Games, seed: int) -> Row:
    """The probe's accuracy beside its controls' and the `posterior`'s, overall and by move.

    No probe can expect to beat the posterior. `distance` is the mean absolute difference between a
    probe's probability and the posterior.
    """
    posterior = games.truth.posterior[..., 1]
    counts = games.is_real.sum(axis=1)
    right = {name: _is_right(each, games) for name, each in by_input.items()}
    row = contrast({name: each.sum(axis=1) for name, each in right.items()}, counts, seed)

    posterior_is_right = _is_right(posterior, games)
    best = estimate(posterior_is_right.sum(axis=1), counts, seed)
    row["posterior"] = float(best.mean)
    row["intervals"]["posterior"] = best.interval
    distances = {
        name: estimate((abs(each - posterior) * games.is_real).sum(axis=1), counts, seed)
        for name, each in by_input.items()
    }
    by_move = {name: estimate(each, games.is_real, seed).series() for name, each in right.items()}
    return row | {
        "distance": with_intervals(distances),
        "by_move": by_move,
        "posterior_by_move": estimate(posterior_is_right, games.is_real, seed).series(),
    }


def _is_right(variant_probability: np.ndarray, games: Games) -> np.ndarray:
    """(N, 59): 1 where the likelier rule set is the game's own, and a half for a tie."""
    own_probability = np.where(
        games.rule_indices[:, None] == 1, variant_probability, 1 - variant_probability
    )
    return np.heaviside(own_probability - 0.5, 0.5) * games.is_real
