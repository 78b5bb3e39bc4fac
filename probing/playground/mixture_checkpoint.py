"""A checkpoint under one rule set of a mixture, with what `analyze.py mixture` saved for it."""

import numpy as np

from othello import Rules, generate_games
from othello.data.folder import DataFolder
from othello.support.errors import OthelloError, notice, require
from othello.support.storage import checksum
from probing.analyses.interventions.chosen import (
    QUICK_GAMES,
    ChosenEdit,
    calibrated_edit,
    saved_scores,
)
from probing.analyses.interventions.config import Plan
from probing.analyses.interventions.editor import Editor
from probing.analyses.mixture import verdict
from probing.analyses.mixture.edits import REGRESSION_GAMES, decided_cases
from probing.analyses.mixture.probe_files import load_mixture_probes
from probing.analyses.mixture.saved import MIXTURE, lead_of
from probing.analyses.mixture.split import split_games
from probing.display.results import RunResults
from probing.games import draw_again, with_rules
from probing.playground.checkpoint import Checkpoint
from probing.probes import Probe
from probing.result_file import Row
from probing.subject import Subject

_FRESH_START = 2**60
"""Far along the seed's sequence of games, apart from any data folder's and from the page's."""


class MixtureCheckpoint(Checkpoint):
    """`model` follows `rules`, which are one of the two rule sets of `mixture`."""

    mixture: Rules
    _RESULT_FILES = (MIXTURE,)
    _EDIT_ANALYSIS = "mixture"

    def __init__(self, subject: Subject, rules: Rules) -> None:
        self.mixture = subject.model.rules
        self._rules = rules
        self._result: Row = {}
        """The probes' row of `mixture.json`."""
        super().__init__(subject, rules)

    def _load_probes(self) -> None:
        run = self.subject.run
        tag = self.subject.store.tag
        self._probe_command = self._results.command("analyze", "mixture")
        self._probe_problem = f"step {self.step} has no current board probes for this mixture"
        if not RunResults(run, self.step, tag).has_current(MIXTURE):
            return
        by_rule_set, result = load_mixture_probes(run.path, self.step, tag)
        if Rules.of(result["data"]) != self.mixture:
            return
        self._result = result
        self._scores = _probe_scores(result, self._rules)
        for layer, probe in sorted(by_rule_set[self._rules].items()):
            self.probes[layer] = probe.to(self.model.device)

    def _best_flip(self) -> ChosenEdit:
        """Of this rule set's edits in its own games, the one with the lowest calibration error."""
        probes = {layer: probe for layer, probe in self.probes.items() if layer != 0}
        name = self._rules.name
        rows = [row for row in self._result["edits"] if row["games"] == row["probe"] == name]
        if not rows:
            return self._calibrate_quickly(probes)
        best = min(rows, key=lambda row: row["calibration"]["error"])
        plan = Plan.of(best)
        scores = saved_scores(best)
        if plan.method != "regression":
            return ChosenEdit(plan, probes, is_saved=True, scores=scores)

        try:
            games = self._fitting_games()[:REGRESSION_GAMES]
        except OthelloError:
            notice("The probes' games are not at hand, so the flip is fitted on fresh random games")
            games = self._fresh_games(REGRESSION_GAMES)
            scores = {}  # the saved ones are of another fit
        editor = Editor(self.model, {layer: probes[layer] for layer in plan.layers}, games)
        return ChosenEdit(plan, editor.through(plan.method), is_saved=True, scores=scores)

    def _fitting_games(self) -> np.ndarray:
        """The games that this rule set's probes were fitted on."""
        data = self._result["data"]
        data_dir = self.subject.config.data_dir
        games = draw_again(self.subject.run, data, DataFolder(data_dir) if data_dir else None)
        require(checksum(games) == data["sha256"], "the probes' games cannot be drawn again")
        # The folder may have moved, and a whole game's moves tell its rules.
        mixed = with_rules(games, data | {"dir": None})
        fitting = split_games(mixed, self.mixture).fitting
        return fitting.of(self.mixture.components.index(self._rules))

    def _calibrate_quickly(self, probes: dict[int, Probe]) -> ChosenEdit:
        """For a result of too few games to have edits."""
        (other_rules,) = (each for each in self.mixture.components if each != self._rules)
        games = self._fresh_games(QUICK_GAMES)
        cases = decided_cases(games, self._rules, other_rules, self.subject.config.seed)
        notice(
            f"Step {self.step} has no saved edit under {self._rules}: calibrating the flip on "
            f"{len(cases)} cases"
        )
        return calibrated_edit({"add": Editor(self.model, probes, None)}, cases)

    def _fresh_games(self, count: int) -> np.ndarray:
        seed = self.subject.config.seed
        return generate_games(count, seed, start=_FRESH_START, rules=self._rules)


def _probe_scores(result: Row, rules: Rules) -> Row:
    """The probe's accuracy in its own rule set's held-out games, and the strongest control's.

    Only the best layer has these. The result's other layers are scored on both rule sets together.
    """
    (own,) = (each for each in verdict.own_probes(result) if each["games"] == rules.name)
    warning = verdict.doubt(result)
    if not warning and not lead_of(own).is_clear:
        warning = "the probe is not clearly ahead of that baseline"
    return {
        "accuracy": {str(result["layer"]): own["accuracy"]},
        "best_layer": result["layer"],
        "control": verdict.control_name(own["strongest_control"]),
        "control_accuracy": own["control"],
        "warning": warning,
    }
