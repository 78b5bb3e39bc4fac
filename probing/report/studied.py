"""A checkpoint as the report sees it: its saved results, and the commands that add the rest."""

import math
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import safetensors

from othello.cli import shell_command
from othello.data.folder import DataFolder
from othello.engine.rules import Rules
from othello.errors import OthelloError, require
from othello.held_out import AnalysisConfig
from othello.runs import Run, Step
from probing.analyses import ANALYSES
from probing.analysis import Analysis
from probing.report.parts import Part
from probing.store import RESULTS, ResultFile, Row, Store


class Studied:
    """With `data_dir`, only what was measured on that folder's games."""

    def __init__(
        self, run: Run, step: Step = "last", tag: str | None = None, data_dir: Path | None = None
    ) -> None:
        self.run, self.store, self.data_dir = run, Store(run, tag, data_dir), data_dir
        require(self.store.folder.is_dir(), f"{run.path} has no analysis with the tag {tag!r}")
        self.step, self.record = run.resolve_step(step), run.record()
        self.model = run.describe_model(self.step)
        self.training_games = run.training_games()
        data = None if data_dir is None else DataFolder(data_dir)
        self._fingerprint = data.fingerprint if data else None
        self.rules: Rules = (data or run).rules
        self._rows: dict[str, list[Row]] = {}

    def all_rows(self, file: ResultFile) -> list[Row]:
        """Those of every step."""
        if file.name not in self._rows:
            self._rows[file.name] = [
                row
                for row in self.store.rows(file)
                if self._fingerprint in (None, (row.get("data") or {}).get("fingerprint"))
            ]
        return self._rows[file.name]

    def rows(self, file: ResultFile) -> list[Row]:
        return [row for row in self.all_rows(file) if row["step"] == self.step]

    @cached_property
    def analyses(self) -> list[Analysis]:
        """The registered ones, and as plain tables any that another process saved."""
        found = dict(ANALYSES)
        for path in sorted((self.store.folder / RESULTS).glob("*.json")):
            with suppress(OthelloError):  # it may be a file of the user's own
                if path.stem not in found:
                    other = Analysis(path.stem, AnalysisConfig, measure=lambda *_: [])
                    if all("checkpoint" in row for row in self.store.read(other.file)):
                        found[other.name] = other
        return list(found.values())

    @cached_property
    def sections(self) -> list[tuple[Analysis, list[Part]]]:
        return [
            (analysis, [part.marked() for part in analysis.present(rows, self)])
            for analysis in self.analyses
            if (rows := self.rows(analysis.file))
        ]

    @property
    def parts(self) -> list[Part]:
        return [part for _, parts in self.sections for part in parts]

    def missing(self) -> dict[str, str]:
        """What has not been measured, or is out of date, with the command that adds it."""
        found: dict[str, str] = {}
        for each in ANALYSES.values():
            found |= each.missing(self) if each.missing else self.unless_current(each, each.title)
        return found

    def unless_current(self, analysis: Analysis, what: str, flags: str = "") -> dict[str, str]:
        if any(not row["stale"] for row in self.rows(analysis.file)):
            return {}
        return {what: self.command("analyze", analysis.command, *flags.split())}

    def command(self, script: str, *words: str) -> str:
        """For a shell or, since no file holds a wrapped model, for Python."""
        flags = {"load_dir": self.run.path, "step": self.step, "tag": self.store.tag}
        if "--data_dir" not in words:
            flags["data_dir"] = self.data_dir
        given = [*words, *(f"--{name}={x}" for name, x in flags.items() if x is not None)]
        if self.run.is_wrapped:
            return f"{script}.main({given}, model=model)"
        return f"python {script}.py {shell_command(given)}"

    def ours(self, result: Row, **more: Any) -> Row:
        """How a table's row begins: with its run, its checkpoint and its training targets."""
        is_told_more = result.get("trained_on") == "legal_moves"
        own, scored = self.run.rules, Rules.of(result.get("data"))
        rules = {"rules": own.name, "board_size": own.board_size}
        rules |= {"data_rules": scored.name, "data_board_size": scored.board_size}
        return {
            "source": "This run" + " (legal_moves)" * is_told_more,
            "published": False,
            "run": self.name,
            "step": result["step"],
            "trained_on": self.model["trained_on"],
            **({} if own.is_standard and scored.is_standard else rules),
        } | more

    @property
    def name(self) -> str:
        return self.run.path.resolve().name + (f" ({self.store.tag})" if self.store.tag else "")

    @cached_property
    def n_parameters(self) -> int:
        if "n_parameters" in self.record["model"]:
            return self.record["model"]["n_parameters"]
        try:
            with safetensors.safe_open(self.run.weights(self.step), "numpy") as file:
                names = file.keys()
                return sum(math.prod(file.get_slice(name).get_shape()) for name in names)
        except safetensors.SafetensorError as error:
            raise OthelloError(f"{self.run.weights(self.step)} is damaged: {error}") from None

    @property
    def games_seen(self) -> int | None:
        """In training, repeats included. It is not known for an imported model."""
        batch_size = self.record["settings"].get("batch_size")
        return batch_size and self.step * batch_size

    @property
    def is_deep(self) -> bool:
        """It has layers to compare with one another."""
        return self.record["model"]["n_layers"] > 1
