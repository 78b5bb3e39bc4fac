"""`Editor`: calibrates and scores edits of a model's board, for every part that makes one."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import cast

import numpy as np

from models.base import SequenceModel
from models.layers.layer import layers_of
from othello.support.errors import require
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
from probing.analyses.interventions.trial import Errors, Probes, score_plans
from probing.games import fresh_games
from probing.probes import Probe

_LOGIT_REGRESSION_GAMES = 500
"""The logit edit is fitted on at most this many games. More do not lower its error."""
_LOGIT_REGRESSION_SEED = 2**31
"""Of the random games that stand in for the probes' games. No analysis draws its cases from it."""


class Editor:
    """Edits a model through its `mine_yours` probes, which are by layer and on its device.

    `games` (N, 60) are those that the probes were fitted on, or None if they are not at hand. The
    regression method and the logit control are fitted on them too, when first needed.
    """

    def __init__(
        self, model: SequenceModel, probes: Mapping[int, Probe], games: np.ndarray | None
    ) -> None:
        self.model = model
        self.probes = probes
        self.games = games
        self._logit_regression: Regression | None = None

    def through(self, method: Method) -> Probes:
        """What a method edits through, by layer: the probes, or regressions of their layers."""
        if method == "regression":
            return self._regressions
        return self.probes

    def calibrate(
        self, method: Method, cases: Cases, scales: Sequence[float] = CalibrationConfig.scale
    ) -> Calibration:
        """Choose the method's layers and scale on these cases."""
        _require_some(cases)
        return calibrate(self._model_for(cases), self.through(method), cases, method, scales)

    def logit_edit(self, cases: Cases | PlayedOn) -> LogitEdit:
        """The control that edits the logits alone, at the scale that these cases choose."""
        _require_some(cases)
        if self._logit_regression is None:
            games = self.games
            if games is None:
                games = fresh_games(
                    _LOGIT_REGRESSION_GAMES, _LOGIT_REGRESSION_SEED, self.model.rules
                )
            games = games[:_LOGIT_REGRESSION_GAMES]
            self._logit_regression = fit_logit_regression(self.model, games)
        return calibrate_logit_edit(self.model, self._logit_regression, cases)

    def score(
        self, plans: list[Plan], cases: Cases | PlayedOn, logit_edit: LogitEdit, seed: int = 0
    ) -> Errors:
        """Each case's error under plans of one method, and under every control."""
        probes = self.through(plans[0].method)
        return score_plans(self._model_for(cases), probes, cases, plans, seed, logit_edit)

    def _model_for(self, cases: Cases | PlayedOn) -> SequenceModel:
        """Cases may follow other rules than the probes' games, as in a mixture."""
        rules = cases.rules if isinstance(cases, Cases) else cases.cases.rules
        return self.model if rules == self.model.rules else self.model.under(rules)

    @cached_property
    def _regressions(self) -> Probes:
        require(
            self.games is not None,
            "the regression method needs the games that the probes were fitted on, which are "
            "missing. Name their folder with --data_dir, or run train_probe.py --stream.",
        )
        assert self.games is not None
        return fit_regression(self.model, self.games, list(self.probes))


def own_methods(model: SequenceModel) -> tuple[Method, ...]:
    """The methods that the model's layers add to the defaults, through `edit_methods`."""
    methods = [method for layer in layers_of(model) for method in layer.edit_methods]
    return cast(tuple[Method, ...], tuple(dict.fromkeys(methods)))


def _require_some(cases: Cases | PlayedOn) -> None:
    if len(cases.games) == 0:
        raise TooFewCases("too few held-out games to calibrate on. Name more with --data_dir.")
