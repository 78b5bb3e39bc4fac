"""Flips a disc with each rule set's probes, in each rule set's games.

The cases, the calibration and the controls are those of `analyze.py intervene`.
"""

from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple, cast

import numpy as np

from models.base import SequenceModel
from models.layers.layer import layers_of
from othello import Rules
from othello.engine.replay import check_games
from othello.engine.symmetry import game_hashes
from othello.intervals import estimate, with_intervals
from othello.support.errors import notice
from probing.analyses.interventions.calibration import calibrate, calibrate_logit_edit
from probing.analyses.interventions.cases import Cases, arbitrary_cases
from probing.analyses.interventions.config import Method
from probing.analyses.interventions.controls import LogitEdit
from probing.analyses.interventions.regression import fit_logit_regression, fit_regression
from probing.analyses.interventions.trial import Probes, score_plans
from probing.analyses.mixture.config import MixtureConfig
from probing.analyses.mixture.split import Games, Split
from probing.probes import Probe
from probing.store import Row

_REGRESSION_GAMES = 500
"""A regression is fitted on at most this many games."""


class _Task(NamedTuple):
    """The cases in one rule set's games."""

    model: SequenceModel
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
    probes = [
        {layer: deepcopy(probe).to(model.device) for layer, probe in each.items() if layer != 0}
        for each in board_probes
    ]
    if not probes[0]:
        notice("Leaving out the edits: they need probes of a layer after the embeddings")
        return []
    components = model.rules.components
    editors = {
        method: _editors(model, method, probes, split.fitting) for method in _methods(model, config)
    }
    rows = []
    for own, rules in enumerate(components):
        task = _task(model, split, own, config.seed)
        if task is None:
            notice(f"Leaving out the edits under {rules}: there are too few games to draw cases")
            continue
        for method, by_rule_set in editors.items():
            own_row, own_errors = _score(task, by_rule_set[own], method, config, None)
            other_row, _ = _score(task, by_rule_set[1 - own], method, config, own_errors)
            rows.append({"games": rules.name, "probe": rules.name, **own_row})
            rows.append({"games": rules.name, "probe": components[1 - own].name, **other_row})
    return rows


def _methods(model: SequenceModel, config: MixtureConfig) -> tuple[Method, ...]:
    own_methods = [method for layer in layers_of(model) for method in layer.edit_methods]
    default = cast(tuple[Method, ...], ("add", *own_methods))
    return tuple(dict.fromkeys(config.method or default))


def _editors(
    model: SequenceModel, method: Method, probes: Sequence[Probes], fitting: Games
) -> Sequence[Probes]:
    """What the method edits through, for each rule set."""
    if method != "regression":
        return probes
    return [
        fit_regression(model.under(rules), fitting.of(index)[:_REGRESSION_GAMES], list(probes[0]))
        for index, rules in enumerate(model.rules.components)
    ]


def _task(model: SequenceModel, split: Split, own: int, seed: int) -> _Task | None:
    rules = model.rules.components[own]
    other_rules = model.rules.components[1 - own]
    scored = _cases(split.test.of(own), rules, other_rules, seed)
    calibration = _cases(split.calibration.of(own), rules, other_rules, seed + 1)
    # Different games can share their first moves.
    is_scored = np.isin(game_hashes(calibration.games), game_hashes(scored.games))
    calibration = calibration.take(np.flatnonzero(~is_scored))
    if len(scored) == 0 or len(calibration) == 0:
        return None
    model = model.under(rules)
    regression = fit_logit_regression(model, split.fitting.of(own)[:_REGRESSION_GAMES])
    return _Task(model, calibration, scored, calibrate_logit_edit(model, regression, calibration))


def _cases(games: np.ndarray, rules: Rules, other_rules: Rules, seed: int) -> Cases:
    """Cases whose moves rule out the other rule set. Before that, the best prediction mixes both
    rule sets' moves, so one edited board's legal moves are not the right answer."""
    cases = arbitrary_cases(games, "flip", seed, rules=rules)
    is_ruled_out = check_games(cases.games, rules=other_rules).faults >= 0
    return cases.take(np.flatnonzero(is_ruled_out))


def _score(
    task: _Task,
    probes: Probes,
    method: Method,
    config: MixtureConfig,
    own_errors: np.ndarray | None,
) -> tuple[Row, np.ndarray]:
    """The row of the best calibrated plan, and that plan's error in each case."""
    calibration = calibrate(task.model, probes, task.calibration, method, config.scale)
    plan = calibration.best
    errors = score_plans(task.model, probes, task.scored, [plan], config.seed, task.logit_edit)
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
