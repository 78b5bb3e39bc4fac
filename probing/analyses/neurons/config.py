"""The settings of `analyze.py neurons`, and the threshold for an explained neuron."""

from dataclasses import dataclass

from probing.config import DEFAULT_GAMES, AnalysisConfig

GOOD_R2 = 0.7
"""The R² above which a neuron counts as explained, as in arXiv 2511.00059."""


@dataclass(frozen=True, kw_only=True)
class NeuronsConfig(AnalysisConfig):
    """Fit a rule on the board to each neuron of a layer, test the rules, and ablate the best."""

    layer: int | None = None
    """The layer to study. By default, the layer three quarters of the way through the model."""
    hook: str | None = None
    """Study this hook point's channels. By default the MLP's neurons, or the latch's detectors."""
    neuron: tuple[str, ...] = ()
    """The names of the neurons to plot. By default, the four neurons with the best rules."""
    n_games: int = DEFAULT_GAMES
    """Number of games. Rules are fitted on 80% of them, and tested on the rest."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(25, "n_games")
        self.at_least(0, "layer")
