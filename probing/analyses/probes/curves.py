"""Picks out of `probes.json` what one table or figure shows."""

from typing import Any, NamedTuple

from othello.support.errors import require
from probing.display.style import COLOURED
from probing.probe_results import TRANSCRIPT_KEYS, headline
from probing.store import Row

CONTROL_NAMES = {
    "transcript": "the transcript alone",
    "untrained": "the untrained model",
    "most_common": "the most common state",
    "shuffled": "shuffled labels",
}


class Curve(NamedTuple):
    """One target and kind of probe, by layer."""

    target: str
    probe: str
    trained: dict[int, Row]
    untrained: dict[int, Row]
    most_common: Row
    transcript: Row | None = None
    hook: str | None = None
    number: int = 0
    """Tells it from the other curves with no colour of their own."""

    @property
    def is_outside(self) -> bool:
        """Its hook point is in none of the layers."""
        return bool(self.hook) and 0 in self.trained

    @property
    def best(self) -> Row:
        """The trained model's row with the highest score."""
        return max(self.trained.values(), key=headline)

    @property
    def controls(self) -> dict[str, Row]:
        """Those of `best` that were measured, by their keys in `CONTROL_NAMES`."""
        found = {
            "transcript": self.transcript,
            "untrained": self.untrained.get(self.best["layer"]),
            "most_common": self.most_common,
            "shuffled": self.best.get("shuffled"),
        }
        return {name: row for name, row in found.items() if row}


def through_training(results: dict[str, Any]) -> list[Row]:
    """By step, the rows of the probe that was fitted at the most checkpoints. 0 is untrained."""
    by_probe: dict[tuple[Any, ...], dict[int, Row]] = {}
    for row in results["probes"]:
        by_probe.setdefault((row["layer"], *_name(row)), {})[row["step"]] = row

    def interest(rows: dict[int, Row]) -> tuple[int, bool, bool, float]:
        last = rows[max(rows)]
        return len(rows), last["target"] == "mine_yours", last["probe"] == "linear", headline(last)

    chosen = max(by_probe.values(), key=interest)
    return [chosen[step] for step in sorted(chosen)]


def curves(results: dict[str, Any], step: int | None = None) -> list[Curve]:
    """The curves of one checkpoint: by default the latest that has probes. `mine_yours` leads."""
    rows = results["probes"]
    step = max(row["step"] for row in rows) if step is None else step
    trained = [row for row in rows if row["weights"] == "trained" and row["step"] == step]
    untrained = [row for row in rows if row["weights"] == "untrained"]
    require(trained, f"there are no probe results for step {step}")

    def by_layer(rows: list[Row], name: tuple[str, str, str]) -> dict[int, Row]:
        return {row["layer"]: row for row in rows if _name(row) == name}

    names = sorted(set(map(_name, trained)), key=lambda x: (x[2], x[0] != "mine_yours", x))
    own = [*dict.fromkeys((x, hook) for x, _, hook in names if hook or x not in COLOURED)]
    return [
        Curve(
            target,
            probe,
            by_layer(trained, (target, probe, hook)),
            by_layer(untrained, (target, probe, hook)),
            results["baselines"][target],
            transcript_row(results, target, probe),
            hook or None,
            own.index((target, hook)) if (target, hook) in own else 0,
        )
        for target, probe, hook in names
    ]


def transcript_row(results: dict[str, Any], target: str, probe: str) -> Row | None:
    return results.get(TRANSCRIPT_KEYS[probe], {}).get(target)


def transfer_rows(results: dict[str, Any], step: int | None = None) -> list[Row]:
    """How the first curve's probes do on other layers."""
    best = curves(results, step)[0].best
    rows = results.get("transfer", [])
    return [row for row in rows if (row["step"], _name(row)) == (best["step"], _name(best))]


def _name(row: Row) -> tuple[str, str, str]:
    return row["target"], row["probe"], row.get("hook", "")
