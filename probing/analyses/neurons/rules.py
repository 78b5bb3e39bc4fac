"""Fits a regression tree from the board to a neuron's activation, and puts the tree into words.

There are three steps. A stepwise linear fit picks a few board features for each neuron. A small
tree is fitted on those features. The paths to the tree's high leaves are shortened into a rule.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch

from othello import replay, square_name, unpack
from othello.engine.notation import CONTEXT
from othello.engine.rules import STANDARD, Rules
from othello.engine.threads import default_threads

FACTS = range(5)
"""The facts about a square. Feature `64 * fact + square` says whether a fact holds of a square."""
EMPTY, MINE, YOURS, FLIPPED, PLAYED = FACTS
_FACT_NAMES = ("empty", "mine", "yours", "just flipped", "just played")
_STATES = (EMPTY, MINE, YOURS)
"""Exactly one of these facts holds of each square on the board."""
_N_STATE_FEATURES = 64 * len(_STATES)
_READING_ORDER = (PLAYED, EMPTY, YOURS, MINE, FLIPPED)
"""The order in which a flanking line is read, and in which a rule lists its conditions."""

LEAVES = 16
"""The most leaves in a tree."""
_MIN_LEAF_POSITIONS = 5
_MIN_SPLIT_GAIN = 2e-3
"""A split must explain at least this share of the neuron's variance."""
_N_SCREENED = 12
"""How many features the stepwise linear fit picks for each neuron."""
_MIN_NEW_VARIANCE = 1e-3
"""The stepwise fit skips a feature that the picked features explain but for this share."""
_MAX_CLAUSES = 3

Clause = tuple[tuple[int, bool], ...]
"""Conditions that must all hold. A condition is a feature and the value that it must have."""


class NeuronRule(NamedTuple):
    """One neuron's regression tree, and the short rule that summarises the tree."""

    tree: Any
    """A fitted scikit-learn `DecisionTreeRegressor`."""
    columns: np.ndarray
    """The indices of the features that the tree takes."""
    clauses: tuple[Clause, ...]
    """The neuron is high where any clause holds. The clause that explains most comes first."""
    levels: tuple[float, float]
    """The mean activation where no clause holds, and where at least one does."""
    fitting_r2: float
    """The tree's R² on the positions that it was fitted on."""

    def holds(self, features: np.ndarray) -> np.ndarray:
        """Whether any clause holds, as (positions,) booleans, for `features` (positions, 320)."""
        return _any_holds(self.clauses, features)

    def scores(self, features: np.ndarray, activations: np.ndarray) -> dict[str, float]:
        """The R² of the tree (`r2`), and the R² of the short rule by itself (`rule_r2`)."""
        by_tree = _predict(self.tree, features[:, self.columns])
        by_rule = np.take(self.levels, self.holds(features))
        return {"r2": _r2(activations, by_tree), "rule_r2": _r2(activations, by_rule)}

    def in_words(self) -> str:
        """Such as "a1 mine; or h8 yours, g5 mine"."""
        return "; or ".join(_clause_in_words(clause) for clause in self.clauses)


class _Leaf(NamedTuple):
    path: Clause
    """The conditions on the way from the root."""
    mean: float
    n_positions: int


def board_features(games: np.ndarray, rules: Rules = STANDARD) -> np.ndarray:
    """The five facts about each square after each move, as (games, 59, 320) booleans.

    No fact holds of a square that is outside a smaller board.
    """
    states = replay(games, rules=rules)
    boards = states.boards
    played = games[:, :CONTEXT, None] == np.arange(64)
    facts = [boards == EMPTY, boards == MINE, boards == YOURS, unpack(states.flipped), played]
    return np.concatenate(facts, axis=-1) & np.tile(rules.on_board, len(FACTS))


def fit_rules(features: np.ndarray, activations: np.ndarray, seed: int = 0) -> list[NeuronRule]:
    """Fit a rule to each column of `activations` (n, neurons), from `features` (n, 320)."""
    features = np.asfortranarray(features)  # trees and clauses read whole columns

    def fit_neuron(y: np.ndarray, columns: np.ndarray) -> NeuronRule:
        return _fit_rule(features, y.astype(float), columns, seed)

    with ThreadPoolExecutor(default_threads()) as pool:
        return list(pool.map(fit_neuron, activations.T, _screen(features, activations)))


