"""The settings of `analyze.py coherence`."""

from dataclasses import dataclass

from othello.support.capacity import require_memory
from probing.config import AnalysisConfig

_BYTES_PER_SUFFIX = 60 * 8
"""A random number for each move."""


@dataclass(frozen=True, kw_only=True)
class CoherenceConfig(AnalysisConfig):
    """Score compression and distinction: which continuations a model accepts after two games."""

    n_trials: int = 300
    """Number of pairs that reach the same board, and of pairs that reach different boards. They are
    made from twice this many games."""
    n_suffixes: int = 30
    """Number of continuations to sample for each pair."""
    epsilon: float = 0.01
    """The model accepts a move if it gives the move a probability above this threshold."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(1, "n_trials", "n_suffixes")
        self.fractions("epsilon")
        n_bytes = self.n_suffixes * _BYTES_PER_SUFFIX
        require_memory(n_bytes, f"{self.n_suffixes:,} suffixes", "Lower --n_suffixes.")
