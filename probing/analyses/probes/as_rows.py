"""Released functions that pass probes around inside rows, for the programs that call them.

The toolkit itself passes a `ProbeResult`: see `Probes.fit`.
"""

from collections.abc import Iterable

import numpy as np
import torch

from probing.analyses.probes.config import TrainProbeConfig
from probing.analyses.probes.measure import probe_checkpoint
from probing.analyses.probes.present import summarise
from probing.analyses.probes.save import EncodedProbes, encode_probes, encode_result, write_probes
from probing.analyses.probes.scoring import fit_and_score
from probing.config import ProbeConfig
from probing.display.parts import Picture
from probing.names import PROBED_GAMES, ProbeName
from probing.positions import PositionSource
from probing.probe_results import PROBES
from probing.store import Row, Store
from probing.subject import Subject


def probe_rows(
    source: PositionSource,
    config: ProbeConfig,
    facts: Row,
    device: torch.device,
    in_full: bool = False,
) -> list[Row]:
    """`fit_and_score`, as rows that hold their probe under "fitted"."""
    probes = fit_and_score(source, config, facts, device, in_full)
    return [scored.to_row() | {"fitted": scored.probe} for scored in probes]


def with_files(subject: Subject, rows: list[Row], games: np.ndarray) -> list[Row]:
    """Rows with "fitted" probes, as rows for `save`."""
    probes = {ProbeName.of(row): row["fitted"] for row in rows if "fitted" in row}
    plain = [{key: value for key, value in row.items() if key != "fitted"} for row in rows]
    return _attach(encode_probes(subject, plain, probes, games, subject.store.read(PROBES)))


def measure(subject: Subject, config: TrainProbeConfig) -> list[Row]:
    """`probe_checkpoint`, as rows for `save`."""
    old = subject.store.read(PROBES)
    return _attach(encode_result(subject, probe_checkpoint(subject, config, old), old))


def save(store: Store, rows: list[Row]) -> None:
    """`write_probes`, for rows that hold their files under "attached". That key is removed."""
    files: dict[str, bytes] = {}
    for row in rows:
        files |= row.pop("attached", {})
    scores = [row for row in rows if "directions" not in row]
    examples = [row for row in rows if "directions" in row]
    write_probes(store, EncodedProbes(rows=scores, examples=examples, files=files))


def announce(rows: list[Row], subject: Subject) -> tuple[str, Iterable[Picture]]:
    """`summarise`, for all the saved probes."""
    return summarise(subject.store.rows(PROBES), subject.step)


def _attach(encoded: EncodedProbes) -> list[Row]:
    for row in encoded.rows:
        if "probe_files" in row:
            row["attached"] = {name: encoded.files[name] for name in row["probe_files"]}
    encoded.rows[0]["attached"][PROBED_GAMES] = encoded.files[PROBED_GAMES]
    return encoded.rows + encoded.examples
