"""Evaluation: how well a model predicts legal moves, and plays whole games."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from probing.analyses.evaluation.config import EvaluateConfig
from probing.analyses.evaluation.saved import EVALUATION, to_scores
from probing.analysis import Analysis
from probing.scores import Score
from probing.store import Row

if TYPE_CHECKING:
    from probing.display.parts import Part, Picture
    from probing.display.results import RunResults
    from probing.subject import Subject


class Evaluation(Analysis):
    name = "evaluation"
    settings = EvaluateConfig
    title = "Playing"
    command = "evaluate"
    layout = EVALUATION
    rule_sets = "any"
    tables = r"(prediction|logit_lens|legality_by_move|first_illegal_move)(_\d+)?"

    def measure(self, subject: Subject, config: EvaluateConfig) -> list[Row]:
        from probing.analyses.evaluation.measure import measure

        return measure(subject, config)

    def present(self, rows: list[Row], run: RunResults) -> Iterable[Part]:
        from probing.analyses.evaluation.present import present

        return present(rows, run)

    def announce(self, rows: list[Row], subject: Subject) -> tuple[str, Iterable[Picture]]:
        from probing.analyses.evaluation.present import announce

        return announce(rows, subject)

    def missing(self, run: RunResults) -> dict[str, str]:
        from probing.analyses.evaluation.present import missing

        return missing(run)

    def recap(self, rows: list[Row], step: int) -> str:
        from probing.analyses.evaluation.present import recap

        return recap(rows, step)

    def stage(self, config: Any) -> dict[str, Any]:
        return {"n_games": config.eval_games}

    def scores(self, rows: list[Row]) -> Iterable[Score]:
        return to_scores(rows)


ANALYSIS = Evaluation()
