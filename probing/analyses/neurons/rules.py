"""A neuron's activation as a regression tree on the board, and that tree's rule in words."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch

from othello import replay, square_name, unpack
from othello.engine.notation import CONTEXT
from othello.engine.rules import STANDARD, Rules
from othello.engine.threads import default_threads

FACTS = EMPTY, MINE, YOURS, FLIPPED, PLAYED = range(5)
"""Feature `64 * fact + square` says whether a fact holds of a square."""
_WORDS = "empty", "mine", "yours", "just flipped", "just played"
LEAVES, _SCREENED, _CLAUSES = 16, 12, 3

Clause = tuple[tuple[int, bool], ...]
"""Features, each with the value that it must have."""


class Rule(NamedTuple):
    tree: Any
    columns: np.ndarray
    """The features that the tree was given."""
    clauses: tuple[Clause, ...]
    """The neuron is high where any holds. The one that explains most is first."""
    levels: tuple[float, float]
    """Its mean where none holds, and where one does."""
    fitting_r2: float

    def holds(self, features: np.ndarray) -> np.ndarray:
        return _any_holds(self.clauses, features)

    def scores(self, features: np.ndarray, activations: np.ndarray) -> dict[str, float]:
        """The R squared of the tree, and of the rule in words by itself."""
        return {
            "r2": _r2(activations, _predict(self.tree, features[:, self.columns])),
            "rule_r2": _r2(activations, np.take(self.levels, self.holds(features))),
        }

    def in_words(self) -> str:
        return "; or ".join(map(_in_words, self.clauses))


def board_features(games: np.ndarray, rules: Rules = STANDARD) -> np.ndarray:
    """(games, 59, 320) booleans. No fact holds off the board."""
    states = replay(games, rules=rules)
    boards, played = states.boards, games[:, :CONTEXT, None] == np.arange(64)
    facts = boards == EMPTY, boards == MINE, boards == YOURS, unpack(states.flipped), played
    return np.concatenate(facts, axis=-1) & np.tile(rules.on_board, len(FACTS))


def fit_rules(features: np.ndarray, activations: np.ndarray, seed: int = 0) -> list[Rule]:
    """A rule for each column of `activations` (n, neurons), from `features` (n, 320)."""
    features = np.asfortranarray(features)
    with ThreadPoolExecutor(default_threads()) as pool:
        return list(
            pool.map(
                lambda y, columns: _fit(features, y.astype(float), columns, seed),
                activations.T,
                _screen(features, activations),
            )
        )


def _screen(features: np.ndarray, activations: np.ndarray) -> Iterator[np.ndarray]:
    """For each neuron, the features that a stepwise linear fit picks, with the other states of
    their squares. A tree is much faster on those than on all."""
    x = torch.from_numpy(features).float()
    x = torch.nn.functional.normalize(x - x.mean(dim=0), dim=0)
    gram, left = (x.T @ x).double(), (torch.from_numpy(activations).T @ x).double()
    unexplained, picked, bases = gram.diagonal().expand_as(left), [], list[torch.Tensor]()
    for _ in range(_SCREENED):  # Gram and Schmidt's process, for all the neurons at once
        best = (left.square() / unexplained).where(unexplained > 1e-3, -1).argmax(1, keepdim=True)
        basis = gram[best[:, 0]] - sum(each * each.gather(1, best) for each in bases)
        length = unexplained.gather(1, best).clamp(min=1e-3).sqrt()
        bases.append(basis := basis / length)
        left, unexplained = left - basis * left.gather(1, best) / length, unexplained - basis**2
        picked.append(best)
    for chosen in torch.cat(picked, dim=1).numpy():
        squares = chosen[chosen < 64 * FLIPPED] % 64
        yield np.union1d(chosen, squares[:, None] + 64 * np.array([EMPTY, MINE, YOURS]))


def _fit(features: np.ndarray, y: np.ndarray, columns: np.ndarray, seed: int) -> Rule:
    from sklearn.tree import DecisionTreeRegressor

    x = np.asfortranarray(features[:, columns], np.float32)
    tree = DecisionTreeRegressor(
        splitter="random",  # any threshold splits a yes or no alike, and this one sorts nothing
        max_leaf_nodes=LEAVES,
        min_samples_leaf=5,
        min_impurity_decrease=2e-3 * y.var(),
        random_state=seed % 2**32,
    ).fit(x, y, check_input=False)
    clauses = _clauses(sorted(_leaves(tree.tree_, columns), key=lambda leaf: leaf[1]), features, y)
    holds = _any_holds(clauses, features)
    low, high = (float(y[where].mean()) if where.any() else 0.0 for where in (~holds, holds))
    return Rule(tree, columns, clauses, (low, high), _r2(y, _predict(tree, x)))


def _leaves(
    tree: Any, columns: np.ndarray, node: int = 0, path: Clause = ()
) -> Iterator[tuple[Clause, float, int]]:
    """Each leaf's path, mean and size."""
    if tree.children_left[node] < 0:
        yield path, tree.value[node].item(), tree.n_node_samples[node]
        return
    for value, child in ((False, tree.children_left[node]), (True, tree.children_right[node])):
        yield from _leaves(tree, columns, child, (*path, (int(columns[tree.feature[node]]), value)))


