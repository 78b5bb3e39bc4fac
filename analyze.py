"""evaluate: how well a model predicts moves"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from othello.cli import clean_exit, parse_command
from othello.held_out import AnalysisConfig, held_out_games
from othello.runs import Run
from probing.report.table import evaluation_table
from probing.results import EVALUATION, FORMAT_VERSION, write_evaluation


@dataclass(frozen=True, kw_only=True)
class EvaluateConfig(AnalysisConfig):
    """Score a model on held-out games: loss against its floor, and how legal its moves are."""

    n_games: int = 5000
    """Games to score."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(1, "n_games")


def run(config: EvaluateConfig) -> dict[str, Any]:
    from models import evaluate_model, load_model

    trained = Run.open(config.load_dir)
    folder, step = trained.analysis_dir(config.tag), trained.resolve_step(config.step)
    games, data = held_out_games(trained, config.n_games, config.seed, config.data_dir)
    scores = evaluate_model(load_model(trained.path, step, config.device), games)
    results = {
        "format_version": FORMAT_VERSION,
        **scores._asdict(),
        **trained.describe_model(step),
        "data": data,
        "seed": config.seed,
        "settings": {"n_games": config.n_games},
    }
    write_evaluation(folder, results)
    print(f"{evaluation_table(results)}\nWrote {folder / EVALUATION}")
    return results


def main(argv: Sequence[str] | None = None) -> None:
    with clean_exit():
        run(parse_command({"evaluate": EvaluateConfig}, argv))


if __name__ == "__main__":
    main()
