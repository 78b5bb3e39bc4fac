"""The settings of evaluation."""

from dataclasses import dataclass

from othello.support.capacity import require_memory
from probing.config import AnalysisConfig

_BYTES_PER_SAMPLED_GAME = 60 * 8
"""A random number for each move."""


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
        n_sampled = min(self.n_sampled, self.n_games)
        n_bytes = n_sampled * _BYTES_PER_SAMPLED_GAME
        require_memory(n_bytes, f"sampling {n_sampled:,} games", "Lower --n_sampled.")
