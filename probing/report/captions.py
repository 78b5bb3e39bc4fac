"""Says which model and which games a result is about."""

from collections.abc import Sequence
from typing import Any

from othello.engine.rules import Rules
from probing.report.curves import curves

KINDS = {"random": "random ", "records": "recorded "}
TARGET_NAMES = {
    "mine_yours": "mine / yours",
    "black_white": "black / white",
    "parity": "mine / yours by parity",
    "to_play": "side to play",
}
_PROBE_NAMES = {"linear": "linear probe", "mlp": "MLP probe"}


def describe_model(result: dict[str, Any], alone: bool = False) -> str:
    """`alone` is for a caption that does not go on to describe the games."""
    extra = ", trained on legal_moves targets" if result["trained_on"] == "legal_moves" else ""
    step = "" if result.get("in_memory") else f" at step {result['step']}"
    data = result.get("data") or {}
    is_foreign = "trained_under" in data and (alone or "n_games" not in data)
    given = f", studied under {Rules.of(data)}" * is_foreign
    return f"{result['architecture']}{under(result)}{step}{extra}{given}"


def under(record: dict[str, Any]) -> str:
    """Standard rules go without saying."""
    return "" if Rules.of(record).is_standard else f" under {Rules.of(record)}"


def describe_games(data: dict[str, Any]) -> str:
    kind = KINDS.get(data["kind"], "")
    overlap = data["overlap_with_training"]
    warning = f" ({overlap:,} of them are training games)" if overlap else ""
    if overlap is None and (data["dir"] or data["kind"] == "given"):
        warning = " (their overlap with the training games is unknown)"
    if "trained_under" in data:
        warning += f" (the model was trained under {data['trained_under']})"
    return f"{data['n_games']:,} {kind}games{under(data)}{warning}"


def describe_probe(row: dict[str, Any]) -> str:
    hook = row.get("hook")
    inside = f" on {'part ' * hook.isdigit()}{hook}" if hook else ""
    return f"{TARGET_NAMES.get(row['target'], row['target'])}, {_PROBE_NAMES[row['probe']]}{inside}"


def describe_place(row: dict[str, Any]) -> str:
    """A hook point outside the layers is kept as layer 0, with its full name."""
    return row["hook"] if row.get("hook") and not row["layer"] else f"layer {row['layer']}"


def describe_method(row: dict[str, Any]) -> str:
    descent = f"gradient descent ({_PROBE_NAMES[row['probe']]})"
    return {"add": "vector addition", "regression": "regression"}.get(row["method"], descent)


def describe_layers(layers: Sequence[int]) -> str:
    is_span = len(layers) > 2 and layers[-1] - layers[0] == len(layers) - 1
    return f"{layers[0]} to {layers[-1]}" if is_span else ", ".join(map(str, layers))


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


def describe_training_games(games: dict[str, Any]) -> str:
    count = f"{games['n_games']:,} " if games["n_games"] else ""
    skew = f", none opening {games['exclude_opening']}" if games.get("exclude_opening") else ""
    return f"{count}{KINDS.get(games['kind'], '')}games{skew}"


def fitting_settings(row: dict[str, Any]) -> dict[str, int]:
    """A probe's settings that bear on its score, which streaming does not."""
    return {name: value for name, value in row["settings"].items() if name.startswith("probe_")}


def probes_caption(results: dict[str, Any], step: int | None = None) -> str:
    row, data = next(iter(curves(results, step)[0].trained.values())), results["data"]
    shown = [
        each
        for curve in curves(results, step)
        for each in (*curve.trained.values(), *curve.untrained.values(), curve.transcript)
        if each
    ]
    is_mixed = any(fitting_settings(each) != fitting_settings(row) for each in shown)
    return (
        f"{describe_model(row)}; {describe_games(data)}: probes fitted on {data['n_fitting']:,}, "
        f"scored on the other {data['n_scored']:,}"
        + ("; the probes were not all fitted with the same settings" if is_mixed else "")
    )


def percent(row: dict[str, Any], name: str, places: int = 1) -> str:
    ends = row.get("intervals", {}).get(name)
    interval = f" (95% interval {ends[0]:.{places}%} to {ends[1]:.{places}%})" if ends else ""
    return f"{row[name]:.{places}%}{interval}"
