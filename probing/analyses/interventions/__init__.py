"""Whether a model uses the board that it holds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from othello.errors import require
from othello.lazy import deferred
from probing.analysis import Analysis
from probing.interventions.config import CalibrationConfig, Edit, Method, require_editable
from probing.store import ResultFile


@dataclass(frozen=True, kw_only=True)
class InterveneConfig(CalibrationConfig):
    """Flip or erase a disc inside a model, and score its moves against the edited board."""

    ALTERNATIVES = (("cases", "n_cases"),)

    cases: Path | None = None
    """A file of cases, such as Li's intervention_benchmark.pkl. By default they are generated."""
    n_cases: int | None = None
    """Games to generate cases from, one of each kind from each. 500 if not given."""
    edit: tuple[Edit, ...] = ("flip", "erase")
    """What happens to the disc."""
    method: tuple[Method, ...] = ()
    """Nanda's vector addition, Li's gradient descent through the probe, or the difference that a
    regression on the board finds. By default the first two, and for the latch all three."""
    play_on: tuple[int, ...] = (0,)
    """Score each edit after this many further legal moves on the edited board."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(1, "n_cases")
        self.at_least(0, "play_on")
        require(self.edit and self.play_on, "--edit and --play_on each need at least one value")


def _stage(config: Any) -> dict[str, Any]:
    require_editable(config)
    return {"n_cases": config.n_cases, "n_calibration": config.n_calibration}


ANALYSIS: Analysis = Analysis(
    "interventions",
    InterveneConfig,
    measure=deferred(f"{__name__}.measure", "measure"),
    present=deferred(f"{__name__}.present", "present"),
    announce=deferred(f"{__name__}.present", "announce"),
    stage=_stage,
    title="Editing the board",
    command="intervene",
    layout=ResultFile("interventions", ("source", "cases", "edit", "method", "probe", "play_on")),
    missing=lambda run: run.unless_current(ANALYSIS, "Interventions"),
    tables=r"interventions_\d+(_by_layer)?",
)
