"""Compression precision, and distinction precision and recall."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from tqdm import tqdm

from models.base import SequenceModel, in_eval_mode
from othello.engine.hashing import derive_key
from othello.engine.notation import MAX_MOVES, PAD, Moves
from othello.engine.replay import check_games
from othello.intervals import estimate, wilson
from othello.support.errors import require
from probing.analyses.coherence.pairs import Pairs, different_boards, same_boards
from probing.analyses.coherence.walks import accepts, by_the_model, by_the_rules, play_out, walk
from probing.config import PHASES
from probing.games import distinct_games

_TRIALS_AT_ONCE = 50
Trials = Callable[[Pairs, np.ndarray], np.ndarray]
"""Pairs and their draws to a score for each, or NaN where its set is empty."""


def score_coherence(
    model: SequenceModel,
    games: Iterable[Moves] | np.ndarray,
    *,
    n_suffixes: int = 30,
    epsilon: float = 0.01,
    seed: int = 0,
) -> dict[str, Any]:
    """A row of `coherence.json`, with one trial of each kind for every two games.

    A model accepts a suffix if each of its moves has a probability above `epsilon`.
    """
    require(n_suffixes >= 1, f"n_suffixes must be at least 1, not {n_suffixes}")
    require(0 <= epsilon < 1, f"epsilon must be at least 0 and below 1, not {epsilon}")
    rules = model.rules
    games, judge = distinct_games(games, rules), by_the_model(model, epsilon)
    require(len(games) >= 2, "a trial needs two games")
    alike, unlike = (
        same_boards(games[: len(games) // 2], seed, rules),
        different_boards(games, seed, rules),
    )

    def compression(pairs: Pairs, draws: np.ndarray) -> np.ndarray:
        each = pairs.take(np.repeat(np.arange(len(draws)), n_suffixes))
        played = play_out(model, epsilon, each.first, draws.reshape(-1, MAX_MOVES))
        second = np.where(each.second != PAD, each.second, played)
        accepted = accepts(model, epsilon, second, each.lengths).reshape(len(draws), -1)
        has_suffix = (played != each.first).reshape(len(draws), -1).any(axis=1)
        return np.where(has_suffix, accepted.all(axis=1), np.nan)

    def precision(pairs: Pairs, draws: np.ndarray) -> np.ndarray:
        trials, ended = walk(pairs, judge, draws, rules)
        one, other = (check_games(each, rules=rules).faults < 0 for each in ended)
        return _shares(trials, one & ~other, len(draws))

    def recall(pairs: Pairs, draws: np.ndarray) -> np.ndarray:
        trials, ended = walk(pairs, by_the_rules(rules), draws, rules)
        one, other = (accepts(model, epsilon, each, pairs.lengths[trials]) for each in ended)
        return _shares(trials, one & ~other, len(draws))

    tests: dict[str, tuple[Pairs, Trials]] = {
        "compression_precision": (alike, compression),
        "distinction_precision": (unlike, precision),
        "distinction_recall": (unlike, recall),
    }
    with in_eval_mode(model):
        scores = {name: _run(name, *test, n_suffixes, seed) for name, test in tests.items()}

    def summary(first: int, last: int) -> dict[str, Any]:
        lengths = {name: pairs.lengths for name, (pairs, _) in tests.items()}
        within = {name: (first <= each) & (each <= last) for name, each in lengths.items()}
        return _summary({name: scores[name][within[name]] for name in tests}, seed)

    return summary(1, MAX_MOVES) | {"by_phase": {x: summary(*ends) for x, ends in PHASES.items()}}


def _run(name: str, pairs: Pairs, trials: Trials, n_suffixes: int, seed: int) -> np.ndarray:
    random, count = np.random.default_rng(derive_key(seed, name)), len(pairs.first)
    order, scores = np.argsort(pairs.lengths, kind="stable"), np.empty(count)
    with tqdm(desc=name.replace("_", " "), total=count, leave=False, disable=None) as bar:
        for first in range(0, count, _TRIALS_AT_ONCE):
            chosen = order[first : first + _TRIALS_AT_ONCE]
            draws = random.random((len(chosen), n_suffixes, MAX_MOVES))
            scores[chosen] = trials(pairs.take(chosen), draws)
            bar.update(len(chosen))
    return scores


def _shares(trials: np.ndarray, is_right: np.ndarray, count: int) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.bincount(trials, is_right, count) / np.bincount(trials, minlength=count)


def _summary(scores: dict[str, np.ndarray], seed: int) -> dict[str, Any]:
    row: dict[str, Any] = {"intervals": {}, "n_scored": {}, "n_empty": {}}
    for name, values in scores.items():
        real = values[~np.isnan(values)]
        row[name], interval = float(real.mean()) if len(real) else None, None
        if len(real):  # resampling gives no width where all the trials score alike
            is_yes_or_no = np.isin(real, (0, 1)).all()
            interval = (
                wilson(int(real.sum()), len(real))
                if is_yes_or_no
                else estimate(real, 1, seed).interval
            )
        row["intervals"][name] = interval
        row["n_scored"][name], row["n_empty"][name] = len(real), len(values) - len(real)
    return row
