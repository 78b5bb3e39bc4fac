"""`probes.json` as rows, and back. The controls that need no model are rows with no step."""

from typing import Any

from probing.names import ProbeName
from probing.store import OTHER_WEIGHTS, ResultFile, Row

TRANSCRIPT_KEYS = {"linear": "transcript", "mlp": "transcript_mlp"}
"""Where `probes.json` has the transcript control of each kind of probe."""
_CONTROLS = {
    "baselines": ("most_common", None),
    **{key: ("transcript", kind) for kind, key in TRANSCRIPT_KEYS.items()},
}


def control_row(weights: str, target: str, probe: str | None = None) -> Row:
    return {"step": None, "checkpoint": None, "weights": weights, "target": target, "probe": probe}


def _to_rows(content: dict[str, Any]) -> list[Row]:
    transfer: dict[ProbeName, list[Row]] = {}
    for row in content.get("transfer", []):
        transfer.setdefault(ProbeName.of(row), []).append(row)
    rows = [row | {"transfer": transfer.get(ProbeName.of(row), [])} for row in content["probes"]]
    rows += [
        control_row(weights, target, kind) | scores
        for key, (weights, kind) in _CONTROLS.items()
        for target, scores in content.get(key, {}).items()
    ]
    return [row | {"data": content["data"]} for row in rows]


def _to_content(rows: list[Row]) -> dict[str, Any]:
    def without(row: Row, *names: str) -> Row:
        return {name: value for name, value in row.items() if name not in ("data", *names)}

    probes = [row for row in rows if row["step"] is not None]
    probes.sort(key=lambda row: (*ProbeName.of(row)[:5], row.get("hook", "")))
    controls = {
        key: {
            row["target"]: without(row, *control_row("", ""))
            for row in rows
            if (row["weights"], row["probe"]) == which
        }
        for key, which in _CONTROLS.items()
    }
    return {
        "data": rows[-1]["data"],
        "probes": [without(row, "transfer") for row in probes],
        **controls,
        "transfer": [each for row in probes for each in row.get("transfer", [])],
    }


def can_join(old: list[Row], why_stale: list[str], new: list[Row]) -> bool:
    """One file holds one study: of the run's weights, on one split of one set of games, and with
    one meaning for each target's name."""
    splits = {(row["data"]["sha256"], row["data"]["n_fitting"]) for row in old + new}
    meanings = {(row["target"], row["labels"]) for row in old + new if "labels" in row}
    names = {target.lower() for target, _ in meanings}  # a file system may ignore their case
    return len(splits) == 1 and len(names) == len(meanings) and OTHER_WEIGHTS not in why_stale


PROBES = ResultFile(
    "probes",
    ("layer", "hook", "target", "probe", "weights"),
    ("data", "probes", "baselines"),
    _to_rows,
    _to_content,
)
EXAMPLES = ResultFile("examples")


def beside_controls(rows: list[Row]) -> list[Row]:
    """The models' rows. Each has the controls' scores, so that none is taken for a model's."""

    def name(row: Row) -> tuple[Any, ...]:
        return row["target"], row["probe"], row.get("layer"), row.get("hook")

    controls = {(row["weights"], name(row)): row for row in rows if row["weights"] != "trained"}

    def with_controls(row: Row) -> Row:
        found = {
            "transcript": controls.get(("transcript", (*name(row)[:2], None, None)), {}),
            "untrained": controls.get(("untrained", name(row)), {}),
            "most_common": controls.get(("most_common", (row["target"], None, None, None)), {}),
            "shuffled": row.get("shuffled", {}),
        }
        scores = "cell_accuracy", "occupied_accuracy", "board_accuracy", "f1"
        return row | {key: {x: each.get(x) for x in scores} for key, each in found.items()}

    return [with_controls(row) for row in rows if row["step"] is not None]


def headline(row: Row) -> float:
    """F1 for a yes-or-no target, and otherwise the share of squares right."""
    return row["f1" if "f1" in row else "cell_accuracy"]
