"""Runs the interventions on one checkpoint: draws cases, calibrates each method, and scores it."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from othello.engine.rules import Rules
from othello.intervals import estimate, with_intervals
from othello.support.errors import notice
from othello.support.storage import checksum
from probing.analyses.interventions.batches import Batches
from probing.analyses.interventions.calibration import Calibration
from probing.analyses.interventions.case_file import read_cases
from probing.analyses.interventions.cases import Cases, arbitrary_cases, reachable_cases
from probing.analyses.interventions.config import (
    DEFAULT_CASES,
    Edit,
    InterveneConfig,
    Method,
    TooFewCases,
)
from probing.analyses.interventions.controls import LogitEdit
from probing.analyses.interventions.editor import Editor, default_methods
from probing.analyses.interventions.example import example_edit
from probing.analyses.interventions.play_on import PlayedOn, play_on
from probing.analyses.interventions.saved_probes import describe_edit, open_editors
from probing.games import HeldOut
from probing.result_file import Row
from probing.seen import is_unseen
from probing.subject import Subject


class _Prepared(NamedTuple):
    """The cases of one edit."""

    calibration: Cases
    scored: dict[tuple[str, int], Cases | PlayedOn]
    """By the set's name and the number of further moves."""


def measure(subject: Subject, config: InterveneConfig) -> list[Row]:
    """Return one row for each edit, method, set of cases and value of `--play_on`."""
    file_cases = read_cases(config.cases, subject.model.rules) if config.cases else None
    methods = config.method or default_methods(subject.model)
    editors = open_editors(subject, config, methods)

    n_scored = 0 if config.cases else config.n_cases or DEFAULT_CASES
    held_out = subject.games(config.n_calibration + n_scored, unprobed=True)
    calibration_games, scored_games = split_games(held_out.games, config.n_calibration, n_scored)
    provenance: dict[str, Any] = {
        "source": checksum(config.cases or scored_games),
        "file": config.cases.name if config.cases else None,
        "data": held_out.description,
    }
    # Every edit's cases are drawn first, so that a lack of them is reported before the long work.
    prepared = {
        edit: _prepare(config, edit, file_cases, calibration_games, scored_games, held_out)
        for edit in config.edit
    }

    rows: list[Row] = []
    for edit, cases in tqdm(prepared.items(), "interventions", disable=None, leave=False):
        any_editor = editors[methods[0]]
        batches = any_editor.prepare(cases.calibration)
        logit_edits = {
            n_moves: _logit_edit(any_editor, batches, n_moves, config.seed)
            for n_moves in sorted(set(config.play_on))
        }
        calibrations = {
            method: editor.calibrate(method, batches, config.scale)
            for method, editor in editors.items()
        }
        by_method: dict[Method, list[Row]] = {method: [] for method in editors}
        for (set_name, n_moves), scored in cases.scored.items():
            batches = any_editor.prepare(scored)
            for method, editor in editors.items():
                calibration = calibrations[method]
                row: Row = {
                    "edit": edit,
                    "cases": set_name,
                    "play_on": n_moves,
                    **_score(editor, batches, calibration, logit_edits[n_moves], config.seed),
                    "calibration": {
                        "n_games": len(calibration_games),
                        "n_cases": len(cases.calibration),
                        "error": calibration.error,
                    },
                    **describe_edit(subject, config, editor, calibration.best),
                    **provenance,
                }
                by_method[method].append(row)
        rows += chain.from_iterable(by_method.values())
    return rows


def _prepare(
    config: InterveneConfig,
    edit: Edit,
    file_cases: Cases | None,
    calibration_games: np.ndarray,
    scored_games: np.ndarray,
    held_out: HeldOut,
) -> _Prepared:
    rules = held_out.rules
    case_sets = _cases_to_score(file_cases, scored_games, edit, config.seed, held_out)
    # With a file, calibrate at the lengths that will be scored.
    lengths = None if file_cases is None else file_cases.lengths
    calibration = arbitrary_cases(calibration_games, edit, config.seed + 1, lengths, rules)
    return _Prepared(
        calibration.apart_from(*case_sets.values()),
        _play_sets_on(case_sets, config.play_on, config.seed),
    )


def _logit_edit(editor: Editor, calibration: Batches, n_moves: int, seed: int) -> LogitEdit:
    """The logit edit for cases that are scored `n_moves` later.

    An edit of one move's logits cannot last, so this one is made where the logits are read. Its
    scale is chosen on calibration cases that were played on as far, if any last that long.
    """
    if n_moves:
        continued = play_on(calibration.cases, n_moves, seed + 1)
        if len(continued.games) > 0:
            return editor.logit_edit(continued)
    return editor.logit_edit(calibration)


