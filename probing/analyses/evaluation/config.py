"""The settings of evaluation."""

from dataclasses import dataclass

from probing.config import AnalysisConfig


@dataclass(frozen=True, kw_only=True)
class EvaluateConfig(AnalysisConfig):
    """Score a model on held-out games: loss against its floor, and how legal its moves are."""

    n_games: int = 5000
    """Number of held-out games to score."""
    n_sampled: int = 500
    """Number of games to sample from the model. It is capped at --n_games."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(1, "n_games", "n_sampled")
