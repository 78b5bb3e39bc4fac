"""A whole probing study of one checkpoint: fit, score, add the controls, and save."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from models.checkpoint import model_config
from models.device import choose_device
from othello.data.folder import DataFolder
from othello.errors import notice, require
from othello.held_out import AnalysisConfig, held_out_games
from othello.runs import Run
from othello.storage import checksum, exclusive
from probing.activations import load_with_control
from probing.config import ProbeConfig, choose_layers
from probing.dump import FOLDER, REDO, Dump, Weights
from probing.fit import fit_probes
from probing.metrics import score_most_common, score_probes
from probing.positions import DumpedPositions, PositionSource, StreamedPositions
from probing.probes import ProbeName, save_probe
from probing.results import make_room, merge_probe_results


class Material(NamedTuple):
    """The games of a study, and the activations of the checkpoint and of its untrained control."""

    step: int
    games: np.ndarray
    description: dict[str, Any]
    sources: Mapping[Weights, PositionSource]


def from_dump(run: Run, analysis: AnalysisConfig, config: ProbeConfig) -> Material:
    dump, step = Dump(run.analysis_dir(analysis.tag) / FOLDER), run.resolve_step(analysis.step)
    _require_current(dump, run, step, analysis.data_dir)
    layers = choose_layers(config.layer or tuple(dump.layers), model_config(run).n_layers)
    games = dump.games()
    arguments = layers, config.target, config.n_fitting(len(games)), analysis.seed
    both: tuple[Weights, ...] = ("trained", "untrained")
    sources = {weights: DumpedPositions(dump, weights, *arguments) for weights in both}
    return Material(step, games, dump.record["data"], sources)


def from_model(run: Run, analysis: AnalysisConfig, config: ProbeConfig, n_games: int) -> Material:
    step = run.resolve_step(analysis.step)
    layers = choose_layers(config.layer, model_config(run).n_layers)
    games, description = held_out_games(run, n_games, analysis.seed, analysis.data_dir)
    arguments = games, layers, config.target, config.n_fitting(len(games)), analysis.seed
    models = load_with_control(run, step, analysis.device)
    sources = {weights: StreamedPositions(model, *arguments) for weights, model in models.items()}
    return Material(step, games, description, sources)


def run_study(
    run: Run, material: Material, analysis: AnalysisConfig, config: ProbeConfig
) -> dict[str, Any]:
    """Fit and score the probes, save them, and return the updated `probes.json`."""
    step, games, description, sources = material
    n_fitting, device = config.n_fitting(len(games)), choose_device(analysis.device)
    data = description | {"n_fitting": n_fitting, "n_scored": len(games) - n_fitting}
    settings = {name: value for name, value in vars(config).items() if name.startswith("probe_")}
    settings["streamed"] = isinstance(sources["trained"], StreamedPositions)

    fitted, rows = {}, {}
    for weights, source in sources.items():
        model = run.describe_model(step if weights == "trained" else 0)
        probes = fit_probes(source.fitting(config.probe_batch_size), config, analysis.seed, device)
        for key, scores in score_probes(probes, source.scoring()).items():
            name = ProbeName(model["step"], *key, weights)
            provenance = {"seed": analysis.seed, "settings": settings, "games": data["sha256"]}
            fitted[name], rows[name] = probes[key], name._asdict() | scores | model | provenance
    baselines: dict[str, Any] = {
        target: score_most_common(games[:n_fitting], games[n_fitting:], target)
        for target in config.target
    }

    folder = run.analysis_dir(analysis.tag)
    folder.mkdir(parents=True, exist_ok=True)
    with exclusive(folder / ".results.lock", f"another process is writing to {folder}", wait=60):
        make_room(run, folder, data)
        for name, probe in fitted.items():
            save_probe(probe, name.path(folder), rows[name])
        return merge_probe_results(folder, {"data": data}, list(rows.values()), baselines)


def _require_current(dump: Dump, run: Run, step: int, data_dir: Path | None) -> None:
    dumped, data = dump.record["step"], dump.record["data"]
    require(
        dumped == step,
        f"{dump.path} is of step {dumped}, not of step {step}. Pass --step {dumped}, or run "
        f"create_data_probing.py --step {step}.",
    )
    require(
        dump.record["checkpoint"] == checksum(run.weights(step)),
        f"{dump.path} is of other weights than {run.weights(step)}. {REDO}",
    )
    if data_dir is not None:
        require(
            DataFolder(data_dir).fingerprint == data["fingerprint"],
            f"{dump.path} is of other games than {data_dir}. Run create_data_probing.py with it.",
        )
    elif data["fingerprint"] != (run.record()["data"] or {}).get("fingerprint"):
        notice(f"The dump's games are from {data['dir']}, not from the run's own data")
