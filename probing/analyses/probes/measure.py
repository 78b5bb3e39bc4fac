"""Probes a run's checkpoint, from its activation dump or straight from the model."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from models.base import SequenceModel
from models.checkpoint import load_model, step_of
from models.device import choose_device
from othello.data.folder import DataFolder
from othello.engine.rules import Rules
from othello.support.errors import notice, require
from probing.analyses.probes.config import TrainProbeConfig
from probing.analyses.probes.controls import control_rows
from probing.analyses.probes.result import ProbeResult, ScoredProbe
from probing.analyses.probes.scoring import fit_and_score
from probing.config import DEFAULT_GAMES, choose_layers
from probing.dump import FOLDER, REDO, Dump
from probing.names import ProbeName
from probing.positions import DumpedPositions, StreamedPositions
from probing.probe_results import can_join, headline
from probing.store import Row
from probing.subject import Subject


class _Checkpoint(NamedTuple):
    model: SequenceModel
    facts: dict[str, Any]
    """What a result records of it."""


class _Dumped(NamedTuple):
    trained: DumpedPositions
    untrained: DumpedPositions
    untrained_checkpoint: str


def probe_checkpoint(subject: Subject, config: TrainProbeConfig, old: list[Row]) -> ProbeResult:
    """Fit and score the probes that `config` asks for, and all their controls.

    `old` holds the rows that are saved already. No earlier checkpoint among them is fitted again.
    """
    device = choose_device(config.device)
    if config.stream:
        dump = None
        games, description = subject.games(config.total_games or DEFAULT_GAMES)
        layers = config.layer
    else:
        dump = _current_dump(subject, config.data_dir)
        games = dump.games()
        description = dump.record["data"]
        layers = config.layer or tuple(dump.layers)
    rules = Rules.of(description)
    subject.follow(rules)
    config = replace(config, layer=tuple(choose_layers(layers, subject.model.layers)))
    n_fitting = config.n_fitting(len(games))
    data = description | {"n_fitting": n_fitting, "n_scored": len(games) - n_fitting}

    # These come first, so that a fault in the dump, a target or a control shows before long work.
    dumped = None if dump is None else _open_dump(dump, n_fitting, config)
    controls = control_rows(games, config, config.seed, device, rules)
    if dumped is None:
        probes = _probe_by_streaming(subject, games, config)
    else:
        probes = _probe_dump(subject, dumped, config)
    kept = _kept_with_controls(subject, old, [probe.to_row() | {"data": data} for probe in probes])
    probes += _probe_earlier_checkpoints(subject, games, config, _best(probes, config), kept)
    return ProbeResult(games=games, data=data, probes=probes, controls=controls)


def _open_dump(dump: Dump, n_fitting: int, config: TrainProbeConfig) -> _Dumped:
    shared = list(config.layer), config.target, n_fitting, config.seed
    return _Dumped(
        trained=DumpedPositions(dump, "trained", *shared),
        untrained=DumpedPositions(dump, "untrained", *shared),
        untrained_checkpoint=dump.record["untrained_checkpoint"],
    )


def _probe_dump(subject: Subject, dumped: _Dumped, config: TrainProbeConfig) -> list[ScoredProbe]:
    """The trained model's probes, and then the untrained model's."""
    device = choose_device(config.device)
    untrained_facts = subject.facts | {
        "step": 0,
        "checkpoint": dumped.untrained_checkpoint,
        "weights": "untrained",
    }
    probes = fit_and_score(dumped.trained, config, subject.facts, device, in_full=True)
    return probes + fit_and_score(dumped.untrained, config, untrained_facts, device)


def _probe_by_streaming(
    subject: Subject, games: np.ndarray, config: TrainProbeConfig
) -> list[ScoredProbe]:
    """The trained model's probes, and then the untrained model's if there is one."""
    probes = _stream(_Checkpoint(subject.model, subject.facts), games, config, in_full=True)
    untrained = _load_checkpoint(subject, 0)
    if untrained is not None:
        facts = untrained.facts | {"weights": "untrained"}
        probes += _stream(_Checkpoint(untrained.model, facts), games, config)
    return probes


def _best(probes: list[ScoredProbe], config: TrainProbeConfig) -> ProbeName:
    """The trained model's probe, of the first target and kind, at the layer that scores best."""
    candidates = [
        probe
        for probe in probes
        if probe.name.weights == "trained"
        and probe.target == config.target[0]
        and probe.kind == config.probe[0]
    ]
    return max(candidates, key=lambda probe: headline(probe.scores)).name


