"""Saves a `ProbeResult` whole or not at all: its probes, games, scores and example games."""

import io
from dataclasses import dataclass

import numpy as np

from othello.support.storage import checksum
from probing.analyses.probes import examples
from probing.analyses.probes.result import ProbeResult
from probing.analyses.probes.sets import keep_other_settings, move_aside
from probing.names import PROBED_GAMES, ProbeName
from probing.probe_files import encode_probe
from probing.probe_results import EXAMPLES, PROBES, can_join, headline
from probing.probes import Probe
from probing.result_file import OLD_METHOD, Row, as_stored
from probing.store import Store
from probing.subject import Subject

_OUTDONE = "it has since been measured in another way"


@dataclass(frozen=True, kw_only=True)
class EncodedProbes:
    """A result in the form in which it is written."""

    rows: list[Row]
    """For `probes.json`."""
    examples: list[Row]
    """For `examples.json`: one row, or none if there is no linear mine/yours probe."""
    files: dict[str, bytes]
    """The probes' weights and the games, by their paths in the results' folder."""


def encode_result(subject: Subject, result: ProbeResult, old: list[Row]) -> EncodedProbes:
    """`old` holds the rows that are saved already."""
    probes = {scored.name: scored.probe for scored in result.probes}
    return encode_probes(subject, result.to_rows(), probes, result.games, old)


def encode_probes(
    subject: Subject,
    rows: list[Row],
    probes: dict[ProbeName, Probe],
    games: np.ndarray,
    old: list[Row],
) -> EncodedProbes:
    """Each probe becomes a file, and its row records that file's checksum."""
    files = {}
    encoded_rows = []
    for row in rows:
        if row["step"] is not None:
            name = ProbeName.of(row)
            header = {key: value for key, value in row.items() if key not in ("data", "transfer")}
            files[name.file] = encode_probe(probes[name], header)
            row = row | {"probe_files": {name.file: checksum(files[name.file])}}
        encoded_rows.append(as_stored(PROBES.with_version(row)))
    buffer = io.BytesIO()
    np.save(buffer, games)
    files[PROBED_GAMES] = buffer.getvalue()

    example_rows = _examples(subject, encoded_rows, probes, games, old)
    return EncodedProbes(rows=encoded_rows, examples=example_rows, files=files)


def _examples(
    subject: Subject,
    rows: list[Row],
    probes: dict[ProbeName, Probe],
    games: np.ndarray,
    old: list[Row],
) -> list[Row]:
    """The row of `examples.json`, from every linear mine/yours probe that this step will have."""
    board_probes = {}
    checksums: dict[str, str] = {}
    for row in rows:
        if row["step"] is None:  # a control with no model has no saved probe
            continue
        name = ProbeName.of(row)
        if name == ProbeName(subject.step, name.layer, "mine_yours", "linear"):
            board_probes[name.layer] = probes[name]
            checksums |= row["probe_files"]
    if not board_probes:
        return []
    if old and can_join(old, subject.store.why_stale(old), rows):
        # A rerun of one layer leaves the other layers in the examples.
        saved_layers = [layer for layer in subject.probed_layers() if layer not in board_probes]
        board_probes |= {layer: subject.probe(layer).cpu() for layer in saved_layers}
        checksums = subject.probe_checksums(saved_layers) | checksums
    return [_example_row(subject, board_probes, checksums, games, rows[0]["data"])]


def _example_row(
    subject: Subject,
    probes: dict[int, Probe],
    checksums: dict[str, str],
    games: np.ndarray,
    data: Row,
) -> Row:
    """The first few test games, as each layer's probe reads them."""
    shown = games[data["n_fitting"] :][: examples.N_GAMES]
    return subject.facts | {
        "data": data,
        "probe_files": checksums,
        "games": examples.example_games(subject.model, probes, shown),
        "directions": {
            str(layer): examples.principal_directions(probes[layer], subject.model.rules)
            for layer in sorted(probes)
        },
    }


def write_probes(store: Store, encoded: EncodedProbes) -> list[Row]:
    """Add the new probes to the saved ones, and return all the rows that `probes.json` then has.

    Saved probes of other games or settings stay, as an earlier set.
    """
    with store.changing() as files:
        old = store.read_once(PROBES)  # under the lock: another process may have saved meanwhile
        old_examples = store.read(EXAMPLES)
        if old and not can_join(old, store.why_stale(old), encoded.rows):
            files |= move_aside(store)
            old = []
            old_examples = []
        new = _without_weaker_controls(store, encoded.rows, old)
        left_out = _probe_files(encoded.rows) - _probe_files(new)
        for name, content in encoded.files.items():
            if name not in left_out:
                files[store.folder / name] = content
        files |= keep_other_settings(store, _without_redefined(old, new), new)
        merged = store.merge(PROBES, _marked_if_outdone(old, new), new)
        files |= merged.files
        if encoded.examples:
            files |= store.merge(EXAMPLES, old_examples, encoded.examples).files
    return merged.rows


def _probe_files(rows: list[Row]) -> set[str]:
    return {name for row in rows for name in row.get("probe_files", ())}


def _without_redefined(old: list[Row], new: list[Row]) -> list[Row]:
    """The old rows, but none of a user's control whose name now means other features."""
    features = {row["weights"]: row["features"] for row in new if "features" in row}
    return [
        row
        for row in old
        if features.get(row["weights"], row.get("features")) == row.get("features")
    ]


def _marked_if_outdone(old: list[Row], new: list[Row]) -> list[Row]:
    """Mark the rows that must not stand beside the new ones: those of a redefined control, and
    those of an old method whose target has been fitted again."""
    kept = {id(row) for row in _without_redefined(old, new)}
    targets = {row["target"] for row in new}

    def is_outdone(row: Row) -> bool:
        is_refitted = row.get("stale") == OLD_METHOD and row["target"] in targets
        return id(row) not in kept or is_refitted

    return [row | {"stale": _OUTDONE} if is_outdone(row) else row for row in old]


def _without_weaker_controls(store: Store, new: list[Row], old: list[Row]) -> list[Row]:
    """Keep a saved control if a new fit of other settings scores lower, and other saved probes are
    still compared with it. A weaker control would flatter those probes."""
    staying = store.current(PROBES.not_replaced(old, new))
    staying = [row for row in staying if row["weights"] == "trained"]
    saved_rows = {tuple(PROBES.identity(row)): row for row in store.current(old)}

    def is_weaker_control(row: Row) -> bool:
        saved = saved_rows.get(tuple(PROBES.identity(row)))
        if saved is None or row["weights"] in ("trained", "most_common"):
            return False
        is_refit = saved["settings"] != row["settings"] and saved.get("features") == row.get(
            "features"
        )
        if not is_refit or headline(row) >= headline(saved):
            return False
        return any(_is_control_of(row, probe) for probe in staying)

    return [row for row in new if not is_weaker_control(row)]


def _is_control_of(control: Row, probe: Row) -> bool:
    """A verdict counts every control of its target, whatever the kind of probe and the layer."""
    keys = ["target"]
    if control["weights"] == "untrained":
        keys.append("hook")
    return all(control.get(key) == probe.get(key) for key in keys)
