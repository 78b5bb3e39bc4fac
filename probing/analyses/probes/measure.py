"""Probes a run's checkpoint, from its dump or straight from the model."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from models.base import SequenceModel
from models.checkpoint import load_model, step_of
from models.device import choose_device
from othello.data.folder import DataFolder
from othello.engine.rules import Rules
from othello.support.errors import notice, require
from probing.analyses.probes.config import TrainProbeConfig
from probing.analyses.probes.save import with_files
from probing.analyses.probes.scoring import control_rows, probe_rows
from probing.config import DEFAULT_GAMES, ProbeConfig, choose_layers
from probing.dump import FOLDER, REDO, Dump
from probing.names import ProbeName
from probing.positions import DumpedPositions, PositionSource, StreamedPositions
from probing.probe_results import PROBES, can_join, headline
from probing.store import Row
from probing.subject import Subject


def measure(subject: Subject, config: TrainProbeConfig) -> list[Row]:
    run, seed, device = subject.run, config.seed, choose_device(config.device)
    dump = None if config.stream else _current_dump(subject, config.data_dir)
    if dump:
        games, data = dump.games(), dump.record["data"]
    else:
        games, data = subject.games(config.total_games or DEFAULT_GAMES)
    subject.follow(rules := Rules.of(data))
    layers = choose_layers(config.layer or (dump.layers if dump else ()), subject.model.layers)
    n_fitting = config.n_fitting(len(games))
    data = data | {"n_fitting": n_fitting, "n_scored": len(games) - n_fitting}

    def streamed(model: SequenceModel, chosen: ProbeConfig) -> PositionSource:
        return StreamedPositions(model, games, chosen.layer, chosen.target, n_fitting, seed)

    every, rows = replace(config, layer=tuple(layers)), []
    if dump:
        sources = [
            DumpedPositions(dump, weights, layers, config.target, n_fitting, seed)
            for weights in ("trained", "untrained")
        ]
        first = subject.facts | {"step": 0, "checkpoint": dump.record["untrained_checkpoint"]}
        rows += probe_rows(sources[0], every, subject.facts, device, in_full=True)
        rows += probe_rows(sources[1], every, first | {"weights": "untrained"}, device)
    else:
        rows += probe_rows(
            streamed(subject.model, every), every, subject.facts, device, in_full=True
        )
        if start := _checkpoint(subject, 0):
            twin, first = start
            rows += probe_rows(
                streamed(twin, every), every, first | {"weights": "untrained"}, device
            )

    lead = "trained", config.target[0], config.probe[0]
    best = max((x for x in rows if (x["weights"], x["target"], x["probe"]) == lead), key=headline)
    one = replace(config, layer=(best["layer"],), target=config.target[:1], probe=config.probe[:1])
    done = _studied_in_full(subject, [row | {"data": data} for row in rows])
    for step in _spaced([x for x in run.steps() if 0 < x < subject.step], config.checkpoints):
        if ProbeName.of(best)._replace(step=step) not in done and (
            found := _checkpoint(subject, step)
        ):
            rows += probe_rows(streamed(found[0], one), one, found[1], device)
    rows += control_rows(games, config, seed, device, rules)
    return with_files(subject, [row | {"data": data} for row in rows], games)


def _checkpoint(subject: Subject, step: int) -> tuple[SequenceModel, Row] | None:
    run = subject.run
    if not run.is_wrapped:
        facts = run.describe_model(step)
        return load_model(run.path, step, subject.config.device).under(subject.model.rules), facts
    if step or 0 not in run.steps() or (twin := subject.model.untrained()) is None:
        return None
    require(step_of(twin, run) == 0, f"{run.path} holds another untrained twin")
    return twin, run.describe_model(0)


def _studied_in_full(subject: Subject, new: list[Row]) -> set[ProbeName]:
    """The saved probes that will stay, and that have controls which a new fit here would lack."""
    old = subject.store.read(PROBES)
    why = subject.store.why_stale(old)
    current = [row for row, stale in zip(old, why, strict=True) if "shuffled" in row and not stale]
    return set(map(ProbeName.of, current)) if can_join(old, why, new) else set()


def _spaced(steps: list[int], count: int) -> list[int]:
    places = np.linspace(0, len(steps) - 1, min(count, len(steps)))
    return [steps[round(place)] for place in places]


def _current_dump(subject: Subject, data_dir: Path | None) -> Dump:
    dump, step = Dump(subject.store.folder / FOLDER), subject.step
    dumped, data = dump.record["step"], dump.record["data"]
    require(
        dumped == step,
        f"{dump.path} is of step {dumped}, not of step {step}. Pass --step {dumped}, or run "
        f"create_data_probing.py --step {step}.",
    )
    trained, untrained, games = subject.store.why_stale(dump.made_from())
    require(
        not (trained or untrained), f"{dump.path} is out of date: {trained or untrained}. {REDO}"
    )
    if data_dir is not None:
        require(
            DataFolder(data_dir).fingerprint == data["fingerprint"],
            f"{dump.path} is of other games than {data_dir}. Run create_data_probing.py with it.",
        )
    elif games:
        notice(f"{dump.path} is out of date: {games}")
    elif data["fingerprint"] != (subject.run.record()["data"] or {}).get("fingerprint"):
        notice(f"The dump's games are from {data['dir']}, not from the run's own data")
    return dump
