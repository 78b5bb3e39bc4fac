"""Error rates with 95% intervals over games, which stay wide where errors are few."""

import math
from typing import NamedTuple

import numpy as np

from othello.intervals import estimate, wilson

ENOUGH_GAMES = 20
"""A bootstrap cannot draw errors that were not seen: with none, it would give [0, 0]. So it gives
the upper end only if this many games have an error, and the lower if as many have a success."""


class Rate(NamedTuple):
    """Both fields are None where nothing was counted."""

    mean: float | None
    interval: list[float] | None


def error_rates(errors: np.ndarray, counts: np.ndarray, seed: int = 0) -> list[Rate]:
    """Each slice's error rate, from its errors and its trials in each game: (games, slices)."""
    bootstrap = estimate(errors, counts, seed)
    games_with_errors = (errors > 0).sum(axis=0)
    games_with_successes = (errors < counts).sum(axis=0)
    rates = []
    for index, mean in enumerate(bootstrap.mean.tolist()):
        if math.isnan(mean):
            rates.append(Rate(None, None))
            continue
        low, high = _one_trial_a_game(mean, counts[:, index])
        if games_with_successes[index] >= ENOUGH_GAMES:
            low = float(bootstrap.low[index])
        if games_with_errors[index] >= ENOUGH_GAMES:
            high = float(bootstrap.high[index])
        # Rounding can leave an end just short of a mean of 0 or 1.
        rates.append(Rate(mean, [min(low, mean), max(high, mean)]))
    return rates


def _one_trial_a_game(mean: float, counts: np.ndarray) -> tuple[float, float]:
    """Wilson's interval, as if all the trials of a game failed or succeeded together."""
    weights = counts.astype(float)
    n_games = int(weights.sum() ** 2 / np.square(weights).sum())  # Kish's effective sample size
    low, _ = wilson(math.floor(mean * n_games), n_games)
    _, high = wilson(math.ceil(mean * n_games), n_games)
    return low, high
