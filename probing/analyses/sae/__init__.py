"""How much of the board a sparse autoencoder finds, with no labels."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from othello.held_out import AnalysisConfig
from othello.lazy import deferred
from probing.analysis import Analysis
from probing.features.config import AutoencoderConfig
from probing.store import ResultFile, Row

if TYPE_CHECKING:
    from probing.subject import Subject


@dataclass(frozen=True, kw_only=True)
class SaeConfig(AutoencoderConfig, AnalysisConfig):
    """Train a sparse autoencoder on a layer, and score its coverage and board reconstruction."""

    layer: int | None = None
    """By default, the one three quarters of the way up."""
    n_games: int = 4000
    """Held-out games in all. Those that are not scored are trained on."""
    n_scored: int = 1000
    """Games to score, and at most half of all. As many of the others choose the thresholds."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(2, "n_games")
        self.at_least(1, "n_scored")
        self.at_least(0, "layer")


def _measure(subject: "Subject", config: SaeConfig) -> list[Row]:
    from probing.features.study import study_sae

    games, own = subject.games(config.n_games).games, vars(AutoencoderConfig.taken_from(config))
    return study_sae(
        subject.model, games, config.layer, n_scored=config.n_scored, seed=config.seed, **own
    )


ANALYSIS = Analysis(
    "sae",
    SaeConfig,
    measure=_measure,
    present=deferred(f"{__name__}.present", "present"),
    announce=deferred(f"{__name__}.present", "announce"),
    title="Sparse autoencoders",
    layout=ResultFile("sae", ("layer", "weights", "settings.n_features", "settings.k")),
    tables=r"sae_\d+",
)
