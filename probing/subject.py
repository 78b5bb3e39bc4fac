"""What an analysis is given: one checkpoint, with the games and the probes that it asks for."""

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
    """It notes the checksum of each thing as it hands it out, and `stamp` writes those in a row.

    `model` stands in for the run's own, as it must for a wrapped one. Its weights are checked.
    """

    def __init__(self, config: AnalysisConfig, model: SequenceModel | None = None) -> None:
        self.config, self.run = config, Run.open(config.load_dir)
        self.store = Store(self.run, config.tag, config.data_dir)
        self.step = self.run.resolve_step(config.step)
        if model is not None:
            require(not model.has_hooks, "the model has hooks attached, which no run records")
            own = step_of(model, self.run)
            require(config.step == "last" or own == self.step, f"that model is step {own}")
            self.step = own
        self.facts = self.run.describe_model(self.step)
        self.model = load_model(self.run.path, self.step, config.device) if model is None else model
        if config.data_dir:
            self.follow(DataFolder(config.data_dir).rules)
        self.data: dict[str, Any] | None = None
        """The description of the games that were last handed out."""
        self.probe_files: dict[str, str] = {}

    def follow(self, rules: Rules) -> None:
        """Study it on games under these rules."""
        self.model = self.model if rules == self.model.rules else self.model.under(rules)

    def games(self, count: int, *, unprobed: bool = False) -> HeldOut:
        """Held-out games. If `unprobed`, no saved probe was fitted on any of them."""
        config, used = self.config, None
        try:
            used = self.probed_games[0] if unprobed else None
        except OthelloError:
            notice("The probes' fitting games are not at hand, so some may be among these")
        found = held_out_games(self.run, count, config.seed, config.data_dir, apart_from=used)
        self.data = found.description
        self.follow(found.rules)
        return found

    def probed_layers(self, target: str = "mine_yours", probe: ProbeKind = "linear") -> list[int]:
        """The layers that have a saved probe of these weights."""
        names = [ProbeName(self.step, layer, target, probe) for layer in self.model.layers]
        saved = set(map(ProbeName.of, self._probe_rows))
        return [each.layer for each in names if each in saved and self._path(each).is_file()]

    def probe(self, layer: int, target: str = "mine_yours", probe: ProbeKind = "linear") -> Probe:
        """A saved probe, on the model's device."""
        name = ProbeName(self.step, layer, target, probe)
        require(
            self._probe_rows or not self.store.read(PROBES),
            f"{self.store.folder} has no probes of these weights under {self.model.rules}: fit "
            "them with train_probe.py --stream",
        )
        if self._path(name).is_file():
            self.probe_files.setdefault(name.file, checksum(self._path(name)))
        loaded = load_probe(self.run.path, layer, target, probe, self.step, self.config.tag)
        return loaded.to(self.model.device)

    @cached_property
    def probed_games(self) -> tuple[np.ndarray, np.ndarray]:
        """Those that the saved probes were fitted on, and those that they were scored on."""
        require(self._probe_rows, f"{self.store.folder} has no probes: run train_probe.py")
        data, file = self._probe_rows[0]["data"], self.store.folder / PROBED_GAMES
        games = map_array(file) if file.is_file() else None
        if games is None or checksum(games) != data["sha256"]:  # older studies kept no copy
            folder = DataFolder(self.config.data_dir) if self.config.data_dir else None
            games = draw_again(self.run, data, folder)
            require(checksum(games) == data["sha256"], f"{file} is missing or damaged")
        return np.array(games[: data["n_fitting"]]), np.array(games[data["n_fitting"] :])

    def stamp(self, row: Row) -> Row:
        """The row, with all that it was made from. One with a `checkpoint` has that already."""
        if "checkpoint" in row:
            return row
        row = as_stored(row)
        for key in row.keys() & {*self.facts, "stale"}:
            require(
                row[key] == self.facts.get(key), f"a row's {key!r} is the run's to set: rename it"
            )
        own = self.config.to_json().items()
        settings = {name: value for name, value in own if name not in vars(AnalysisConfig())}
        data = self.data or describe_rules(self.model.rules, self.run.rules) or None
        made_from = {"data": data, "seed": self.config.seed, "settings": settings}
        probes = {"probe_files": self.probe_files} if self.probe_files else {}
        return row | {k: x for k, x in (made_from | probes).items() if k not in row} | self.facts

    @cached_property
    def _probe_rows(self) -> list[Row]:
        """A probe reads the boards of its own rules, so any other is as good as absent."""
        rows = [row for row in self.store.rows(PROBES) if row["weights"] == "trained"]
        if rows and (fitted := Rules.of(rows[0]["data"])) != self.model.rules:
            notice(f"The saved probes are of games under {fitted}: name those with --data_dir")
            return []
        return rows

    def _path(self, name: ProbeName) -> Path:
        return self.store.folder / name.file
