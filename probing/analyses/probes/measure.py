"""The inputs of a run's probe study, from its activation dump or straight from the model, and
the probes of its earlier checkpoints."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from models.base import SequenceModel
from models.checkpoint import load_model, step_of
from models.device import choose_device
from othello.data.folder import DataFolder
from othello.engine.notation import MAX_MOVES
from othello.engine.rules import Rules
from othello.support.errors import notice, require
from probing.analyses.probes.config import TrainProbeConfig
from probing.analyses.probes.method import StudyInputs
from probing.analyses.probes.result import ProbeResult, ScoredProbe
from probing.analyses.probes.scoring import Activations, fit_and_score
from probing.analyses.probes.split import split_games
from probing.config import DEFAULT_GAMES, choose_layers
from probing.dump import FOLDER, REDO, Dump
from probing.games import HeldOut
from probing.names import ProbeName
from probing.positions import DumpedPositions, StreamedPositions
from probing.probe_results import PROBES, best_of, can_join
from probing.result_file import Row
from probing.seen import seen_moves, training_games_of
from probing.subject import Subject


def open_inputs(subject: Subject, config: TrainProbeConfig) -> StudyInputs:
    """The trained and the untrained model's activations on held-out games, with their labels."""
    if config.stream:
        return _open_streams(subject, config)
    return _open_datasets(subject, config)


def _open_datasets(subject: Subject, config: TrainProbeConfig) -> StudyInputs:
    """The activations and boards of the run's dump, each layer as a `ProbingDataset`."""
    dump = _current_dump(subject, config.data_dir)
    layers = choose_layers(config.layer or dump.layers, subject.model.layers)
    selected, data = split_games(*_dumped_games(dump, subject), config, subject.model.n_positions)
    shared = layers, config.target, data["n_fitting"], config.seed, selected
    untrained_facts = subject.facts | {
        "step": 0,
        "checkpoint": dump.record["untrained_checkpoint"],
        "weights": "untrained",
    }
    return StudyInputs(
        trained=Activations(DumpedPositions(dump, "trained", *shared), subject.facts),
        untrained=Activations(DumpedPositions(dump, "untrained", *shared), untrained_facts),
        data=data,
        known_controls=_saved_rows(subject),
    )


def _dumped_games(dump: Dump, subject: Subject) -> HeldOut:
    games = dump.games()
    data = dump.record["data"]
    if "seen_moves" in dump.record:
        return HeldOut(games, data, np.array(dump.record["seen_moves"]))
    # An earlier release recorded no seen positions, and its dump may hold training games.
    training = training_games_of(subject.run)
    seen = seen_moves(games, Rules.of(data), training, kind=data["kind"])
    if training is not None and data["overlap_with_training"]:
        seen[training.is_in_training(games)] = MAX_MOVES
        data = data | {"overlap_with_training": 0}
    return HeldOut(games, data, seen)


def _saved_rows(subject: Subject) -> list[Row]:
    return subject.probe_store.current(subject.probe_store.read_once(PROBES))


def _open_streams(subject: Subject, config: TrainProbeConfig) -> StudyInputs:
    """Activations that the model computes as they are needed, on held-out games."""
    held_out = subject.games(config.total_games or DEFAULT_GAMES)
    games = held_out.games
    selected, data = split_games(*held_out, config, subject.model.n_positions)
    config = replace(config, layer=tuple(choose_layers(config.layer, subject.model.layers)))
    untrained = _stream_of_step(subject, 0, games, selected, config)
    if untrained is not None:
        untrained = untrained._replace(model=untrained.model | {"weights": "untrained"})
    return StudyInputs(
        trained=_stream(subject.model, subject.facts, games, selected, config),
        untrained=untrained,
        data=data,
        known_controls=_saved_rows(subject),
    )


def with_earlier_checkpoints(
    result: ProbeResult, subject: Subject, config: TrainProbeConfig
) -> ProbeResult:
    """Add the best probe again, fitted in up to `config.checkpoints` evenly spaced checkpoints.

    With `config.layer_by_step`, that is every layer's probe, and by default in every checkpoint.
    """
    best = _best(result.probes, config)
    kept = _kept_with_controls(subject, result)
    layers = [best.layer]
    steps = [step for step in subject.run.steps() if 0 < step < subject.step]
    count = config.checkpoints
    if config.layer_by_step:
        layers = sorted({probe.layer for probe in result.probes})
        count = count or len(steps)
    config = replace(config, target=config.target[:1], probe=config.probe[:1])
    probes = list(result.probes)
    for step in tqdm(evenly_spaced(steps, count), "checkpoints", leave=False, disable=None):
        missing = [layer for layer in layers if best._replace(step=step, layer=layer) not in kept]
        if not missing:
            continue
        config = replace(config, layer=tuple(missing))
        activations = _stream_of_step(subject, step, result.games, result.selected, config)
        if activations is not None:
            probes += fit_and_score(activations, config, choose_device(config.device))
    return replace(result, probes=probes)


def _best(probes: list[ScoredProbe], config: TrainProbeConfig) -> ProbeName:
    """The trained model's probe, of the first target and kind, at the layer that scores best."""
    candidates = [
        probe
        for probe in probes
        if probe.name.weights == "trained"
        and probe.target == config.target[0]
        and probe.kind == config.probe[0]
    ]
    return ProbeName.of(best_of(probe.to_row() for probe in candidates))


def _stream(
    model: SequenceModel,
    facts: dict[str, Any],
    games: np.ndarray,
    selected: np.ndarray,
    config: TrainProbeConfig,
) -> Activations:
    n_fitting = config.n_fitting(len(games))
    positions = StreamedPositions(
        model, games, config.layer, config.target, n_fitting, config.seed, selected=selected
    )
    return Activations(positions, facts)


def _stream_of_step(
    subject: Subject, step: int, games: np.ndarray, selected: np.ndarray, config: TrainProbeConfig
) -> Activations | None:
    model = load_checkpoint(subject, step)
    if model is None:
        return None
    return _stream(model, subject.run.describe_model(step), games, selected, config)


def load_checkpoint(subject: Subject, step: int) -> SequenceModel | None:
    """No file holds a wrapped model's code, so of its checkpoints only step 0 can be had, and only
    if the user gave `wrap_model` the untrained module."""
    run = subject.run
    if not run.is_wrapped:
        return load_model(run.path, step, subject.config.device).under(subject.model.rules)
    if step != 0 or 0 not in run.steps():
        return None
    untrained = subject.model.untrained()
    require(
        untrained is None or step_of(untrained, run) == 0,
        f"Step 0 in {run.path} differs from this model's initial weights",
    )
    return untrained


def _kept_with_controls(subject: Subject, result: ProbeResult) -> set[ProbeName]:
    """The saved probes that will stay, and that have the shuffled-label control. Fitting one again
    as an earlier checkpoint would lose that control."""
    old = subject.store.read_once(PROBES)
    if not can_join(old, subject.store.why_stale(old), result.to_rows()):
        return set()
    return {ProbeName.of(row) for row in subject.store.current(old) if "shuffled" in row}


def evenly_spaced(steps: list[int], count: int) -> list[int]:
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
