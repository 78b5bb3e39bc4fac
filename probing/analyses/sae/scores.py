"""Karvonen et al.'s coverage and board reconstruction, for any set of features.

A *property* says that one square is mine, or that one square is yours, so there are 128.

- Coverage is the mean over properties of the F1 of the single feature that predicts it best.
- For reconstruction, a feature *vouches* for a property if the property nearly always holds when
  the feature fires. The predicted board has every property that some firing feature vouches for,
  and the score is that board's F1.

Features and thresholds are all chosen on the fitting games, and scored on the test games.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from othello import replay, square_name, unpack
from othello.engine.rules import STANDARD, Rules
from othello.intervals import estimate, mean_of_ratios, with_intervals
from othello.support.errors import require
from probing.activations import after_the_first
from probing.analyses.sae.activations import AT_ONCE, batches

Features = Callable[[np.ndarray], Tensor]
"""A function from games to (positions, features), at the positions of `after_the_first`."""
_N_THRESHOLDS = 10
THRESHOLDS = torch.arange(_N_THRESHOLDS) / _N_THRESHOLDS
"""A feature fires when it is above a threshold, which is one of these shares of its maximum."""
PRECISION = 0.95
"""A feature vouches for a property that holds at this share of the positions where it fires."""
LEAST_HITS = 10
"""A feature that fires at fewer fitting positions than this vouches for nothing."""
_N_PROPERTIES = 128
_N_BEST_FEATURES = 8


class _Batch(NamedTuple):
    """The n positions of one batch of games."""

    levels: Tensor
    """Sparse (n, features): the number of thresholds that a feature is above. A feature fires at
    threshold number t if its level is above t."""
    properties: Tensor
    """(n, 128) booleans: mine on each square, and then yours."""
    game_indices: Tensor
    """(n,): each position's game, counted from the start of the batch."""


class _Counts(NamedTuple):
    """Numbers of fitting positions."""

    hits: Tensor
    """(thresholds, features, 128): where the feature fires and the property holds."""
    fires: Tensor
    """(thresholds, features): where the feature fires."""
    holds: Tensor
    """(128,): where the property holds."""
    n_positions: Tensor


class _Choices(NamedTuple):
    """Everything that is chosen on the fitting games. Thresholds are indices of `THRESHOLDS`."""

    coverage_threshold: int
    best_features: Tensor
    """(128,): for each property, the feature with the highest F1 at the coverage threshold."""
    fitting_f1: Tensor
    """(128,): that feature's F1."""
    reconstruction_threshold: int
    vouches: Tensor
    """(features, 128) booleans, at the reconstruction threshold."""


class _LevelReader:
    """Reads features a batch at a time, as levels between 0 and each feature's maximum."""

    def __init__(self, features: Features, maxima: Tensor, rules: Rules) -> None:
        self.n_features = len(maxima)
        self._features = features
        self._rules = rules
        # A feature that is dead on the fitting games must not fire on the test games.
        self._maxima = maxima.where(maxima > 0, torch.inf)

    def read(self, games: np.ndarray) -> Iterator[_Batch]:
        for batch in batches(games):
            values = self._features(batch).cpu()
            indices = (values > 0).nonzero().T
            positions, features = indices
            shares = values[positions, features] / self._maxima[features]
            levels = _sparse(indices, torch.bucketize(shares, THRESHOLDS), values.shape)

            states = replay(batch, rules=self._rules)
            is_used = after_the_first(batch)
            mine = unpack(states.mine[is_used])
            yours = unpack(states.yours[is_used])
            properties = np.concatenate([mine, yours], axis=1)
            game_indices = np.nonzero(is_used)[0]
            yield _Batch(levels, torch.from_numpy(properties), torch.from_numpy(game_indices))


