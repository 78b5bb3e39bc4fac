"""Karvonen et al.'s coverage and board reconstruction, of any features.

A property is one square's being mine, or yours. All that is chosen is chosen on the fitting games.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from othello import replay, square_name, unpack
from othello.engine.rules import STANDARD, Rules
from othello.intervals import estimate, mean_of_ratios, with_intervals
from othello.support.errors import require
from probing.activations import after_the_first
from probing.analyses.sae.activations import AT_ONCE, batches

Features = Callable[[np.ndarray], Tensor]
"""Games to (positions, features), at those of `after_the_first`."""
THRESHOLDS = torch.arange(10) / 10
"""A feature fires above one of these shares of its greatest value."""
PRECISION, LEAST_HITS = 0.95, 10
_BEST = 8


@torch.no_grad()
def score_board_features(
    features: Features,
    fitting: np.ndarray,
    scored: np.ndarray,
    seed: int = 0,
    rules: Rules = STANDARD,
) -> dict[str, Any]:
    highest = torch.zeros(())
    for games in batches(fitting):
        highest = torch.maximum(highest, features(games).amax(dim=0).cpu())
    require(highest.isfinite().all(), "the features are not finite")
    levels = _Levels(features, highest, rules)
    hits, fires, totals = _counts(levels, fitting)
    f1 = 2 * hits / (fires[..., None] + totals[:-1]).clamp(min=1)
    occurs = totals[:-1] > 0
    for_coverage = int(f1.amax(dim=1)[:, occurs].mean(dim=1).argmax())
    best = f1[for_coverage].argmax(dim=0)
    vouches = (hits >= PRECISION * fires[..., None]) & (fires[..., None] >= LEAST_HITS)

    sums = torch.zeros(len(THRESHOLDS), 2)
    for fired, truth, _ in levels.of(fitting):
        for i in range(len(THRESHOLDS)):
            sums[i] += _f1_terms(_vouched(fired, i, vouches), truth).sum(dim=(0, 1))
    for_board = int((sums[:, 0] / sums[:, 1]).argmax())

    terms = torch.zeros(len(scored), 129, 2)  # by game: each property's, then the whole board's
    for own, (fired, truth, owners) in zip(terms.split(AT_ONCE), levels.of(scored), strict=True):
        single = fired.index_select(1, best).to_dense() > for_coverage
        whole = _f1_terms(_vouched(fired, for_board, vouches), truth).sum(dim=1, keepdim=True)
        own.index_add_(0, owners, torch.cat([_f1_terms(single, truth), whole], dim=1))
    by_property, by_board = (
        x.movedim(-1, 0).numpy() for x in (terms[:, :128][:, occurs], terms[:, 128])
    )
    scores = {
        "coverage": mean_of_ratios(by_property[0], by_property[1], seed),
        "reconstruction": estimate(by_board[0], by_board[1], seed),
    }

    # Firing always gives a high F1 on a common property, so the best are those most above that.
    lead = f1[for_coverage].amax(dim=0) - 2 * totals[:-1] / (totals[:-1] + totals[-1])
    leading = {int(best[i]): i for i in lead.argsort().tolist() if occurs[i]}
    held_out = torch.zeros(128).masked_scatter(
        occurs, torch.from_numpy(by_property[0].sum(0) / by_property[1].sum(0).clip(1)).float()
    )
    return with_intervals(scores) | {
        "dead_features": float((highest <= 0).float().mean()),
        "coverage_threshold": for_coverage / 10,
        "reconstruction_threshold": for_board / 10,
        "best": [
            {
                "feature": feature,
                "property": f"{square_name(i % 64)} {('mine', 'yours')[i // 64]}",
                "f1": float(held_out[i]),
                "fires": float(count / totals[-1]),
                "mean_board": (shares / count.clamp(min=1))
                .double()
                .round(decimals=3)
                .view(2, 64)
                .tolist(),
            }
            for feature, i in sorted(leading.items(), key=lambda each: -lead[each[1]])[:_BEST]
            for shares, count in [(hits[for_coverage, feature], fires[for_coverage, feature])]
        ],
    }


class _Levels:
    """How many of the thresholds each feature is above."""

    def __init__(self, features: Features, highest: Tensor, rules: Rules) -> None:
        self._features, self.count, self._rules = features, len(highest), rules
        self._highest = highest.where(highest > 0, torch.inf)

    def of(self, games: np.ndarray) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """The sparse levels (n, features), the properties (n, 128), and each row's game."""
        for batch in batches(games):
            states, values = replay(batch, rules=self._rules), self._features(batch).cpu()
            rows, columns = places = (values > 0).nonzero().T
            levels = torch.bucketize(values[rows, columns] / self._highest[columns], THRESHOLDS)
            is_real = after_the_first(batch)
            truth = np.concatenate([unpack(x[is_real]) for x in (states.mine, states.yours)], 1)
            owners = torch.from_numpy(np.nonzero(is_real)[0])
            yield _sparse(places, levels, values.shape), torch.from_numpy(truth), owners


def _counts(levels: _Levels, games: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
    """At each threshold, how often a feature fires with each property, and at all; and how often
    each property holds, with the number of positions last."""
    steps = len(THRESHOLDS) + 1
    counts, totals = torch.zeros(steps * levels.count, 129), torch.zeros(129)
    for fired, truth, _ in levels.of(games):
        (rows, columns), facts = (
            fired.indices(),
            torch.nn.functional.pad(truth.float(), (0, 1), value=1),
        )
        places = torch.stack([fired.values() * levels.count + columns, rows])
        counts.addmm_(
            _sparse(places, torch.ones(len(rows)), (len(counts), len(facts)), False), facts
        )
        totals += facts.sum(dim=0)
    above = counts.view(steps, -1, 129)[1:].flip(0).cumsum(dim=0).flip(0)
    return above[..., :-1], above[..., -1], totals


def _vouched(fired: Tensor, threshold: int, vouches: Tensor) -> Tensor:
    table = vouches[threshold]
    kept = (fired.values() > threshold) & table.any(dim=1)[fired.indices()[1]]
    firing = _sparse(fired.indices()[:, kept], torch.ones(int(kept.sum())), fired.shape)
    return firing @ table.float() > 0


def _sparse(places: Tensor, values: Tensor, shape: Any, in_order: bool = True) -> Tensor:
    return torch.sparse_coo_tensor(
        places, values, shape, is_coalesced=in_order, check_invariants=False
    )


def _f1_terms(predicted: Tensor, truth: Tensor) -> Tensor:
    """(n, 128, 2): F1 is the sum of the first over the sum of the second."""
    return torch.stack([2.0 * (predicted & truth), predicted.float() + truth], dim=-1)
