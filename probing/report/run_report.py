"""One checkpoint's results, as each registered analysis presents them."""

from functools import cached_property

from probing.analysis import ANALYSES, Analysis, analyses_of
from probing.display.parts import Part
from probing.display.results import RunResults


class RunReport(RunResults):
    """What the report says of one checkpoint."""

    @cached_property
    def analyses(self) -> list[Analysis]:
        return analyses_of(self.store)

    @cached_property
    def sections(self) -> list[tuple[Analysis, list[Part]]]:
        """Each analysis that has results, with what it shows of them."""
        sections = []
        for analysis in self.analyses:
            rows = self.rows(analysis.file)
            if rows:
                parts = [part.marked() for part in analysis.present(rows, self)]
                sections.append((analysis, parts))
        return sections

    @property
    def parts(self) -> list[Part]:
        return [part for _, parts in self.sections for part in parts]

    def missing(self) -> dict[str, str]:
        """What has not been measured, or is out of date, with the command that adds it."""
        commands: dict[str, str] = {}
        for analysis in ANALYSES.values():
            commands |= analysis.missing(self)
        return commands

    def unless_current(self, analysis: Analysis, what: str, flags: str = "") -> dict[str, str]:
        """For an analysis's `missing`: `what` and its command, unless it has a current result."""
        if self.has_current(analysis.file):
            return {}
        return {what: self.command("analyze", analysis.command, *flags.split())}
