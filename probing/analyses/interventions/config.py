"""The settings of interventions and of their calibration, and the types that describe an edit."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from othello.engine.notation import CONTEXT
from othello.support.config import Groups
from othello.support.errors import require
from probing.analysis import NothingToMeasure
from probing.config import AnalysisConfig, ProbeConfig, ProbeKind

Edit = Literal["flip", "erase"]
Method = Literal["add", "gradient", "regression"]
PAPERS_METHODS: tuple[Method, ...] = ("add", "gradient")
"""The methods of Nanda et al. and of Li et al., which are tried on every model by default."""
Variant = Literal["new_state_only", "plain_descent"]
VARIANTS: dict[Method, Variant] = {"add": "new_state_only", "gradient": "plain_descent"}
"""Each method's second form, which calibration chooses if it is clearly better than the first."""
BETA = 0.2
"""Li et al.'s weight, in the loss of `gradient`, on each square that should not change."""
DEFAULT_CASES = 500
FEWEST_CASES_TO_JUDGE = 10
"""With fewer cases a bootstrap interval is too narrow to trust that a difference is clear."""
CONTROLS = {
    "null_error": "no edit",
    "random_error": "a random direction",
    "wrong_disc_error": "the same edit of another disc",
    "logit_edit_error": "an edit of the logits alone",
}
"""The key of each control's error in a saved row, and the control's name in a sentence."""
_MAX_SCALE = 1000


class TooFewCases(NothingToMeasure):
    """There are too few held-out games to draw a case from."""


class Plan(NamedTuple):
    """How, where and how strongly to edit."""

    method: Method
    layers: tuple[int, ...]
    scale: float
    """The size of the edit, whose unit depends on the method.

    - `add`: the edit's norm, as a fraction of the activation's norm.
    - `gradient`: the most that the descent can move each coordinate, as a fraction of the
      activation's root mean square. With `plain_descent`, the length of the descent's path, as a
      fraction of the activation's norm.
    - `regression`: a multiple of the fitted difference between the square's two states.
    """
    variant: Variant | None = None
    """The method's second form, or None for its first.

    - `new_state_only`: `add` does not subtract the present state's direction.
    - `plain_descent`: `gradient` steps along the gradient itself, without Adam.
    """
    beta: float = BETA

    @classmethod
    def of(cls, row: dict[str, Any]) -> "Plan":
        """The plan that a saved row records."""
        layers = tuple(row["layers"])
        return cls(row["method"], layers, row["scale"], row.get("variant"), row.get("beta", BETA))


@dataclass(frozen=True, kw_only=True)
class CalibrationConfig(AnalysisConfig):
    """How an edit's layers and scale are chosen."""

    GROUPS: ClassVar[Groups] = {"calibration": ("layer", "scale", "probe", "n_calibration")}

    layer: tuple[int, ...] = ()
    """The layers that calibration may edit. By default, every layer from 1 that has a probe."""
    scale: tuple[float, ...] = (0.1, 0.2, 0.35, 0.6, 1.0, 1.7)
    """The edit sizes that calibration tries, as fractions of the activation's size. For the
    regression method, they are multiples of the fitted difference."""
    probe: ProbeKind = "linear"
    """The kind of mine_yours probe that the gradient method descends through."""
    n_calibration: int = 200
    """Number of cases on which the layers and the scale are chosen. They come from games that are
    not scored."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(0, "layer", "scale")
        self.at_least(1, "n_calibration")
        require(self.scale, "--scale needs at least one value")
        require(
            max(self.scale) <= _MAX_SCALE,
            f"--scale is a share of the activation's size: at most {_MAX_SCALE}",
        )


def require_editable(probed: ProbeConfig) -> None:
    """Raise `NothingToMeasure` unless these probe settings fit the probes that edits need."""
    fits_linear_board_probes = "mine_yours" in probed.target and "linear" in probed.probe
    only_embeddings = probed.layer == (0,)
    if not fits_linear_board_probes or only_embeddings:
        raise NothingToMeasure("edits need linear mine_yours probes of a block")


@dataclass(frozen=True, kw_only=True)
class InterveneConfig(CalibrationConfig):
    """Flip or erase a disc inside a model, and score its moves against the edited board."""

    ALTERNATIVES = (("cases", "n_cases"),)

    cases: Path | None = None
    """A file of cases, such as Li's intervention_benchmark.pkl. By default, cases are generated."""
    n_cases: int | None = None
    """Number of games to generate cases from, 500 by default. Each game gives at most one case of
    each kind."""
    edit: tuple[Edit, ...] = ("flip", "erase")
    """The edits to make to the disc."""
    method: tuple[Method, ...] = ()
    """The edit methods: Nanda's vector addition (add), Li's gradient descent through the probe
    (gradient), or the difference that a regression on the board finds (regression). The default
    is add and gradient, or all three for the latch architecture."""
    play_on: tuple[int, ...] = (0,)
    """Score each edit after this many further legal moves on the edited board."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(1, "n_cases")
        self.at_least(0, "play_on")
        require(self.edit and self.play_on, "--edit and --play_on each need at least one value")
        require(
            max(self.play_on) < CONTEXT,
            f"no case can last {max(self.play_on):,} more moves: lower --play_on",
        )
