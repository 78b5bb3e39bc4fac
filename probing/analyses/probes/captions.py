"""Phrases that say which probe a result is about, and how the probe was fitted."""

from typing import Any

from probing.analyses.probes.curves import curves
from probing.display.captions import KINDS, PROBE_NAMES, describe_games, describe_model, under

TARGET_NAMES = {
    "mine_yours": "mine / yours",
    "black_white": "black / white",
    "parity": "mine / yours by parity",
    "to_play": "side to play",
}


def describe_probe(row: dict[str, Any]) -> str:
    """The probe's target and kind, and its hook point if it has one."""
    description = f"{_describe_target(row)}, {PROBE_NAMES[row['probe']]}"
    hook = row.get("hook")
    if not hook:
        return description
    if hook.isdigit():
        return f"{description} on part {hook}"
    return f"{description} on {hook}"


def _describe_target(row: dict[str, Any]) -> str:
    selection = row.get("where")
    if selection is None:
        return TARGET_NAMES.get(row["target"], row["target"])
    target = TARGET_NAMES.get(selection["target"], selection["target"])
    return f"{target} where {selection['function']}"


def describe_positions(row: dict[str, Any]) -> str:
    """For a probe of selected positions, a clause that counts them. Otherwise nothing."""
    selection = row.get("where")
    if selection is None:
        return ""
    return f" ({selection['n_fitted']:,} positions fitted, {selection['n_scored']:,} scored)"


def describe_place(row: dict[str, Any]) -> str:
    """Where the probe reads: a layer, or a hook point that is outside the layers.

    Such a hook point is saved as layer 0, with the hook's full name.
    """
    if row.get("hook") and not row["layer"]:
        return row["hook"]
    if row.get("fitted_layer", row["layer"]) != row["layer"]:
        return f"layer {row['layer']}, from {row['fitted_layer']}"
    return f"layer {row['layer']}"


def fitting_settings(row: dict[str, Any]) -> dict[str, float]:
    """The settings that affect a probe's score. Whether it was streamed is not one of them."""
    return {name: value for name, value in row["settings"].items() if name != "streamed"}


def describe_fitting(row: dict[str, Any]) -> str:
    """A probe's settings as a phrase, such as "600 steps of 1024 positions"."""
    settings = row["settings"]
    steps = settings["probe_steps"]
    text = f"{steps} steps" if steps else "as many steps as it needed,"
    text += f" of {settings['probe_batch_size']} positions"
    if not settings["penalty"]:
        text += " with no penalty"
    return text


def probes_caption(results: dict[str, Any], step: int | None = None) -> str:
    """Names the model, the games and the split, and warns if the probes' settings differ."""
    rows: list[dict[str, Any]] = []
    for curve in curves(results, step):
        rows.extend(curve.trained.values())
        rows.extend(curve.untrained.values())
        rows.extend(row for row in curve.controls.values() if "settings" in row)

    first = rows[0]
    data = results["data"]
    split = f"probes fitted on {data['n_fitting']:,}, scored on the other {data['n_scored']:,}"
    if "fitted_on" in data:
        fitted = data["fitted_on"]
        games = f"{data['n_fitting']:,} other {KINDS.get(fitted['kind'], '')}games{under(fitted)}"
        split = f"probes and controls moved from {games}"
    caption = f"{describe_model(first)}; {describe_games(data)}: {split}"
    if any(fitting_settings(row) != fitting_settings(first) for row in rows):
        caption += "; the probes were not all fitted with the same settings"
    return caption
