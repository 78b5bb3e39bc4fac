"""The files in `results/`. A rerun replaces only what it recomputes."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from othello.errors import notice
from othello.runs import Run
from othello.storage import checksum, exclusive, read_versioned, write_bytes, write_json

FORMAT_VERSION = 1
PROBES = Path("results/probes.json")
EVALUATION = Path("results/evaluation.json")
EXAMPLES = Path("results/examples.json")
INTERVENTIONS = Path("results/interventions.json")
SALIENCY = Path("results/saliency.json")
REPORT = Path("report.html")
FIGURES = Path("figures")
FIGURE = FIGURES / "accuracy_by_layer"
TRANSCRIPT_KEYS = {"linear": "transcript", "mlp": "transcript_mlp"}
"""Where `probes.json` has the transcript control of each kind of probe."""
_ROW_KEY = ("step", "layer", "target", "probe", "weights")
_UNWRITTEN = {"play_on": 0}
"""What a row means by lacking a key."""


def probe_file(folder: str, layer: int, target: str, probe: str) -> Path:
    return Path("probes", folder, f"layer_{layer}_{target}_{probe}.safetensors")


@contextmanager
def locked(analysis_dir: Path) -> Iterator[None]:
    """Held while results are read and written back, so that two scripts lose none of them."""
    analysis_dir.mkdir(parents=True, exist_ok=True)
    busy = f"another process is writing to {analysis_dir}"
    with exclusive(analysis_dir / ".results.lock", busy, wait=60):
        yield


def read_rows(path: Path) -> list[dict[str, Any]]:
    """The "results" of a file, oldest first; none if there is no file."""
    return read_versioned(path, FORMAT_VERSION, "results")["results"] if path.exists() else []


def merge_rows(path: Path, rows: list[dict[str, Any]], *key: str) -> None:
    """Add rows to a file's "results", in place of those that agree with one of them in `key`."""

    def identity(row: dict[str, Any]) -> list[Any]:
        return [(_UNWRITTEN | row)[name] for name in key]

    new = list(map(identity, rows))
    kept = [row for row in read_rows(path) if identity(row) not in new]
    lines = ",\n".join(json.dumps(row, allow_nan=False) for row in kept + rows)  # they hold boards
    write_bytes(
        path, f'{{"format_version": {FORMAT_VERSION}, "results": [\n{lines}\n]}}\n'.encode()
    )


def read_evaluations(analysis_dir: Path) -> list[dict[str, Any]]:
    """Every evaluation, oldest first."""
    if not (analysis_dir / EVALUATION).exists():
        return []
    latest = read_versioned(analysis_dir / EVALUATION, FORMAT_VERSION, "step", "data")
    return [*latest.pop("earlier", []), latest]


def write_evaluation(analysis_dir: Path, result: dict[str, Any]) -> None:
    """The latest result is the file's top level. Those of other steps or games go in "earlier"."""
    path, earlier = analysis_dir / EVALUATION, read_evaluations(analysis_dir)

    def key(each: dict[str, Any]) -> tuple[int, str]:
        return each["step"], each["data"]["sha256"]

    write_json(path, result | {"earlier": [each for each in earlier if key(each) != key(result)]})


def read_probe_results(analysis_dir: Path) -> dict[str, Any]:
    return read_versioned(analysis_dir / PROBES, FORMAT_VERSION, "data", "probes", "baselines")


def rows_on(analysis_dir: Path, data: dict[str, Any]) -> list[dict[str, Any]]:
    """The probes that have been fitted and scored on these same games."""
    if not (analysis_dir / PROBES).exists():
        return []
    found = read_probe_results(analysis_dir)
    is_same = all(found["data"][key] == data[key] for key in ("sha256", "n_fitting"))
    return found["probes"] if is_same else []


def make_room(run: Run, analysis_dir: Path, data: dict[str, Any]) -> None:
    """Move probes that were scored on other games to a tag of their own, so that none is lost."""
    if not (analysis_dir / PROBES).exists() or rows_on(analysis_dir, data):
        return
    earlier = read_probe_results(analysis_dir)
    tag = f"earlier_{checksum(json.dumps(earlier).encode())[:8]}"
    while run.analysis_dir(tag).exists():
        tag += "_again"
    figures = [
        path.relative_to(analysis_dir)
        for pattern in ("accuracy_*", "probe_*")
        for path in (analysis_dir / FIGURES).glob(pattern)
    ]
    for part in (Path("probes"), *figures, EXAMPLES, PROBES):
        if (analysis_dir / part).exists():
            (run.analysis_dir(tag) / part).parent.mkdir(parents=True, exist_ok=True)
            (analysis_dir / part).rename(run.analysis_dir(tag) / part)
    notice(f"The earlier probes were scored on other games: moved them to {run.analysis_dir(tag)}")


def merge_probe_results(
    analysis_dir: Path,
    header: dict[str, Any],
    rows: list[dict[str, Any]],
    baselines: dict[str, Any],
    transfer: list[dict[str, Any]] | None = None,
    transcript: dict[str, dict[str, Any]] | None = None,
) -> dict[str, Any]:
    """Add rows to the file, in place of those for the same probes, and return all that it holds.

    `transcript` has that control's scores by kind of probe, and then by target.
    """
    earlier: dict[str, Any] = {"probes": [], "baselines": {}}
    if (analysis_dir / PROBES).exists():
        earlier = read_probe_results(analysis_dir)

    def key(row: dict[str, Any]) -> tuple[Any, ...]:
        return tuple(row[name] for name in _ROW_KEY)

    by_key, refitted = {key(row): row for row in earlier["probes"] + rows}, set(map(key, rows))
    kept = [row for row in earlier.get("transfer", []) if key(row) not in refitted]
    results = {
        "format_version": FORMAT_VERSION,
        **header,
        "probes": sorted(by_key.values(), key=key),
        "baselines": earlier["baselines"] | baselines,
        **{
            name: earlier.get(name, {}) | (transcript or {}).get(kind, {})
            for kind, name in TRANSCRIPT_KEYS.items()
        },
        "transfer": sorted(kept + (transfer or []), key=key),
    }
    write_json(analysis_dir / PROBES, results)
    return results
