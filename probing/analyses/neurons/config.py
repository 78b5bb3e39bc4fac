"""The settings of the analysis of neurons."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from probing.config import DEFAULT_GAMES, AnalysisConfig

if TYPE_CHECKING:
    pass

GOOD_R2 = 0.7
"""The score above which a neuron counts as explained, as in arXiv 2511.00059."""


@dataclass(frozen=True, kw_only=True)
class NeuronsConfig(AnalysisConfig):
    """Give each neuron of a layer a rule on the board, score it on other games, and ablate."""

    layer: int | None = None
    """By default, the one three quarters of the way up."""
    hook: str | None = None
    """Study this hook point's channels. By default the MLP's neurons, or the latch's detectors."""
    neuron: tuple[str, ...] = ()
    """The neurons to draw. By default, the four with the best rules."""
    n_games: int = DEFAULT_GAMES
    """Rules are fitted on 80% of these games, and scored on the rest."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(25, "n_games")
        self.at_least(0, "layer")
