"""Evaluation: how well a model predicts legal moves, and plays whole games."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from othello.engine.notation import CONTEXT
from probing.analyses.evaluation.config import EvaluateConfig
from probing.built_in import BuiltIn
from probing.result_file import ResultFile, Row
from probing.scores import Metric, Score, scores_along, scores_in

if TYPE_CHECKING:
    from probing.display.results import RunResults


def _to_rows(content: dict[str, Any]) -> list[Row]:
    latest = dict(content)
    earlier = latest.pop("earlier", [])
    return [*earlier, latest]


def _to_content(rows: list[Row]) -> dict[str, Any]:
    *earlier, latest = rows
    return {**latest, "earlier": earlier}


EVALUATION = ResultFile(
    "evaluation",
    required=("step", "data"),
    to_rows=_to_rows,
    to_content=_to_content,
    version=1,
)
"""The latest row's keys are at the top level of the file, and older rows are under "earlier"."""

LEGAL = Metric("legal_top1", "Top move legal", ".2%", "higher")
MAIN_METRICS = (
    LEGAL,
    Metric("legal_mass", "Legal mass", ".2%", "higher"),
    Metric("whole_games_legal", "Whole games legal", ".1%", "higher"),
    Metric("loss", "Loss", ".3f", "lower"),
    Metric("loss_floor", "Floor", ".3f"),
)
METRICS = (*MAIN_METRICS, Metric("kl_from_uniform", "KL from uniform", "z.3f", "lower"))


class Evaluation(BuiltIn):
    name = "evaluation"
    settings = EvaluateConfig
    title = "Playing"
    command = "evaluate"
    layout = EVALUATION
    rule_sets = "any"
    tables = r"(prediction|logit_lens|legality_by_move|first_illegal_move)(_\d+)?"

    def scores(self, rows: list[Row]) -> Iterator[Score]:
        for row in rows:
            yield from scores_in(row, METRICS)
            yield from scores_in(
                row, METRICS, row.get("best_possible", {}), weights="best_possible"
            )
            yield from scores_in(row, METRICS, row.get("random_games", {}), slice="random_games")
            for lens in row.get("logit_lens", []):
                yield from scores_in(row, METRICS, lens, layer=lens["layer"], slice="logit_lens")
            if "legal_by_move" in row:
                moves = range(1, CONTEXT + 1)
                by_move = row["legal_by_move"]
                yield from scores_along(row, LEGAL, by_move, "moves_played", moves, slice="move")

    def missing(self, run: RunResults) -> dict[str, str]:
        if any("whole_games_legal" in row and not row["stale"] for row in run.rows(EVALUATION)):
            return {}
        command = run.command("analyze", self.command)
        return {"Loss, legality, whole games and the logit lens": command}

    def stage(self, config: Any) -> dict[str, Any]:
        return {"n_games": config.eval_games}


ANALYSIS = Evaluation()
