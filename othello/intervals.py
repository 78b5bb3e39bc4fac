"""95% confidence intervals.

The bootstrap resamples whole games, because the positions of one game are not independent.
"""

import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from othello.engine.hashing import derive_key

RESAMPLES = 1000
_RESAMPLES_AT_ONCE = 100
_MOST_GAMES_CACHED = 1000
"""The resamples of this many games take 8 MB."""
_PERCENTILES = (2.5, 97.5)
_DECIMALS = 6
Ratio = tuple[ArrayLike, ArrayLike]
"""The numerators (sums) and denominators (counts) of a ratio, with games on axis 0."""


class Estimate(NamedTuple):
    """A mean and the ends of its 95% interval, as arrays of one shape.

    The mean is NaN where nothing was counted. The ends are NaN where fewer than two games were.
    """

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @property
    def interval(self) -> list[float] | None:
        """[low, high] of a scalar estimate, for JSON. None if it has no interval."""
        if np.isnan(self.low):
            return None
        return [float(self.low), float(self.high)]

    def series(self) -> dict[str, list[Any]]:
        """A one-dimensional estimate as lists under "mean", "low" and "high", for JSON."""
        return {name: _json_list(values) for name, values in self._asdict().items()}


class _Bootstrap(NamedTuple):
    mean: np.ndarray
    """(...): the ratio over all the games."""
    resamples: np.ndarray
    """(RESAMPLES, ...): the ratio in each resample of the games."""
    has_two_games: np.ndarray
    """(...): whether at least two games were counted, as an interval needs."""


def estimate(sums: np.ndarray, counts: np.ndarray | int = 1, seed: int = 0) -> Estimate:
    """The ratio `sums.sum(0) / counts.sum(0)`, with a percentile interval. Axis 0 is games."""
    bootstrap = _bootstrap(sums, counts, seed)
    return _summarise(bootstrap.mean, bootstrap.resamples, bootstrap.has_two_games)


def mean_of_ratios(sums: np.ndarray, counts: np.ndarray, seed: int = 0) -> Estimate:
    """The mean over columns of each column's ratio, for (games, columns) sums and counts.

    Columns in which nothing was counted are left out.
    """
    by_column = _bootstrap(sums, counts, seed)
    any_has_two_games = by_column.has_two_games.max(keepdims=True)[0]
    return _summarise(
        np.nanmean(by_column.mean), np.nanmean(by_column.resamples, axis=1), any_has_two_games
    )


def paired_difference(first: Ratio, second: Ratio, seed: int = 0) -> Estimate:
    """The first ratio minus the second, where both were measured on the same games.

    Both ratios use the same resamples, so the noise that they share from the choice of games
    cancels.
    """
    first_bootstrap = _bootstrap(*first, seed)
    second_bootstrap = _bootstrap(*second, seed)
    return _summarise(
        first_bootstrap.mean - second_bootstrap.mean,
        first_bootstrap.resamples - second_bootstrap.resamples,
        first_bootstrap.has_two_games,
    )


def wilson(hits: int, n: int) -> list[float]:
    """Wilson's 95% interval [low, high] for the success rate of `n` independent trials.

    With no hits, a bootstrap would give the useless interval [0, 0].
    """
    from scipy.stats import binomtest  # it takes half a second to import

    return [float(end) for end in binomtest(hits, n).proportion_ci(method="wilson")]


def with_intervals(estimates: dict[str, Estimate]) -> dict[str, Any]:
    """Scalar estimates as results store them: each mean by name, then a dict of "intervals"."""
    intervals = {name: score.interval for name, score in estimates.items()}
    means = {name: float(score.mean) for name, score in estimates.items()}
    return {**means, "intervals": intervals}


def _bootstrap(sums: ArrayLike, counts: ArrayLike, seed: int) -> _Bootstrap:
    sums, counts = np.broadcast_arrays(np.asarray(sums, float), np.asarray(counts, float))
    n_games = len(sums)
    draw = _cached_draws if n_games <= _MOST_GAMES_CACHED else _draws
    resamples = []
    with np.errstate(invalid="ignore"):  # 0 / 0 is NaN: nothing was counted
        for times_drawn in draw(n_games, seed):
            # Not `@`: numpy's threads would fight torch's for the cores.
            resampled_sums = np.einsum("rg,g...->r...", times_drawn, sums)
            resampled_counts = np.einsum("rg,g...->r...", times_drawn, counts)
            resamples.append(resampled_sums / resampled_counts)
        mean = sums.sum(axis=0) / counts.sum(axis=0)
    has_two_games = (counts > 0).sum(axis=0) > 1
    return _Bootstrap(mean, np.concatenate(resamples), has_two_games)


def _draws(n_games: int, seed: int) -> Iterator[np.ndarray]:
    """All the resamples, a few at a time so that memory stays small."""
    random = np.random.default_rng(derive_key(seed, "bootstrap"))
    for _ in range(RESAMPLES // _RESAMPLES_AT_ONCE):
        yield _draw_games(random, n_games)


@lru_cache(maxsize=2)
def _cached_draws(n_games: int, seed: int) -> tuple[np.ndarray, ...]:
    """Scoring probes takes hundreds of intervals over the same games, with the same resamples."""
    return tuple(_draws(n_games, seed))


def _draw_games(random: np.random.Generator, n_games: int) -> np.ndarray:
    """(_RESAMPLES_AT_ONCE, n_games) floats: how often each resample draws each game."""
    draws = random.integers(n_games, size=(_RESAMPLES_AT_ONCE, n_games))
    # Give each resample its own range of bins, so that one bincount counts them all.
    draws += n_games * np.arange(_RESAMPLES_AT_ONCE)[:, None]
    times_drawn = np.bincount(draws.ravel(), minlength=draws.size)
    return times_drawn.reshape(draws.shape).astype(float)


def _summarise(mean: np.ndarray, resamples: np.ndarray, has_two_games: np.ndarray) -> Estimate:
    if np.isnan(resamples).any():
        with warnings.catch_warnings(action="ignore"):  # numpy warns where every resample is NaN
            ends = np.nanpercentile(resamples, _PERCENTILES, axis=0)
    else:
        ends = np.percentile(resamples, _PERCENTILES, axis=0)  # the same, and much faster
    low, high = np.where(has_two_games, ends, np.nan)
    return Estimate(mean, low, high)


def _json_list(values: np.ndarray) -> list[float | None]:
    """Rounded floats, with None in place of NaN, which JSON cannot hold."""
    return [None if np.isnan(value) else round(float(value), _DECIMALS) for value in values]
