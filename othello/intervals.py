"""95% confidence intervals, from a Bayesian bootstrap of whole games.

Games are reweighted whole, because the positions of one game are not independent. A bootstrap
cannot draw what it has not seen, so its plain percentiles cover too seldom. Each end therefore
allows for one more game, as extreme in that direction as the most extreme that was seen.

A share may hide worse: its errors may be rare, or a few games may hold most of its positions, as
after a pass. Its one more game is then as heavy as any, and wholly right or wholly wrong. For
yes-or-no trials this is the Clopper-Pearson interval. `benchmarks.intervals` checks the coverage.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from othello.engine.hashing import derive_key

RESAMPLES = 1000
_RESAMPLES_AT_ONCE = 100
_MOST_GAMES_CACHED = 2000
"""The resamples of this many games take 16 MB."""
_FEWEST_GAMES = 10
"""A score that has no bounds gets no interval from fewer effective games."""
_HEAVY_TAIL = 0.05
"""If the most extreme game holds this share of the variance, the one more game counts twice."""
_ENOUGH_EVENTS = 20
"""A share's errors are rare if fewer games have one."""
_EVEN_WEIGHTS = 0.75
_ENOUGH_UNEVEN_GAMES = 150
"""A few games hold most of a share if its effective games are under both of these: a part of the
games that count at all, and a number. Its one more game then counts twice."""
_DECIMALS = 6
Ratio = tuple[ArrayLike, ArrayLike]
"""The numerators (sums) and denominators (counts) of a ratio, with games on axis 0."""


class Estimate(NamedTuple):
    """A mean and the ends of its 95% interval, as arrays of one shape.

    The mean is NaN where nothing was counted. The ends are NaN where too few games were.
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
    """(...): the score on all the games."""
    resamples: np.ndarray
    """(RESAMPLES, ...): the score in each reweighting of the games."""
    influences: np.ndarray
    """(games, ...): how far the score would move if a game were counted twice."""
    weights: np.ndarray
    """(games, ...): each game's share of all that was counted."""


class _Bounds(NamedTuple):
    """What is known of a score that is a share, or the difference of two. The arrays are (...)."""

    apply: np.ndarray
    lowest: float
    games_above_lowest: np.ndarray
    games_below_highest: np.ndarray


def estimate(sums: np.ndarray, counts: np.ndarray | int = 1, seed: int = 0) -> Estimate:
    """The ratio `sums.sum(0) / counts.sum(0)`, with its interval. Axis 0 is games.

    It counts as a share if every game's sum is between 0 and its count.
    """
    sums, counts = _as_arrays(sums, counts)
    bounds = _Bounds(
        _is_share(sums, counts), 0, (sums > 0).sum(axis=0), (sums < counts).sum(axis=0)
    )
    return _summarise(_bootstrap(sums, counts, seed), seed, bounds)


def unbounded_mean(values: np.ndarray, seed: int = 0) -> Estimate:
    """The mean over games, on axis 0, of values that are no shares even if they lie in 0 to 1."""
    return _summarise(_bootstrap(*_as_arrays(values, 1), seed), seed)


def mean_of_ratios(sums: np.ndarray, counts: np.ndarray, seed: int = 0) -> Estimate:
    """The mean over columns of each column's ratio, for (games, columns) sums and counts.

    Columns in which nothing was counted are left out.
    """
    sums, counts = _as_arrays(sums, counts)
    is_counted = counts.any(axis=0)
    by_column = _bootstrap(sums[:, is_counted], counts[:, is_counted], seed)
    return _summarise(_Bootstrap(*(values.mean(axis=-1) for values in by_column)), seed)


def paired_difference(first: Ratio, second: Ratio, seed: int = 0) -> Estimate:
    """The first ratio minus the second, where both were measured on the same games.

    Both ratios use the same resamples, so the noise that they share from the choice of games
    cancels.
    """
    first, second = _as_arrays(*first), _as_arrays(*second)
    of_first, of_second = _bootstrap(*first, seed), _bootstrap(*second, seed)
    difference = _Bootstrap(
        of_first.mean - of_second.mean,
        of_first.resamples - of_second.resamples,
        of_first.influences - of_second.influences,
        of_first.weights,
    )
    n_differing = np.not_equal(first[0], second[0]).sum(axis=0)
    bounds = _Bounds(_is_share(*first) & _is_share(*second), -1, n_differing, n_differing)
    return _summarise(difference, seed, bounds)


def binomial_interval(hits: int, n: int) -> list[float]:
    """The Clopper-Pearson 95% interval [low, high] of the success rate of independent trials."""
    from scipy.stats import binomtest  # it takes half a second to import

    return [float(end) for end in binomtest(hits, n).proportion_ci()]


