"""Error rates with 95% intervals over games."""

import math
from typing import NamedTuple

import numpy as np

from othello.intervals import Estimate, estimate


class Rate(NamedTuple):
    mean: float | None
    """None where nothing was counted."""
    interval: list[float] | None


def error_rates(errors: np.ndarray, counts: np.ndarray, seed: int = 0) -> list[Rate]:
    """Each slice's error rate, from its errors and its trials in each game: (games, slices)."""
    by_slice = (Estimate(*column) for column in zip(*estimate(errors, counts, seed), strict=True))
    return [
        Rate(None if math.isnan(each.mean) else float(each.mean), each.interval)
        for each in by_slice
    ]
