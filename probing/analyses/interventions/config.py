"""The settings of interventions."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from othello.support.errors import require
from probing.analysis import NothingToMeasure
from probing.config import AnalysisConfig, ProbeConfig, ProbeKind

Edit = Literal["flip", "erase"]
Method = Literal["add", "gradient", "regression"]
PAPERS_METHODS: tuple[Method, ...] = ("add", "gradient")
DEFAULT_CASES = 500


class TooFewCases(NothingToMeasure):
    """The held-out games are too few to give a case."""


class Plan(NamedTuple):
    """Where and how strongly to edit."""

    method: Method
    layers: tuple[int, ...]
    scale: float
    """For `add`, the edit's length as a share of the activation's. For `gradient`, the most that
    the descent can move each coordinate, as a share of the activation's root mean square. For
    `regression`, a multiple of the fitted difference between the two states."""


@dataclass(frozen=True, kw_only=True)
class CalibrationConfig(AnalysisConfig):
    """How an edit's layers and scale are chosen."""

    layer: tuple[int, ...] = ()
    """The layers that calibration may edit. By default, all from 1 that have a probe."""
    scale: tuple[float, ...] = (0.1, 0.2, 0.35, 0.6, 1.0, 1.7)
    """The sizes of edit that calibration tries, as shares of the activation's size, or for
    regression of the fitted difference."""
    probe: ProbeKind = "linear"
    """The mine_yours probe that the gradient method descends through."""
    n_calibration: int = 200
    """Cases, from games of their own, on which the layers and the scale are chosen."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(0, "layer", "scale")
        self.at_least(1, "n_calibration")
        require(self.scale, "--scale needs at least one value")
        require(
            max(self.scale) <= 1000, "--scale is a share of the activation's size: at most 1000"
        )


def require_editable(probed: ProbeConfig) -> None:
    if "mine_yours" not in probed.target or "linear" not in probed.probe or probed.layer == (0,):
        raise NothingToMeasure("edits need linear mine_yours probes of a block")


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
