"""Edits a checkpoint through its saved probes."""

from typing import Any, cast

from models.layers.layer import layers_of
from othello.support.errors import notice, require
from probing.analyses.interventions.calibration import Calibration, calibrate
from probing.analyses.interventions.cases import Cases
from probing.analyses.interventions.config import CalibrationConfig, Method, Plan, TooFewCases
from probing.analyses.interventions.regression import fit_regression
from probing.analyses.interventions.trial import Probes
from probing.config import ProbeKind, choose_layers
from probing.names import ProbeName
from probing.subject import Subject


class Editor:
    def __init__(self, subject: Subject, config: CalibrationConfig) -> None:
        self.subject, self.model, self.config = subject, subject.model, config
        self._probes: dict[str, Probes] = {}

    @property
    def own_methods(self) -> tuple[Method, ...]:
        """Those that the model's layers ask to have tried by default."""
        methods = (method for layer in layers_of(self.model) for method in layer.edit_methods)
        return cast(tuple[Method, ...], tuple(dict.fromkeys(methods)))

    def kind(self, method: Method) -> ProbeKind:
        """Only a linear probe has a direction to add."""
        return self.config.probe if method == "gradient" else "linear"

    def probes(self, method: Method) -> Probes:
        """What a method edits through. A regression has the linear probes' layers and games."""
        kind = self.kind(method)
        if kind not in self._probes:
            self._probes[kind] = self._load(kind)
        if method == "regression" and method not in self._probes:
            games = self.subject.probed_games[0]
            self._probes[method] = fit_regression(self.model, games, list(self._probes[kind]))
        return self._probes[method if method == "regression" else kind]

    def calibrate(self, method: Method, cases: Cases) -> Calibration:
        if not len(cases):
            raise TooFewCases("too few held-out games to calibrate on. Name more with --data_dir.")
        return calibrate(self.model, self.probes(method), cases, method, self.config.scale)

    def describe(self, plan: Plan) -> dict[str, Any]:
        """What a result records of the plan and the probes."""
        kind, step, sums = self.kind(plan.method), self.subject.step, self.subject.probe_files
        files = {i: ProbeName(step, i, "mine_yours", kind).file for i in self.probes(plan.method)}
        return {
            **plan._asdict(),
            "probe": kind,
            "probe_checksums": [sums[files[layer]] for layer in plan.layers],
            "probe_files": {file: sums[file] for file in files.values()},
            "settings": {
                "layers": sorted(files),
                "scales": self.config.scale,
                "n_calibration": self.config.n_calibration,
            },
        }

    def _load(self, kind: ProbeKind) -> Probes:
        config, subject = self.config, self.subject
        saved = [layer for layer in subject.probed_layers(probe=kind) if layer]
        layers = choose_layers(config.layer, self.model.layers) if config.layer else saved
        given = {"tag": config.tag, "data_dir": config.data_dir}
        more = "".join(f" --{name} {value}" for name, value in given.items() if value)
        require(
            layers,
            f"{subject.store.folder} has no {kind} mine_yours probes of step {subject.step}'s "
            f"weights to edit through. Fit them with train_probe.py --stream --probe {kind} "
            f"--step {subject.step}{more}",
        )
        if not config.layer and len(saved) < self.model.layers[-1]:
            notice(
                f"Only layers {saved} have {kind} probes of these weights, so no other is edited"
            )
        return {layer: subject.probe(layer, probe=kind) for layer in layers}
