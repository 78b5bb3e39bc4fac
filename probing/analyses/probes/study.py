"""`probe_model`: probes of any model and all their controls, in memory, with no run folder."""

from collections import deque
from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from models.base import SequenceModel, in_eval_mode
from models.checkpoint import store_model
from models.runs import Run
from models.tensor_files import digest
from othello.engine.notation import Moves
from othello.support.errors import notice, require
from othello.support.storage import PathLike, checksum
from probing.analyses.probes.curves import Curve, curves
from probing.analyses.probes.method import StudyInputs, fit_study
from probing.analyses.probes.result import ProbeResult, ScoredProbe
from probing.analyses.probes.save import encode_result, write_probes
from probing.analyses.probes.scoring import Activations
from probing.analyses.probes.selection import (
    Where,
    describe_selection,
    select_positions,
    under_own_target_name,
)
from probing.analyses.probes.sets import store_for
from probing.analyses.probes.split import split_games
from probing.analyses.probes.text import probe_table
from probing.analyses.probes.verdict import judge
from probing.config import AnalysisConfig, ProbeConfig, ProbeKind
from probing.games import describe_rules, games_to_study
from probing.metrics import Scores
from probing.positions import StreamedPositions
from probing.probe_results import PROBES
from probing.probes import Probe
from probing.result_file import Row
from probing.seen import seen_moves, training_games_of
from probing.subject import Subject
from probing.targets import TARGETS, Target

_STEPS = {"untrained": 0, "trained": 1}
"""The steps that a model in memory is given, as an imported one is."""
_RECENT_CONTROLS: deque[Row] = deque(maxlen=16)
"""So that a loop over hooks or models, on the same games, fits each control once."""


def probe_model(
    model: SequenceModel,
    games: Iterable[Moves] | np.ndarray,
    target: Target | str = "mine_yours",
    layer: int | Sequence[int] | None = None,
    *,
    probe: ProbeKind = "linear",
    hook: str | None = None,
    seed: int = 0,
    where: Where | None = None,
    **settings: Any,
) -> "ProbeStudy":
    """Fit on the first 80% of the games, and score on the rest, beside every control.

    With no `layer`, all are probed. `hook` is any hook point's full name, or its name inside each
    layer, such as "mlp.hook_post". `settings` are those of `ProbeConfig`, such as `probe_steps`.

    `where` takes the `Replay` of the games and gives booleans (games, 59). The probe and its
    controls are then fitted and scored on those positions only.
    """
    require(
        isinstance(model, SequenceModel),
        f"expected one of the toolkit's models, not {type(model).__name__}: use wrap_model",
    )
    require(not callable(target), "a function is not a target: make one with define_target")
    if isinstance(target, Target):
        TARGETS[target.name] = target  # another target may have taken its name since
        target = target.name
    config = ProbeConfig.load(
        target=target, probe=probe, layer=() if layer is None else layer, **settings
    )
    require(len(config.target) == len(config.probe) == 1, "give one target and one kind of probe")
    layers, hook = _layers_and_hook(model, config.layer, hook)
    games = games_to_study(model, games)
    training = training_games_of(model.run)
    seen = seen_moves(games, model.rules, training)
    described = _describe_given_games(model, games, seed, is_checked=training is not None)
    selected, data = split_games(games, described, seen, config, model)
    n_fitting = data["n_fitting"]
    if where is not None:
        selected = select_positions(where, games, selected, n_fitting, model.rules)

    def activations_of(probed: SequenceModel, weights: str) -> Activations:
        positions = StreamedPositions(
            probed, games, layers, config.target, n_fitting, seed, hook, selected
        )
        return Activations(positions, _describe_in_memory(probed, weights, hook))

    untrained = model.untrained()
    if untrained is None:
        notice("There is no untrained model, so that control is absent: see wrap_model")
    inputs = StudyInputs(
        trained=activations_of(model, "trained"),
        untrained=None if untrained is None else activations_of(untrained, "untrained"),
        data=data,
        known_controls=deepcopy(_RECENT_CONTROLS),
    )
    result = fit_study(inputs, config, model.device)
    _RECENT_CONTROLS.extend(deepcopy(result.controls))
    if where is not None:
        selection = {"where": describe_selection(where, selected, n_fitting, config.target[0])}
        probes = [replace(scored, fitting=scored.fitting | selection) for scored in result.probes]
        result = replace(result, probes=probes)
    return ProbeStudy(model, games, result, _weight_digests(model))