def _probe_earlier_checkpoints(
    subject: Subject,
    games: np.ndarray,
    config: TrainProbeConfig,
    best: ProbeName,
    kept: set[ProbeName],
) -> list[ScoredProbe]:
    """The `best` probe again, in checkpoints that are evenly spaced through training."""
    config = replace(config, layer=(best.layer,), target=config.target[:1], probe=config.probe[:1])
    earlier_steps = [step for step in subject.run.steps() if 0 < step < subject.step]
    probes = []
    for step in _evenly_spaced(earlier_steps, config.checkpoints):
        if best._replace(step=step) in kept:
            continue
        checkpoint = _load_checkpoint(subject, step)
        if checkpoint is not None:
            probes += _stream(checkpoint, games, config)
    return probes


def _stream(
    checkpoint: _Checkpoint, games: np.ndarray, config: TrainProbeConfig, in_full: bool = False
) -> list[ScoredProbe]:
    n_fitting = config.n_fitting(len(games))
    source = StreamedPositions(
        checkpoint.model, games, config.layer, config.target, n_fitting, config.seed
    )
    return fit_and_score(source, config, checkpoint.facts, choose_device(config.device), in_full)


def _load_checkpoint(subject: Subject, step: int) -> _Checkpoint | None:
    """No file holds a wrapped model's code, so of its checkpoints only step 0 can be had, and only
    if the user gave `wrap_model` the untrained module."""
    run = subject.run
    if not run.is_wrapped:
        facts = run.describe_model(step)
        model = load_model(run.path, step, subject.config.device)
        return _Checkpoint(model.under(subject.model.rules), facts)
    if step != 0 or 0 not in run.steps():
        return None
    untrained = subject.model.untrained()
    if untrained is None:
        return None
    require(
        step_of(untrained, run) == 0,
        f"Step 0 in {run.path} differs from this model's initial weights",
    )
    return _Checkpoint(untrained, run.describe_model(0))


def _kept_with_controls(subject: Subject, old: list[Row], new: list[Row]) -> set[ProbeName]:
    """The saved probes that will stay, and that have the shuffled-label control. Fitting one again
    as an earlier checkpoint would lose that control."""
    if not can_join(old, subject.store.why_stale(old), new):
        return set()
    return {ProbeName.of(row) for row in subject.store.current(old) if "shuffled" in row}


def _evenly_spaced(steps: list[int], count: int) -> list[int]:
    places = np.linspace(0, len(steps) - 1, min(count, len(steps)))
    return [steps[round(place)] for place in places]


def _current_dump(subject: Subject, data_dir: Path | None) -> Dump:
    """The run's dump, if it is of this checkpoint and of the games that were asked for."""
    dump = Dump(subject.store.folder / FOLDER)
    dumped_step = dump.record["step"]
    require(
        dumped_step == subject.step,
        f"{dump.path} is of step {dumped_step}, not of step {subject.step}. Pass --step "
        f"{dumped_step}, or run create_data_probing.py --step {subject.step}.",
    )
    stale_trained, stale_untrained, stale_games = subject.store.why_stale(dump.made_from())
    stale_weights = stale_trained or stale_untrained
    require(not stale_weights, f"{dump.path} is out of date: {stale_weights}. {REDO}")

    data = dump.record["data"]
    training_data = subject.run.record()["data"] or {}
    if data_dir is not None:
        require(
            DataFolder(data_dir).fingerprint == data["fingerprint"],
            f"{dump.path} was not made from the games in {data_dir}. Run create_data_probing.py "
            "with that folder.",
        )
    elif stale_games:
        notice(f"{dump.path} is out of date: {stale_games}")
    elif data["fingerprint"] != training_data.get("fingerprint"):
        notice(f"The dump's games are from {data['dir']}, not from the run's own data")
    return dump
