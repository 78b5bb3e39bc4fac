"""95% intervals, bootstrapped over games: one game's positions are not independent."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from othello.engine.hashing import derive_key

RESAMPLES = 1000
_AT_ONCE = 100
Ratio = tuple[ArrayLike, ArrayLike]
"""Sums and counts, by game."""


class Estimate(NamedTuple):
    """NaN where nothing was counted. An interval needs two games."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @property
    def interval(self) -> list[float] | None:
        """[low, high] of a single figure, for JSON."""
        return None if np.isnan(self.low) else [float(self.low), float(self.high)]

    def series(self) -> dict[str, list[Any]]:
        """A row of figures, for JSON."""
        return {
            name: [None if np.isnan(value) else round(float(value), 6) for value in values]
            for name, values in self._asdict().items()
        }


def estimate(sums: np.ndarray, counts: np.ndarray | int = 1, seed: int = 0) -> Estimate:
    """The ratio `sums.sum(0) / counts.sum(0)`, with a percentile interval. Axis 0 is games."""
    return _summarised(*_resampled(sums, counts, seed))


def mean_of_ratios(sums: np.ndarray, counts: np.ndarray, seed: int = 0) -> Estimate:
    """The mean of `estimate` over the columns of (games, columns) that count anything."""
    mean, resampled, has_two = _resampled(sums, counts, seed)
    return _summarised(
        np.nanmean(mean), np.nanmean(resampled, axis=1), has_two.max(keepdims=True)[0]
    )


def paired_difference(first: Ratio, second: Ratio, seed: int = 0) -> Estimate:
    """One ratio less another, of the same games. Each resample serves both, so the luck of the
    games, which they share, cancels."""
    (a, draws_a, has_two), (b, draws_b, _) = (_resampled(*each, seed) for each in (first, second))
    return _summarised(a - b, draws_a - draws_b, has_two)


def wilson(hits: int, n: int) -> list[float]:
    """Wilson's interval for a share of independent trials. Resampling gives 0 to 0 for none."""
    z = 1.959964
    centre, spread = hits + z**2 / 2, z * math.sqrt(hits * (n - hits) / n + z**2 / 4)
    return [min(1.0, max(0.0, (centre + side * spread) / (n + z**2))) for side in (-1, 1)]


def _resampled(sums: ArrayLike, counts: ArrayLike, seed: int) -> tuple[np.ndarray, ...]:
    """The ratio, its resamples, and where it rests on two games or more."""
    sums, counts = np.broadcast_arrays(np.asarray(sums, float), np.asarray(counts, float))
    n, random = len(sums), np.random.default_rng(derive_key(seed, "bootstrap"))
    resampled = []
    with np.errstate(invalid="ignore"):
        for _ in range(RESAMPLES // _AT_ONCE):
            draws = random.integers(n, size=(_AT_ONCE, n)) + n * np.arange(_AT_ONCE)[:, None]
            times = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
            # Not `@`: numpy's threads would fight torch's for the cores.
            total, count = (np.einsum("rg,g...->r...", 1.0 * times, x) for x in (sums, counts))
            resampled.append(total / count)
        mean = sums.sum(axis=0) / counts.sum(axis=0)
    return mean, np.concatenate(resampled), (counts > 0).sum(axis=0) > 1


def _summarised(mean: np.ndarray, resampled: np.ndarray, has_two: np.ndarray) -> Estimate:
    with warnings.catch_warnings(action="ignore"):
        ends = np.nanpercentile(resampled, [2.5, 97.5], axis=0)
    return Estimate(mean, *np.where(has_two, ends, np.nan))


def with_intervals(estimates: dict[str, Estimate]) -> dict[str, Any]:
    """Single figures by name, and their intervals under "intervals", as results store them."""
    intervals = {name: each.interval for name, each in estimates.items()}
    return {name: float(each.mean) for name, each in estimates.items()} | {"intervals": intervals}
