"""Says which model and which games a result is about."""

from collections.abc import Sequence
from typing import Any

from othello.engine.rules import Rules

KINDS = {"random": "random ", "records": "recorded "}
PROBE_NAMES = {"linear": "linear probe", "mlp": "MLP probe"}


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


def describe_layers(layers: Sequence[int]) -> str:
    is_span = len(layers) > 2 and layers[-1] - layers[0] == len(layers) - 1
    return f"{layers[0]} to {layers[-1]}" if is_span else ", ".join(map(str, layers))


def describe_training_games(games: dict[str, Any]) -> str:
    count = f"{games['n_games']:,} " if games["n_games"] else ""
    skew = f", none opening {games['exclude_opening']}" if games.get("exclude_opening") else ""
    return f"{count}{KINDS.get(games['kind'], '')}games{skew}"


def percent(row: dict[str, Any], name: str, places: int = 1) -> str:
    ends = row.get("intervals", {}).get(name)
    interval = f" (95% interval {ends[0]:.{places}%} to {ends[1]:.{places}%})" if ends else ""
    return f"{row[name]:.{places}%}{interval}"
