"""Saliency maps: which discs make a model choose a move."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from othello.engine.notation import NAMES
from probing.analyses.interventions.config import require_editable
from probing.analyses.saliency.config import SaliencyConfig
from probing.built_in import BuiltIn
from probing.openings import opening
from probing.result_file import ResultFile, Row
from probing.scores import Metric, Score, labels_of, scores_in

if TYPE_CHECKING:
    from probing.display.results import RunResults

SALIENCY = ResultFile("saliency", key=("moves", "move", "method", "probe"))

_PROBABILITY = Metric("probability", "Probability of the move", ".1%")
_SALIENCY = Metric("saliency", "Saliency", "+z.3f")

# The number of opening moves in the command that the report suggests, and in `reproduce.py`'s map.
_SUGGESTED_LENGTH = 5
_REPRODUCED_LENGTH = 10


class Saliency(BuiltIn):
    name = "saliency"
    settings = SaliencyConfig
    layout = SALIENCY

    def scores(self, rows: list[Row]) -> Iterator[Score]:
        for row in rows:
            labels = labels_of(row, "moves", "move", "method", "probe")
            yield from scores_in(row, [_PROBABILITY], **labels)
            for square, value in zip(NAMES, row["saliency"], strict=True):
                if value is not None:
                    yield Score(row, labels | {"square": square}, _SALIENCY, value)

    def missing(self, run: RunResults) -> dict[str, str]:
        if run.has_current(self.file):
            return {}
        moves = opening(run.rules, _SUGGESTED_LENGTH)
        return {"A saliency map": run.command("analyze", self.command, "--moves", moves)}

    def stage(self, config: Any) -> dict[str, Any]:
        require_editable(config)
        moves = opening(config.game_rules, _REPRODUCED_LENGTH)
        return {"moves": moves, "n_calibration": config.n_calibration}


ANALYSIS = Saliency()