@torch.no_grad()
def score_board_features(
    features: Features,
    fitting: np.ndarray,
    scored: np.ndarray,
    seed: int = 0,
    rules: Rules = STANDARD,
    selected: np.ndarray | bool = True,
) -> dict[str, Any]:
    """Coverage and reconstruction on the `scored` games, with 95% intervals.

    The result also has the share of dead features, the two thresholds, and under `best` the eight
    features that best predict one property. Properties that never hold in the `fitting` games are
    left out of coverage. Of the scored games, only the `selected` positions (games, 59) count.
    """
    maxima = _feature_maxima(features, fitting)
    reader = _LevelReader(features, maxima, rules)
    counts = _count(reader, fitting)
    choices = _choose(reader, fitting, counts)

    occurs = counts.holds > 0
    terms = _f1_terms_by_game(reader, scored, selected, choices)
    property_terms = terms[:, :_N_PROPERTIES][:, occurs]
    board_terms = terms[:, _N_PROPERTIES]
    numerators, denominators = property_terms.movedim(-1, 0).numpy()  # (games, properties)
    board_numerators, board_denominators = board_terms.movedim(-1, 0).numpy()  # (games,)
    scores = {
        "coverage": mean_of_ratios(numerators, denominators, seed),
        "reconstruction": estimate(board_numerators, board_denominators, seed),
    }

    occurring_f1 = torch.from_numpy(numerators.sum(0) / denominators.sum(0).clip(1)).float()
    test_f1 = torch.zeros(_N_PROPERTIES).masked_scatter(occurs, occurring_f1)
    return with_intervals(scores) | {
        "dead_features": float((maxima <= 0).float().mean()),
        "coverage_threshold": choices.coverage_threshold / _N_THRESHOLDS,
        "reconstruction_threshold": choices.reconstruction_threshold / _N_THRESHOLDS,
        "best": _describe_best_features(counts, choices, test_f1),
    }


def _feature_maxima(features: Features, games: np.ndarray) -> Tensor:
    """(features,): each feature's largest value, or 0 if it is never positive."""
    maxima = torch.zeros(())
    for batch in batches(games):
        maxima = torch.maximum(maxima, features(batch).amax(dim=0).cpu())
    require(maxima.isfinite().all(), "the features are not finite")
    return maxima


def _count(reader: _LevelReader, games: np.ndarray) -> _Counts:
    """Count the positions at each level of each feature, and then add up the higher levels."""
    n_levels = len(THRESHOLDS) + 1
    n_columns = _N_PROPERTIES + 1  # the last column is always 1, and so counts the positions
    by_level = torch.zeros(n_levels * reader.n_features, n_columns)
    totals = torch.zeros(n_columns)
    for batch in reader.read(games):
        columns = F.pad(batch.properties.float(), (0, 1), value=1)
        positions, features = batch.levels.indices()
        level_and_feature = batch.levels.values() * reader.n_features + features
        one_hot = _sparse(
            torch.stack([level_and_feature, positions]),
            torch.ones(len(positions)),
            (len(by_level), len(columns)),
            is_sorted=False,
        )
        by_level.addmm_(one_hot, columns)
        totals += columns.sum(dim=0)

    above_zero = by_level.view(n_levels, -1, n_columns)[1:]
    by_threshold = above_zero.flip(0).cumsum(dim=0).flip(0)
    return _Counts(
        hits=by_threshold[..., :-1],
        fires=by_threshold[..., -1],
        holds=totals[:-1],
        n_positions=totals[-1],
    )


def _choose(reader: _LevelReader, fitting: np.ndarray, counts: _Counts) -> _Choices:
    """Choose the thresholds and features that score highest on the fitting games."""
    fires = counts.fires[..., None]
    f1 = 2 * counts.hits / (fires + counts.holds).clamp(min=1)  # (thresholds, features, 128)
    occurs = counts.holds > 0
    coverages = f1.amax(dim=1)[:, occurs].mean(dim=1)
    coverage_threshold = int(coverages.argmax())

    vouches = (counts.hits >= PRECISION * fires) & (fires >= LEAST_HITS)
    board_terms = torch.zeros(len(THRESHOLDS), 2)
    for batch in reader.read(fitting):
        for threshold in range(len(THRESHOLDS)):
            predicted = _predict_board(batch.levels, threshold, vouches[threshold])
            board_terms[threshold] += _f1_terms(predicted, batch.properties).sum(dim=(0, 1))
    reconstructions = board_terms[:, 0] / board_terms[:, 1]
    reconstruction_threshold = int(reconstructions.argmax())

    return _Choices(
        coverage_threshold=coverage_threshold,
        best_features=f1[coverage_threshold].argmax(dim=0),
        fitting_f1=f1[coverage_threshold].amax(dim=0),
        reconstruction_threshold=reconstruction_threshold,
        vouches=vouches[reconstruction_threshold],
    )


