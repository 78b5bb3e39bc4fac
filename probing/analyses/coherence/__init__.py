"""Whether a model treats one board alike, however it was reached, and tells two boards apart."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from othello.held_out import AnalysisConfig
from othello.lazy import deferred
from probing.analysis import Analysis
from probing.store import ResultFile, Row

if TYPE_CHECKING:
    from probing.subject import Subject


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


def _measure(subject: "Subject", config: CoherenceConfig) -> list[Row]:
    from probing.coherence.scores import score_coherence

    games = subject.games(2 * config.n_trials).games
    return [
        score_coherence(
            subject.model,
            games,
            n_suffixes=config.n_suffixes,
            epsilon=config.epsilon,
            seed=config.seed,
        )
    ]


ANALYSIS = Analysis(
    "coherence",
    CoherenceConfig,
    measure=_measure,
    present=deferred(f"{__name__}.present", "present"),
    announce=deferred(f"{__name__}.present", "announce"),
    title="Compression and distinction",
    layout=ResultFile("coherence", ("settings.epsilon", "settings.n_suffixes")),
    tables=r"coherence_\d+",
)
