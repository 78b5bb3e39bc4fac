"""The edits of the papers' figures: calibrated on some cases, and scored on others."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import numpy as np
import torch

from othello.engine.replay import MINE, YOURS
from othello.support.errors import notice
from othello.support.storage import checksum
from probing.analyses.interventions import INTERVENTIONS
from probing.analyses.interventions.batches import Batches
from probing.analyses.interventions.calibration import Span, usual_spans
from probing.analyses.interventions.case_file import read_cases
from probing.analyses.interventions.cases import Cases, arbitrary_cases, reachable_cases
from probing.analyses.interventions.config import BETA, Edit, Method, Plan, TooFewCases
from probing.analyses.interventions.controls import LogitEdit
from probing.analyses.interventions.editor import Editor
from probing.analyses.interventions.measure import split_games, with_a_legal_move
from probing.analyses.interventions.trial import Errors, kl_from_uniform, mean_errors, top_n_error
from probing.games import HeldOut, held_out_games
from probing.paper.measure.kept import Kept
from probing.paper.measure.probes import Probes
from probing.probes import Probe
from probing.result_file import Row
from probing.seen import is_unseen

CaseSet = Literal["reachable", "arbitrary", "erase", "late", "just_flipped"]
"""With --cases, `reachable` and `erase` are the file's."""
EditMetric = Literal["error", "f1", "kl"]
LI_MOVES = range(5, 31)
"""How many moves Li et al.'s released cases have."""
_DEFAULT_CASES = 1000
_MEASURES = {"error": top_n_error, "kl": kl_from_uniform}


class Scored(NamedTuple):
    """Some plans' errors on one set of cases."""

    plans: list[Plan]
    measured: Row

    def errors(self, metric: EditMetric = "error") -> Errors:
        """For `f1` these are 1 - F1, so that lower is better for every metric."""
        if metric == "f1":
            twice_legal = 2 * self.measured["n_legal"]
            return Errors(*(errors / twice_legal for errors in self.errors()))
        return Errors(*(self.measured[f"{metric}.{field}"] for field in Errors._fields))

    def of(self, plan: Plan, metric: EditMetric = "error") -> Errors:
        """The errors with this plan alone, for `against_controls`."""
        errors = self.errors(metric)
        one = [self.plans.index(plan)]
        return errors._replace(
            edited=errors.edited[one], random=errors.random[one], wrong_disc=errors.wrong_disc[one]
        )


