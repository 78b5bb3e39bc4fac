"""The base class of analyses, and their registry.

Importing this loads neither torch nor matplotlib, so that `--help` is quick. That is why methods,
here and in the subclasses, import what they need when they are called.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, get_args

from models.runs import Run
from othello.engine.rules import Rules
from othello.support.errors import OthelloError, require
from othello.support.storage import require_writable
from probing.config import AnalysisConfig
from probing.result_file import RESULTS, ResultFile, Row
from probing.scores import Metric, Score, float_metrics, scores_in
from probing.store import FIGURES, Store

if TYPE_CHECKING:
    from models.base import SequenceModel
    from probing.display.parts import Part, Picture
    from probing.display.results import RunResults
    from probing.subject import Subject

_RESERVED_NAMES = ("report", "examples")
RuleSets = Literal["one", "mixture", "any"]


class NothingToMeasure(OthelloError):
    """This analysis does not apply to the run. `reproduce.py` says why, and goes on."""


class Analysis:
    """A measurement of one checkpoint. Subclass it, set `name` and `settings`, and override
    `measure`. The other methods have defaults.

    Once registered, it has a command in `analyze.py`, a file in `results/` and a section of the
    report. The constructor takes the name, the settings and those methods as arguments, so a short
    analysis needs no subclass: `Analysis("norms", NormsConfig, measure)`.
    """

    name: str = ""
    settings: type[AnalysisConfig] = AnalysisConfig
    """Its fields are the command's flags, and its docstring is the command's help."""
    title: str = ""
    """The heading of its section in the report. By default, the name."""
    command: str = ""
    """Its subcommand of `analyze.py`. By default, the name."""
    layout: ResultFile | None = None
    """The format of its results file. By default new rows replace all those that have their step,
    games, seed and settings."""
    tables: str = ""
    """A regular expression for its CSV files' names, so that a new report can remove old ones."""
    metrics: tuple[Metric, ...] = ()
    """The keys of its rows that are scores. By default, those that hold floats."""
    version: int = 0
    """Of its method. Raise it after a correction, and the saved results are then out of date."""
    rule_sets: RuleSets = "one"
    """The games that it takes: of "one" rule set, of a "mixture", or "any". On other games its
    command is refused, `reproduce.py` leaves it out, and the report does not ask for it."""

    def __init__(
        self,
        name: str = "",
        settings: type[AnalysisConfig] | None = None,
        measure: Callable[[Subject, Any], list[Row]] | None = None,
        present: Callable[[list[Row], Any], Iterable[Part]] | None = None,
        announce: Callable[[list[Row], Subject], tuple[str, Iterable[Picture]]] | None = None,
        stage: Callable[[Any], dict[str, Any]] | None = None,
        recap: Callable[[list[Row], int], str] | None = None,
        missing: Callable[[Any], dict[str, str]] | None = None,
        tabulate: Callable[[list[Row]], list[Row]] | None = None,
        scores: Callable[[list[Row]], Iterable[Score]] | None = None,
    ) -> None:
        self.name = name or self.name
        require(
            re.fullmatch(r"[a-z][a-z0-9_]*", self.name) and self.name not in _RESERVED_NAMES,
            f"an analysis cannot be named {self.name!r}: use a new name of a to z, 0 to 9 and _",
        )
        self.settings = settings or self.settings
        self.title = self.title or self.name.replace("_", " ").capitalize()
        self.command = self.command or self.name
        self.tables = self.tables or rf"{self.name}(_\d+)?"
        require(
            self.rule_sets in get_args(RuleSets),
            f"rule_sets must be {' or '.join(get_args(RuleSets))}, not {self.rule_sets!r}",
        )
        methods: dict[str, Callable[..., Any] | None] = {
            "measure": measure,
            "present": present,
            "announce": announce,
            "stage": stage,
            "recap": recap,
            "missing": partial(self._missing_if_it_applies, missing or self.missing),
            "tabulate": tabulate,
            "scores": scores,
        }
        has_own_present = present is not None or type(self).present is not Analysis.present
        if has_own_present and self.layout is None:
            methods["present"] = partial(self._present_one_by_one, present or self.present)
        for method, function in methods.items():
            if function is not None:
                setattr(self, method, function)

    def applies_to(self, rules: Rules) -> bool:
        """Whether it can measure games of these rules: see `rule_sets`."""
        return self.rule_sets in ("any", "mixture" if rules.is_mixture else "one")

    def require_rules(self, rules: Rules) -> None:
        """Refuse games that it cannot measure, with the reason."""
        if self.applies_to(rules):
            return
        rules.require_single()
        raise NothingToMeasure(
            f"analyze.py {self.command} needs games of a mixture of rule sets, and these follow "
            f"{rules}. Train on a mixture with reproduce.py --mix_with no_middle_flip, or name a "
            "folder from prepare_data.py --mix_with with --data_dir."
        )

    def measure(self, subject: Subject, config: Any) -> list[Row]:
        """Compute the results, as rows of numbers and text. It must write no file."""
        raise OthelloError(f"the analysis {self.name} has no measure(subject, config): write one")

    def present(self, rows: list[Row], run: RunResults) -> Iterable[Part]:
        """What the report shows of one checkpoint's saved rows. It must run no model.

        Unless the analysis has a `layout`, an override gets the rows of one command at a time.
        """
        from probing.display.measurements import one_table

        return list(one_table(self.file, rows, self.metrics))

    def _present_one_by_one(
        self, present: Callable[[list[Row], Any], Iterable[Part]], rows: list[Row], run: RunResults
    ) -> Iterable[Part]:
        """So that a user's `present` never mixes the results of different games or settings."""
        from probing.display.measurements import one_by_one

        return list(one_by_one(self.file, rows, lambda measured: present(measured, run)))

    def announce(self, rows: list[Row], subject: Subject) -> tuple[str, Iterable[Picture]]:
        """The text that the command prints for its new rows, and the figures that it saves."""
        from probing.display.sheets import Sheet

        return Sheet.of(rows, metrics=self.metrics).as_text(), ()

    def missing(self, run: RunResults) -> dict[str, str]:
        """What the report lists as still to be measured, each with the command that does it."""
        if run.has_current(self.file):
            return {}
        return {self.title: run.command("analyze", self.command)}

    def _missing_if_it_applies(
        self, missing: Callable[[Any], dict[str, str]], run: RunResults
    ) -> dict[str, str]:
        """So that the report never suggests a command that would be refused."""
        if not self.applies_to(run.rules):
            return {}
        return missing(run)

    def stage(self, config: Any) -> dict[str, Any] | None:
        """Its own settings, given those of `reproduce.py`. With None, that script leaves it out."""
        return None

    def recap(self, rows: list[Row], step: int) -> str:
        """What `reproduce.py` prints when it finds the results there already, and skips them."""
        return ""

    def other_tags(self, store: Store) -> list[str]:
        """The tags under which it keeps more results that belong beside the store's own."""
        return []

    def tabulate(self, rows: list[Row]) -> list[Row]:
        """The rows that `load_results` gives, from all the saved ones."""
        return rows

    def scores(self, rows: list[Row]) -> Iterable[Score]:
        """The saved rows as `load_scores` gives them. By default, a row's other numbers and text
        are the labels of its `metrics`."""
        from probing.display.sheets import numbers_and_text

        plain_rows = [numbers_and_text(row) for row in rows]
        metrics = self.metrics or float_metrics(plain_rows)
        not_labels = {"step", *(metric.key for metric in metrics)}
        for row, plain in zip(rows, plain_rows, strict=True):
            labels = {key: value for key, value in plain.items() if key not in not_labels}
            yield from scores_in(row, metrics, **labels)

    @property
    def file(self) -> ResultFile:
        file = self.layout or ResultFile(self.name)
        return file._replace(version=self.version) if self.version else file

    def run(self, config: AnalysisConfig, model: SequenceModel | None = None) -> list[Row]:
        """Read the old results, measure, save and print. Returns the new rows."""
        from models.base import in_eval_mode

        subject = self.open(config, model)
        with in_eval_mode(subject.model):
            measured = list(self.measure(subject, config))
        require(measured, f"the analysis {self.name} gave no rows")
        rows = [self.file.with_version(subject.stamp(row)) for row in measured]
        subject.store.save(self.file, rows)
        text, pictures = self.announce(rows, subject)
        self.print_result(subject, text, pictures)
        return rows

    def open(self, config: AnalysisConfig, model: SequenceModel | None) -> Subject:
        """Load the checkpoint and the old results. Games of the wrong rules, a folder that cannot
        be written to, or a damaged results file, is refused here, before the work."""
        from models.device import keep_freed_memory
        from probing.subject import Subject

        keep_freed_memory()
        config = replace(config, load_dir=Run.open(config.load_dir).path)  # the newest, by default
        subject = Subject(config, model, self.rules_of(config))
        self.require_rules(subject.model.rules)
        require_writable(subject.store.folder)
        subject.store.read_once(self.file)
        return subject

    def rules_of(self, config: Any) -> Rules | None:
        """The rules of its games, if those are neither the run's own nor `--data_dir`'s."""
        return None

    def print_result(self, subject: Subject, text: str, pictures: Iterable[Picture]) -> None:
        """Save the figures, then print the text and say where the files are."""
        from probing.display.parts import save_pictures

        folder = subject.store.folder
        figures = save_pictures(pictures, folder / FIGURES, subject.facts)
        print(text)
        if figures:
            print(f"Wrote {folder / self.file.path} and {figures[0]}")
        else:
            print(f"Wrote {folder / self.file.path}")


ANALYSES: dict[str, Analysis] = {}
"""By name, in the order in which they are run and reported. `probing.analyses` adds our own."""


def register(analysis: Analysis) -> Analysis:
    """Add an analysis. It replaces any of the same name."""
    require(
        isinstance(analysis, Analysis),
        "register takes an instance of Analysis: for a subclass, write register(MyAnalysis())",
    )
    for other in ANALYSES.values():
        require(
            other.name == analysis.name or other.settings is not analysis.settings,
            f"{other.name} has the settings {other.settings.__name__}: give each its own class",
        )
    ANALYSES[analysis.name] = analysis
    return analysis


def analyses_of(store: Store) -> list[Analysis]:
    """The registered analyses, and a default one for each results file that another program's own
    analysis left in the store."""
    analyses = list(ANALYSES.values())
    for path in sorted((store.folder / RESULTS).glob("*.json")):
        if path.stem in ANALYSES:
            continue
        try:
            unregistered = Analysis(path.stem)
            rows = store.read(unregistered.file)
        except OthelloError:  # not a results file, but some other file of the user's
            continue
        if all("checkpoint" in row for row in rows):
            analyses.append(unregistered)
    return analyses
