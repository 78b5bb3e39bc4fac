"""Groups the rows of `probes.json` into curves: one probe's scores by layer, with its controls.

`results` is always the content of `probes.json`.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from othello.support.errors import require
from probing.display.captions import PROBE_NAMES
from probing.display.style import COLOURED
from probing.probe_results import (
    DEFINED_KEYS,
    TRANSCRIPT_KEYS,
    best_of,
    headline,
    model_free_controls,
)
from probing.result_file import Row

CONTROL_NAMES = {
    "neighbourhood": "the neighbourhood control",
    "transcript": "the transcript alone",
    "untrained": "the untrained model",
    "most_common": "the most common state",
    "shuffled": "shuffled labels",
}
DEFINED_PREFIX = "control_"


def control_name(key: str, row: Row | None = None) -> str:
    """How a sentence refers to a control. A user's control goes by its key."""
    if key == "most_common" and row and "r2" in row:
        return "the mean at each move"
    return CONTROL_NAMES.get(key, f"the control {key}")


def control_column(key: str) -> str:
    """A control's column in a table. A prefix keeps a user's name from clashing with any other."""
    return key if key in CONTROL_NAMES else DEFINED_PREFIX + key


class ControlFit(NamedTuple):
    """One fit of a control."""

    key: str
    """Its key in `CONTROL_NAMES`, or a user's name for it."""
    row: Row
    difference: str = ""
    """Its kind of probe and its layer, where they are not those of the probe that is judged."""

    @property
    def name(self) -> str:
        name = control_name(self.key, self.row)
        if self.difference:
            return f"{name} ({self.difference})"
        return name


class Curve(NamedTuple):
    """The results for one target, kind of probe and hook point, by layer."""

    target: str
    probe: str
    trained: dict[int, Row]
    """The trained model's row for each layer."""
    untrained: dict[int, Row]
    """The untrained model's row for each layer."""
    most_common: Row
    """The baseline that always predicts the most common state."""
    transcript: Row | None = None
    """The control that reads the moves, and no model."""
    hook: str | None = None
    number: int = 0
    """Selects a spare colour, for a curve with a hook or whose target has no fixed colour."""
    neighbourhood: Row | None = None
    """The control that reads the order of play around each square."""
    defined: Mapping[str, Row] = {}
    """The controls from `define_control`, by name."""
    of_other_kinds: tuple[ControlFit, ...] = ()
    """The controls of this target that were fitted with another kind of probe."""

    @property
    def is_outside(self) -> bool:
        """Whether the hook point is outside all the layers. It is then saved as layer 0."""
        return bool(self.hook) and 0 in self.trained

    @property
    def best(self) -> Row:
        """The trained model's row of the best layer."""
        return best_of(self.trained.values())

    @property
    def controls(self) -> dict[str, Row]:
        """The controls, by their keys in `CONTROL_NAMES`. `untrained` is at its own best layer."""
        best = self.best
        controls = {
            "neighbourhood": self.neighbourhood,
            "transcript": self.transcript,
            **self.defined,
            "untrained": max(self.untrained.values(), key=headline, default=None),
            "most_common": self.most_common,
            "shuffled": best.get("shuffled"),
        }
        return {name: row for name, row in controls.items() if row}

    @property
    def all_controls(self) -> list[ControlFit]:
        """What a verdict counts: `controls`, and the controls of other kinds of probe."""
        fits = []
        for key, row in self.controls.items():
            is_elsewhere = row.get("layer", self.best["layer"]) != self.best["layer"]
            fits.append(ControlFit(key, row, f"layer {row['layer']}" if is_elsewhere else ""))
        return fits + list(self.of_other_kinds)

    @property
    def strongest_fits(self) -> dict[str, Row]:
        """Each control's highest-scoring fit, which is the one that tables and sentences give."""
        fits: dict[str, Row] = {}
        for key, row, _ in self.all_controls:
            fits[key] = max(fits.get(key, row), row, key=headline)
        return fits


class _CurveKey(NamedTuple):
    """What the rows of one curve have in common."""

    target: str
    probe: str
    hook: str
    """Empty for a probe of the layer itself."""


