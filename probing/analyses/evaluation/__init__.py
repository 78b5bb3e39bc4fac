"""How well a model plays."""

from dataclasses import dataclass
from typing import Any

from othello.held_out import AnalysisConfig
from othello.lazy import deferred
from probing.analysis import Analysis
from probing.store import ResultFile, Row


@dataclass(frozen=True, kw_only=True)
class EvaluateConfig(AnalysisConfig):
    """Score a model on held-out games: loss against its floor, and how legal its moves are."""

    n_games: int = 5000
    """Games to score."""
    n_sampled: int = 500
    """Games for the model to play by itself, and no more than --n_games."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(1, "n_games", "n_sampled")


def _to_rows(content: dict[str, Any]) -> list[Row]:
    return [*content.pop("earlier", []), content]


def _to_content(rows: list[Row]) -> dict[str, Any]:
    """The latest result is the file's top level."""
    return rows[-1] | {"earlier": rows[:-1]}


ANALYSIS = Analysis(
    "evaluation",
    EvaluateConfig,
    measure=deferred(f"{__name__}.measure", "measure"),
    present=deferred(f"{__name__}.present", "present"),
    announce=deferred(f"{__name__}.present", "announce"),
    missing=deferred(f"{__name__}.present", "missing"),
    recap=deferred(f"{__name__}.present", "recap"),
    stage=lambda config: {"n_games": config.eval_games},
    title="Playing",
    command="evaluate",
    layout=ResultFile("evaluation", ("data.sha256",), ("step", "data"), _to_rows, _to_content),
    tables="prediction|logit_lens|legality_by_move|first_illegal_move",
)
