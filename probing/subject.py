"""The subject of an analysis: one checkpoint, with held-out games and its saved probes."""

import copy
import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from models.base import SequenceModel
from models.checkpoint import load_model, step_of
from models.runs import Run
from othello.data.folder import DataFolder
from othello.engine.notation import Moves
from othello.engine.rules import Rules
from othello.support.errors import OthelloError, notice, require
from othello.support.storage import checksum
from probing.config import AnalysisConfig, ProbeKind
from probing.games import (
    HeldOut,
    describe_folder,
    describe_rules,
    given_games,
    held_out_games,
)
from probing.names import ProbeName
from probing.probe_files import read_probe, read_probed_games
from probing.probe_results import PROBES
from probing.probes import Probe
from probing.result_file import Row, as_stored
from probing.store import Store

_RECORDS = ("data", "settings", "probe_files")
"""The keys under which the store expects a dict."""


class Subject:
    """The checkpoint that `config` names. An analysis asks it for games and probes.

    It keeps the checksum of whatever it hands out, and `stamp` adds those checksums to a row. So a
    user's analysis is known to be out of date with no code of its own.

    `model` is used in place of the run's stored model, which a wrapped run needs. Its weights must
    be those of one of the run's checkpoints.

    The model follows `rules`: by default those of `--data_dir`, or else of the run's own games.
    """

    def __init__(
        self, config: AnalysisConfig, model: SequenceModel | None = None, rules: Rules | None = None
    ) -> None:
        self.config = config
        self.run = Run.open(config.load_dir)
        self.store = Store(self.run, config.tag, config.data_dir)
        self.step = self.run.resolve_step(config.step)
        if model is not None:
            require(not model.has_hooks, "the model has hooks attached, which no run records")
            given_step = step_of(model, self.run)
            require(
                config.step == "last" or given_step == self.step, f"that model is step {given_step}"
            )
            self.step = given_step
        self.facts = self.run.describe_model(self.step)
        """What every row records of the model: its step, checksum, architecture and rules."""
        if model is None:
            model = load_model(self.run.path, self.step, config.device)
        self._folder = DataFolder(config.data_dir) if config.data_dir else None
        self.probe_store = self.store.of_probes(self._folder)
        """Where its probes are: in the main set, unless `--data_dir` has a set of its own."""
        rules = rules or (self._folder or self.run).rules
        if model.rules not in (rules, self.run.rules):
            notice(f"The model is studied under {rules}: name games of other rules with --data_dir")
        model.run = self.run
        self.model = model if model.rules == rules else model.under(rules)
        self.data: dict[str, Any] | None = None
        """The description of the games that `games` or `use_games` returned last."""
        self.probe_files: dict[str, str] = {}
        """The checksum of each file that `probe` has loaded."""
        self._renamed: set[str] = set()

    def with_store(self, store: Store) -> "Subject":
        """The same checkpoint, with its results and its probes in another of the run's stores."""
        other = copy.copy(self)
        vars(other).pop("_probe_rows", None)
        other.store = other.probe_store = store
        other.probe_files = {}
        return other

    def games(self, count: int, *, unprobed: bool = False) -> HeldOut:
        """Held-out games. If `unprobed`, no saved probe was fitted on any of them."""
        fitted_on = None
        if unprobed and not self.model.rules.is_mixture:
            try:
                fitted_on, _ = self.probed_games
            except OthelloError:
                notice("The probes' fitting games are not at hand, so some may be among these")
        held_out = held_out_games(
            self.run, count, self.config.seed, self.config.data_dir, apart_from=fitted_on
        )
        self.data = held_out.description
        return held_out

    def use_games(self, games: Iterable[Moves] | np.ndarray) -> HeldOut:
        """Check games that come from Python, and record them as the results' games."""
        given = given_games(self.run, games, self.model.rules)
        self.data = given.description
        return given

    def probed_layers(self, target: str = "mine_yours", probe: ProbeKind = "linear") -> list[int]:
        """The layers that have a saved probe of this checkpoint."""
        self.model.rules.require_single()
        saved = {ProbeName.of(row) for row in self._probe_rows}
        names = [ProbeName(self.step, layer, target, probe) for layer in self.model.layers]
        return [name.layer for name in names if name in saved and self._path(name).is_file()]

    def probe(self, layer: int, target: str = "mine_yours", probe: ProbeKind = "linear") -> Probe:
        """A saved probe, on the model's device."""
        self.model.rules.require_single()
        require(
            self._probe_rows or not self.probe_store.read_once(PROBES),
            f"{self.store.folder} has no probes of these weights under {self.model.rules}: fit "
            "them with train_probe.py --stream",
        )
        name = ProbeName(self.step, layer, target, probe)
        if self._path(name).is_file():
            self.probe_files.setdefault(self._relative(name), checksum(self._path(name)))
        return read_probe(self.probe_store, name).to(self.model.device)

    def probe_checksums(
        self, layers: Iterable[int], target: str = "mine_yours", probe: ProbeKind = "linear"
    ) -> dict[str, str]:
        """A row's `probe_files`, for probes that `probe` has loaded."""
        files = [self._relative(ProbeName(self.step, layer, target, probe)) for layer in layers]
        return {file: self.probe_files[file] for file in files}

    @cached_property
    def probed_games(self) -> tuple[np.ndarray, np.ndarray]:
        """The games that the saved probes were fitted on, and those that they were scored on."""
        self.model.rules.require_single()
        require(self._probe_rows, f"{self.store.folder} has no probes: run train_probe.py")
        return read_probed_games(self.probe_store, self._probe_rows[0]["data"], self._folder)

    def stamp(self, row: Row) -> Row:
        """The row, with a record of all that it was made from. Records that it has are kept.

        A row may be about another of the run's checkpoints, if it has that `step` and `checkpoint`.
        """
        if row.get("step", self.step) is None and "checkpoint" in row:  # a control with no model
            return row
        facts = self._facts_for(row)
        is_complete = row.keys() >= {"data", "seed", "settings"}
        if is_complete and row.get("checkpoint") == facts["checkpoint"]:
            return row

        stamped = self._without_clashes(as_stored(row), facts)
        for key in stamped.keys() & {*facts, "stale"}:
            require(
                stamped[key] == facts.get(key), f"a row's {key!r} is the run's to set: rename it"
            )
        stamped.setdefault("data", self._describe_data())
        stamped.setdefault("seed", self.config.seed)
        stamped.setdefault("settings", self._analysis_settings())
        if self.probe_files:
            stamped.setdefault("probe_files", self.probe_files)
        return stamped | facts

    def describe_rules(self) -> dict[str, Any] | None:
        """The `data` of a result that depends on no games: the rules, if they are not standard."""
        return describe_rules(self.model.rules, Rules.of(self.facts)) or None

    def _facts_for(self, row: Row) -> dict[str, Any]:
        """The facts of the checkpoint that the row names, or else of this one."""
        step = row.get("step", self.step)
        if "checkpoint" in row and step != self.step and step in self.run.steps():
            facts = self.run.describe_model(step)
            if row["checkpoint"] == facts["checkpoint"]:
                return facts
        return self.facts

    def _without_clashes(self, row: Row, facts: dict[str, Any]) -> Row:
        """The row, with `own_` before each key of the store's that it uses for something else."""
        clashes = {key for key in _RECORDS if not isinstance(row.get(key), dict | None)}
        if row.get("checkpoint", facts["checkpoint"]) != facts["checkpoint"]:
            clashes.add("checkpoint")
        for key in sorted(clashes - self._renamed):
            notice(f"A row's {key!r} is the run's to set, so this one is saved as 'own_{key}'")
        self._renamed |= clashes
        return {f"own_{key}" if key in clashes else key: value for key, value in row.items()}

    def _describe_data(self) -> dict[str, Any] | None:
        if self.data:
            return self.data
        rules = self.describe_rules()
        if self._folder:  # the analysis may have read --data_dir by itself
            return describe_folder(self._folder) | (rules or {})
        return rules

    def _analysis_settings(self) -> dict[str, Any]:
        """The settings that this analysis adds to those that all analyses have."""
        shared = vars(AnalysisConfig())
        settings = self.config.to_json()
        return {name: value for name, value in settings.items() if name not in shared}

    @cached_property
    def _probe_rows(self) -> list[Row]:
        """The trained model's saved probes. Probes of other rules' games count as absent, since
        they read other boards."""
        saved = self.probe_store.to_show(PROBES, self.probe_store.read_once(PROBES))
        rows = [row for row in saved if row["weights"] == "trained"]
        if not rows:
            return []
        fitted_under = Rules.of(rows[0]["data"])
        if fitted_under != self.model.rules:
            notice(
                f"The saved probes are of games under {fitted_under}: name those with --data_dir"
            )
            return []
        return rows

    def _path(self, name: ProbeName) -> Path:
        return self.probe_store.folder / name.file

    def _relative(self, name: ProbeName) -> str:
        """The probe's path from the folder of the results that use it."""
        return Path(os.path.relpath(self._path(name), self.store.folder)).as_posix()
