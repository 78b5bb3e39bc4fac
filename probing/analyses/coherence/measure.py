"""Scores a checkpoint's compression and distinction on held-out games."""

from probing.analyses.coherence.config import CoherenceConfig
from probing.analyses.coherence.scores import score_coherence
from probing.result_file import Row
from probing.subject import Subject


def measure(subject: Subject, config: CoherenceConfig) -> list[Row]:
    """One row of `coherence.json`. Each trial takes two games."""
    games = subject.games(2 * config.n_trials).games
    scores = score_coherence(
        subject.model, games, n_suffixes=config.n_suffixes, epsilon=config.epsilon, seed=config.seed
    )
    return [scores]
