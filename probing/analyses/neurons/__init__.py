"""What single neurons respond to."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from models.architectures import ARCHITECTURES
from othello.held_out import AnalysisConfig
from othello.lazy import deferred
from probing.analysis import Analysis
from probing.config import DEFAULT_GAMES
from probing.store import ResultFile

if TYPE_CHECKING:
    from probing.report.studied import Studied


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


def _missing(run: "Studied") -> dict[str, str]:
    design = ARCHITECTURES.get(run.model["architecture"])
    has_any = design and design.settings & {"mlp_ratio", "n_detectors"}
    return run.unless_current(ANALYSIS, "Neurons' rules") if has_any else {}


ANALYSIS: Analysis = Analysis(
    "neurons",
    NeuronsConfig,
    measure=deferred(f"{__name__}.measure", "measure"),
    present=deferred(f"{__name__}.present", "present"),
    announce=deferred(f"{__name__}.present", "announce"),
    layout=ResultFile("neurons", ("point",)),
    missing=_missing,
    tables=r"neurons_\d+",
)
