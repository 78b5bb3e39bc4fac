"""The files in `results/`. A rerun replaces only what it recomputes."""

import json
from pathlib import Path
from typing import Any

from othello.errors import notice
from othello.runs import Run
from othello.storage import checksum, read_versioned, write_json

FORMAT_VERSION = 1
PROBES = Path("results/probes.json")
EVALUATION = Path("results/evaluation.json")
FIGURE = Path("figures/accuracy_by_layer")
_ROW_KEY = ("step", "layer", "target", "probe", "weights")


def write_evaluation(analysis_dir: Path, result: dict[str, Any]) -> None:
    """The latest result is the file's top level. Those of other steps or games go in "earlier"."""
    path, earlier = analysis_dir / EVALUATION, []
    if path.exists():
        previous = read_versioned(path, FORMAT_VERSION, "step", "data")
        earlier = [*previous.pop("earlier", []), previous]

    def key(each: dict[str, Any]) -> tuple[int, str]:
        return each["step"], each["data"]["sha256"]

    write_json(path, result | {"earlier": [each for each in earlier if key(each) != key(result)]})


def read_probe_results(analysis_dir: Path) -> dict[str, Any]:
    return read_versioned(analysis_dir / PROBES, FORMAT_VERSION, "data", "probes", "baselines")


def make_room(run: Run, analysis_dir: Path, data: dict[str, Any]) -> None:
    """Move probes that were scored on other games to a tag of their own, so that none is lost."""
    if not (analysis_dir / PROBES).exists():
        return
    earlier = read_probe_results(analysis_dir)
    if all(earlier["data"][key] == data[key] for key in ("sha256", "n_fitting")):
        return
    tag = f"earlier_{checksum(json.dumps(earlier).encode())[:8]}"
    while run.analysis_dir(tag).exists():
        tag += "_again"
    for part in (Path("probes"), FIGURE.with_suffix(".png"), FIGURE.with_suffix(".pdf"), PROBES):
        if (analysis_dir / part).exists():
            (run.analysis_dir(tag) / part).parent.mkdir(parents=True, exist_ok=True)
            (analysis_dir / part).rename(run.analysis_dir(tag) / part)
    notice(f"The earlier probes were scored on other games: moved them to {run.analysis_dir(tag)}")


def merge_probe_results(
    analysis_dir: Path,
    header: dict[str, Any],
    rows: list[dict[str, Any]],
    baselines: dict[str, Any],
) -> dict[str, Any]:
    """Add rows to the file, in place of those for the same probes, and return all that it holds."""
    earlier: dict[str, Any] = {"probes": [], "baselines": {}}
    if (analysis_dir / PROBES).exists():
        earlier = read_probe_results(analysis_dir)
    by_key = {tuple(row[name] for name in _ROW_KEY): row for row in earlier["probes"] + rows}
    results = {
        "format_version": FORMAT_VERSION,
        **header,
        "probes": [by_key[key] for key in sorted(by_key)],
        "baselines": earlier["baselines"] | baselines,
    }
    write_json(analysis_dir / PROBES, results)
    return results
