"""A whole intervention study of one checkpoint: cases, calibration, scores and their controls."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, cast

import numpy as np
from tqdm import tqdm

from models.checkpoint import load_model
from models.layers.layer import layers_of
from othello import unpack
from othello.data.folder import DataFolder
from othello.engine.notation import to_squares
from othello.engine.symmetry import game_hashes
from othello.errors import notice, require
from othello.held_out import HeldOut, fitting_games, held_out_games
from othello.intervals import estimate, with_intervals
from othello.runs import Run
from othello.storage import checksum
from probing import results
from probing.config import ProbeKind, choose_layers
from probing.examples import as_diagram, move_probabilities
from probing.interventions.calibration import Calibration, calibrate
from probing.interventions.case_file import read_cases
from probing.interventions.cases import Cases, arbitrary_cases, reachable_cases
from probing.interventions.config import (
    DEFAULT_CASES,
    PAPERS_METHODS,
    CalibrationConfig,
    Edit,
    Method,
    Plan,
    TooFewCases,
)
from probing.interventions.play_on import PlayedOn, play_on
from probing.interventions.regression import fit_regression
from probing.interventions.trial import Probes, Trial, score_plans
from probing.probes import ProbeName, load_probe, saved_layers

ROW_KEY = ("step", "source", "cases", "edit", "method", "probe", "play_on")


class Subject:
    """A checkpoint, with the saved probes that edits go through."""

    def __init__(self, config: CalibrationConfig) -> None:
        self.config, self.run = config, Run.open(config.load_dir)
        self.folder = self.run.analysis_dir(config.tag)
        self.step = self.run.resolve_step(config.step)
        self.model = load_model(self.run.path, self.step, config.device)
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
            folder = DataFolder(self.config.data_dir) if self.config.data_dir else None
            games = fitting_games(self.run, results.read_probe_results(self.folder)["data"], folder)
            self._probes[method] = fit_regression(self.model, games, list(self._probes[kind]))
        return self._probes[method if method == "regression" else kind]

    def _load(self, kind: ProbeKind) -> Probes:
        config, n_layers = self.config, self.model.config.n_layers
        saved = [layer for layer in saved_layers(self.folder, self.step, n_layers, kind) if layer]
        layers = choose_layers(config.layer, n_layers) if config.layer else saved
        tag = f" --tag {config.tag}" if config.tag else ""
        require(
            layers,
            f"{self.folder} has no {kind} mine_yours probes of step {self.step} to edit through. "
            f"Fit them with train_probe.py --stream --probe {kind} --step {self.step}{tag}",
        )
        if not config.layer and len(saved) < n_layers:
            notice(
                f"Only layers {saved} have {kind} probes at step {self.step}, so no other is edited"
            )
        load = partial(load_probe, self.run.path, probe=kind, step=self.step, tag=config.tag)
        return {layer: load(layer).to(self.model.device) for layer in layers}

    def games(self, count: int) -> HeldOut:
        """Held-out games on which no probe was fitted."""
        config, probed = self.config, results.read_probe_results(self.folder)["data"]
        return held_out_games(self.run, count, config.seed, config.data_dir, apart_from=probed)

    def calibrate(self, method: Method, cases: Cases) -> Calibration:
        if not len(cases):
            raise TooFewCases("too few held-out games to calibrate on. Name more with --data_dir.")
        return calibrate(self.model, self.probes(method), cases, method, self.config.scale)

    def describe(self, plan: Plan) -> dict[str, Any]:
        """What a result records of the model, the plan and the probes."""
        kind = self.kind(plan.method)
        files = (ProbeName(self.step, i, "mine_yours", kind).path(self.folder) for i in plan.layers)
        return {
            **self.run.describe_model(self.step),
            **plan._asdict(),
            "probe": kind,
            "probe_checksums": [checksum(file) for file in files],
            "seed": self.config.seed,
            "settings": {
                "layers": sorted(self.probes(plan.method)),
                "scales": self.config.scale,
                "n_calibration": self.config.n_calibration,
            },
        }


def run_interventions(
    subject: Subject,
    edits: Sequence[Edit] = ("flip", "erase"),
    methods: Sequence[Method] = (),
    n_cases: int | None = None,
    file: Path | None = None,
    further_moves: Sequence[int] = (0,),
) -> list[dict[str, Any]]:
    """Score each edit and method, add the rows to `interventions.json`, and return them.

    Each edit is made once, and scored after each number of `further_moves`.
    """
    methods = methods or (*subject.own_methods, *PAPERS_METHODS)
    config, given = subject.config, read_cases(file) if file else None
    for method in methods:
        subject.probes(method)  # a missing one is refused before any work
    n_scored = (n_cases or DEFAULT_CASES) if given is None else 0
    games, data = subject.games(config.n_calibration + n_scored)
    share = config.n_calibration / (config.n_calibration + n_scored)
    for_calibration, for_scoring = np.split(games, [max(1, round(share * len(games)))])
    source = checksum(file or for_scoring)
    shared = {"source": source, "file": file and file.name, "data": data}

    rows, lengths = [], None if given is None else given.lengths
    for edit in tqdm(dict.fromkeys(edits), "interventions", disable=None, leave=False):
        scored = _cases_to_score(given, for_scoring, edit, config.seed)
        # A file's cases are calibrated at their own lengths, and never on their own positions.
        tuning = arbitrary_cases(for_calibration, edit, config.seed + 1, lengths)
        taken = np.concatenate([game_hashes(each.games) for each in scored.values()])
        tuning = tuning.take(np.flatnonzero(~np.isin(game_hashes(tuning.games), taken)))
        carried_on = _carried_on(scored, further_moves, config.seed)
        for method in dict.fromkeys(methods):
            calibration = subject.calibrate(method, tuning)
            facts: dict[str, Any] = {
                "calibration": {"n_cases": len(tuning), "error": calibration.error}
            }
            facts |= subject.describe(calibration.best) | shared
            rows += [
                {"edit": edit, "cases": name, "play_on": n}
                | _score(subject, cases, calibration)
                | facts
                for (name, n), cases in carried_on.items()
            ]
    with results.locked(subject.folder):
        results.merge_rows(subject.folder / results.INTERVENTIONS, rows, *ROW_KEY)
    return rows


def _cases_to_score(
    given: Cases | None, games: np.ndarray, edit: Edit, seed: int
) -> dict[str, Cases]:
    if given is not None:
        cases = Cases(given.games, given.squares, edit)
        playable = np.flatnonzero(cases.edited_legal)
        if len(playable) < len(cases):
            notice(f"Leaving out {len(cases) - len(playable)} cases where {edit} leaves no move")
        sets = {"file": cases.take(playable)}
    else:
        # With a disc fewer and the same side to move, a board is reachable only through a pass.
        sets = {"reachable": reachable_cases(games, seed).cases} if edit == "flip" else {}
        sets["arbitrary"] = arbitrary_cases(games, edit, seed)
    sets = {name: cases for name, cases in sets.items() if len(cases)}
    if not sets:
        raise TooFewCases(f"no case to {edit} is left: there are too few cases or held-out games")
    return sets


def _carried_on(
    sets: dict[str, Cases], further_moves: Sequence[int], seed: int
) -> dict[tuple[str, int], Cases | PlayedOn]:
    found: dict[tuple[str, int], Cases | PlayedOn] = {}
    for (name, cases), n in product(sets.items(), sorted(set(further_moves))):
        found[name, n] = play_on(cases, n, seed) if n else cases
        if not len(found[name, n].games):
            raise TooFewCases(f"none of the {name} cases lasts {n} more moves: lower --play_on")
    return found


def _score(subject: Subject, given: Cases | PlayedOn, calibration: Calibration) -> dict[str, Any]:
    cases = given if isinstance(given, Cases) else given.cases
    seed, probes = subject.config.seed, subject.probes(calibration.best.method)
    plans = [calibration.best, *(calibration.by_layer if given is cases else [])]
    errors = score_plans(subject.model, probes, given, plans, seed)

    def summary(**by_case: np.ndarray) -> dict[str, Any]:
        found = {name: estimate(values, seed=seed) for name, values in by_case.items()}
        return with_intervals(found)

    return {
        "n_cases": len(cases),
        **summary(
            error=errors.edited[0],
            null_error=errors.null,
            random_error=errors.random[0],
            **({"unedited_error": errors.unedited} if given is cases else {}),
        ),
        "moves": [int(cases.lengths.min()), int(cases.lengths.max())],
        "by_layer": [
            {"layer": plan.layers[0], "scale": plan.scale}
            | summary(error=errors.edited[i], random_error=errors.random[i])
            for i, plan in enumerate(plans[1:], start=1)
        ],
        "example": _example(subject, probes, cases, calibration.best),
    }


def _example(subject: Subject, probes: Probes, cases: Cases, plan: Plan) -> dict[str, Any]:
    """The first case of those nearest to move 20, however it turns out."""
    case = cases.take(np.abs(cases.lengths - 20).argmin(keepdims=True))
    trial, mover = Trial(subject.model, probes, case), case.positions.mover[0]
    board, edited = case.positions.boards[0], case.positions.boards[0].copy()
    edited[case.squares] = case.wanted

    def side(labels: np.ndarray, legal: np.ndarray, logits: Any) -> dict[str, Any]:
        return {
            "board": as_diagram(labels, mover),
            "legal": np.flatnonzero(unpack(legal)).tolist(),
            "probabilities": move_probabilities(logits[0].cpu()),
        }

    return {
        "moves": to_squares(case.games[0]),
        "square": int(case.squares[0]),
        "before": side(board, case.positions.legal, trial.unedited()),
        "after": side(edited, case.edited_legal, trial.edited(plan).logits),
    }
