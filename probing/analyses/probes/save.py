"""Saves a study whole or not at all: its probes, its games, its scores and its examples."""

import io
from pathlib import Path

import numpy as np

from othello.support.errors import notice
from othello.support.storage import checksum
from probing.analyses.probes import examples
from probing.names import PROBED_GAMES, ProbeName
from probing.names import PROBES as FOLDER
from probing.probe_files import encode_probe
from probing.probe_results import EXAMPLES, PROBES, can_join, headline
from probing.probes import Probe
from probing.store import FIGURES, Files, Row, Store
from probing.subject import Subject


def with_files(subject: Subject, rows: list[Row], games: np.ndarray) -> list[Row]:
    """Rows with `fitted` probes, as rows with the files `attached`, and then that of examples."""
    done, buffer = [], io.BytesIO()
    for row in rows:
        done.append(plain := {key: value for key, value in row.items() if key != "fitted"})
        if "fitted" in row:
            record = {key: value for key, value in plain.items() if key not in ("data", "transfer")}
            file, content = ProbeName.of(row).file, encode_probe(row["fitted"], record)
            plain |= {"attached": {file: content}, "probe_files": {file: checksum(content)}}
    np.save(buffer, games)
    done[0]["attached"][PROBED_GAMES] = buffer.getvalue()
    return done + _examples(subject, rows, done, games[rows[0]["data"]["n_fitting"] :])


def save(store: Store, rows: list[Row]) -> None:
    """Earlier results that the new ones cannot stand beside move to a tag of their own."""
    new, shown = (
        [row for row in rows if ("directions" in row) == which] for which in (False, True)
    )
    with store.changing() as files:
        old, old_examples = store.read(PROBES), store.read(EXAMPLES)
        if old and not can_join(old, store.why_stale(old), new):
            files |= _set_aside(store)
            old = old_examples = []
        new = _without_weaker_controls(new, old, store.why_stale(old))
        for row in new:
            files |= {store.folder / name: x for name, x in row.pop("attached", {}).items()}
        files |= store.joined(PROBES, old, new)
        if shown:
            files |= store.joined(EXAMPLES, old_examples, shown)


def _examples(subject: Subject, rows: list[Row], saved: list[Row], games: np.ndarray) -> list[Row]:
    """From every probe of this step that will be there, so that a rerun of one layer leaves the
    others in."""
    probes: dict[int, Probe] = {}
    sums: dict[str, str] = {}
    for row, stored in zip(rows, saved, strict=True):
        wanted = ProbeName(subject.step, row.get("layer", 0), "mine_yours", "linear")
        if "fitted" in row and ProbeName.of(row) == wanted:
            probes[row["layer"]], sums = row["fitted"], sums | stored["probe_files"]
    if not probes:
        return []
    old = subject.store.read(PROBES)
    if old and can_join(old, subject.store.why_stale(old), rows):
        probes |= {i: subject.probe(i).cpu() for i in subject.probed_layers() if i not in probes}
    row = {
        "data": rows[0]["data"],
        "probe_files": subject.probe_files | sums,
        "games": examples.example_games(subject.model, probes, games[: examples.N_GAMES]),
        "directions": {
            str(i): examples.principal_directions(probes[i], subject.model.rules)
            for i in sorted(probes)
        },
    }
    return [subject.facts | row]


def _without_weaker_controls(new: list[Row], old: list[Row], why_stale: list[str]) -> list[Row]:
    """A control that other probes still stand beside never gives way to a weaker fit of it."""
    replaced = list(map(PROBES.identity, new))
    staying = [x for x in old if x["weights"] == "trained" and PROBES.identity(x) not in replaced]
    kept = [row for row, why in zip(old, why_stale, strict=True) if "by_game" in row and not why]

    def is_weaker(row: Row) -> bool:
        shared = [key for key in PROBES.key[:-1] if row["step"] == 0 or key in ("target", "probe")]
        return (
            row["weights"] in ("untrained", "transcript")
            and any(all(each.get(key) == row.get(key) for key in shared) for each in staying)
            and any(
                PROBES.identity(each) == PROBES.identity(row) and headline(row) < headline(each)
                for each in kept
            )
        )

    return [row for row in new if not is_weaker(row)]


def _set_aside(store: Store) -> Files:
    folder, place = store.folder, store.earlier(PROBES)
    figures = (f"{FIGURES}/{stem}_*" for stem in ("accuracy", "probe"))
    patterns = f"{FOLDER}/**/*", PROBES.path.as_posix(), EXAMPLES.path.as_posix(), *figures
    moved: list[Path] = [x for pattern in patterns for x in folder.glob(pattern) if x.is_file()]
    notice(f"The earlier probes are of other games, weights or labels: moving them to {place}")
    copies = {place / path.relative_to(folder): path.read_bytes() for path in moved}
    return {**dict.fromkeys(moved), **copies}
