"""`RunResults`: one checkpoint's saved results, and the commands that would add more."""

import math
import sys
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import safetensors

from models.architectures import ARCHITECTURES
from models.runs import Run, Step
from othello.data.folder import DataFolder
from othello.engine.rules import Rules
from othello.support.cli import shell_command
from othello.support.errors import OthelloError, require
from probing.result_file import PROBE_RESULTS, ResultFile, Row
from probing.store import Store

COSTS = "games_seen", "training_flops", "training_seconds"


class RunResults:
    """The saved results of a run at one checkpoint, and facts about the run. It loads no model.

    With `data_dir`, it holds only the results that were measured on that folder's games, and those
    that need no games.
    """

    def __init__(
        self, run: Run, step: Step = "last", tag: str | None = None, data_dir: Path | None = None
    ) -> None:
        self.run = run
        self.store = Store(run, tag, data_dir)
        self.data_dir = data_dir
        require(self.store.folder.is_dir(), f"{run.path} has no analysis with the tag {tag!r}")
        self.step = run.resolve_step(step)
        self.record = run.record()
        self.model = run.describe_model(self.step)
        self.training_games = run.training_games()
        data = None if data_dir is None else DataFolder(data_dir)
        self._fingerprint = None if data is None else data.fingerprint
        self.rules: Rules = run.rules if data is None else data.rules
        self._probe_store = self.store.of_probes(data)
        self._rows_by_file: dict[str, list[Row]] = {}
        self._costs: dict[int, Row] = {}
        self.is_earlier = False
        """Whether these results are shown beside the run's main ones: see `with_earlier`."""

    def with_earlier(self, tags: Iterable[str]) -> list["RunResults"]:
        """These results, and then the same checkpoint's under each of the tags."""
        tags = [tag for tag in tags if tag != self._probe_store.tag]
        earlier = [RunResults(self.run, self.step, tag, self.data_dir) for tag in tags]
        for results in earlier:
            results.is_earlier = True
        return [self, *earlier]

    def all_rows(self, file: ResultFile) -> list[Row]:
        """The file's results for every step of the run. The file is read only once."""
        if file.name not in self._rows_by_file:
            store = self._probe_store if file.name in PROBE_RESULTS else self.store
            rows = store.rows(file)
            if self._fingerprint is not None:
                rows = [row for row in rows if self._fits_data_dir(row)]
            self._rows_by_file[file.name] = rows
        return self._rows_by_file[file.name]

    def _fits_data_dir(self, row: Row) -> bool:
        data = row.get("data") or {}
        if data.get("fingerprint") or data.get("sha256"):
            return data.get("fingerprint") == self._fingerprint
        return Rules.of(data) == self.rules

    def rows(self, file: ResultFile) -> list[Row]:
        """The file's results for this checkpoint."""
        return [row for row in self.all_rows(file) if self.step in (row[key] for key in file.steps)]

    def has_current(self, file: ResultFile) -> bool:
        """Whether this checkpoint has a result in the file that is not out of date."""
        return any(not row["stale"] for row in self.rows(file))

    def command(self, script: str, *words: str) -> str:
        """The shell command that runs `script` on this checkpoint, with `words` as arguments.

        For a wrapped model, which cannot be loaded from a file, it is a line of Python instead.
        """
        flags = {"load_dir": self.run.path, "step": self.step, "tag": self.store.tag}
        if "--data_dir" not in words:
            flags["data_dir"] = self.data_dir
        arguments = list(words)
        for name, value in flags.items():
            if value is not None:
                arguments.append(f"--{name}={value}")
        if self.run.is_wrapped:
            return f"{script}.main({arguments}, model=model)"
        return f"{_program(script)} {shell_command(arguments)}"

    def ours(self, result: Row, **more: Any) -> Row:
        """The first columns of a table row about one of this run's results, followed by `more`.

        They name the run, the step, the training targets and, unless they are standard, the rules.
        `sheets.theirs` is the counterpart for published values.
        """
        source = "This run"
        if result.get("trained_on") == "legal_moves":
            source += " (legal_moves)"
        row: Row = {
            "source": source,
            "published": False,
            "run": self.name,
            "step": result["step"],
            "trained_on": self.model["trained_on"],
        }
        training_rules = self.run.rules
        data_rules = Rules.of(result.get("data"))
        if not (training_rules.is_standard and data_rules.is_standard):
            row["rules"] = training_rules.name
            row["board_size"] = training_rules.board_size
            row["data_rules"] = data_rules.name
            row["data_board_size"] = data_rules.board_size
        return row | more

    @property
    def name(self) -> str:
        """The name of the run's folder, followed by the tag if there is one."""
        folder_name = self.run.path.resolve().name
        if self.store.tag:
            return f"{folder_name} ({self.store.tag})"
        return folder_name

    @cached_property
    def n_parameters(self) -> int:
        """The model's size: from the run's record, or else counted in the checkpoint's header."""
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
        return self.cost(self.step)["games_seen"]

    def cost(self, step: int | None) -> Row:
        """The `COSTS` of training to a step. Each is None where it is unknown, as after an import.

        Games count with their repeats.
        """
        batch_size = self.record["settings"].get("batch_size")
        if batch_size is None or step is None:
            return dict.fromkeys(COSTS)
        if step not in self._costs:
            games = step * batch_size
            flops = self._flops_per_game and float(games * self._flops_per_game)
            self._costs[step] = dict(
                zip(COSTS, (games, flops, self.run.training_seconds(step)), strict=True)
            )
        return self._costs[step]

    @cached_property
    def _flops_per_game(self) -> int | None:
        """None for a user's architecture whose code is not here."""
        if self.model["architecture"] not in ARCHITECTURES:
            return None
        from models.checkpoint import model_config  # these load torch
        from models.cost import flops_per_game
        from models.lm import LanguageModel

        return flops_per_game(LanguageModel(model_config(self.run)))

    @property
    def is_deep(self) -> bool:
        """Whether the model has more than one layer, so that its layers can be compared."""
        return self.record["model"]["n_layers"] > 1


def _program(script: str) -> str:
    """The words that start a script: its file in a clone, or its command if it is installed."""
    is_in_site_packages = Path(__file__).parents[2].name.endswith("-packages")
    was_started_as_command = Path(sys.argv[0]).name.startswith("othello-")
    if is_in_site_packages or was_started_as_command:
        return f"othello-{script.replace('_', '-')}"
    return f"python {script}.py"
