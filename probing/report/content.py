"""Gathers what the page shows, and saves its figures on the way.

The templates read the fields of these classes by name.
"""

import base64
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from probing.display.file_names import FileNames, title_of
from probing.display.headline import Answer, KeyFigure
from probing.display.parts import Part, Picture
from probing.display.picture_files import PictureSaver
from probing.display.plotted import describe_plot
from probing.display.sheets import Column, Sheet
from probing.report import comparison, findings, opening, overview, scaling
from probing.report.groups import Group
from probing.report.run_report import RunReport
from probing.report.settings import settings_sheet
from probing.result_file import Row
from probing.store import REPORT

_MAX_NARROW_INCHES = 6.5
"""A figure that is wider than this takes the page's whole width."""


class Link(NamedTuple):
    """A file that the page holds, so that it can be sent alone. A copy lies beside the page."""

    name: str
    address: str
    """Its content, as a data URL."""

    @classmethod
    def of(cls, name: str, content: bytes) -> "Link":
        kind = "application/pdf" if name.endswith(".pdf") else "text/csv"
        return cls(name, f"data:{kind};base64,{base64.b64encode(content).decode()}")


class Image(NamedTuple):
    title: str
    data: str
    """The PNG file, in base 64."""
    description: str
    """What it shows, for a screen reader."""
    caption: str
    source: str
    """The model and the games that were measured."""
    inches: float
    """The figure's width."""
    links: list[Link]

    @property
    def is_wide(self) -> bool:
        return self.inches > _MAX_NARROW_INCHES


class Table(NamedTuple):
    title: str
    sheet: Sheet
    link: Link

    @property
    def rows(self) -> list[Row]:
        """The rows that the page shows."""
        return [row for row in self.sheet.rows if not row.get("csv_only")]

    @property
    def columns(self) -> list[Column]:
        """The page's columns. One with no title is named by its key, or dropped if it is empty."""
        columns = []
        for column in self.sheet.columns:
            if column.title:
                columns.append(column)
            elif any(column.show(row)[0] for row in self.rows):
                columns.append(column._replace(title=title_of(column.key)))
        return columns

    @property
    def texts(self) -> list[str]:
        """All its words, in reading order."""
        texts = [self.sheet.title, *(column.title for column in self.columns)]
        for row in self.rows:
            for column in self.columns:
                texts.extend(column.show(row))
        return [*texts, self.sheet.note]


class Section(NamedTuple):
    title: str
    findings: Sequence[str] = ()
    images: Sequence[Image] = ()
    tables: Sequence[Table] = ()
    viewers: Sequence[dict[str, Any]] = ()


class RunContent(NamedTuple):
    """Everything that the page shows of one run."""

    name: str
    model: str
    """The model in a few words."""
    answer: Answer
    key_figures: list[KeyFigure]
    picture: Image | None
    caveat: str
    play_command: str
    missing: dict[str, str]
    sections: list[Section]
    report_command: str = ""
    """In a comparison, which has only its findings: the command that writes its own report."""
    report_address: str = ""
    """The relative address of that report, if it is there."""

    @property
    def key_figure_texts(self) -> list[str]:
        """The words of the key figures, in reading order."""
        texts = []
        for figure in self.key_figures:
            texts.extend([figure.name, figure.control_name, figure.detail, figure.warning])
        return texts


class Summary(NamedTuple):
    """The comparison at the top of a page of several runs."""

    verdicts: dict[str, list[str]]
    caveats: list[str]
    answers: Table
    picture: Image | None
    section: Section
    models: Table
    missing: dict[str, list[int]]
    """What some runs lack, with those runs' numbers on the page."""


class PageFiles:
    """The files that one page links to. Pictures are saved at once, and tables by the caller."""

    def __init__(self) -> None:
        self._table_names = FileNames()
        self.sheets: list[Sheet] = []
        """The sheets to write, each under the name that its link has."""
        self.pictures: set[Path] = set()
        """The PNG files that have been saved."""

    def image(self, picture: Picture, saver: PictureSaver) -> Image:
        png, plotted = saver.save(picture)
        self.pictures.add(png)
        files = [png.with_suffix(suffix) for suffix in (".pdf", ".csv")[: 1 + bool(plotted)]]
        return Image(
            title=picture.title or title_of(png.stem),
            data=base64.b64encode(png.read_bytes()).decode(),
            description=describe_plot(plotted),
            caption=picture.caption,
            source=str(picture.figure.get_label()).rstrip("."),
            inches=picture.figure.get_figwidth(),
            links=[Link.of(file.name, file.read_bytes()) for file in files],
        )

    def images(self, pictures: Iterable[Picture], saver: PictureSaver) -> list[Image]:
        """The pictures as images, the wide ones first."""
        images = [self.image(picture, saver) for picture in pictures]
        return sorted(images, key=lambda image: not image.is_wide)

    def table(self, sheet: Sheet, prefix: str = "") -> Table:
        name = self._table_names.claim(prefix + sheet.name)
        self.sheets.append(sheet._replace(name=name))
        link = Link.of(f"{name}.csv", sheet.as_csv())
        return Table(sheet.title or title_of(name.removeprefix(prefix)), sheet, link)