def _screen(features: np.ndarray, activations: np.ndarray) -> Iterator[np.ndarray]:
    """For each neuron, the features to give to its tree. A tree is much slower on all 320.

    They are the features that a stepwise linear fit picks, and the other states of their squares.
    """
    for picked in _stepwise_fit(features, activations):
        squares = picked[picked < _N_STATE_FEATURES] % 64
        all_states = squares[:, None] + 64 * np.array(_STATES)
        yield np.union1d(picked, all_states)


def _stepwise_fit(features: np.ndarray, activations: np.ndarray) -> np.ndarray:
    """(neurons, 12): the features that forward selection picks, for all the neurons at once.

    Each step picks the feature that explains most of a neuron's residual. The Gram-Schmidt process
    then removes that feature from the residual and from the other features. Only dot products with
    the features are kept, so every tensor in the loop is (neurons, 320) or (neurons, 1).
    """
    x = torch.from_numpy(features).float()
    x = torch.nn.functional.normalize(x - x.mean(dim=0), dim=0)
    gram = (x.T @ x).double()
    residual = (torch.from_numpy(activations).T @ x).double()
    # The share of each feature's variance that the picked features do not explain.
    new_variance = gram.diagonal().expand_as(residual)

    picked = []
    basis: list[torch.Tensor] = []
    for _ in range(_N_SCREENED):
        gains = (residual.square() / new_variance).where(new_variance > _MIN_NEW_VARIANCE, -1)
        best = gains.argmax(1, keepdim=True)
        picked.append(best)

        projection = sum(earlier * earlier.gather(1, best) for earlier in basis)
        length = new_variance.gather(1, best).clamp(min=_MIN_NEW_VARIANCE).sqrt()
        direction = (gram[best[:, 0]] - projection) / length
        basis.append(direction)

        residual = residual - direction * residual.gather(1, best) / length
        new_variance = new_variance - direction**2
    return torch.cat(picked, dim=1).numpy()


def _fit_rule(features: np.ndarray, y: np.ndarray, columns: np.ndarray, seed: int) -> NeuronRule:
    """Fit one neuron's activations `y` (positions,) on the given columns of `features`."""
    from sklearn.tree import DecisionTreeRegressor

    x = np.asfortranarray(features[:, columns], np.float32)
    tree = DecisionTreeRegressor(
        splitter="random",  # every threshold splits a boolean alike, and this splitter never sorts
        max_leaf_nodes=LEAVES,
        min_samples_leaf=_MIN_LEAF_POSITIONS,
        min_impurity_decrease=_MIN_SPLIT_GAIN * y.var(),
        random_state=seed % 2**32,
    )
    tree.fit(x, y, check_input=False)

    leaves = sorted(_leaves(tree.tree_, columns), key=lambda leaf: leaf.mean)
    clauses = _choose_clauses(leaves, features, y)
    holds = _any_holds(clauses, features)
    levels = (_mean_where(~holds, y), _mean_where(holds, y))
    return NeuronRule(tree, columns, clauses, levels, _r2(y, _predict(tree, x)))


def _mean_where(mask: np.ndarray, y: np.ndarray) -> float:
    return float(y[mask].mean()) if mask.any() else 0.0


def _leaves(tree: Any, columns: np.ndarray, node: int = 0, path: Clause = ()) -> Iterator[_Leaf]:
    """The leaves below a node of a scikit-learn tree. `path` leads to that node."""
    is_leaf = tree.children_left[node] < 0
    if is_leaf:
        yield _Leaf(path, tree.value[node].item(), tree.n_node_samples[node])
        return
    feature = int(columns[tree.feature[node]])
    yield from _leaves(tree, columns, tree.children_left[node], (*path, (feature, False)))
    yield from _leaves(tree, columns, tree.children_right[node], (*path, (feature, True)))


