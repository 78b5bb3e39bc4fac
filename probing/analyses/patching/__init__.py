"""Activation patching: which parts of a model carry the difference between two games."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from probing.analyses.patching.config import PatchConfig
from probing.built_in import BuiltIn
from probing.openings import two_openings
from probing.result_file import ResultFile, Row
from probing.scores import Metric, Score, labels_of

if TYPE_CHECKING:
    from probing.display.results import RunResults

PATCHING = ResultFile("patching", key=("moves", "other_moves", "move", "settings.part"))

RESTORED = Metric("restored", "Restored", "+z.2f")


class Patching(BuiltIn):
    name = "patching"
    settings = PatchConfig
    command = "patch"
    layout = PATCHING

    def scores(self, rows: list[Row]) -> Iterator[Score]:
        """`place` is a position or a head, counted from 0."""
        for row in rows:
            labels = labels_of(row, "moves", "other_moves", "move")
            for part, patched in row["parts"].items():
                for layer, restored in zip(patched["layers"], patched["restored"], strict=True):
                    for place, value in enumerate(restored):
                        where = {"part": part, "layer": layer, "place": place}
                        yield Score(row, labels | where, RESTORED, value)

    def missing(self, run: RunResults) -> dict[str, str]:
        if run.has_current(self.file):
            return {}
        moves, other_moves = two_openings(run.rules)
        flags = "--moves", moves, "--other_moves", other_moves
        return {"Patching": run.command("analyze", self.command, *flags)}


ANALYSIS = Patching()
