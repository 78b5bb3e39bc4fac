"""The slices, which are sets of positions, and the illegal top moves in each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from othello.engine.notation import CONTEXT, NAMES
from probing.analyses.errors.positions import DISTANCES, Facts, Scores
from probing.analyses.errors.rates import error_rates
from probing.result_file import Row

_ALWAYS_SAVED = ("all", "no_pass", "after_pass")
"""Any other slice is left out if it is empty."""
_MOVE_RANGES = ((1, 10), (11, 20), (21, 30), (31, 40), (41, 50), (51, CONTEXT))
_LEGAL_RANGES = ((1, 1), (2, 2), (3, 4), (5, 8), (9, 12))
_MANY_LEGAL = 13


class Slice(NamedTuple):
    name: str
    """Its key in `errors.json`."""
    by: str
    """What it divides by: "all", "passes", "move", "n_legal", "distance" or "square"."""
    label: str
    """Its name in tables and sentences."""


def shared_slices(facts: Facts) -> Iterator[tuple[Slice, np.ndarray]]:
    """The slices that illegal moves and probe errors have in common, with masks (games, 59)."""
    yield Slice("all", "all", "all positions"), facts.is_scored

    has_passed = facts.passes > 0
    is_odd = facts.passes % 2 == 1
    by_passes = (
        ("no_pass", "no pass so far", ~has_passed),
        ("after_pass", "after a pass", has_passed),
        ("odd_passes", "after an odd number of passes", is_odd),
        ("even_passes", "after an even number of passes", has_passed & ~is_odd),
        ("must_pass", "the other side must pass", facts.must_pass),
        ("at_or_after_pass", "at or after a pass", has_passed | facts.must_pass),
        ("before_any_pass", "neither at nor after a pass", ~has_passed & ~facts.must_pass),
    )
    for name, label, mask in by_passes:
        yield Slice(name, "passes", label), mask

    for first, last in _MOVE_RANGES:
        mask = (first <= facts.move) & (facts.move <= last)
        yield Slice(f"moves_{first}_to_{last}", "move", f"moves {first} to {last}"), mask

    for fewest, most in _LEGAL_RANGES:
        mask = (fewest <= facts.n_legal) & (facts.n_legal <= most)
        yield _legal_slice(str(most) if fewest == most else f"{fewest} to {most}"), mask
    yield _legal_slice(f"{_MANY_LEGAL} or more"), facts.n_legal >= _MANY_LEGAL


def _legal_slice(number: str) -> Slice:
    noun = "move" if number == "1" else "moves"
    return Slice(f"legal_moves_{number.replace(' ', '_')}", "n_legal", f"{number} legal {noun}")


def illegal_move_slices(facts: Facts, scores: Scores, seed: int = 0) -> dict[str, Row]:
    """How often the top move is illegal in each slice, by the slice's name."""
    is_scored = facts.is_scored
    is_illegal = is_scored * (1 - scores.legal_share.astype(float))
    slices = []
    positions = []
    errors = []
    for piece, mask in _slices_of_moves(facts, scores):
        slices.append(piece)
        positions.append((mask & is_scored).sum(axis=1))
        errors.append((mask * is_illegal).sum(axis=1))
    rates = error_rates(np.column_stack(errors), np.column_stack(positions), seed)

    found = {}
    for piece, counts, illegal, rate in zip(slices, positions, errors, rates, strict=True):
        if is_saved(piece, counts):
            found[piece.name] = {
                "by": piece.by,
                "label": piece.label,
                "n_games": int(np.count_nonzero(counts)),
                "n_positions": int(counts.sum()),
                "n_errors": round(illegal.sum()),
                "illegal_top1": rate.mean,
                "intervals": {"illegal_top1": rate.interval},
                "share_of_errors": share(illegal, is_illegal),
                "share_of_positions": share(counts, is_scored),
            }
    return found


def _slices_of_moves(facts: Facts, scores: Scores) -> Iterator[tuple[Slice, np.ndarray]]:
    yield from shared_slices(facts)
    yield Slice("distance_0", "distance", "no disc flipped"), facts.flip_distance == 0
    for distance in DISTANCES:
        piece = Slice(f"distance_{distance}", "distance", f"farthest flip at distance {distance}")
        yield piece, facts.flip_distance == distance
    for square, name in enumerate(NAMES):
        yield Slice(f"square_{name}", "square", f"top move {name}"), scores.top_move == square


def is_saved(piece: Slice, counts: np.ndarray) -> bool:
    return bool(counts.any()) or piece.name in _ALWAYS_SAVED


def share(part: np.ndarray, whole: np.ndarray) -> float | None:
    """The ratio of two arrays' sums, or None if the whole is empty."""
    total = whole.sum()
    if not total:
        return None
    return float(part.sum() / total)


def worst_slice(slices: dict[str, Row], size: str) -> str | None:
    """The slice whose share of the errors most exceeds its share of the whole, the key `size`.

    The plain count of errors would always name the largest slice, and the error rate a tiny one.
    Returns None if no slice has more than its share.
    """
    excess = {
        name: scores["share_of_errors"] - scores[size]
        for name, scores in slices.items()
        if scores["n_errors"] and scores["share_of_errors"] > scores[size]
    }
    return max(excess, key=excess.__getitem__, default=None)