def through_training(results: dict[str, Any]) -> list[Row]:
    """The rows of the probe that was fitted at the most checkpoints, in order of step.

    Step 0 is the untrained model. A tie goes to `mine_yours`, then to a linear probe, and then to
    the best layer at the last step.
    """
    by_probe: dict[tuple[int, _CurveKey], dict[int, Row]] = {}
    for row in results["probes"]:
        by_step = by_probe.setdefault((row["layer"], _key(row)), {})
        by_step[row["step"]] = row

    def preference(by_step: dict[int, Row]) -> tuple[int, bool, bool, float]:
        last = by_step[max(by_step)]
        is_mine_yours = last["target"] == "mine_yours"
        is_linear = last["probe"] == "linear"
        return len(by_step), is_mine_yours, is_linear, last.get("check_score", headline(last))

    chosen = max(by_probe.values(), key=preference)
    return [chosen[step] for step in sorted(chosen)]


def curves(results: dict[str, Any], step: int | None = None) -> list[Curve]:
    """The curves of one checkpoint, which is by default the latest that has probes.

    Curves without a hook come first, and `mine_yours` comes before the other targets.
    """
    rows = results["probes"]
    if step is None:
        step = max(row["step"] for row in rows)
    trained = [row for row in rows if row["weights"] == "trained" and row["step"] == step]
    untrained = [row for row in rows if row["weights"] == "untrained"]
    require(trained, f"there are no probe results for step {step}")

    distinct_keys = {_key(row) for row in trained}
    keys = sorted(distinct_keys, key=lambda key: (key.hook, key.target != "mine_yours", key))
    spare_colours = _spare_colours(keys)
    return [
        Curve(
            target=key.target,
            probe=key.probe,
            trained=_by_layer(trained, key),
            untrained=_by_layer(untrained, key),
            most_common=results["baselines"][key.target],
            transcript=transcript_row(results, key.target, key.probe),
            hook=key.hook or None,
            number=spare_colours.get((key.target, key.hook), 0),
            neighbourhood=_neighbourhood_row(results, key),
            defined=_defined_controls(results, key),
            of_other_kinds=_controls_of_other_kinds(results, untrained, key),
        )
        for key in keys
    ]


def transcript_row(results: dict[str, Any], target: str, probe: str) -> Row | None:
    """The transcript control for this target and kind of probe, if it was measured."""
    return results.get(TRANSCRIPT_KEYS[probe], {}).get(target)


def _neighbourhood_row(results: dict[str, Any], key: _CurveKey) -> Row | None:
    """MLP probes share the linear control, unless they have one of their own."""
    controls = model_free_controls(results)
    linear = controls.get(("neighbourhood", key.target, "linear"))
    return controls.get(("neighbourhood", key.target, key.probe), linear)


def _defined_controls(results: dict[str, Any], key: _CurveKey) -> dict[str, Row]:
    by_name = results.get(DEFINED_KEYS[key.probe], {})
    return {name: rows[key.target] for name, rows in by_name.items() if key.target in rows}


def _controls_of_other_kinds(
    results: dict[str, Any], untrained: list[Row], key: _CurveKey
) -> tuple[ControlFit, ...]:
    fits = []
    for (name, target, kind), row in model_free_controls(results).items():
        if target != key.target or kind is None or kind == key.probe:
            continue
        if name != "neighbourhood":
            fits.append(ControlFit(name, row, PROBE_NAMES[kind]))
        elif kind == "mlp":  # the linear one is among every curve's own controls already
            fits.append(ControlFit(name, row, "signed by colour"))
    for row in untrained:
        if row["probe"] != key.probe and _key(row)._replace(probe=key.probe) == key:
            difference = f"{PROBE_NAMES[row['probe']]}, layer {row['layer']}"
            fits.append(ControlFit("untrained", row, difference))
    return tuple(fits)


def transfer_rows(results: dict[str, Any], step: int | None = None) -> list[Row]:
    """The scores of the first curve's probes when they are applied to other layers."""
    best = curves(results, step)[0].best
    rows = results.get("transfer", [])
    return [row for row in rows if row["step"] == best["step"] and _key(row) == _key(best)]


def _key(row: Row) -> _CurveKey:
    return _CurveKey(row["target"], row["probe"], row.get("hook", ""))


def _by_layer(rows: list[Row], key: _CurveKey) -> dict[int, Row]:
    return {row["layer"]: row for row in rows if _key(row) == key}


def _spare_colours(keys: list[_CurveKey]) -> dict[tuple[str, str], int]:
    """Number each (target, hook) that has no fixed colour. Kinds of probe share a colour."""
    numbers: dict[tuple[str, str], int] = {}
    for key in keys:
        if key.hook or key.target not in COLOURED:
            numbers.setdefault((key.target, key.hook), len(numbers))
    return numbers
