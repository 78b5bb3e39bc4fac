"""`Editor`: calibrates and scores edits of a model's board, for every part that makes one."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import cast

import numpy as np

from models.base import SequenceModel
from models.layers.layer import layers_of
from othello.support.errors import require
from probing.analyses.interventions.batches import AnyCases, Batches
from probing.analyses.interventions.calibration import (
    Calibration,
    Span,
    calibrate,
    calibrate_logit_edit,
)
from probing.analyses.interventions.cases import Cases
from probing.analyses.interventions.config import (
    BETA,
    PAPERS_METHODS,
    CalibrationConfig,
    Method,
    Plan,
    TooFewCases,
)
from probing.analyses.interventions.controls import LogitEdit
from probing.analyses.interventions.regression import (
    Regression,
    fit_logit_regression,
    fit_regression,
)
from probing.analyses.interventions.trial import Errors, Probes, Runs, run_plans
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

    def prepare(self, cases: AnyCases) -> Batches:
        """The cases, for use in several calls. They may follow other rules than the probes' games,
        as in a mixture."""
        if isinstance(cases, Batches):
            return cases
        rules = cases.rules if isinstance(cases, Cases) else cases.cases.rules
        return Batches(self.model if rules == self.model.rules else self.model.under(rules), cases)

    def calibrate(
        self,
        method: Method,
        cases: AnyCases,
        scales: Sequence[float] = CalibrationConfig.scale,
        spans: Sequence[Span] = (),
        beta: float = BETA,
    ) -> Calibration:
        """Choose the method's layers and scale on these cases."""
        _require_some(cases)
        batches = self.prepare(cases)
        return calibrate(batches.model, self.through(method), batches, method, scales, spans, beta)

    def logit_edit(self, cases: AnyCases) -> LogitEdit:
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

    def run(self, plans: list[Plan], cases: AnyCases, logit_edit: LogitEdit, seed: int = 0) -> Runs:
        """Each case's logits under plans of one method, and under every control."""
        batches = self.prepare(cases)
        probes = self.through(plans[0].method)
        return run_plans(batches.model, probes, batches, plans, seed, logit_edit)

    def score(
        self, plans: list[Plan], cases: AnyCases, logit_edit: LogitEdit, seed: int = 0
    ) -> Errors:
        """The top-N errors of `run`."""
        return self.run(plans, cases, logit_edit, seed).errors()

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


def default_methods(model: SequenceModel) -> tuple[Method, ...]:
    return (*own_methods(model), *PAPERS_METHODS)


def _require_some(cases: AnyCases) -> None:
    if len(cases.games) == 0:
        raise TooFewCases("too few held-out games to calibrate on. Name more with --data_dir.")
