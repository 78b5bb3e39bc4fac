"""The settings of evaluation."""

from dataclasses import dataclass

from probing.config import AnalysisConfig


@dataclass(frozen=True, kw_only=True)
class EvaluateConfig(AnalysisConfig):
    """Score a model on held-out games: loss against its floor, and how legal its moves are."""

    n_games: int = 5000
    """Games to score."""
    n_sampled: int = 500
    """Games for the model to play by itself, and no more than --n_games."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(1, "n_games", "n_sampled")
