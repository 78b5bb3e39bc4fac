"""The format of `evaluation.json`.

The latest row's keys are at the top level of the file, and older rows are a list under "earlier".
"""

from typing import Any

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
