"""A checkpoint as the report sees it: its saved results, and the commands that add the rest."""

import math
from functools import cached_property
from pathlib import Path
from typing import Any

import safetensors

from models.runs import Run, Step
from othello.data.folder import DataFolder
from othello.engine.rules import Rules
from othello.support.cli import shell_command
from othello.support.errors import OthelloError, require
from probing.store import ResultFile, Row, Store


class RunResults:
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

    def has_current(self, file: ResultFile) -> bool:
        """Whether this checkpoint has a result in the file that is not out of date."""
        return any(not row["stale"] for row in self.rows(file))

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
