"""Picks out of `probes.json` what one table or figure shows."""

from typing import Any, NamedTuple

from othello.errors import require

Row = dict[str, Any]


class Curve(NamedTuple):
    """One target and kind of probe, by layer."""

    target: str
    probe: str
    trained: dict[int, Row]
    untrained: dict[int, Row]
    most_common: Row


def curves(results: dict[str, Any], step: int | None = None) -> list[Curve]:
    """The curves of one checkpoint: by default the latest that has probes. `mine_yours` leads."""
    rows = results["probes"]
    step = max(row["step"] for row in rows) if step is None else step
    trained = [row for row in rows if row["weights"] == "trained" and row["step"] == step]
    untrained = [row for row in rows if row["weights"] == "untrained"]
    require(trained, f"there are no probe results for step {step}")

    def by_layer(rows: list[Row], name: tuple[str, str]) -> dict[int, Row]:
        return {row["layer"]: row for row in rows if (row["target"], row["probe"]) == name}

    names = {(row["target"], row["probe"]) for row in trained}
    return [
        Curve(
            *name, by_layer(trained, name), by_layer(untrained, name), results["baselines"][name[0]]
        )
        for name in sorted(names, key=lambda name: (name[0] != "mine_yours", name))
    ]
