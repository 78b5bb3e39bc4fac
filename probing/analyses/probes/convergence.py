"""Checks whether a fit has converged, by fitting it again on a quarter of the games and steps.

A probe's error falls roughly as one over the amount of fitting. So what it gained from the last
fourfold increase is about three times what any further increase could add.
"""

from dataclasses import replace

from probing.config import ProbeConfig
from probing.probe_results import headline
from probing.store import Row

DIVISOR = 4
_LARGEST_GAIN = 0.015
"""A fit that gained more than this is probably over half a point short of its best."""
_FEWEST_STEPS = 50
"""Below this, both fits are so far from their best that their difference says nothing."""


def with_fewer_steps(config: ProbeConfig) -> ProbeConfig:
    return replace(config, probe_steps=max(1, config.probe_steps // DIVISOR))


def recent_gain(row: Row) -> float:
    """How far a score is above its `quarter_fit`, or 0 if that was not measured."""
    return headline(row) - row.get("quarter_fit", headline(row))


def why_not_converged(row: Row) -> str:
    """The evidence that a fit could score clearly higher, or "" if there is none."""
    steps = row.get("settings", {}).get("probe_steps", _FEWEST_STEPS)
    if steps < _FEWEST_STEPS:
        return f"--probe_steps was only {steps}"
    gain = recent_gain(row)
    if gain > _LARGEST_GAIN:
        return f"it is {100 * gain:.1f} points above a fit on a quarter of the games and steps"
    return ""
