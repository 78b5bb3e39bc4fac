"""One checkpoint's results, as each registered analysis presents them."""

from functools import cached_property

from othello.support.errors import notice
from probing.analysis import ANALYSES, Analysis, analyses_of
from probing.display.parts import Part
from probing.display.results import RunResults
from probing.result_file import Row


class RunReport(RunResults):
    """A checkpoint's saved results, arranged into the sections of the report."""

    @cached_property
    def analyses(self) -> list[Analysis]:
        """The registered analyses, and any others that have left results in the run."""
        return analyses_of(self.store)

    @cached_property
    def sections(self) -> list[tuple[Analysis, list[Part]]]:
        """Each analysis that has results, with the parts that present those results."""
        sections = []
        for analysis in self.analyses:
            parts: list[Part] = []
            for results in self.with_earlier(analysis.other_tags(self.store)):
                rows = [self._with_current_log(row) for row in results.rows(analysis.file)]
                if rows:
                    parts += [part.marked() for part in analysis.present(rows, results)]
            if parts and analysis.name not in ANALYSES:
                notice(
                    f"The code of {analysis.name} is not registered here, so it gets only a table"
                )
            if parts:
                sections.append((analysis, parts))
        return sections

    def _with_current_log(self, row: Row) -> Row:
        """The row, with the run's present training log in place of any copy that it saved.

        A run that is trained again in place keeps its weights of step 0. So that step's results
        stay current, but their copy is the log of the earlier training.
        """
        if "history" not in row or "training_games" not in row:
            return row
        log = self.run.metrics()
        if not log:
            return row
        return row | {"history": log, "training_games": self.training_games}

    @property
    def parts(self) -> list[Part]:
        """The parts of all the sections, in order."""
        all_parts = []
        for _, section_parts in self.sections:
            all_parts.extend(section_parts)
        return all_parts

    @property
    def is_standard(self) -> bool:
        """Whether all the games follow the standard rules, so that published values apply."""
        return self.rules.is_standard and all(part.is_standard for part in self.parts)

    def missing(self) -> dict[str, str]:
        """What has not been measured, or is out of date, with the command that adds it."""
        commands: dict[str, str] = {}
        for analysis in ANALYSES.values():
            commands |= analysis.missing(self)
        return commands
