"""Keeps probes of other games or settings side by side.

`load_probe` and the edits take the main set. Every other set is laid out in the same way under a
tag of its own, so `--tag` names it. The report shows them all.
"""

from pathlib import Path

from othello.support.errors import notice
from probing.names import PROBED_GAMES
from probing.names import PROBES as PROBES_FOLDER
from probing.probe_results import EXAMPLES, PROBES
from probing.result_file import OLD_METHOD, OTHER_GAMES, OTHER_WEIGHTS, Row
from probing.store import FIGURES, Files, Store


def store_for(store: Store, data: Row) -> Store:
    """Where probes of these games are saved. Only the run's own games, or more games of the same
    folder, can take the place of a main set that is still of use."""
    old = store.read_once(PROBES)
    if not old or {OTHER_WEIGHTS, OTHER_GAMES} & set(store.why_stale(old)):
        return store
    main = old[0]["data"]
    if (main["sha256"], main["n_fitting"]) == (data["sha256"], data["n_fitting"]):
        return store
    own_folder = store.run.record()["data"] or {}
    if data["kind"] != "given" and data["fingerprint"] in (
        main["fingerprint"],
        own_folder.get("fingerprint"),
    ):
        return store
    beside = store.of_games(data)
    notice(f"These probes are of other games than the run's main set: see --tag {beside.tag}")
    return beside


def other_sets(store: Store) -> list[str]:
    """The tags of the other sets that are up to date, and that have not been fitted again."""
    seen = _trained_probes(store.read_once(PROBES))
    tags = []
    for tag in store.other_tags():
        earlier = Store(store.run, tag)
        rows = earlier.read(PROBES)
        probes = _trained_probes(rows)
        if probes - seen and not any(earlier.why_stale(rows)):
            tags.append(tag)
            seen |= probes
    return tags


def move_aside(store: Store) -> Files:
    """The changes that move the main set, with its results and figures, to a new tag."""
    destination = store.earlier(PROBES)
    notice(
        f"The earlier probes are of other games, weights or labels: see --tag {destination.name}"
    )
    patterns = (
        f"{PROBES_FOLDER}/**/*",
        PROBES.path.as_posix(),
        EXAMPLES.path.as_posix(),
        f"{FIGURES}/accuracy_*",
        f"{FIGURES}/probe_*",
    )
    paths = [path for pattern in patterns for path in store.folder.glob(pattern)]
    copies = _copies(store, paths, destination)
    return copies | dict.fromkeys(path for path in paths if path.is_file())


def keep_other_settings(store: Store, old: list[Row], new: list[Row]) -> Files:
    """The changes that copy, to a new tag, each target's probes and controls if the new rows would
    replace one of its probes by a fit of other settings, or of a corrected method."""
    settings = {tuple(PROBES.identity(row)): _how_fitted(row) for row in new}
    reasons = store.why_stale(old)
    current = [row for row, why in zip(old, reasons, strict=True) if why in ("", OLD_METHOD)]
    targets = {
        row["target"]
        for row in current
        if row["weights"] == "trained"
        and settings.get(tuple(PROBES.identity(row))) not in (None, _how_fitted(row))
    }
    targets |= {row["target"] for row in current if row.get("stale")} & {
        row["target"] for row in new
    }
    kept = [row for row in current if row["target"] in targets]
    if not kept:
        return {}
    destination = store.earlier(PROBES)
    notice(f"The earlier probes were fitted in another way: see --tag {destination.name}")
    names = [PROBED_GAMES, *(name for row in kept for name in row.get("probe_files", ()))]
    copies = _copies(store, [store.folder / name for name in names], destination)
    return copies | {destination / PROBES.path: PROBES.encode(kept)}


def _how_fitted(row: Row) -> Row:
    """Whether a probe was streamed does not affect it."""
    return row.get("settings", {}) | {"seed": row.get("seed"), "streamed": None}


def _trained_probes(rows: list[Row]) -> set[tuple[str, str | None]]:
    """Each one's file name and checksum."""
    return {
        each for row in rows if row["weights"] == "trained" for each in row["probe_files"].items()
    }


def _copies(store: Store, paths: list[Path], destination: Path) -> Files:
    files = [path for path in paths if path.is_file()]
    return {destination / file.relative_to(store.folder): file.read_bytes() for file in files}
