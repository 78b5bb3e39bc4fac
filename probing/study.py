"""A whole probing study of one checkpoint: fit, score, add the controls, and save."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from models.checkpoint import load_model, model_config
from models.device import choose_device
from othello.data.folder import DataFolder
from othello.errors import notice, require
from othello.held_out import AnalysisConfig, held_out_games
from othello.runs import Run
from othello.storage import checksum
from probing import examples, results
from probing.activations import load_with_control
from probing.config import ProbeConfig, ProbeKind, choose_layers
from probing.dump import FOLDER, REDO, Dump, Weights
from probing.fit import Key, fit_probes, fit_with_control
from probing.metrics import Scorer, Scores, score_most_common, score_probes
from probing.positions import DumpedPositions, PositionSource, StreamedPositions
from probing.probes import Probe, ProbeName, load_probe, save_probe, saved_layers
from probing.report.curves import headline
from probing.targets import Target
from probing.transcript import TranscriptPositions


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
    run: Run,
    material: Material,
    analysis: AnalysisConfig,
    config: ProbeConfig,
    checkpoints: int = 0,
) -> dict[str, Any]:
    """Fit and score the probes, save them, and return the updated `probes.json`.

    The first target's best layer is probed in that many earlier `checkpoints` too.
    """
    step, games, description, sources = material
    n_fitting = config.n_fitting(len(games))
    data = description | {"n_fitting": n_fitting, "n_scored": len(games) - n_fitting}
    study, folder = _Study(run, analysis, description["sha256"]), run.analysis_dir(analysis.tag)
    study.probe_trained(sources["trained"], step, config)
    study.probe(sources["untrained"], 0, config, "untrained")

    layer = study.best_layer(config.target[0], config.probe[0])
    studied = {  # in full, with controls that a new probe here would lack
        (row["step"], row["layer"], row["target"], row["probe"])
        for row in results.rows_on(folder, data)
        if "shuffled" in row
    }
    one = replace(config, layer=(layer,), target=config.target[:1], probe=config.probe[:1])
    for earlier in _spaced([each for each in run.steps() if 0 < each < step], checkpoints):
        if (earlier, layer, *one.target, *one.probe) in studied:
            continue
        model = load_model(run.path, earlier, analysis.device)
        source = StreamedPositions(model, games, one.layer, one.target, n_fitting, analysis.seed)
        study.probe(source, earlier, one)
    baselines: dict[str, Any] = {
        target: score_most_common(games[:n_fitting], games[n_fitting:], target, analysis.seed)
        for target in config.target
    }
    study.probe_transcript(
        TranscriptPositions(games, config.target, n_fitting, analysis.seed), config
    )

    with results.locked(folder):
        results.make_room(run, folder, data)
        if (folder / results.PROBES).exists():
            study.keep_stronger_controls(results.read_probe_results(folder))
        for name, probe in study.probes.items():
            save_probe(probe, name.path(folder), study.rows[name])
        merged = results.merge_probe_results(
            folder,
            {"data": data},
            list(study.rows.values()),
            baselines,
            study.transfer,
            study.transcript,
        )
        _write_examples(run, step, analysis, games[n_fitting:][: examples.N_GAMES], data)
    return merged


@dataclass
class _Study:
    """The probes that have been fitted so far, and their rows for `probes.json`."""

    run: Run
    analysis: AnalysisConfig
    games: str
    probes: dict[ProbeName, Probe] = field(default_factory=dict)
    rows: dict[ProbeName, dict[str, Any]] = field(default_factory=dict)
    transfer: list[dict[str, Any]] = field(default_factory=list)
    transcript: dict[str, dict[str, Scores]] = field(default_factory=dict)
    """By kind of probe, and then by target."""

    def probe(
        self, source: PositionSource, step: int, config: ProbeConfig, weights: Weights = "trained"
    ) -> None:
        seed, device = self.analysis.seed, choose_device(self.analysis.device)
        probes = fit_probes(source.fitting(config.probe_batch_size), config, seed, device)
        scores = score_probes(probes, source.scoring(), seed)
        self._keep(probes, scores, source, step, config, weights)

    def probe_trained(self, source: PositionSource, step: int, config: ProbeConfig) -> None:
        """As `probe`, with the shuffled-label control, and every probe tried on every layer."""
        seed, device = self.analysis.seed, choose_device(self.analysis.device)
        batches = source.fitting(config.probe_batch_size)
        probes, shuffled = fit_with_control(batches, config, seed, device)
        scorer, control = Scorer(probes, (layer for layer, _, _ in probes)), Scorer(shuffled)
        for batch in source.scoring():
            scorer.add(batch)
            control.add(batch)
        scores = scorer.scores(seed)
        for key, each in control.scores(seed, breakdown=False).items():
            scores[key]["shuffled"] = each
        self._keep(probes, scores, source, step, config, "trained")
        self.transfer += [
            ProbeName(step, *key)._asdict() | {"on_layer": layer} | tally.scores(seed, False)
            for (key, layer), tally in scorer.tallies.items()
        ]

    def probe_transcript(self, source: PositionSource, config: ProbeConfig) -> None:
        seed, device = self.analysis.seed, choose_device(self.analysis.device)
        config = replace(config, probe=tuple(dict.fromkeys(("linear", *config.probe))))
        probes = fit_probes(source.fitting(config.probe_batch_size), config, seed, device)
        for (_, target, kind), scores in score_probes(probes, source.scoring(), seed).items():
            facts = {"seed": seed, "settings": _fitting_settings(config)}
            self.transcript.setdefault(kind, {})[target] = scores | facts

    def keep_stronger_controls(self, earlier: dict[str, Any]) -> None:
        """A control that other probes still stand beside never gives way to a weaker fit of it."""
        old = {ProbeName(*map(row.get, ProbeName._fields)): row for row in earlier["probes"]}
        staying = [name for name in old if name.weights == "trained" and name not in self.rows]

        def is_weaker(new: Scores, before: Scores) -> bool:
            is_alike = "by_game" in before and new.get("checkpoint") == before.get("checkpoint")
            return is_alike and headline(new) < headline(before)

        for name in {each._replace(step=0, weights="untrained") for each in staying}:
            if name in self.rows and is_weaker(self.rows[name], old.get(name, {})):
                del self.rows[name], self.probes[name]
        for kind, target in {(name.probe, name.target) for name in staying}:
            new, before = (
                self.transcript.get(kind, {}),
                earlier.get(results.TRANSCRIPT_KEYS[kind], {}),
            )
            if target in new and is_weaker(new[target], before.get(target, {})):
                del new[target]

    def best_layer(self, target: Target, kind: ProbeKind) -> int:
        wanted = target, kind, "trained"
        names = [name for name in self.rows if (name.target, name.probe, name.weights) == wanted]
        return max(names, key=lambda name: headline(self.rows[name])).layer

    def _keep(
        self,
        probes: Mapping[Key, Probe],
        scores: Mapping[Key, Scores],
        source: PositionSource,
        step: int,
        config: ProbeConfig,
        weights: Weights,
    ) -> None:
        settings = _fitting_settings(config) | {"streamed": isinstance(source, StreamedPositions)}
        provenance = self.run.describe_model(step)
        provenance |= {"seed": self.analysis.seed, "settings": settings, "games": self.games}
        for key, probe in probes.items():
            name = ProbeName(step, *key, weights)
            self.probes[name], self.rows[name] = probe, name._asdict() | scores[key] | provenance


def _fitting_settings(config: ProbeConfig) -> dict[str, int]:
    return {key: value for key, value in vars(config).items() if key.startswith("probe_")}


def _spaced(steps: list[int], count: int) -> list[int]:
    places = np.linspace(0, len(steps) - 1, min(count, len(steps)))
    return [steps[round(place)] for place in places]


def _write_examples(
    run: Run, step: int, analysis: AnalysisConfig, games: np.ndarray, data: dict[str, Any]
) -> None:
    """From every saved probe of this step, so that a rerun of one layer leaves the others in."""
    folder = run.analysis_dir(analysis.tag)
    layers = saved_layers(folder, step, model_config(run).n_layers, "linear")
    probes = {layer: load_probe(run.path, layer, step=step, tag=analysis.tag) for layer in layers}
    if probes:
        model = load_model(run.path, step, analysis.device)
        row = run.describe_model(step) | {
            "data": data,
            "games": examples.example_games(model, probes, games),
            "directions": {str(i): examples.principal_directions(probes[i]) for i in layers},
        }
        results.merge_rows(folder / results.EXAMPLES, [row], "step")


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
