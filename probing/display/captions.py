"""Phrases for captions and printed text: which model, games and layers a result is about."""

from collections.abc import Sequence
from typing import Any

from othello.engine.rules import Rules

KINDS = {
    "random": "random ",
    "records": "recorded ",
    "greedy": "greedy-policy ",
    "corners": "corners-policy ",
    "mobility": "mobility-policy ",
    "custom": "custom-policy ",
    "mixture": "mixed ",
}
"""The adjective that goes before "games", with its space, by kind of data folder."""
PROBE_NAMES = {"linear": "linear probe", "mlp": "MLP probe"}


def describe_model(result: dict[str, Any], alone: bool = False) -> str:
    """The model that a result is about, such as "transformer at step 500".

    Set `alone` if the caption does not go on to describe the games. The phrase then names the
    games' rules, if they differ from the training rules.
    """
    text = f"{result['architecture']}{under(result)}"
    if not result.get("in_memory"):
        text += f" at step {result['step']}"
    if result["trained_on"] == "legal_moves":
        text += ", trained on legal_moves targets"
    data = result.get("data") or {}
    games_are_described = not alone and "n_games" in data
    if "trained_under" in data and not games_are_described:
        text += f", studied under {Rules.of(data)}"
    return text


def architecture_in_words(name: str) -> str:
    """Beside other architectures, readers look for the papers' name of ours."""
    return "GPT (transformer)" if name == "transformer" else name


def under(record: dict[str, Any]) -> str:
    """The phrase " under <rules>" for a record's rules, or nothing for the standard rules."""
    rules = Rules.of(record)
    if rules.is_standard:
        return ""
    return f" under {rules}"


def describe_games(data: dict[str, Any]) -> str:
    """The games in a result's "data", such as "2,000 random games", with any warnings."""
    kind = KINDS.get(data["kind"], "")
    text = f"{data['n_games']:,} {kind}games{under(data)}"
    overlap = data["overlap_with_training"]
    if overlap:
        text += f" ({overlap:,} of them are training games)"
    elif overlap_is_unknown(data):
        text += " (their overlap with the training games is unknown)"
    if data.get("seen_share"):
        text += f" (without the {data['seen_share']:.0%} of positions that were trained on)"
    if "trained_under" in data:
        text += f" (the model was trained under {data['trained_under']})"
    return text


def overlap_is_unknown(data: dict[str, Any]) -> bool:
    """Whether a result's games might be training games, and this could not be checked.

    Freshly generated games need no check, unlike games from a folder or from the user.
    """
    if data["overlap_with_training"] is not None:
        return False
    return bool(data["dir"]) or data["kind"] == "given"


def describe_layers(layers: Sequence[int]) -> str:
    """Sorted layers as "2 to 5" if they are three or more in a row, or else as "2, 4, 5"."""
    is_span = len(layers) > 2 and layers[-1] - layers[0] == len(layers) - 1
    if is_span:
        return f"{layers[0]} to {layers[-1]}"
    return ", ".join(map(str, layers))


def describe_training_games(games: dict[str, Any]) -> str:
    """A phrase for what `Run.training_games` returns, such as "100,000 random games"."""
    kind = KINDS.get(games["kind"], "")
    text = f"{kind}games"
    if games["n_games"]:
        text = f"{games['n_games']:,} {text}"
    if games.get("exclude_opening"):
        text += f", none opening {games['exclude_opening']}"
    return text


def percent(row: dict[str, Any], name: str, places: int = 1) -> str:
    """A result's metric `name` as a percentage, with its 95% interval if it has one."""
    text = f"{row[name]:.{places}%}"
    interval = row.get("intervals", {}).get(name)
    if interval:
        low, high = interval
        text += f" (95% interval {low:.{places}%} to {high:.{places}%})"
    return text
