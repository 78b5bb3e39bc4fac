"""Says which edit and which cases a result is about."""

from typing import Any

from probing.display.captions import PROBE_NAMES, describe_games, describe_layers, describe_model
from probing.store import Row


def describe_method(row: dict[str, Any]) -> str:
    descent = f"gradient descent ({PROBE_NAMES[row['probe']]})"
    return {"add": "vector addition", "regression": "regression"}.get(row["method"], descent)


def describe_plan(row: dict[str, Any]) -> str:
    layers = f"layer{'s' * (len(row['layers']) > 1)} {describe_layers(row['layers'])}"
    return f"{describe_method(row)} at {layers}, scale {row['scale']:g}"


def describe_cases(row: dict[str, Any]) -> str:
    kind = "cases from a file" if row["cases"] == "file" else f"{row['cases']} boards"
    return f"{row['n_cases']:,} {kind}{describe_play_on(row)}"


def describe_play_on(row: dict[str, Any]) -> str:
    n = row.get("play_on")
    return f", {n} move{'s' * (n > 1)} later" if n else ""


def describe_source(row: dict[str, Any]) -> str:
    if row["file"]:
        return f"Cases from {row['file']}"
    return f"Cases from {describe_games(row['data'])}, less those kept for calibration"


def edit_caption(row: Row, n_moves: int) -> str:
    return f"{describe_model(row, alone=True)}; after {n_moves} moves; {describe_plan(row)}"
