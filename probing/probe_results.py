"""The format of `probes.json`, as rows and back, and how its probes are ranked.

A row's `weights` says what was probed: the "trained" or the "untrained" model, or a control that
needs no model: "transcript", "neighbourhood", "most_common" or a user's name. Those have no step.
"""

from collections.abc import Iterable
from typing import Any

from probing.names import ProbeName
from probing.result_file import OTHER_WEIGHTS, ResultFile, Row

TRANSCRIPT_KEYS = {"linear": "transcript", "mlp": "transcript_mlp"}
"""For each kind of probe, the key under which `probes.json` has its transcript control."""
_CONTROL_SECTIONS = {
    "baselines": ("most_common", None),
    TRANSCRIPT_KEYS["linear"]: ("transcript", "linear"),
    TRANSCRIPT_KEYS["mlp"]: ("transcript", "mlp"),
    "neighbourhood": ("neighbourhood", "linear"),
    "neighbourhood_mlp": ("neighbourhood", "mlp"),
}
"""The file's keys that hold model-free controls, each with its rows' `weights` and `probe`."""
DEFINED_KEYS = {"linear": "controls", "mlp": "controls_mlp"}
"""For each kind of probe, the key that holds the controls of `define_control`, by name."""
_BUILT_IN = {weights for weights, _ in _CONTROL_SECTIONS.values()}
_SCORES = "cell_accuracy", "occupied_accuracy", "board_accuracy", "f1"


def headline_metric(row: Row) -> str:
    """The name of a probe's main score: R squared for a numeric target, F1 for a yes-or-no target,
    and otherwise the share of squares right."""
    for metric in ("r2", "f1"):
        if metric in row:
            return metric
    return "cell_accuracy"


def headline(row: Row) -> float:
    """A probe's main score."""
    return row[headline_metric(row)]


def best_of(rows: Iterable[Row]) -> Row:
    """The probe that does best on the check games, so that the test split chooses nothing.

    A study with too few games to be judged has no `check_score`, and goes by its test scores.
    """
    return max(rows, key=lambda row: row.get("check_score", headline(row)))


def control_row(weights: str, target: str, probe: str | None = None) -> Row:
    """The keys that name a model-free control. Its scores follow them."""
    return {"step": None, "checkpoint": None, "weights": weights, "target": target, "probe": probe}


def _to_rows(content: dict[str, Any]) -> list[Row]:
    transfer: dict[ProbeName, list[Row]] = {}
    for row in content.get("transfer", []):
        transfer.setdefault(ProbeName.of(row), []).append(row)
    rows = [row | {"transfer": transfer.get(ProbeName.of(row), [])} for row in content["probes"]]
    for (weights, target, probe), scores in model_free_controls(content).items():
        rows.append(control_row(weights, target, probe) | scores)
    return [row | {"data": content["data"]} for row in rows]


def model_free_controls(content: dict[str, Any]) -> dict[tuple[str, str, str | None], Row]:
    """The scores in `probes.json` of each control that needs no model, by its name, its target and
    its kind of probe."""
    controls = {}
    for section, (name, probe) in _CONTROL_SECTIONS.items():
        for target, scores in content.get(section, {}).items():
            controls[name, target, probe] = scores
    for probe, section in DEFINED_KEYS.items():
        for name, by_target in content.get(section, {}).items():
            for target, scores in by_target.items():
                controls[name, target, probe] = scores
    return controls


def _to_content(rows: list[Row]) -> dict[str, Any]:
    """All rows are of the same games, so the file describes the games once."""
    probes = sorted((row for row in rows if row["step"] is not None), key=_file_order)
    content: dict[str, Any] = {
        "data": rows[-1]["data"],
        "probes": [_without(row, ["data", "transfer"]) for row in probes],
    }
    for section, (weights, probe) in _CONTROL_SECTIONS.items():
        content[section] = {}
        for row in rows:
            if row["weights"] == weights and row["probe"] == probe:
                name = control_row(weights, row["target"], probe)
                content[section][row["target"]] = _without(row, ["data", *name])
    for row in rows:
        if row["step"] is None and row["weights"] not in _BUILT_IN:
            name = control_row(row["weights"], row["target"], row["probe"])
            by_name = content.setdefault(DEFINED_KEYS[row["probe"]], {})
            by_name.setdefault(row["weights"], {})[row["target"]] = _without(row, ["data", *name])
    content["transfer"] = [scores for row in probes for scores in row.get("transfer", [])]
    return content


def _file_order(row: Row) -> tuple[Any, ...]:
    name = ProbeName.of(row)
    return name.step, name.layer, name.target, name.probe, name.weights, name.hook or ""


def _without(row: Row, keys: Iterable[str]) -> Row:
    dropped = set(keys)
    return {key: value for key, value in row.items() if key not in dropped}


PROBES = ResultFile(
    "probes",
    key=("layer", "hook", "target", "probe", "weights"),
    required=("data", "probes", "baselines"),
    to_rows=_to_rows,
    to_content=_to_content,
    version=1,
)
EXAMPLES = ResultFile("examples")
"""A few games as the probes read them, for the report's viewer."""


def can_join(old: list[Row], why_stale: list[str], new: list[Row]) -> bool:
    """Whether new rows may share a file with old ones. All must be of the run's present weights,
    use one train and test split of one set of games, and mean one thing by each target's name."""
    if OTHER_WEIGHTS in why_stale:
        return False
    rows = old + new
    splits = {(row["data"]["sha256"], row["data"]["n_fitting"]) for row in rows}
    meanings = {(row["target"], row["labels"]) for row in rows if "labels" in row}
    names = {target.lower() for target, _ in meanings}  # a file system may ignore their case
    return len(splits) == 1 and len(names) == len(meanings)


def beside_controls(rows: list[Row]) -> list[Row]:
    """The rows of models, each with its controls' scores. The model-free controls get no rows of
    their own, so that none is mistaken for a model's score."""
    controls = {}
    for row in rows:
        key = row["weights"], row["target"], row["probe"], row.get("layer"), row.get("hook")
        controls[key] = row
    defined = sorted({row["weights"] for row in rows if row["step"] is None} - _BUILT_IN)

    def with_controls(row: Row) -> Row:
        target = row["target"]
        probe = row["probe"]
        place = row.get("layer"), row.get("hook")
        linear = controls.get(("neighbourhood", target, "linear", None, None), {})
        by_name = {
            "transcript": controls.get(("transcript", target, probe, None, None), {}),
            "neighbourhood": controls.get(("neighbourhood", target, probe, None, None), linear),
            "untrained": controls.get(("untrained", target, probe, *place), {}),
            "most_common": controls.get(("most_common", target, None, None, None), {}),
            "shuffled": row.get("shuffled", {}),
        }
        for name in defined:
            by_name[f"control_{name}"] = controls.get((name, target, probe, None, None), {})
        scores = ("r2",) if "r2" in row else _SCORES
        extended = dict(row)
        for name, control in by_name.items():
            extended[name] = {score: control.get(score) for score in scores}
        return extended

    return [with_controls(row) for row in rows if row["step"] is not None]
