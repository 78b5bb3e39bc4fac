"""What an analysis is, and the one way in which any is run."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from othello.errors import OthelloError, require
from othello.held_out import AnalysisConfig
from othello.storage import require_writable
from probing.store import FIGURES, ResultFile, Row, Store

if TYPE_CHECKING:
    from models.base import SequenceModel
    from probing.report.parts import Part, Picture
    from probing.report.studied import Studied
    from probing.subject import Subject


class NothingToMeasure(OthelloError):
    """The run allows no such analysis. `reproduce.py` says why, and goes on."""


def _as_a_table(rows: list[Row], run: Studied) -> Iterator[Part]:
    from probing.report.parts import Part
    from probing.report.sheets import Sheet

    yield Part(rows, sheets=[Sheet.of(rows)])


def _as_text(rows: list[Row], subject: Subject) -> tuple[str, Iterable[Picture]]:
    from probing.report.sheets import Sheet

    return Sheet.of(rows).as_text(), ()


@dataclass(frozen=True)
class Analysis:
    """Once it is in `probing.analyses.ANALYSES`, it has a command in `analyze.py`, a file in
    `results/`, a section of the report and, if it has a `stage`, a place in `reproduce.py`."""

    name: str
    settings: type[AnalysisConfig]
    """Its fields are the command's flags, and its docstring the command's help."""
    measure: Callable[[Subject, Any], list[Row]]
    """From the checkpoint and the settings to rows. It writes no file."""
    present: Callable[[list[Row], Studied], Iterable[Part]] = _as_a_table
    """From one checkpoint's saved rows to what the report shows. It runs no model."""
    announce: Callable[[list[Row], Subject], tuple[str, Iterable[Picture]]] = _as_text
    """From new rows to what the command prints, and the figures that it saves."""
    stage: Callable[[Any], dict[str, Any]] | None = None
    """From `reproduce.py`'s settings to its own."""
    recap: Callable[[list[Row], int], str] | None = None
    """From all its saved rows and a step to what `reproduce.py` prints when it skips the stage."""
    missing: Callable[[Studied], dict[str, str]] | None = None
    """What is still to be measured, with the commands. By default, any current row is enough."""
    tabulate: Callable[[list[Row]], list[Row]] = list
    """From all its saved rows to those that `load_results` gives."""
    title: str = ""
    command: str = ""
    layout: ResultFile | None = None
    save: Callable[[Store, list[Row]], None] | None = None
    tables: str = ""
    """A pattern for its tables' names, so that a new report can remove an earlier one's."""

    def __post_init__(self) -> None:
        require(
            re.fullmatch(r"[a-z][a-z0-9_]*", self.name) and self.name not in ("report", "examples"),
            f"an analysis cannot be named {self.name!r}: use a new name of a to z, 0 to 9 and _",
        )
        defaults = {"title": self.name.replace("_", " ").capitalize(), "command": self.name}
        for name, value in (defaults | {"tables": self.name}).items():
            object.__setattr__(self, name, getattr(self, name) or value)

    @property
    def file(self) -> ResultFile:
        return self.layout or ResultFile(self.name)

    def run(self, config: AnalysisConfig, model: SequenceModel | None = None) -> list[Row]:
        """Measure, save, print and draw. Returns the new rows."""
        from models.base import in_eval_mode
        from models.device import keep_freed_memory
        from probing.report.parts import save_pictures
        from probing.subject import Subject

        keep_freed_memory()
        subject = Subject(config, model)
        store = subject.store
        require_writable(store.folder)
        store.read(self.file)  # one that could not be added to is refused before the work
        with in_eval_mode(subject.model):
            rows = list(map(subject.stamp, list(self.measure(subject, config))))
        require(rows, f"the analysis {self.name} gave no rows")
        if self.save:
            self.save(store, rows)
        else:
            store.save(self.file, rows)
        text, pictures = self.announce(rows, subject)
        drawn = save_pictures(pictures, store.folder / FIGURES, subject.facts)
        written = [store.folder / self.file.path, *drawn]
        print(f"{text}\nWrote {' and '.join(map(str, written[:2]))}")
        return rows
