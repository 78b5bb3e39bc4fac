"""Compares two board probes' directions by cosine, before and after a Procrustes map.

A probe has two rows for each square: "colour" is mine minus yours, and "occupancy" is a disc minus
empty. Differences are used because adding one vector to all three classes changes no prediction.

The Procrustes map is the orthogonal matrix that takes one probe's rows nearest to the other's. With
about as many dimensions as rows, it can align any rows that it is fitted on. So it is also scored
on squares that it was not fitted on.
"""

import numpy as np

from othello import Rules
from othello.engine.hashing import derive_key
from othello.intervals import estimate, with_intervals
from probing.analyses.mixture.saved import MODEL
from probing.probes import Probe
from probing.result_file import Row

KINDS = ("colour", "occupancy")
_N_FOLDS = 10
_PULL_TO_IDENTITY = 1e-6
"""The fitted rows leave the map free in the directions that they do not span. This picks the map
that turns those directions least, so that it does not scramble probes that agree already."""


def probe_rows(probe: Probe, rules: Rules) -> np.ndarray:
    """Unit rows (squares, 2, D), for the squares that both rule sets can play."""
    standard, variant = rules.components
    squares = sorted({*standard.possible_moves} & {*variant.possible_moves})
    empty, mine, yours = probe.weight[:, squares].double().cpu().numpy().transpose(2, 1, 0)
    rows = np.stack([mine - yours, (mine + yours) / 2 - empty], axis=1)
    norms = np.linalg.norm(rows, axis=-1, keepdims=True)
    return rows / np.where(norms > 0, norms, 1)


def procrustes(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The orthogonal matrix R that brings `source @ R` nearest to `target`, both (..., D)."""
    width = source.shape[-1]
    products = source.reshape(-1, width).T @ target.reshape(-1, width)
    left, _, right = np.linalg.svd(products + _PULL_TO_IDENTITY * np.eye(width))
    return left @ right


def cosines(source: np.ndarray, target: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """Each row's cosine (squares, 2): "raw", and after a map that it was "held_out" of or "fitted".

    A square's two rows are held out together.
    """
    folds = np.random.default_rng(derive_key(seed, "folds")).permutation(len(source)) % _N_FOLDS
    held_out = np.empty_like(source)
    for fold in range(_N_FOLDS):
        is_held_out = folds == fold
        rotation = procrustes(source[~is_held_out], target[~is_held_out])
        held_out[is_held_out] = source[is_held_out] @ rotation
    mapped = {"raw": source, "held_out": held_out, "fitted": source @ procrustes(source, target)}
    return {name: (rows * target).sum(axis=-1) for name, rows in mapped.items()}


def score_cosines(probes: dict[str, list[Probe]], rules: Rules, seed: int) -> list[Row]:
    """A row for each named pair of probes and each kind of row, with intervals over the squares.

    The model's pair is also scored with its rows "shuffled", and against a "rotated" copy.
    """
    pairs = {
        name: [probe_rows(probe, rules) for probe in pair] for name, pair in probes.items() if pair
    }
    standard, variant = pairs[MODEL]
    pairs["shuffled"] = [standard, shuffled(variant, seed)]
    pairs["rotated"] = [standard, rotated(standard, seed)]
    rows = []
    for name, (source, target) in pairs.items():
        by_map = cosines(source, target, seed)
        for index, kind in enumerate(KINDS):
            means = {key: estimate(values[:, index], seed=seed) for key, values in by_map.items()}
            rows.append({"pair": name, "rows": kind, **with_intervals(means)})
    return rows


def shuffled(rows: np.ndarray, seed: int) -> np.ndarray:
    """Each square with another square's rows."""
    cycle = np.random.default_rng(derive_key(seed, "shuffled rows")).permutation(len(rows))
    moved = np.empty_like(rows)
    moved[cycle] = rows[np.roll(cycle, 1)]
    return moved


def rotated(rows: np.ndarray, seed: int) -> np.ndarray:
    """The rows after a random orthogonal map: the same geometry, in other directions."""
    width = rows.shape[-1]
    gaussian = np.random.default_rng(derive_key(seed, "rotation")).normal(size=(width, width))
    left, _, right = np.linalg.svd(gaussian)
    return rows @ left @ right