def _choose_clauses(leaves: list[_Leaf], features: np.ndarray, y: np.ndarray) -> tuple[Clause, ...]:
    """Greedily choose up to three shortened paths to high leaves. `leaves` are sorted by mean."""
    if len(leaves) < 2:
        return ()
    n_low, midpoint = _split_low_from_high(leaves, y)
    excess = y - midpoint
    shortened = {_shorten(leaf.path, features, excess) for leaf in leaves[n_low:]}
    candidates = sorted(clause for clause in shortened if clause)

    chosen: list[Clause] = []
    while candidates and len(chosen) < _MAX_CLAUSES:
        uncovered = ~_any_holds(tuple(chosen), features)
        gains = {
            clause: excess[uncovered & _holds(clause, features)].sum() for clause in candidates
        }
        best = max(candidates, key=gains.__getitem__)
        if gains[best] <= 0:
            break
        chosen.append(best)
    return tuple(chosen)


def _split_low_from_high(leaves: list[_Leaf], y: np.ndarray) -> tuple[int, float]:
    """Divide the sorted leaves into the low and the high group that explain the most variance.

    Returns the number of low leaves, and the activation halfway between the two groups' means.
    """
    means = np.array([leaf.mean for leaf in leaves])
    sizes = np.array([leaf.n_positions for leaf in leaves])
    low_sums = np.cumsum(sizes * (means - y.mean()))[:-1]
    low_sizes = np.cumsum(sizes)[:-1]
    explained_variance = low_sums**2 / (low_sizes * (len(y) - low_sizes))
    n_low = 1 + int(np.argmax(explained_variance))

    low_mean = np.average(means[:n_low], weights=sizes[:n_low])
    high_mean = np.average(means[n_low:], weights=sizes[n_low:])
    return n_low, float(low_mean + high_mean) / 2


def _shorten(path: Clause, features: np.ndarray, excess: np.ndarray) -> Clause:
    """Drop each condition for which the positions that it alone excludes are high on average.

    `excess` (positions,) is the activation minus the midpoint between low and high.
    """
    clause = path
    for condition in reversed(path):
        others = tuple(other for other in clause if other != condition)
        excluded = _holds(others, features) & ~_holds((condition,), features)
        if excess[excluded].sum() >= 0:
            clause = others
    return _merge_negations(clause)


def _merge_negations(clause: Clause) -> Clause:
    """Replace two negated states of a square by the third: not empty and not mine is yours."""
    negated = {feature for feature, value in clause if not value and feature < _N_STATE_FEATURES}
    conditions = set(clause)
    for square in {feature % 64 for feature in negated}:
        state_features = {64 * state + square for state in _STATES}
        remaining = state_features - negated
        if len(remaining) == 1:
            conditions -= {(feature, False) for feature in state_features}
            conditions.add((remaining.pop(), True))
    return tuple(sorted(conditions))


def _holds(clause: Clause, features: np.ndarray) -> np.ndarray:
    holds = np.ones(len(features), bool)
    for feature, value in clause:
        holds &= features[:, feature] == value
    return holds


def _any_holds(clauses: tuple[Clause, ...], features: np.ndarray) -> np.ndarray:
    any_holds = np.zeros(len(features), bool)
    for clause in clauses:
        any_holds |= _holds(clause, features)
    return any_holds


def _clause_in_words(clause: Clause) -> str:
    """Such as "c1 empty, d2 yours, e3 mine". Negated conditions come last."""

    def reading_order(condition: tuple[int, bool]) -> tuple[bool, int, int]:
        feature, value = condition
        fact, square = divmod(feature, 64)
        return not value, _READING_ORDER.index(fact), square

    phrases = []
    for feature, value in sorted(clause, key=reading_order):
        fact, square = divmod(feature, 64)
        negation = "" if value else "not "
        phrases.append(f"{square_name(square)} {negation}{_FACT_NAMES[fact]}")
    return ", ".join(phrases)


def _predict(tree: Any, x: np.ndarray) -> np.ndarray:
    return tree.predict(np.asarray(x, np.float32), check_input=False)


def _r2(y: np.ndarray, predicted: np.ndarray) -> float:
    """The share of `y`'s variance that is explained. A neuron that never varies scores 0."""
    variance = y.var()
    if variance > 0:
        return float(1 - np.mean((y - predicted) ** 2) / variance)
    return 0.0