def _clauses(
    leaves: list[tuple[Clause, float, int]], features: np.ndarray, y: np.ndarray
) -> tuple[Clause, ...]:
    """The paths to the high leaves, without the conditions that they can do without."""
    if len(leaves) < 2:
        return ()
    means, sizes = (np.array([leaf[i] for leaf in leaves]) for i in (1, 2))
    sums, counts = np.cumsum(sizes * (means - y.mean()))[:-1], np.cumsum(sizes)[:-1]
    cut = 1 + int(np.argmax(sums**2 / (counts * (len(y) - counts))))  # the best two levels
    level = sum(np.average(means[side], weights=sizes[side]) for side in np.s_[:cut, cut:]) / 2
    found = {_shortened(path, features, y - level) for path, _, _ in leaves[cut:]} - {()}
    chosen: list[Clause] = []
    while found and len(chosen) < _CLAUSES:
        rest = ~_any_holds(tuple(chosen), features)
        gains = {each: (y - level)[rest & _holds(each, features)].sum() for each in sorted(found)}
        best = max(gains, key=gains.__getitem__)
        if gains[best] <= 0:
            break
        chosen.append(best)
    return tuple(chosen)


def _shortened(clause: Clause, features: np.ndarray, excess: np.ndarray) -> Clause:
    """A condition goes if the positions that it alone keeps out are high too."""
    for condition in reversed(clause):
        rest = tuple(each for each in clause if each != condition)
        kept_out = _holds(rest, features) & ~_holds((condition,), features)
        clause = rest if excess[kept_out].sum() >= 0 else clause
    denied = {feature for feature, value in clause if not value and feature < 64 * FLIPPED}
    plain = set(clause)
    for square in {feature % 64 for feature in denied}:
        states = {64 * state + square for state in (EMPTY, MINE, YOURS)}
        if len(left := states - denied) == 1:  # what is neither empty nor mine is yours
            plain = plain - {(feature, False) for feature in states} | {(left.pop(), True)}
    return tuple(sorted(plain))


def _holds(clause: Clause, features: np.ndarray) -> np.ndarray:
    holds = np.ones(len(features), bool)
    for feature, value in clause:
        holds &= features[:, feature] == value
    return holds


def _any_holds(clauses: tuple[Clause, ...], features: np.ndarray) -> np.ndarray:
    return np.any([np.zeros(len(features), bool), *(_holds(x, features) for x in clauses)], axis=0)


def _in_words(clause: Clause) -> str:
    """In the order in which a flanking line is read."""

    def place(condition: tuple[int, bool]) -> tuple[bool, int, int]:
        fact, square = divmod(condition[0], 64)
        return not condition[1], (PLAYED, EMPTY, YOURS, MINE, FLIPPED).index(fact), square

    return ", ".join(
        f"{square_name(feature % 64)} {'' if value else 'not '}{_WORDS[feature // 64]}"
        for feature, value in sorted(clause, key=place)
    )


def _predict(tree: Any, x: np.ndarray) -> np.ndarray:
    return tree.predict(np.asarray(x, np.float32), check_input=False)


def _r2(y: np.ndarray, predicted: np.ndarray) -> float:
    """A neuron that never varies has nothing to explain, and scores 0."""
    return float(1 - np.mean((y - predicted) ** 2) / y.var()) if y.var() > 0 else 0.0
