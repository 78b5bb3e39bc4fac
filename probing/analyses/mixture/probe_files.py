"""Saves each rule set's board probes together with their result, and loads them again."""

import json
from typing import NamedTuple

from models.runs import Run, Step
from models.tensor_files import read_tensors, require_fit
from othello import Rules
from othello.support.errors import require
from othello.support.storage import PathLike, check_version, checksum
from probing.analyses.mixture.saved import MIXTURE
from probing.probe_files import FORMAT_VERSION, encode_probe
from probing.probes import Probe
from probing.result_file import OLD_METHOD, Row, as_stored
from probing.store import Store
from probing.subject import Subject

_FOLDER = "mixture_probes"
_CHECKSUM_DIGITS = 8


class MixtureProbes(NamedTuple):
    """The board probes of one `analyze.py mixture`."""

    probes: dict[Rules, dict[int, Probe]]
    """Linear `mine_yours` probes on the CPU, by rule set, standard first, and then by layer."""
    result: Row
    """Their row of `mixture.json`. Its "layer" is the layer that read the boards best."""


def save_with_probes(subject: Subject, row: Row, probes: dict[Rules, dict[int, Probe]]) -> Row:
    """Save the row and the probes, all or none. Returns the row as it was saved.

    The files' folder is named after the row's conditions, so they are replaced when the row is.
    """
    row = MIXTURE.with_version(subject.stamp(row))
    conditions = json.dumps(sorted(MIXTURE.conditions(row))).encode()
    folder = f"{_FOLDER}/step_{row['step']}_{checksum(conditions)[:_CHECKSUM_DIGITS]}"
    contents = {}
    for rules, by_layer in probes.items():
        for layer, probe in by_layer.items():
            header = {"rules": rules.name, "board_size": rules.board_size, "layer": layer}
            name = f"{folder}/{rules.name}_layer_{layer}.safetensors"
            contents[name] = encode_probe(probe, header)
    checksums = {name: checksum(content) for name, content in contents.items()}
    row = as_stored(row | {"probe_files": checksums})

    store = subject.store
    with store.changing() as files:
        files |= {store.folder / name: content for name, content in contents.items()}
        files |= store.joined(MIXTURE, store.read_once(MIXTURE), [row])
    return row


def load_mixture_probes(
    run_dir: PathLike, step: Step = "last", tag: str | None = None
) -> MixtureProbes:
    """The probes of the latest `analyze.py mixture` of a checkpoint that is not out of date."""
    run = Run.open(run_dir)
    store = Store(run, tag)
    number = run.resolve_step(step)
    rows = [row for row in store.read(MIXTURE) if row["step"] == number and "probe_files" in row]
    reasons = store.why_stale(rows)
    rows = [row for row, why in zip(rows, reasons, strict=True) if why in ("", OLD_METHOD)]
    require(
        rows,
        f"{store.folder} has no board probes for each rule set at step {number}, or they are out "
        f"of date. Fit them with analyze.py mixture --step {number}",
    )
    probes: dict[Rules, dict[int, Probe]] = {}
    for name in rows[-1]["probe_files"]:
        path = store.folder / name
        tensors, header = read_tensors(path)
        check_version(header, FORMAT_VERSION, path, "shape", "layer")
        probe = Probe(**header["shape"])
        require_fit(tensors, probe.state_dict(), str(path))
        probe.load_state_dict(tensors)
        by_layer = probes.setdefault(Rules.of(header), {})
        by_layer[header["layer"]] = probe.eval().requires_grad_(False)
    return MixtureProbes(probes, rows[-1])
