"""95% intervals, bootstrapped over games: one game's positions are not independent."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from othello.engine.hashing import derive_key

RESAMPLES = 1000
_AT_ONCE = 100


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
    sums, counts = np.broadcast_arrays(np.asarray(sums, float), np.asarray(counts, float))
    n, random = len(sums), np.random.default_rng(derive_key(seed, "bootstrap"))
    resampled = []
    with np.errstate(invalid="ignore"), warnings.catch_warnings(action="ignore"):
        for _ in range(RESAMPLES // _AT_ONCE):
            draws = random.integers(n, size=(_AT_ONCE, n)) + n * np.arange(_AT_ONCE)[:, None]
            times = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
            # Not `@`: numpy's threads would fight torch's for the cores.
            total, count = (np.einsum("rg,g...->r...", 1.0 * times, x) for x in (sums, counts))
            resampled.append(total / count)
        ends = np.nanpercentile(np.concatenate(resampled), [2.5, 97.5], axis=0)
        low, high = np.where((counts > 0).sum(axis=0) > 1, ends, np.nan)
        return Estimate(sums.sum(axis=0) / counts.sum(axis=0), low, high)


def with_intervals(estimates: dict[str, Estimate]) -> dict[str, Any]:
    """Single figures by name, and their intervals under "intervals", as results store them."""
    intervals = {name: each.interval for name, each in estimates.items()}
    return {name: float(each.mean) for name, each in estimates.items()} | {"intervals": intervals}
