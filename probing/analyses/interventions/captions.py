"""Phrases that describe a saved edit and its cases, for captions, tables and findings."""

from typing import Any

from probing.display.captions import PROBE_NAMES, describe_games, describe_layers, describe_model
from probing.result_file import Row

VARIANT_NAMES = {"new_state_only": "new state only", "plain_descent": "without Adam"}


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
    text = f"{describe_method(row)} at {noun} {layers}, scale {row['scale']:g}"
    if row.get("variant"):
        text += f", {describe_variant(row)}"
    return text


def describe_variant(row: dict[str, Any]) -> str:
    """The name of the method's second form, or nothing if the first was used."""
    return VARIANT_NAMES.get(row.get("variant") or "", "")


def describe_calibration(row: dict[str, Any]) -> str:
    """The games that chose the plan, and the layers and scales that they chose among."""
    n_games = row["data"]["n_games"]
    n_calibrating = row["calibration"]["n_games"]
    if row["file"]:
        games = f"{_counted(n_games, 'game')} to calibrate"
    elif n_calibrating is None:
        games = f"{_counted(n_games, 'game')}, some of them to calibrate"
    else:
        games = f"{_counted(n_games, 'game')}, {n_calibrating:,} of them to calibrate"
    settings = row["settings"]
    scales = " ".join(f"{scale:g}" for scale in settings["scales"])
    return f"{games}; layers {describe_layers(settings['layers'])}; scales {scales}"


def describe_cases(row: dict[str, Any]) -> str:
    """The number and kind of cases, such as "500 reachable boards, 2 moves later"."""
    if row["cases"] == "file":
        cases = f"{_counted(row['n_cases'], 'case')} from a file"
    else:
        cases = _counted(row["n_cases"], f"{row['cases']} board")
    return cases + describe_play_on(row)


def describe_play_on(row: dict[str, Any]) -> str:
    """A suffix such as ", 2 moves later". It is empty if the edit was scored at once."""
    n_moves = row.get("play_on")
    if not n_moves:
        return ""
    return f", {_counted(n_moves, 'move')} later"


def describe_source(row: dict[str, Any]) -> str:
    """Where the cases came from: a file, or held-out games."""
    if row["file"]:
        return f"Cases from {row['file']}"
    return f"Cases from {describe_games(row['data'])}, less those kept for calibration"


def edit_caption(row: Row, n_moves: int) -> str:
    """The caption of a figure that shows an edit in one position, `n_moves` into a game."""
    moves = _counted(n_moves, "move")
    return f"{describe_model(row, alone=True)}; after {moves}; {describe_plan(row)}"


def _counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"
