"""The settings of coherence."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from probing.config import AnalysisConfig

if TYPE_CHECKING:
    pass


@dataclass(frozen=True, kw_only=True)
class CoherenceConfig(AnalysisConfig):
    """Score compression and distinction: which continuations a model accepts after two games."""

    n_trials: int = 300
    """Pairs of each kind. They take twice as many games."""
    n_suffixes: int = 30
    """Continuations that are drawn for each pair."""
    epsilon: float = 0.01
    """A move is accepted if its probability is above this."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(1, "n_trials", "n_suffixes")
        self.fractions("epsilon")
