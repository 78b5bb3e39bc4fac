"""Phrases that describe a saved edit and its cases, for captions, tables and findings."""

from typing import Any

from probing.display.captions import PROBE_NAMES, describe_games, describe_layers, describe_model
from probing.store import Row


def describe_method(row: dict[str, Any]) -> str:
    """The name of the edit's method, such as "vector addition"."""
    if row["method"] == "add":
        return "vector addition"
    if row["method"] == "regression":
        return "regression"
    return f"gradient descent ({PROBE_NAMES[row['probe']]})"


def describe_plan(row: dict[str, Any]) -> str:
    """The method, layers and scale, such as "vector addition at layer 4, scale 0.35"."""
    noun = "layers" if len(row["layers"]) > 1 else "layer"
    layers = describe_layers(row["layers"])
    return f"{describe_method(row)} at {noun} {layers}, scale {row['scale']:g}"


def describe_cases(row: dict[str, Any]) -> str:
    """The number and kind of cases, such as "500 reachable boards, 2 moves later"."""
    kind = "cases from a file" if row["cases"] == "file" else f"{row['cases']} boards"
    return f"{row['n_cases']:,} {kind}{describe_play_on(row)}"


def describe_play_on(row: dict[str, Any]) -> str:
    """A suffix such as ", 2 moves later". It is empty if the edit was scored at once."""
    n_moves = row.get("play_on")
    if not n_moves:
        return ""
    noun = "moves" if n_moves > 1 else "move"
    return f", {n_moves} {noun} later"


def describe_source(row: dict[str, Any]) -> str:
    """Where the cases came from: a file, or held-out games."""
    if row["file"]:
        return f"Cases from {row['file']}"
    return f"Cases from {describe_games(row['data'])}, less those kept for calibration"


def edit_caption(row: Row, n_moves: int) -> str:
    """The caption of a figure that shows an edit in one position, `n_moves` into a game."""
    return f"{describe_model(row, alone=True)}; after {n_moves} moves; {describe_plan(row)}"
