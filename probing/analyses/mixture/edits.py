"""Flips a disc with each rule set's probes, in each rule set's games.

The cases, the calibration and the controls are those of `analyze.py intervene`.
"""

from copy import deepcopy
from typing import NamedTuple

import numpy as np

from models.base import SequenceModel
from othello import Rules
from othello.engine.replay import check_games
from othello.intervals import estimate, with_intervals
from othello.support.errors import notice
from probing.analyses.interventions.cases import Cases, arbitrary_cases
from probing.analyses.interventions.config import Method
from probing.analyses.interventions.controls import LogitEdit
from probing.analyses.interventions.editor import Editor, own_methods
from probing.analyses.mixture.config import MixtureConfig
from probing.analyses.mixture.split import Split
from probing.probes import Probe
from probing.result_file import Row

REGRESSION_GAMES = 500
"""A regression is fitted on at most this many games."""


class _Task(NamedTuple):
    """The cases in one rule set's games."""

    calibration: Cases
    scored: Cases
    logit_edit: LogitEdit
    """Fitted on these games' own rules, whichever probe it is the control of."""


def score_edits(
    model: SequenceModel, board_probes: list[dict[int, Probe]], split: Split, config: MixtureConfig
) -> list[Row]:
    """A row for each rule set's games, each method, and each rule set's probes by layer.

    A row of the other rule set's probes also has `extra_error`: its error minus that of the games'
    own probes, case by case.
    """
    components = model.rules.components
    editors = [
        _editor(model.under(rules), board_probes[index], split.fitting.of(index))
        for index, rules in enumerate(components)
    ]
    if not editors[0].probes:
        notice("Leaving out the edits: they need probes of a layer after the embeddings")
        return []
    rows = []
    for own, rules in enumerate(components):
        other = 1 - own
        scored = decided_cases(split.test.of(own), rules, components[other], config.seed)
        calibration = decided_cases(
            split.calibration.of(own), rules, components[other], config.seed + 1
        ).apart_from(scored)
        if len(scored) == 0 or len(calibration) == 0:
            notice(f"Leaving out the edits under {rules}: there are too few games to draw cases")
            continue
        task = _Task(calibration, scored, editors[own].logit_edit(calibration))
        for method in dict.fromkeys(config.method or ("add", *own_methods(model))):
            own_row, own_errors = _score(editors[own], task, method, config, None)
            other_row, _ = _score(editors[other], task, method, config, own_errors)
            rows.append({"games": rules.name, "probe": rules.name, **own_row})
            rows.append({"games": rules.name, "probe": components[other].name, **other_row})
    return rows


def decided_cases(games: np.ndarray, rules: Rules, other_rules: Rules, seed: int) -> Cases:
    """Cases whose moves rule out the other rule set. Before that, the best prediction mixes both
    rule sets' moves, so one edited board's legal moves are not the right answer."""
    cases = arbitrary_cases(games, "flip", seed, rules=rules)
    is_ruled_out = check_games(cases.games, rules=other_rules).faults >= 0
    return cases.take(np.flatnonzero(is_ruled_out))


def _editor(model: SequenceModel, probes: dict[int, Probe], games: np.ndarray) -> Editor:
    on_device = {layer: deepcopy(probes[layer]).to(model.device) for layer in probes if layer != 0}
    return Editor(model, on_device, games[:REGRESSION_GAMES])


def _score(
    editor: Editor,
    task: _Task,
    method: Method,
    config: MixtureConfig,
    own_errors: np.ndarray | None,
) -> tuple[Row, np.ndarray]:
    """The row of the best calibrated plan, and that plan's error in each case."""
    calibration = editor.calibrate(method, task.calibration, config.scale)
    plan = calibration.best
    errors = editor.score([plan], task.scored, task.logit_edit, config.seed)
    by_name, control = errors.against_controls()
    by_name["unedited_error"] = errors.unedited
    if own_errors is not None:
        by_name["extra_error"] = by_name["error"] - own_errors
    estimates = {name: estimate(each, seed=config.seed) for name, each in by_name.items()}
    row = {
        **plan._asdict(),
        "n_cases": len(task.scored),
        **with_intervals(estimates),
        "strongest_control": control,
        "calibration": {"n_cases": len(task.calibration), "error": calibration.error},
    }
    return row, by_name["error"]