def split_games(
    games: np.ndarray, n_calibration: int, n_scored: int
) -> tuple[np.ndarray, np.ndarray]:
    """The games to calibrate on, and the games to score. If there are fewer games than were asked
    for, both parts shrink in proportion."""
    calibration_share = n_calibration / (n_calibration + n_scored)
    boundary = max(1, round(calibration_share * len(games)))
    return games[:boundary], games[boundary:]


def _cases_to_score(
    file_cases: Cases | None, games: np.ndarray, edit: Edit, seed: int, held_out: HeldOut
) -> dict[str, Cases]:
    """The non-empty sets of cases, by name: "file", or else "reachable" and "arbitrary"."""
    if file_cases is None:
        case_sets = {
            name: cases.take(np.flatnonzero(is_unseen(cases.games, held_out.games, held_out.seen)))
            for name, cases in _generate_cases(games, edit, seed, held_out.rules).items()
        }
    else:
        cases = Cases(file_cases.games, file_cases.squares, edit, held_out.rules)
        case_sets = {"file": with_a_legal_move(cases)}
    case_sets = {name: cases for name, cases in case_sets.items() if len(cases) > 0}
    if not case_sets:
        raise TooFewCases(f"no case to {edit} is left: there are too few cases or held-out games")
    return case_sets


def _generate_cases(games: np.ndarray, edit: Edit, seed: int, rules: Rules) -> dict[str, Cases]:
    case_sets = {}
    # Erasing gets no reachable cases. With one disc fewer and the same side to move, a board is
    # reachable only through a pass.
    if edit == "flip":
        case_sets["reachable"] = reachable_cases(games, seed, rules).cases
        if len(case_sets["reachable"]) == 0:
            notice(
                "No swap of two moves in these games flips one disc, so there are no reachable "
                "cases"
            )
    case_sets["arbitrary"] = arbitrary_cases(games, edit, seed, rules=rules)
    return case_sets


def with_a_legal_move(cases: Cases) -> Cases:
    """Leave out the cases whose edited board has no legal move to predict."""
    playable = np.flatnonzero(cases.edited_legal)
    n_left_out = len(cases) - len(playable)
    if n_left_out:
        notice(
            f"Leaving out {n_left_out} of the {len(cases)} cases to {cases.edit}: neither side can "
            "move on the edited board"
        )
    return cases.take(playable)


def _play_sets_on(
    case_sets: dict[str, Cases], further_moves: Sequence[int], seed: int
) -> dict[tuple[str, int], Cases | PlayedOn]:
    """Each set of cases after each number of further moves, by the set's name and that number."""
    continued_sets: dict[tuple[str, int], Cases | PlayedOn] = {}
    for name, cases in case_sets.items():
        for n_moves in sorted(set(further_moves)):
            continued: Cases | PlayedOn = play_on(cases, n_moves, seed) if n_moves else cases
            if len(continued.games) == 0:
                raise TooFewCases(
                    f"none of the {name} cases lasts {n_moves} more moves: lower --play_on"
                )
            continued_sets[name, n_moves] = continued
    return continued_sets


def _score(
    editor: Editor,
    batches: Batches,
    calibration: Calibration,
    logit_edit: LogitEdit,
    seed: int,
) -> dict[str, Any]:
    """The measured keys of a row: the best plan's error, its controls, and an example.

    Cases that were not played on also get each single layer's error, and the unedited model's
    error against the real board.
    """
    cases = batches.cases
    is_played_on = isinstance(batches.scored, PlayedOn)
    layer_plans = [] if is_played_on else calibration.by_layer
    errors = editor.score([calibration.best, *layer_plans], batches, logit_edit, seed)

    best_errors, control = errors.against_controls()
    if not is_played_on:
        best_errors["unedited_error"] = errors.unedited

    by_layer = []
    for index, plan in enumerate(layer_plans, start=1):
        layer_errors = {
            "error": errors.edited[index],
            "random_error": errors.random[index],
            "wrong_disc_error": errors.wrong_disc[index],
        }
        by_layer.append(
            {"layer": plan.layers[0], "scale": plan.scale, **_summarise(layer_errors, seed)}
        )

    return {
        "n_cases": len(cases),
        **_summarise(best_errors, seed),
        "strongest_control": control,
        "logit_edit_scale": logit_edit.scale,
        "moves": [int(cases.lengths.min()), int(cases.lengths.max())],
        "by_layer": by_layer,
        "example": example_edit(editor, cases, calibration.best),
    }


def _summarise(errors_by_name: dict[str, np.ndarray], seed: int) -> dict[str, Any]:
    """The mean of each array of per-case errors, with the bootstrap intervals."""
    estimates = {name: estimate(errors, seed=seed) for name, errors in errors_by_name.items()}
    return with_intervals(estimates)