def with_intervals(estimates: dict[str, Estimate]) -> dict[str, Any]:
    """Scalar estimates as results store them: each mean by name, then a dict of "intervals"."""
    intervals = {name: score.interval for name, score in estimates.items()}
    means = {name: float(score.mean) for name, score in estimates.items()}
    return {**means, "intervals": intervals}


def _as_arrays(sums: ArrayLike, counts: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    sums, counts = np.broadcast_arrays(np.asarray(sums, float), np.asarray(counts, float))
    return sums, counts


def _is_share(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.asarray(((sums >= 0) & (sums <= counts * (1 + 1e-6))).all(axis=0))


@np.errstate(invalid="ignore", divide="ignore")  # 0 / 0 is NaN: nothing was counted
def _bootstrap(sums: np.ndarray, counts: np.ndarray, seed: int) -> _Bootstrap:
    draw = _cached_draws if len(sums) <= _MOST_GAMES_CACHED else _draws
    resamples = []
    for weights in draw(len(sums), seed):
        # Not `@`: numpy's threads would fight torch's for the cores.
        resampled_sums = np.einsum("rg,g...->r...", weights, sums)
        resampled_counts = np.einsum("rg,g...->r...", weights, counts)
        resamples.append(resampled_sums / resampled_counts)
    total = counts.sum(axis=0)
    mean = sums.sum(axis=0) / total
    return _Bootstrap(
        mean, np.concatenate(resamples), (sums - mean * counts) / total, counts / total
    )


def _draws(n_games: int, seed: int) -> Iterator[np.ndarray]:
    """Each resample's weight of each game, a few resamples at a time so that memory stays small."""
    random = np.random.default_rng(derive_key(seed, "bootstrap"))
    for _ in range(RESAMPLES // _RESAMPLES_AT_ONCE):
        yield random.exponential(size=(_RESAMPLES_AT_ONCE, n_games))


@lru_cache(maxsize=2)
def _cached_draws(n_games: int, seed: int) -> tuple[np.ndarray, ...]:
    """Scoring probes takes hundreds of intervals over the same games, with the same resamples."""
    return tuple(_draws(n_games, seed))


@np.errstate(invalid="ignore", divide="ignore")
def _summarise(bootstrap: _Bootstrap, seed: int, bounds: _Bounds | None = None) -> Estimate:
    mean, resamples, influences, weights = bootstrap
    n_counted = (weights > 0).sum(axis=0)
    n_effective = 1 / np.square(weights).sum(axis=0)  # Kish's effective sample size
    has_interval = n_effective.round(6) >= _FEWEST_GAMES

    # The weight of the one more game, in each resample.
    random = np.random.default_rng(derive_key(seed, "one more game"))
    extra = random.exponential(size=(RESAMPLES, *[1] * np.ndim(mean)))
    extremes = np.stack([influences.min(axis=0, initial=0), influences.max(axis=0, initial=0)])
    is_heavy = np.square(extremes) > _HEAVY_TAIL * np.square(influences).sum(axis=0)
    lows, highs = (resamples + extra * each for each in extremes * (1 + is_heavy))

    if bounds is not None:
        has_interval = np.where(bounds.apply, n_counted > 1, has_interval)
        is_uneven = n_effective < np.minimum(_EVEN_WEIGHTS * n_counted, _ENOUGH_UNEVEN_GAMES)
        heaviest = extra * weights.max(axis=0, initial=0) * (1 + is_uneven)

        def towards(bound: float, ends: np.ndarray, n_events: np.ndarray) -> np.ndarray:
            with_worst_game = (resamples + heaviest * bound) / (1 + heaviest)
            ends = np.where(is_uneven | (n_events < _ENOUGH_EVENTS), with_worst_game, ends)
            return ends.clip(bounds.lowest, 1)

        lows = np.where(
            bounds.apply, towards(bounds.lowest, lows, bounds.games_below_highest), lows
        )
        highs = np.where(bounds.apply, towards(1, highs, bounds.games_above_lowest), highs)

    # Rounding can leave an end just short of a mean of 0 or 1.
    low = np.minimum(np.percentile(lows, 2.5, axis=0), mean)
    high = np.maximum(np.percentile(highs, 97.5, axis=0), mean)
    return Estimate(mean, *np.where(has_interval, [low, high], np.nan))


def _json_list(values: np.ndarray) -> list[float | None]:
    """Rounded floats, with None in place of NaN, which JSON cannot hold."""
    return [None if np.isnan(value) else round(float(value), _DECIMALS) for value in values]