@dataclass(repr=False)
class ProbeStudy:
    """What `probe_model` returns. `print` shows its table.

    `scores`, `cell_accuracy`, `r2`, `probe` and `verdict` are those of the best layer.
    """

    model: SequenceModel
    games: np.ndarray
    _result: ProbeResult
    _digests: list[str] | None
    """Of the weights that were probed. None if the model had hooks attached."""

    @property
    def results(self) -> dict[str, Any]:
        """In the form of `probes.json`, which the plots take."""
        return PROBES.content(self._result.to_rows())

    @property
    def scores(self) -> Scores:
        return self._curve.best

    @property
    def cell_accuracy(self) -> float:
        require("r2" not in self.scores, "a numeric target has no accuracy: its score is .r2")
        return self.scores["cell_accuracy"]

    @property
    def r2(self) -> float:
        """R squared, the score of a numeric target."""
        require("r2" in self.scores, "a target with classes has no R squared: use .cell_accuracy")
        return self.scores["r2"]

    @property
    def layer(self) -> int:
        """The layer whose probe scores best."""
        return self.scores["layer"]

    @property
    def probes(self) -> dict[int, Probe]:
        """The trained model's probes by layer, on the CPU."""
        return {
            scored.layer: scored.probe
            for scored in self._result.probes
            if scored.name.weights == "trained"
        }

    @property
    def probe(self) -> Probe:
        return self.probes[self.layer]

    @property
    def controls(self) -> dict[str, Scores]:
        """The scores of `neighbourhood`, `transcript`, `untrained`, `most_common`, `shuffled`, and
        of each control from `define_control`."""
        return self._curve.controls

    @property
    def verdict(self) -> str:
        """The probe's lead over its strongest control, as a sentence."""
        return judge(self._curve).in_words()

    def __repr__(self) -> str:
        return probe_table(self.results)

    def save(self, run_dir: PathLike, tag: str | None = None) -> Path:
        """Add the probes to a run of this model, or make one. `analyze.py report` shows them."""
        require(self._digests is not None, "it was made with hooks attached, which no run records")
        require(
            self._digests == _weight_digests(self.model),
            "the model has changed since it was probed",
        )
        run = Run(Path(run_dir))
        store_model(self.model, run)
        subject = Subject(AnalysisConfig(load_dir=run.path, tag=tag), self.model, self.model.rules)
        data = self._result.data
        training = training_games_of(run)
        if training is not None and data["overlap_with_training"] is None:
            require(
                not training.is_in_training(self.games).any()
                and not seen_moves(self.games, self.model.rules, training).any(),
                f"{run.path} was trained on some of these positions, which are never scored. Probe "
                "the model that load_model gives, which knows its training games.",
            )
            data = data | {"overlap_with_training": 0}
        subject = subject.with_store(store_for(subject.store, data))
        result = replace(
            self._result,
            data=data,
            probes=[_tied_to_checkpoint(scored, subject) for scored in self._result.probes],
        )
        result = under_own_target_name(result)
        with in_eval_mode(self.model):
            encoded = encode_result(subject, result, subject.store.read_once(PROBES))
        write_probes(subject.store, encoded)
        return run.path

    @property
    def _curve(self) -> Curve:
        return curves(self.results)[0]


def _layers_and_hook(
    model: SequenceModel, asked: Sequence[int], hook: str | None
) -> tuple[list[int], str | None]:
    """The layers to probe, and the hook's name inside each."""
    if hook is None:
        return sorted(set(asked or model.layers)), None
    is_full_name = hook in model.hook_points
    having_it = [i for i in model.layers if i > 0 and model.point(i, hook) in model.hook_points]
    if having_it and not is_full_name:
        return sorted(set(asked or having_it)), hook
    layer, name = model.locate(hook)
    if layer > 0:
        require(set(asked) <= {layer}, f"{hook} is in layer {layer}: leave out layer=")
    return [layer], name


def _describe_in_memory(model: SequenceModel, weights: str, hook: str | None) -> dict[str, Any]:
    facts = {
        "step": _STEPS[weights],
        "weights": weights,
        "architecture": model.form()["architecture"],
        "trained_on": None,
        "in_memory": True,
    }
    if hook:
        facts["hook"] = hook
    return facts


def _describe_given_games(
    model: SequenceModel, games: np.ndarray, seed: int, is_checked: bool
) -> dict[str, Any]:
    return {
        "dir": None,
        "fingerprint": None,
        "kind": "given",
        "overlap_with_training": 0 if is_checked else None,
        **describe_rules(model.rules, model.trained_under),
        "n_games": len(games),
        "sha256": checksum(games),
        "seed": seed,
    }


def _tied_to_checkpoint(scored: ScoredProbe, subject: Subject) -> ScoredProbe:
    """The probe, with the step and the checksum that its model has in the run."""
    if scored.name.weights == "trained":
        checkpoint = subject.facts
    else:
        checkpoint = subject.run.describe_model(0)
    facts = scored.model | {"step": checkpoint["step"]}
    del facts["in_memory"]
    return replace(scored, model=facts, checkpoint=checkpoint)


def _weight_digests(model: SequenceModel) -> list[str] | None:
    if model.has_hooks:
        return None
    models = [model, model.untrained()]
    return [digest(each.weights()) for each in models if each is not None]