def run_content(run: RunReport, files: PageFiles, folder: Path) -> RunContent:
    """One run's report. Its figures are saved in `folder`."""
    saver = PictureSaver(folder, run.model)
    sections = []
    for analysis, parts in run.sections:
        section = Section(
            title=analysis.title,
            findings=[sentence for part in parts for sentence in part.findings],
            images=files.images((each for part in parts for each in part.pictures), saver),
            tables=[files.table(sheet) for sheet in _sheets(parts, analysis.name)],
            viewers=[part.viewer for part in parts if part.viewer],
        )
        if section.findings or section.images or section.tables or section.viewers:
            sections.append(section)
    tables = [files.table(sheet) for sheet in _settings_sheets(run)]
    about = [findings.describe_run(run), findings.note_on_published_values(run)]
    sections.append(Section("Settings", about, tables=tables))

    lead = opening.lead_picture(run)
    return _content(run, sections, files.image(lead, saver) if lead else None)


def run_in_brief(run: RunReport, files: PageFiles, prefix: str, page: Path) -> RunContent:
    """A run's answer and findings, for the comparison `page`, which must stay small with many runs.

    Its tables are only written beside the page, with `prefix` before their names.
    """
    sections = []
    sheets = _settings_sheets(run)
    for analysis, parts in run.sections:
        sheets += _sheets(parts, analysis.name)
        if sentences := [sentence for part in parts for sentence in part.findings]:
            sections.append(Section(analysis.title, sentences))
    sections.append(Section("Settings", [findings.describe_run(run)]))
    for sheet in sheets:
        files.table(sheet, prefix)

    own_report = run.store.folder / REPORT
    address = ""
    if own_report.is_file():
        with suppress(ValueError):  # on Windows, no relative path leads to another drive
            address = quote(
                Path(os.path.relpath(own_report.resolve(), page.resolve().parent)).as_posix(),
                errors="replace",
            )
    command = run.command("analyze", "report")
    return _content(run, sections, None)._replace(report_command=command, report_address=address)


def _content(run: RunReport, sections: list[Section], picture: Image | None) -> RunContent:
    return RunContent(
        name=run.name,
        model=f"An Othello {findings.model_in_words(run)}, at step {run.step:,}",
        answer=opening.answer(run),
        key_figures=opening.key_figures(run),
        picture=picture,
        caveat=findings.caveat(run),
        play_command=run.command("analyze", "play"),
        missing=run.missing(),
        sections=sections,
    )


def summary(
    groups: list[Group], contents: list[RunContent], files: PageFiles, folder: Path
) -> Summary:
    """The comparison of the runs. Its figures are saved in `folder`."""
    saver = PictureSaver(folder)
    models, *sheets = comparison.comparison_sheets(groups)
    lead = overview.overview_picture(groups)
    pictures = chain(
        scaling.scaling_pictures(groups),
        scaling.loss_pictures(groups),
        comparison.comparison_pictures(groups),
    )
    section = Section(
        title="Side by side",
        findings=comparison.comparison_findings(groups),
        images=files.images(pictures, saver),
        tables=[files.table(sheet) for sheet in sheets],
    )
    missing: dict[str, list[int]] = {}
    for number, content in enumerate(contents, start=1):
        if content.missing:
            missing.setdefault("; ".join(content.missing), []).append(number)
    return Summary(
        verdicts=overview.verdicts(groups),
        caveats=overview.caveats(groups),
        answers=files.table(overview.answers_sheet(groups)),
        picture=files.image(lead, saver) if lead else None,
        section=section,
        models=files.table(models),
        missing=missing,
    )


def _sheets(parts: list[Part], default_name: str) -> list[Sheet]:
    """The parts' sheets that have rows. A sheet with no name takes its analysis's name."""
    sheets = [sheet for part in parts for sheet in part.sheets if sheet.rows]
    return [sheet._replace(name=sheet.name or default_name) for sheet in sheets]


def _settings_sheets(run: RunReport) -> list[Sheet]:
    if run.is_standard:
        return [findings.setup_sheet(run), settings_sheet(run)]
    return [settings_sheet(run)]
