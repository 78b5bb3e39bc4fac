"""Where in a model the difference between two games lies."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from othello.errors import require
from othello.held_out import AnalysisConfig
from othello.lazy import deferred
from probing.analysis import Analysis
from probing.openings import two_openings
from probing.store import ResultFile, Row

if TYPE_CHECKING:
    from probing.subject import Subject


@dataclass(frozen=True, kw_only=True)
class PatchConfig(AnalysisConfig):
    """Patch each part of a model from one game into another, and score what that restores."""

    moves: str = ""
    """The game that the activations are taken from, such as f5d6c3."""
    other_moves: str = ""
    """The game that they are put into, of the same length, such as f5d6c4."""
    move: str | None = None
    """The next move to score. By default, one that is legal after only one of the games."""
    part: tuple[str, ...] = ()
    """layer, attn, mlp, head, mamba or lstm. By default, all that the model has."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.moves.strip() and self.other_moves.strip(),
            "give two games of one length, such as --moves f5d6c3 --other_moves f5d6c4",
        )


def _measure(subject: "Subject", config: PatchConfig) -> list[Row]:
    from probing.circuits.patching import patch_games

    return [patch_games(subject.model, config.moves, config.other_moves, config.move, config.part)]


ANALYSIS: Analysis = Analysis(
    "patching",
    PatchConfig,
    measure=_measure,
    present=deferred(f"{__name__}.present", "present"),
    announce=deferred(f"{__name__}.present", "announce"),
    command="patch",
    layout=ResultFile("patching", ("moves", "other_moves", "move", "settings.part")),
    missing=lambda run: run.unless_current(
        ANALYSIS, "Patching", "--moves {} --other_moves {}".format(*two_openings(run.rules))
    ),
    tables=r"patching_\d+",
)
