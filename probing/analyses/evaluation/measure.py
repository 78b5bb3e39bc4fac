"""Scores a checkpoint on held-out games, and on games that it plays by itself."""

from typing import Any

from models.base import SequenceModel
from models.evaluate import evaluate_in_depth
from models.sampling import sample_games, score_whole_games
from probing.analyses.evaluation import mixed
from probing.analyses.evaluation.config import EvaluateConfig
from probing.games import fresh_games
from probing.result_file import FORMAT_VERSION, Row
from probing.subject import Subject


def measure(subject: Subject, config: EvaluateConfig) -> list[Row]:
    """Return one row, with both sets of scores and the run's training log."""
    held_out = subject.games(config.n_games)
    model = subject.model

    # Sampled games start with the held-out games' first moves, because a model that was trained on
    # tournament records may know no first move but f5.
    first_moves = held_out.games[:, 0]
    n_sampled = min(config.n_sampled, config.n_games)
    held_out_scores: dict[str, Any]
    if held_out.rules.is_mixture:
        held_out_scores = mixed.score_games(model, held_out.with_rules(), config.seed)
        held_out_scores |= mixed.val_loss_floor(subject.run, held_out.description)
        sampled_scores = mixed.play_whole_games(model, n_sampled, config.seed, first_moves)
    else:
        held_out_scores = evaluate_in_depth(
            model, held_out.games, config.seed, selected=held_out.unseen
        )
        if held_out.description["kind"] != "random":
            held_out_scores["random_games"] = _on_random_games(model, config)
        sampled_games = sample_games(model, n_sampled, config.seed, openings=first_moves)
        sampled_scores = score_whole_games(sampled_games, model.rules)

    row = {
        "format_version": FORMAT_VERSION,
        **held_out_scores,
        **sampled_scores,
        "intervals": held_out_scores["intervals"] | sampled_scores["intervals"],
        "training_games": subject.run.training_games(),
        "history": subject.run.metrics(),
        "data": held_out.description,
    }
    return [row]


def _on_random_games(model: SequenceModel, config: EvaluateConfig) -> Row:
    """As Li et al. score their championship model. No opening can be recited in these games."""
    games = fresh_games(config.n_games, config.seed, model.rules)
    scores = evaluate_in_depth(model, games, config.seed)
    return {
        key: value for key, value in scores.items() if key not in ("legal_by_move", "logit_lens")
    }
