"""A whole intervention study of one checkpoint: cases, calibration, scores and their controls."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from tqdm import tqdm

from othello import unpack
from othello.engine.notation import to_squares
from othello.engine.rules import Rules
from othello.engine.symmetry import game_hashes
from othello.intervals import estimate, with_intervals
from othello.support.errors import notice
from othello.support.storage import checksum
from probing.analyses.interventions.calibration import Calibration
from probing.analyses.interventions.case_file import read_cases
from probing.analyses.interventions.cases import Cases, arbitrary_cases, reachable_cases
from probing.analyses.interventions.config import (
    DEFAULT_CASES,
    PAPERS_METHODS,
    Edit,
    InterveneConfig,
    Plan,
    TooFewCases,
)
from probing.analyses.interventions.editor import Editor
from probing.analyses.interventions.play_on import PlayedOn, play_on
from probing.analyses.interventions.trial import Probes, Trial, score_plans
from probing.diagrams import as_diagram, move_probabilities
from probing.store import Row
from probing.subject import Subject


def measure(subject: Subject, config: InterveneConfig) -> list[Row]:
    """Each edit is made once by each method, and scored after each number of further moves."""
    editor, file, rules = Editor(subject, config), config.cases, subject.model.rules
    methods = config.method or (*editor.own_methods, *PAPERS_METHODS)
    given = read_cases(file, rules) if file else None
    for method in methods:
        editor.probes(method)  # a missing one is refused before any work
    n_scored = (config.n_cases or DEFAULT_CASES) if given is None else 0
    games = subject.games(config.n_calibration + n_scored, unprobed=True).games
    share = config.n_calibration / (config.n_calibration + n_scored)
    for_calibration, for_scoring = np.split(games, [max(1, round(share * len(games)))])
    source = checksum(file or for_scoring)
    shared = {"source": source, "file": file and file.name}

    rows, lengths = [], None if given is None else given.lengths
    for edit in tqdm(dict.fromkeys(config.edit), "interventions", disable=None, leave=False):
        scored = _cases_to_score(given, for_scoring, edit, config.seed, rules)
        # A file's cases are calibrated at their own lengths, and never on their own positions.
        tuning = arbitrary_cases(for_calibration, edit, config.seed + 1, lengths, rules)
        taken = np.concatenate([game_hashes(each.games) for each in scored.values()])
        tuning = tuning.take(np.flatnonzero(~np.isin(game_hashes(tuning.games), taken)))
        carried_on = _carried_on(scored, config.play_on, config.seed)
        for method in dict.fromkeys(methods):
            calibration = editor.calibrate(method, tuning)
            facts: dict[str, Any] = {
                "calibration": {"n_cases": len(tuning), "error": calibration.error}
            }
            facts |= editor.describe(calibration.best) | shared
            rows += [
                {"edit": edit, "cases": name, "play_on": n}
                | _score(editor, cases, calibration)
                | facts
                for (name, n), cases in carried_on.items()
            ]
    return rows


def _cases_to_score(
    given: Cases | None, games: np.ndarray, edit: Edit, seed: int, rules: Rules
) -> dict[str, Cases]:
    if given is not None:
        cases = Cases(given.games, given.squares, edit, rules)
        playable = np.flatnonzero(cases.edited_legal)
        if len(playable) < len(cases):
            notice(f"Leaving out {len(cases) - len(playable)} cases where {edit} leaves no move")
        sets = {"file": cases.take(playable)}
    else:
        # With a disc fewer and the same side to move, a board is reachable only through a pass.
        sets = {"reachable": reachable_cases(games, seed, rules).cases} if edit == "flip" else {}
        sets["arbitrary"] = arbitrary_cases(games, edit, seed, rules=rules)
    sets = {name: cases for name, cases in sets.items() if len(cases)}
    if given is None and edit == "flip" and "reachable" not in sets:
        notice(
            "No swap of two moves in these games flips one disc, so there are no reachable cases"
        )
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


def _score(editor: Editor, given: Cases | PlayedOn, calibration: Calibration) -> dict[str, Any]:
    cases = given if isinstance(given, Cases) else given.cases
    seed, probes = editor.config.seed, editor.probes(calibration.best.method)
    plans = [calibration.best, *(calibration.by_layer if given is cases else [])]
    errors = score_plans(editor.model, probes, given, plans, seed)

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
        "example": _example(editor, probes, cases, calibration.best),
    }


def _example(editor: Editor, probes: Probes, cases: Cases, plan: Plan) -> dict[str, Any]:
    """The first case of those nearest to move 20, however it turns out."""
    case = cases.take(np.abs(cases.lengths - 20).argmin(keepdims=True))
    trial, mover = Trial(editor.model, probes, case), case.positions.mover[0]
    board, edited = case.positions.boards[0], case.positions.boards[0].copy()
    edited[case.squares] = case.wanted

    def side(labels: np.ndarray, legal: np.ndarray, logits: Any) -> dict[str, Any]:
        return {
            "board": as_diagram(labels, mover, cases.rules),
            "legal": np.flatnonzero(unpack(legal)).tolist(),
            "probabilities": move_probabilities(logits[0].cpu()),
        }

    return {
        "moves": to_squares(case.games[0]),
        "square": int(case.squares[0]),
        "before": side(board, case.positions.legal, trial.unedited()),
        "after": side(edited, case.edited_legal, trial.edited(plan).logits),
    }
