"""A whole probing study of any model, in memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from models.base import SequenceModel, in_eval_mode
from models.checkpoint import create_run, step_of
from models.runs import Run
from models.tensor_files import digest, read_tensors, save_tensors
from othello.engine.notation import Moves
from othello.support.errors import notice, require
from othello.support.storage import PathLike, checksum
from probing.analyses.probes.curves import Curve, curves
from probing.analyses.probes.save import save, with_files
from probing.analyses.probes.scoring import control_rows, probe_rows
from probing.analyses.probes.text import probe_table
from probing.analyses.probes.verdict import judge
from probing.config import AnalysisConfig, ProbeConfig, ProbeKind
from probing.games import describe_rules, distinct_games, overlap_with_training
from probing.metrics import Scores
from probing.positions import StreamedPositions
from probing.probe_results import PROBES
from probing.probes import Probe
from probing.store import Row
from probing.subject import Subject
from probing.targets import TARGETS, Target


def probe_model(
    model: SequenceModel,
    games: Iterable[Moves] | np.ndarray,
    target: Target | str = "mine_yours",
    layer: int | Sequence[int] | None = None,
    *,
    probe: ProbeKind = "linear",
    hook: str | None = None,
    seed: int = 0,
    **settings: Any,
) -> "ProbeStudy":
    """Fit on the first 80% of the games, and score on the rest, beside every control.

    With no `layer`, all are probed. `hook` is any hook point's full name, or its name inside each
    layer, such as "mlp.hook_post". `settings` are those of `ProbeConfig`, such as `probe_steps`.
    """
    require(
        isinstance(model, SequenceModel),
        f"expected one of the toolkit's models, not {type(model).__name__}: use wrap_model",
    )
    require(not callable(target), "a function is no target yet: make one with define_target")
    if isinstance(target, Target):
        TARGETS[target.name], target = target, target.name  # its name may have been used again
    config = ProbeConfig.load(
        target=target, probe=probe, layer=() if layer is None else layer, **settings
    )
    require(len(config.target) == len(config.probe) == 1, "give one target and one kind of probe")
    layers, hook = _places(model, config.layer, hook)
    games = distinct_games(games, model.rules)
    n_fitting, rows = config.n_fitting(len(games)), []
    for step, weights, each in ((1, "trained", model), (0, "untrained", model.untrained())):
        if each is None:
            notice("The model has no untrained twin, so that control is absent: see wrap_model")
            continue
        facts = {"step": step, "weights": weights, "architecture": each.form()["architecture"]}
        facts |= {"trained_on": None, "in_memory": True} | ({"hook": hook} if hook else {})
        with in_eval_mode(each):
            source = StreamedPositions(each, games, layers, config.target, n_fitting, seed, hook)
            rows += probe_rows(source, config, facts, model.device, in_full=each is model)
    rows += control_rows(games, config, seed, model.device, model.rules)
    data = {"dir": None, "fingerprint": None, "kind": "given", "overlap_with_training": None}
    data |= describe_rules(model.rules, model.trained_under)
    sizes = {"n_games": len(games), "n_fitting": n_fitting, "n_scored": len(games) - n_fitting}
    known = {"data": data | sizes | {"sha256": checksum(games), "seed": seed}}
    return ProbeStudy(model, games, [row | known for row in rows], _state(model))


@dataclass(repr=False)
class ProbeStudy:
    """`print` shows its table. The scores, the probe and the controls are of the best layer."""

    model: SequenceModel
    games: np.ndarray
    _rows: list[Row]
    _state: list[str] | None

    @property
    def results(self) -> dict[str, Any]:
        """In the form of `probes.json`, which the plots take."""
        return PROBES.content(list(map(_without_probe, self._rows)))

    @property
    def scores(self) -> Scores:
        return self._curve.best

    @property
    def cell_accuracy(self) -> float:
        return self.scores["cell_accuracy"]

    @property
    def layer(self) -> int:
        return self.scores["layer"]

    @property
    def probes(self) -> dict[int, Probe]:
        """By layer, on the CPU."""
        return {row["layer"]: row["fitted"] for row in self._rows if row["weights"] == "trained"}

    @property
    def probe(self) -> Probe:
        return self.probes[self.layer]

    @property
    def controls(self) -> dict[str, Scores]:
        """The scores of `transcript`, `untrained`, `most_common` and `shuffled`."""
        return self._curve.controls

    @property
    def verdict(self) -> str:
        return judge(self._curve).in_words()

    def __repr__(self) -> str:
        return probe_table(self.results)

    def save(self, run_dir: PathLike, tag: str | None = None) -> Path:
        """Add it to a run of this model, or make one. `analyze.py report` then shows it."""
        require(self._state is not None, "it was made with hooks attached, which no run records")
        require(self._state == _state(self.model), "the model has changed since it was probed")
        run = _run_of(self.model, Run(Path(run_dir)))
        subject = Subject(AnalysisConfig(load_dir=run.path, tag=tag), self.model)
        overlap = overlap_with_training(run, self.games) if run.record()["data"] else None
        facts = {"trained": subject.facts}
        facts |= {"untrained": run.describe_model(0)} if 0 in run.steps() else {}
        rows = []
        for row in self._rows:
            rows.append(row | {"data": row["data"] | {"overlap_with_training": overlap}})
            rows[-1].pop("in_memory", None)
            if own := facts.get(row["weights"]):
                rows[-1] |= own | {"transfer": [x | {"step": own["step"]} for x in row["transfer"]]}
        with in_eval_mode(self.model):
            save(subject.store, with_files(subject, rows, self.games))
        return run.path

    @property
    def _curve(self) -> Curve:
        return curves(self.results)[0]


def _without_probe(row: Row) -> Row:
    return {key: value for key, value in row.items() if key != "fitted"}


def _places(
    model: SequenceModel, asked: Sequence[int], hook: str | None
) -> tuple[list[int], str | None]:
    """The layers, and the hook's name inside each."""
    if hook is None:
        return sorted(set(asked or model.layers)), None
    inside = [i for i in model.layers if i and model.point(i, hook) in model.hook_points]
    if inside and hook not in model.hook_points:
        return sorted(set(asked or inside)), hook
    layer, name = model.locate(hook)
    require({*asked} <= {layer} or not layer, f"{hook} is in layer {layer}: leave out layer=")
    return [layer], name


def _state(model: SequenceModel) -> list[str] | None:
    models = [each for each in (model, model.untrained()) if each is not None]
    return None if model.has_hooks else [digest(each.weights()) for each in models]


def _run_of(model: SequenceModel, run: Run) -> Run:
    """As in an import, step 1 is the model and step 0 its untrained twin."""
    if not run.exists():
        settings = model.form() | {"seed": getattr(model, "seed", 0)}
        origin: dict[str, Any] = {"imported": {"source": "Python"}, "targets": None}
        origin |= model.trained_under.to_json()
        create_run(run, {1: model.weights()}, settings, model=model.form(), **origin)
    step_of(model, run)
    if (twin := model.untrained()) is not None:
        if 0 not in run.steps():
            save_tensors(run.weights(0), twin.weights())
        require(
            digest(read_tensors(run.weights(0))[0]) == digest(twin.weights()),
            f"{run.path} holds another untrained twin than this model's. Choose a new folder.",
        )
    return run
