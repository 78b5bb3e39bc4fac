"""Phrases that say which probe a result is about, and how the probe was fitted."""

from typing import Any

from probing.analyses.probes.curves import curves
from probing.display.captions import PROBE_NAMES, describe_games, describe_model

TARGET_NAMES = {
    "mine_yours": "mine / yours",
    "black_white": "black / white",
    "parity": "mine / yours by parity",
    "to_play": "side to play",
}


def describe_probe(row: dict[str, Any]) -> str:
    """The probe's target and kind, and its hook point if it has one."""
    target = TARGET_NAMES.get(row["target"], row["target"])
    description = f"{target}, {PROBE_NAMES[row['probe']]}"
    hook = row.get("hook")
    if not hook:
        return description
    if hook.isdigit():
        return f"{description} on part {hook}"
    return f"{description} on {hook}"


def describe_place(row: dict[str, Any]) -> str:
    """Where the probe reads: a layer, or a hook point that is outside the layers.

    Such a hook point is saved as layer 0, with the hook's full name.
    """
    if row.get("hook") and not row["layer"]:
        return row["hook"]
    return f"layer {row['layer']}"


def fitting_settings(row: dict[str, Any]) -> dict[str, int]:
    """The settings that affect a probe's score. Whether it was streamed is not one of them."""
    return {name: value for name, value in row["settings"].items() if name.startswith("probe_")}


def probes_caption(results: dict[str, Any], step: int | None = None) -> str:
    """Names the model, the games and the split, and warns if the probes' settings differ."""
    rows: list[dict[str, Any]] = []
    for curve in curves(results, step):
        rows.extend(curve.trained.values())
        rows.extend(curve.untrained.values())
        if curve.transcript:
            rows.append(curve.transcript)

    first = rows[0]
    data = results["data"]
    caption = (
        f"{describe_model(first)}; {describe_games(data)}: probes fitted on {data['n_fitting']:,}, "
        f"scored on the other {data['n_scored']:,}"
    )
    if any(fitting_settings(row) != fitting_settings(first) for row in rows):
        caption += "; the probes were not all fitted with the same settings"
    return caption
