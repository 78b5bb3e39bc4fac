"""Vafa et al.'s compression precision, distinction precision and distinction recall.

A trial takes one pair of games, and samples suffixes (continuations) of the pair's first game.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from models.base import SequenceModel, in_eval_mode
from othello.engine.hashing import derive_key
from othello.engine.notation import MAX_MOVES, PAD, Moves
from othello.engine.replay import check_games
from othello.intervals import binomial_interval, estimate
from othello.support.errors import require
from probing.analyses.coherence.pairs import Pairs, different_boards, same_boards
from probing.analyses.coherence.walks import accepts, by_the_model, by_the_rules, play_out, walk
from probing.config import PHASES
from probing.games import games_to_study
from probing.seen import is_unseen, seen_moves, training_games_of

_TRIALS_AT_ONCE = 50
Trials = Callable[[Pairs, np.ndarray], np.ndarray]
"""A function from n pairs, and uniform random numbers (n, suffixes, 60), to the (n,) scores of the
trials. A score is NaN if the trial's set of suffixes is empty."""


@dataclass(frozen=True)
class _Scorer:
    """Each public method is the `Trials` function of one metric."""

    model: SequenceModel
    epsilon: float

    def compression_precision(self, pairs: Pairs, draws: np.ndarray) -> np.ndarray:
        """1 if every suffix that is sampled after the first game is accepted after the second."""
        n_pairs, n_suffixes, _ = draws.shape
        repeated = pairs.take(np.repeat(np.arange(n_pairs), n_suffixes))
        first = play_out(self.model, self.epsilon, repeated.first, draws.reshape(-1, MAX_MOVES))
        second = np.where(repeated.second != PAD, repeated.second, first)  # with the same suffix
        is_accepted = accepts(self.model, self.epsilon, second, repeated.lengths)
        all_accepted = is_accepted.reshape(n_pairs, -1).all(axis=1)
        has_suffix = (first != repeated.first).reshape(n_pairs, -1).any(axis=1)
        return np.where(has_suffix, all_accepted, np.nan)

    def distinction_precision(self, pairs: Pairs, draws: np.ndarray) -> np.ndarray:
        """Of the suffixes that the model accepts after the first game only, the share that are
        legal after the first game only."""
        rules = self.model.rules
        trials, continued = walk(pairs, by_the_model(self.model, self.epsilon), draws, rules)
        first_is_legal = check_games(continued.first, rules=rules).faults < 0
        second_is_legal = check_games(continued.second, rules=rules).faults < 0
        return _share_by_trial(trials, first_is_legal & ~second_is_legal, len(draws))

    def distinction_recall(self, pairs: Pairs, draws: np.ndarray) -> np.ndarray:
        """Of the suffixes that are legal after the first game only, the share that the model
        accepts after the first game only."""
        rules = self.model.rules
        trials, continued = walk(pairs, by_the_rules(rules), draws, rules)
        starts = pairs.lengths[trials]
        first_is_accepted = accepts(self.model, self.epsilon, continued.first, starts)
        second_is_accepted = accepts(self.model, self.epsilon, continued.second, starts)
        return _share_by_trial(trials, first_is_accepted & ~second_is_accepted, len(draws))


class _TrialResults(NamedTuple):
    """One metric's n trials."""

    lengths: np.ndarray
    """(n,): the number of moves in each trial's pair."""
    scores: np.ndarray
    """(n,): NaN where the set of suffixes is empty."""


def score_coherence(
    model: SequenceModel,
    games: Iterable[Moves] | np.ndarray,
    *,
    n_suffixes: int = 30,
    epsilon: float = 0.01,
    seed: int = 0,
) -> dict[str, Any]:
    """Score the three metrics, with one trial of each for every two games.

    Returns a row of `coherence.json`, with the scores over all trials and by phase of the game.
    A model accepts a suffix if each of the suffix's moves has a probability above `epsilon`.
    """
    require(n_suffixes >= 1, f"n_suffixes must be at least 1, not {n_suffixes}")
    require(0 <= epsilon < 1, f"epsilon must be at least 0 and below 1, not {epsilon}")
    games = games_to_study(model, games)
    require(len(games) >= 2, "a trial needs two games")
    transpositions = same_boards(games[: len(games) // 2], seed, model.rules)
    different = different_boards(games, seed, model.rules)

    scorer = _Scorer(model, epsilon)
    metrics: list[tuple[str, Pairs, Trials]] = [
        ("compression_precision", transpositions, scorer.compression_precision),
        ("distinction_precision", different, scorer.distinction_precision),
        ("distinction_recall", different, scorer.distinction_recall),
    ]
    results = {}
    seen = seen_moves(games, model.rules, training_games_of(model.run))
    with in_eval_mode(model):
        for metric, pairs, score_trials in metrics:
            pairs = pairs.take(is_unseen(pairs.first, games, seen))
            results[metric] = _run_trials(metric, pairs, score_trials, n_suffixes, seed)

    row = _summary(results, 1, MAX_MOVES, seed)
    row["by_phase"] = {
        phase: _summary(results, first_move, last_move, seed)
        for phase, (first_move, last_move) in PHASES.items()
    }
    return row


def _run_trials(
    metric: str, pairs: Pairs, score_trials: Trials, n_suffixes: int, seed: int
) -> _TrialResults:
    """Score every pair, in batches of similar lengths."""
    random = np.random.default_rng(derive_key(seed, metric))
    n_trials = len(pairs.first)
    shortest_first = np.argsort(pairs.lengths, kind="stable")
    scores = np.empty(n_trials)
    with tqdm(desc=metric.replace("_", " "), total=n_trials, leave=False, disable=None) as bar:
        for start in range(0, n_trials, _TRIALS_AT_ONCE):
            batch = shortest_first[start : start + _TRIALS_AT_ONCE]
            draws = random.random((len(batch), n_suffixes, MAX_MOVES))
            scores[batch] = score_trials(pairs.take(batch), draws)
            bar.update(len(batch))
    return _TrialResults(pairs.lengths, scores)


def _share_by_trial(trials: np.ndarray, is_right: np.ndarray, n_trials: int) -> np.ndarray:
    """For each trial, the share of its suffixes that are right, or NaN if it has no suffixes."""
    n_right = np.bincount(trials, weights=is_right, minlength=n_trials)
    n_suffixes = np.bincount(trials, minlength=n_trials)
    with np.errstate(invalid="ignore"):
        return n_right / n_suffixes


def _summary(
    results: dict[str, _TrialResults], first_move: int, last_move: int, seed: int
) -> dict[str, Any]:
    """Each metric's mean, interval and counts, over the pairs whose length is in this range."""
    row: dict[str, Any] = {"intervals": {}, "n_scored": {}, "n_empty": {}}
    for metric, (lengths, all_scores) in results.items():
        scores = all_scores[(first_move <= lengths) & (lengths <= last_move)]
        defined = scores[~np.isnan(scores)]
        row[metric] = float(defined.mean()) if len(defined) else None
        row["intervals"][metric] = _interval(defined, seed)
        row["n_scored"][metric] = len(defined)
        row["n_empty"][metric] = len(scores) - len(defined)
    return row


def _interval(scores: np.ndarray, seed: int) -> list[float] | None:
    """The 95% interval of the mean score."""
    if not len(scores):
        return None
    if np.isin(scores, (0, 1)).all():
        return binomial_interval(int(scores.sum()), len(scores))
    return estimate(scores, 1, seed).interval
