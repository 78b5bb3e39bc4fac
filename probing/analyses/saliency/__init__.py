"""Which discs make a model choose a move."""

from dataclasses import dataclass
from typing import Any

from othello.errors import require
from othello.lazy import deferred
from probing.analysis import Analysis
from probing.interventions.config import CalibrationConfig, Method, require_editable
from probing.openings import opening
from probing.store import ResultFile


@dataclass(frozen=True, kw_only=True)
class SaliencyConfig(CalibrationConfig):
    """Map which discs, as a model holds them, make it choose a move in a position."""

    moves: str = ""
    """The game so far, such as f5d6c3."""
    move: str | None = None
    """The move to explain. By default, the model's likeliest."""
    method: Method | None = None
    """How each disc is flipped. By default gradient, and for the latch regression."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.moves.strip(), "give --moves, the game so far, such as f5d6c3")


def _stage(config: Any) -> dict[str, Any]:
    require_editable(config)
    return {"moves": opening(config.game_rules, 10), "n_calibration": config.n_calibration}


ANALYSIS: Analysis = Analysis(
    "saliency",
    SaliencyConfig,
    measure=deferred(f"{__name__}.measure", "measure"),
    present=deferred(f"{__name__}.present", "present"),
    announce=deferred(f"{__name__}.present", "announce"),
    stage=_stage,
    layout=ResultFile("saliency", ("moves", "move", "method", "probe")),
    missing=lambda run: run.unless_current(
        ANALYSIS, "A saliency map", f"--moves {opening(run.rules, 5)}"
    ),
)