class Edits:
    """Edits through the linear `mine_yours` probes, on games that those were not fitted on."""

    def __init__(self, probes: Probes) -> None:
        self.probes = probes
        self.setting = setting = probes.setting
        path = setting.config.cases
        self._file = read_cases(path, setting.rules) if path else None
        self._n_cases = setting.config.n_cases or _DEFAULT_CASES
        self.cases = lru_cache(None)(self._draw_cases)
        self._batches = lru_cache(2)(self._prepare)

    def calibrated(
        self, cases: CaseSet, method: Method, spans: Sequence[Span] = (), beta: float = BETA
    ) -> list[Plan]:
        """The best plan for each span, from the lowest error on the calibration cases.

        By default the spans are those of `analyze.py intervene`, and the first N layers.
        """
        layers = self.setting.layers
        spans = spans or list(dict.fromkeys(usual_spans(layers) + first_layers(layers)))

        def measure() -> Row:
            with_beta = "" if beta == BETA else f", with beta {beta}"
            notice(f"Calibrating {method} on {cases} cases{with_beta}")
            batches = self._batches(cases, True)
            found = self._editor_for(cases).calibrate(method, batches, spans=spans, beta=beta)
            return {"plans": [plan._asdict() for plan in found.by_span.values()]}

        kept = self.kept.given(spans=spans, beta=beta)
        return [Plan.of(plan) for plan in kept.get(f"plans_{cases}_{method}", measure)["plans"]]

    def best_of(self, cases: CaseSet, method: Method, plans: Sequence[Plan]) -> Plan:
        """Of plans that were calibrated apart, the best on the calibration cases."""

        def measure() -> Row:
            batches = self._batches(cases, True)
            editor = self._editor_for(cases)
            errors = mean_errors(batches.model, editor.through(method), batches, list(plans))
            return {"best": int(errors.argmin())}

        return plans[self.kept.given(plans=plans).get(f"best_{cases}", measure)["best"]]

    def scored(self, cases: CaseSet, plans: Iterable[Plan]) -> Scored:
        plans = list(dict.fromkeys(plans))

        def measure() -> Row:
            notice(f"Scoring {plans[0].method} on {cases} cases")
            logit_edit = self.logit_edit(cases)
            batches = self._batches(cases, False)
            runs = self._editor_for(cases).run(plans, batches, logit_edit, self.setting.config.seed)
            arrays = {
                f"{metric}.{field}": errors
                for metric, function in _MEASURES.items()
                for field, errors in runs.errors(function)._asdict().items()
            }
            return arrays | {"n_legal": batches.legal.sum(axis=1)}

        return Scored(plans, self.kept.given(plans=plans).get(f"errors_{cases}", measure))

    def logit_edit(self, cases: CaseSet) -> LogitEdit:
        return self.editor.logit_edit(self._batches(cases, True))

    def free_batches(self) -> None:
        self._batches.cache_clear()

    @cached_property
    def kept(self) -> Kept:
        config = self.setting.config
        return self.setting.kept_at().given(
            **self.probes.fitting,
            editor=INTERVENTIONS.version,
            case_games=[checksum(games) for games in self._games],
            seen=checksum(self._held_out.seen),
            case_file=checksum(config.cases) if config.cases else None,
        )

    @cached_property
    def editor(self) -> Editor:
        return self._editor_through(
            {fit.layer: fit.weights for fit in self.probes.by_layer("mine_yours")}
        )

    @cached_property
    def _flipped_editor(self) -> Editor:
        fits = self.probes.by_layer("flipped")
        return self._editor_through({fit.layer: _as_board_probe(fit.weights) for fit in fits})

    def _editor_through(self, probes: dict[int, Probe]) -> Editor:
        model = self.setting.model
        on_device = {layer: deepcopy(probe).to(model.device) for layer, probe in probes.items()}
        return Editor(model, on_device, self.setting.fitting_games)

    def _editor_for(self, cases: CaseSet) -> Editor:
        return self._flipped_editor if cases == "just_flipped" else self.editor

    @cached_property
    def _held_out(self) -> HeldOut:
        config = self.setting.config
        n_games = config.n_calibration + self._n_cases
        run = self.setting.subject.run
        return held_out_games(
            run, n_games, config.seed, config.data_dir, self.setting.fitting_games
        )

    @cached_property
    def _games(self) -> tuple[np.ndarray, np.ndarray]:
        """Those to calibrate on, and those to score."""
        return split_games(self._held_out.games, self.setting.config.n_calibration, self._n_cases)

    def _draw_cases(self, name: CaseSet) -> Cases:
        """The cases to score."""
        rules = self.setting.rules
        if self._file and name in ("reachable", "erase"):
            cases = with_a_legal_move(
                Cases(self._file.games, self._file.squares, _edit(name), rules)
            )
        else:
            cases = self._generate(name, self._games[1], self.setting.config.seed)
            unseen = is_unseen(cases.games, self._held_out.games, self._held_out.seen)
            cases = cases.take(np.flatnonzero(unseen))
        if len(cases) == 0:
            raise TooFewCases(f"the held-out games give no {name.replace('_', ' ')} case")
        return cases

    def _generate(self, name: CaseSet, games: np.ndarray, seed: int) -> Cases:
        rules = self.setting.rules
        lengths = np.array(LI_MOVES) if self._file is None else self._file.lengths
        if name == "late":
            lengths = np.arange(LI_MOVES.stop, max(rules.max_moves, LI_MOVES.stop + 1))
        if name == "reachable" and self._file is None:
            return reachable_cases(games, seed, rules, lengths).cases
        return arbitrary_cases(games, _edit(name), seed, lengths, rules, name == "just_flipped")

    def _prepare(self, name: CaseSet, is_to_calibrate: bool) -> Batches:
        if not is_to_calibrate:
            return self.editor.prepare(self.cases(name))
        cases = self._generate(name, self._games[0], self.setting.config.seed + 1)
        return self.editor.prepare(cases.apart_from(self.cases(name)))


def first_layers(layers: list[int]) -> list[Span]:
    """The first layer, the first two, and so on."""
    return [tuple(layers[:count]) for count in range(1, len(layers) + 1)]


def onwards(layers: list[int]) -> list[Span]:
    """From each layer to the last."""
    return [tuple(layers[first:]) for first in range(len(layers))]


def among(plans: Iterable[Plan], spans: Iterable[Span]) -> list[Plan]:
    """The plans that edit one of these spans, in their own order."""
    spans = set(spans)
    return [plan for plan in plans if plan.layers in spans]


def _edit(cases: CaseSet) -> Edit:
    return "erase" if cases == "erase" else "flip"


@torch.no_grad()
def _as_board_probe(flipped: Probe) -> Probe:
    """A probe of `flipped` in the form that edits take. A disc that has just been flipped is
    `yours`, so making it `mine` then moves from "flipped" to "not flipped"."""
    probe = Probe(flipped.width, 3).requires_grad_(False)
    probe.weight[..., [MINE, YOURS]] = flipped.weight
    probe.weight[..., 0] = flipped.weight.mean(dim=-1)
    return probe
