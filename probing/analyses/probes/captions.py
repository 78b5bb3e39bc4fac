"""Says which probe a result is about, and how it was fitted."""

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
    hook = row.get("hook")
    inside = f" on {'part ' * hook.isdigit()}{hook}" if hook else ""
    return f"{TARGET_NAMES.get(row['target'], row['target'])}, {PROBE_NAMES[row['probe']]}{inside}"


def describe_place(row: dict[str, Any]) -> str:
    """A hook point outside the layers is kept as layer 0, with its full name."""
    return row["hook"] if row.get("hook") and not row["layer"] else f"layer {row['layer']}"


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
