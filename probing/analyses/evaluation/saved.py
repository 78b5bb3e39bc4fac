"""The format of `evaluation.json`, its metrics, and its rows as scores.

The latest row's keys are at the top level of the file, and older rows are a list under "earlier".
"""

from collections.abc import Iterator
from typing import Any

from probing.scores import Metric, Score, scores_in
from probing.store import ResultFile, Row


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
)

MAIN_METRICS = (
    Metric("legal_top1", "Top move legal", ".2%", "higher"),
    Metric("legal_mass", "Legal mass", ".2%", "higher"),
    Metric("whole_games_legal", "Whole games legal", ".1%", "higher"),
    Metric("loss", "Loss", ".3f", "lower"),
    Metric("loss_floor", "Floor", ".3f"),
)
METRICS = (*MAIN_METRICS, Metric("kl_from_uniform", "KL from uniform", "z.3f", "lower"))


def to_scores(rows: list[Row]) -> Iterator[Score]:
    for row in rows:
        yield from scores_in(row, METRICS)
        yield from scores_in(row, METRICS, row.get("best_possible", {}), weights="best_possible")
        for lens in row.get("logit_lens", []):
            yield from scores_in(row, METRICS, lens, layer=lens["layer"], slice="logit_lens")
