"""The subject of an analysis: one checkpoint, with held-out games and its saved probes."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from models.base import SequenceModel
from models.checkpoint import load_model, step_of
from models.runs import Run
from othello.data.folder import DataFolder
from othello.engine.rules import Rules
from othello.support.errors import OthelloError, notice, require
from othello.support.storage import checksum
from probing.config import AnalysisConfig, ProbeKind
from probing.dump import map_array
from probing.games import HeldOut, describe_rules, draw_again, held_out_games
from probing.names import PROBED_GAMES, ProbeName
from probing.probe_files import load_probe
from probing.probe_results import PROBES
from probing.probes import Probe
from probing.store import Row, Store, as_stored


class Subject:
    """The checkpoint that `config` names. An analysis asks it for games and probes.

    It keeps the checksum of whatever it hands out, and `stamp` adds those checksums to a row. So a
    user's analysis is known to be out of date with no code of its own.

    `model` is used in place of the run's stored model, which a wrapped run needs. Its weights must
    be those of one of the run's checkpoints.
    """

    def __init__(self, config: AnalysisConfig, model: SequenceModel | None = None) -> None:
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
        self.model = model
        if config.data_dir:
            self.follow(DataFolder(config.data_dir).rules)
        self.data: dict[str, Any] | None = None
        """The description of the games that `games` returned last."""
        self.probe_files: dict[str, str] = {}
        """The checksum of each file that `probe` has loaded."""

    def follow(self, rules: Rules) -> None:
        """From now on, evaluate the model on games of these rules."""
        if rules != self.model.rules:
            self.model = self.model.under(rules)

    def games(self, count: int, *, unprobed: bool = False) -> HeldOut:
        """Held-out games. If `unprobed`, no saved probe was fitted on any of them."""
        fitted_on = None
        if unprobed:
            try:
                fitted_on, _ = self.probed_games
            except OthelloError:
                notice("The probes' fitting games are not at hand, so some may be among these")
        held_out = held_out_games(
            self.run, count, self.config.seed, self.config.data_dir, apart_from=fitted_on
        )
        self.data = held_out.description
        self.follow(held_out.rules)
        return held_out

    def probed_layers(self, target: str = "mine_yours", probe: ProbeKind = "linear") -> list[int]:
        """The layers that have a saved probe of this checkpoint."""
        saved = {ProbeName.of(row) for row in self._probe_rows}
        names = [ProbeName(self.step, layer, target, probe) for layer in self.model.layers]
        return [name.layer for name in names if name in saved and self._path(name).is_file()]

    def probe(self, layer: int, target: str = "mine_yours", probe: ProbeKind = "linear") -> Probe:
        """A saved probe, on the model's device."""
        require(
            self._probe_rows or not self.store.read_once(PROBES),
            f"{self.store.folder} has no probes of these weights under {self.model.rules}: fit "
            "them with train_probe.py --stream",
        )
        name = ProbeName(self.step, layer, target, probe)
        if self._path(name).is_file():
            self.probe_files.setdefault(name.file, checksum(self._path(name)))
        loaded = load_probe(self.run.path, layer, target, probe, self.step, self.config.tag)
        return loaded.to(self.model.device)

    def probe_checksums(
        self, layers: Iterable[int], target: str = "mine_yours", probe: ProbeKind = "linear"
    ) -> dict[str, str]:
        """A row's `probe_files`, for probes that `probe` has loaded."""
        files = [ProbeName(self.step, layer, target, probe).file for layer in layers]
        return {file: self.probe_files[file] for file in files}

    @cached_property
    def probed_games(self) -> tuple[np.ndarray, np.ndarray]:
        """The games that the saved probes were fitted on, and those that they were scored on."""
        require(self._probe_rows, f"{self.store.folder} has no probes: run train_probe.py")
        data = self._probe_rows[0]["data"]
        file = self.store.folder / PROBED_GAMES
        games = map_array(file) if file.is_file() else None
        if games is None or checksum(games) != data["sha256"]:  # the first release kept no copy
            folder = DataFolder(self.config.data_dir) if self.config.data_dir else None
            games = draw_again(self.run, data, folder)
            require(checksum(games) == data["sha256"], f"{file} is missing or damaged")
        n_fitting = data["n_fitting"]
        return np.array(games[:n_fitting]), np.array(games[n_fitting:])

    def stamp(self, row: Row) -> Row:
        """The row, with a record of all that it was made from. Keys that it has are kept, and a row
        with a `checkpoint` is taken to be complete."""
        if "checkpoint" in row:
            return row
        stamped = as_stored(row)
        for key in stamped.keys() & {*self.facts, "stale"}:
            require(
                stamped[key] == self.facts.get(key),
                f"a row's {key!r} is the run's to set: rename it",
            )
        stamped.setdefault("data", self._describe_data())
        stamped.setdefault("seed", self.config.seed)
        stamped.setdefault("settings", self._analysis_settings())
        if self.probe_files:
            stamped.setdefault("probe_files", self.probe_files)
        return stamped | self.facts

    def _describe_data(self) -> dict[str, Any] | None:
        """An analysis that took no games records only the rules, if they are not standard."""
        if self.data:
            return self.data
        return describe_rules(self.model.rules, Rules.of(self.facts)) or None

    def _analysis_settings(self) -> dict[str, Any]:
        """The settings that this analysis adds to those that all analyses have."""
        shared = vars(AnalysisConfig())
        settings = self.config.to_json()
        return {name: value for name, value in settings.items() if name not in shared}

    @cached_property
    def _probe_rows(self) -> list[Row]:
        """The trained model's saved probes. Probes of other rules' games count as absent, since
        they read other boards."""
        saved = self.store.to_show(PROBES, self.store.read_once(PROBES))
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
        return self.store.folder / name.file