def _f1_terms_by_game(
    reader: _LevelReader, games: np.ndarray, selected: np.ndarray | bool, choices: _Choices
) -> Tensor:
    """(games, 129, 2): the F1 terms of each property's best feature, then of the whole board."""
    terms = torch.zeros(len(games), _N_PROPERTIES + 1, 2)
    is_read = after_the_first(games)
    by_batch = (
        terms.split(AT_ONCE),
        reader.read(games),
        batches(is_read),
        batches(is_read & selected),
    )
    for batch_terms, batch, was_read, counts in zip(*by_batch, strict=True):
        best_levels = batch.levels.index_select(1, choices.best_features).to_dense()
        property_terms = _f1_terms(best_levels > choices.coverage_threshold, batch.properties)
        board = _predict_board(batch.levels, choices.reconstruction_threshold, choices.vouches)
        board_terms = _f1_terms(board, batch.properties).sum(dim=1, keepdim=True)
        position_terms = torch.cat([property_terms, board_terms], dim=1)
        position_terms *= torch.from_numpy(counts[was_read])[:, None, None]
        batch_terms.index_add_(0, batch.game_indices, position_terms)
    return terms


def _describe_best_features(
    counts: _Counts, choices: _Choices, test_f1: Tensor
) -> list[dict[str, Any]]:
    """The features that best predict one property, each with its mean board where it fires."""
    # A feature that always fires has a high F1 on a common property, so rank by the lead over that.
    always_firing_f1 = 2 * counts.holds / (counts.holds + counts.n_positions)
    lead = choices.fitting_f1 - always_firing_f1
    property_of_feature: dict[int, int] = {}
    for index in lead.argsort().tolist():  # ascending, so each feature ends with its largest lead
        if counts.holds[index] > 0:
            property_of_feature[int(choices.best_features[index])] = index
    ranked = sorted(property_of_feature, key=lambda feature: -lead[property_of_feature[feature]])

    descriptions = []
    for feature in ranked[:_N_BEST_FEATURES]:
        index = property_of_feature[feature]
        n_fires = counts.fires[choices.coverage_threshold, feature]
        mean_board = counts.hits[choices.coverage_threshold, feature] / n_fires.clamp(min=1)
        descriptions.append(
            {
                "feature": feature,
                "property": _property_name(index),
                "f1": float(test_f1[index]),
                "fires": float(n_fires / counts.n_positions),
                "mean_board": mean_board.double().round(decimals=3).view(2, 64).tolist(),
            }
        )
    return descriptions


def _property_name(index: int) -> str:
    state = "mine" if index < 64 else "yours"
    return f"{square_name(index % 64)} {state}"


def _predict_board(levels: Tensor, threshold: int, vouches: Tensor) -> Tensor:
    """(n, 128) booleans: the properties that some feature above the threshold vouches for."""
    features = levels.indices()[1]
    vouches_for_any = vouches.any(dim=1)
    is_kept = (levels.values() > threshold) & vouches_for_any[features]
    firing = _sparse(levels.indices()[:, is_kept], torch.ones(int(is_kept.sum())), levels.shape)
    return firing @ vouches.float() > 0


def _sparse(indices: Tensor, values: Tensor, shape: Any, is_sorted: bool = True) -> Tensor:
    return torch.sparse_coo_tensor(
        indices, values, shape, is_coalesced=is_sorted, check_invariants=False
    )


def _f1_terms(predicted: Tensor, truth: Tensor) -> Tensor:
    """(n, 128, 2): F1's numerator and denominator. Sum each over positions, and then divide."""
    numerators = 2.0 * (predicted & truth)
    denominators = predicted.float() + truth
    return torch.stack([numerators, denominators], dim=-1)
