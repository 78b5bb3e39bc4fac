"""Scores held-out games, and games that the model plays by itself."""

from models.evaluate import evaluate_in_depth
from models.sampling import sample_games, score_whole_games
from probing.analyses.evaluation.config import EvaluateConfig
from probing.store import FORMAT_VERSION, Row
from probing.subject import Subject


def measure(subject: Subject, config: EvaluateConfig) -> list[Row]:
    model, games = subject.model, subject.games(config.n_games).games
    scores = evaluate_in_depth(model, games, config.seed)
    # It opens as these games do: a model of tournament records may know no first move but f5.
    n_sampled = min(config.n_sampled, config.n_games)
    sampled = sample_games(model, n_sampled, config.seed, openings=games[:, 0])
    played = score_whole_games(sampled, model.rules)
    row = {
        "format_version": FORMAT_VERSION,
        **scores | played,
        "intervals": scores["intervals"] | played["intervals"],
        "training_games": subject.run.training_games(),
        "history": subject.run.metrics(),
    }
    return [row]
