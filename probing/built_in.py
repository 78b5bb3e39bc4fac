"""`BuiltIn`: an analysis that has a folder in `probing/analyses`."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from probing.analysis import Analysis
from probing.result_file import Row

if TYPE_CHECKING:
    from probing.display.parts import Part, Picture
    from probing.display.results import RunResults
    from probing.subject import Subject


class BuiltIn(Analysis):
    """Its methods are the functions of the same names in its folder: `measure` in `measure.py`, and
    the others in `present.py`. Those files load torch and matplotlib, so `--help` imports neither.
    """

    def measure(self, subject: Subject, config: Any) -> list[Row]:
        return self._module("measure").measure(subject, config)

    def present(self, rows: list[Row], run: RunResults) -> Iterable[Part]:
        return self._module("present").present(rows, run)

    def announce(self, rows: list[Row], subject: Subject) -> tuple[str, Iterable[Picture]]:
        """By default, the command prints the report's tables and findings for its new rows."""
        from probing.display.terminal import parts_as_text, results_of

        present = self._module("present")
        if hasattr(present, "announce"):
            return present.announce(rows, subject)
        parts = list(self.present(rows, results_of(subject)))
        return parts_as_text(parts), (picture for part in parts for picture in part.pictures)

    def recap(self, rows: list[Row], step: int) -> str:
        present = self._module("present")
        return present.recap(rows, step) if hasattr(present, "recap") else ""

    def _module(self, name: str) -> ModuleType:
        return import_module(f"probing.analyses.{self.name}.{name}")
