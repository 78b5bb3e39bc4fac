"""`probe_model`: probes of any model and all their controls, in memory, with no run folder."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from models.base import SequenceModel, in_eval_mode, require_model
from models.checkpoint import store_model
from models.runs import Run
from models.tensor_files import digest
from othello.engine.notation import Moves
from othello.support.errors import notice, require
from othello.support.storage import PathLike
from probing.analyses.interventions.board_editor import BoardEditor, editor_in_memory
from probing.analyses.interventions.config import Method
from probing.analyses.probes.in_memory import (
    describe_in_memory,
    fit_in_memory,
    given_to,
    study_config,
)
from probing.analyses.probes.result import ScoredProbe
from probing.analyses.probes.save import encode_result, write_probes
from probing.analyses.probes.scoring import Activations
from probing.analyses.probes.selection import (
    Where,
    under_own_target_name,
)
from probing.analyses.probes.sets import store_for
from probing.analyses.probes.study_scores import StudyScores
from probing.config import AnalysisConfig, ProbeKind
from probing.dump import Weights
from probing.games import apart_from_fitted, games_to_study
from probing.positions import StreamedPositions
from probing.probe_results import PROBES
from probing.seen import seen_moves, training_games_of
from probing.subject import Subject
from probing.targets import Target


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
    require_model(model)
    config = study_config(target, probe, layer, settings)
    layers, hook = _layers_and_hook(model, config.layer, hook)
    given = given_to(model, games_to_study(model, games), seed)

    def source(weights: Weights, n_fitting: int, selected: np.ndarray) -> Activations | None:
        probed = model if weights == "trained" else model.untrained()
        if probed is None:
            notice("There is no untrained model, so that control is absent: see wrap_model")
            return None
        positions = StreamedPositions(
            probed, given.games, layers, config.target, n_fitting, seed, hook, selected
        )
        return Activations(
            positions, describe_in_memory(model.form()["architecture"], weights, hook)
        )

    result = fit_in_memory(source, given, config, where, model.n_positions, model.device)
    return ProbeStudy(result, given.games, model, _weight_digests(model))


@dataclass(repr=False)
class ProbeStudy(StudyScores):
    """What `probe_model` and `probe_activations` return."""

    games: np.ndarray
    model: SequenceModel | None = None
    """None if only its activations were given."""
    _digests: list[str] | None = None
    """Of the weights that were probed. None if the model had hooks attached."""

    def editor(
        self, games: Iterable[Moves] | np.ndarray | None = None, *, method: Method | None = None
    ) -> BoardEditor:
        """An editor that uses these probes, with the best `method` unless one is named.

        Its edits are calibrated on up to half of `games`, and scored on the rest. By default those
        are the study's test split.
        """
        model = self._probed_model("edit")
        best = self.scores
        require(
            best["target"] == "mine_yours" and not best.keys() & {"hook", "where"},
            "an edit needs mine_yours probes of whole layers, with no hook= or where=",
        )
        fitted, others = np.split(self.games, [self._result.data["n_fitting"]])
        if games is not None:
            others = apart_from_fitted(games_to_study(model, games), fitted)
        return editor_in_memory(model, self.probes, fitted, others, method, best["seed"])

    def save(self, run_dir: PathLike, tag: str | None = None) -> Path:
        """Add the probes to a run of this model, or make one. `analyze.py report` shows them."""
        model = self._probed_model("save")
        run = Run(Path(run_dir))
        store_model(model, run)
        subject = Subject(AnalysisConfig(load_dir=run.path, tag=tag), model, model.rules)
        data = self._result.data
        training = training_games_of(run)
        if training is not None and data["overlap_with_training"] is None:
            require(
                not training.is_in_training(self.games).any()
                and not seen_moves(self.games, model.rules, training).any(),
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
        with in_eval_mode(model):
            encoded = encode_result(subject, result, subject.store.read_once(PROBES))
        write_probes(subject.store, encoded)
        return run.path

    def _probed_model(self, action: str) -> SequenceModel:
        require(
            self.model is not None,
            f"these probes are of activations alone, so there is no model to {action}: see "
            "wrap_model",
        )
        assert self.model is not None
        require(self._digests is not None, "it was made with hooks attached, which nothing records")
        require(
            self._digests == _weight_digests(self.model),
            "the model has changed since it was probed",
        )
        return self.model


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
