"""Prepares a checkpoint for editing: loads its saved probes, calibrates, and describes a plan."""

from typing import Any, cast

from models.base import SequenceModel
from models.layers.layer import layers_of
from othello.support.errors import OthelloError, notice, require
from probing.analyses.interventions.calibration import Calibration, calibrate, calibrate_logit_edit
from probing.analyses.interventions.cases import Cases
from probing.analyses.interventions.config import CalibrationConfig, Method, Plan, TooFewCases
from probing.analyses.interventions.controls import LogitEdit
from probing.analyses.interventions.play_on import PlayedOn
from probing.analyses.interventions.regression import (
    Regression,
    fit_logit_regression,
    fit_regression,
)
from probing.analyses.interventions.trial import Probes
from probing.config import ProbeKind, choose_layers
from probing.names import ProbeName
from probing.probe_results import PROBES
from probing.subject import Subject

_LOGIT_REGRESSION_GAMES = 500
"""The logit edit is fitted on at most this many games. More do not lower its error."""


class Editor:
    """The steps that interventions and saliency maps share.

    Probes are loaded, and regressions are fitted, once, when a method first needs them.
    """

    def __init__(self, subject: Subject, config: CalibrationConfig) -> None:
        if subject.config.data_dir is None:
            # The cases will be of the run's own games, so the probes must be of their rules too.
            subject.follow(subject.run.rules)
        self.subject = subject
        self.config = config
        self._probes: dict[ProbeKind, Probes] = {}
        self._regressions: Probes | None = None
        self._logit_regression: Regression | None = None

    @property
    def model(self) -> SequenceModel:
        """The subject's model, whose rules are those of the games that were drawn last."""
        return self.subject.model

    @property
    def own_methods(self) -> tuple[Method, ...]:
        """The methods that the model's layers add to the defaults, through `edit_methods`."""
        methods = [method for layer in layers_of(self.model) for method in layer.edit_methods]
        return cast(tuple[Method, ...], tuple(dict.fromkeys(methods)))

    def kind(self, method: Method) -> ProbeKind:
        """The kind of probe that a method uses. Only gradient descent can use an MLP probe, which
        has no direction to add."""
        return self.config.probe if method == "gradient" else "linear"

    def probes(self, method: Method) -> Probes:
        """The probes that a method edits through, by layer.

        The regression method gets regressions instead. They are fitted at the linear probes'
        layers, on the linear probes' training games.
        """
        kind = self.kind(method)
        if kind not in self._probes:
            self._probes[kind] = self._load(kind)
        if method != "regression":
            return self._probes[kind]
        if self._regressions is None:
            training_games, _ = self.subject.probed_games
            self._regressions = fit_regression(self.model, training_games, list(self._probes[kind]))
        return self._regressions

    def calibrate(self, method: Method, cases: Cases) -> Calibration:
        """Choose the method's layers and scale on these cases."""
        _require_some(cases)
        return calibrate(self.model, self.probes(method), cases, method, self.config.scale)

    def logit_edit(self, cases: Cases | PlayedOn) -> LogitEdit:
        """The control that edits the logits alone, at the scale that these cases choose."""
        _require_some(cases)
        if self._logit_regression is None:
            try:
                games, _ = self.subject.probed_games
            except OthelloError:
                notice("The logit edit is fitted on the calibration cases, which may weaken it")
                games = cases.games if isinstance(cases, Cases) else cases.cases.games
            games = games[:_LOGIT_REGRESSION_GAMES]
            self._logit_regression = fit_logit_regression(self.model, games)
        return calibrate_logit_edit(self.model, self._logit_regression, cases)

    def describe(self, plan: Plan) -> dict[str, Any]:
        """The keys that a saved row records about the plan, its probes and its calibration."""
        kind = self.kind(plan.method)
        layers = list(self.probes(plan.method))
        probe_files = self.subject.probe_checksums(layers, probe=kind)
        edited_probe_files = self.subject.probe_checksums(plan.layers, probe=kind)
        return {
            **plan._asdict(),
            "probe": kind,
            "probe_checksums": list(edited_probe_files.values()),
            "probe_files": probe_files,
            "settings": {
                "layers": sorted(layers),
                "scales": self.config.scale,
                "n_calibration": self.config.n_calibration,
            },
        }

    def _load(self, kind: ProbeKind) -> Probes:
        """Load the probes of `--layer`, or by default every saved probe after the embeddings."""
        saved_layers = [layer for layer in self.subject.probed_layers(probe=kind) if layer != 0]
        if self.config.layer:
            layers = choose_layers(self.config.layer, self.model.layers)
        else:
            layers = saved_layers
        require(
            layers,
            f"{self.subject.store.folder} has no {kind} mine_yours probes of step "
            f"{self.subject.step}'s weights to edit through. Fit them with "
            f"{self._fit_command(kind)}",
        )
        if not self.config.layer and len(saved_layers) < self.model.layers[-1]:
            notice(
                f"Only layers {saved_layers} have {kind} probes of these weights, so no other "
                "layer is edited"
            )
        if self._lacks_penalty(kind, layers):
            notice(
                "These probes were fitted with no penalty, so an edit through them can fail even "
                f"if the model uses its board. Fit them again with {self._fit_command(kind)}"
            )
        return {layer: self.subject.probe(layer, probe=kind) for layer in layers}

    def _lacks_penalty(self, kind: ProbeKind, layers: list[int]) -> bool:
        used = {ProbeName(self.subject.step, layer, "mine_yours", kind) for layer in layers}
        rows = [row for row in self.subject.store.read_once(PROBES) if row["step"] is not None]
        return any("penalty" not in row["settings"] for row in rows if ProbeName.of(row) in used)

    def _fit_command(self, kind: ProbeKind) -> str:
        """The command that fits probes of this kind for this checkpoint."""
        command = f"train_probe.py --stream --probe {kind} --step {self.subject.step}"
        if self.config.tag:
            command += f" --tag {self.config.tag}"
        if self.config.data_dir:
            command += f" --data_dir {self.config.data_dir}"
        return command


def _require_some(cases: Cases | PlayedOn) -> None:
    if len(cases.games) == 0:
        raise TooFewCases("too few held-out games to calibrate on. Name more with --data_dir.")
