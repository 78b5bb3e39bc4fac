"""Writes `report.html`: one offline file, with its tables as CSV beside it."""

import base64
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from othello.support.storage import require_writable, write_bytes
from probing.analysis import Analysis
from probing.display.parts import Part, Picture, remove_pictures_of_other_weights, save_pictures
from probing.display.sheets import Sheet
from probing.report import comparison
from probing.report.findings import findings, setup_sheet
from probing.report.groups import group_by_seed
from probing.report.run_report import RunReport
from probing.store import FIGURES, REPORT, Row

_MAX_NARROW_INCHES = 6.5
"""A figure that is wider than this takes the page's whole width."""


# templates/report.html reads the fields of these four classes by name.


class _Image(NamedTuple):
    data: str
    """The PNG file, in base 64."""
    caption: str
    is_wide: bool


class _Section(NamedTuple):
    title: str
    images: list[_Image]
    sheets: list[Sheet]


class _RunContent(NamedTuple):
    """Everything that the page shows of one run."""

    name: str
    findings: list[str]
    missing: dict[str, str]
    viewer: dict[str, Any] | None
    sections: list[_Section]


class _Summary(NamedTuple):
    """The comparison at the top of a page of several runs."""

    findings: list[str]
    section: _Section


def tables_folder(output: Path) -> Path:
    """The folder, beside the page `output`, that holds its CSV files."""
    return output.with_name(f"{output.stem}_tables")


def write_report(runs: Sequence[RunReport], output: Path) -> None:
    """Write the page of one run, or of a comparison of several, with its figures and CSV files.

    A run's default page saves its figures in the run's `figures/`. Any other page saves them in a
    folder beside itself.
    """
    require_writable(output.parent)
    figure_folders = _figure_folders(runs, output)
    contents = [_run_content(run, folder) for run, folder in zip(runs, figure_folders, strict=True)]
    tables = tables_folder(output)
    summary = _summary(runs, tables) if len(runs) > 1 else None

    page = _render(contents, summary, tables.name)
    sheets = [sheet for sheet in _all_sheets(contents, summary) if sheet.rows]
    for sheet in sheets:
        sheet.write(tables)
    _remove_old_tables(tables, sheets, runs)
    write_bytes(output, page.encode(errors="replace"))


def _figure_folders(runs: Sequence[RunReport], output: Path) -> list[Path]:
    """The folder in which each run's figures are saved."""
    beside_page = output.with_name(f"{output.stem}_figures")
    if len(runs) != 1:
        return [beside_page / f"run_{number}" for number in range(1, len(runs) + 1)]
    run_folder = runs[0].store.folder
    if output.resolve() == (run_folder / REPORT).resolve():
        return [run_folder / FIGURES]
    return [beside_page]


def _run_content(run: RunReport, figure_folder: Path) -> _RunContent:
    """Save one run's figures, and gather what the page shows of the run."""
    remove_pictures_of_other_weights(run.store, figure_folder)
    sections = [
        _section(analysis, parts, figure_folder, run.model) for analysis, parts in run.sections
    ]
    if run.is_standard:
        sections.append(_Section("How this run differs from the papers", [], [setup_sheet(run)]))
    return _RunContent(
        name=run.name,
        findings=findings(run),
        missing=run.missing(),
        viewer=next((part.viewer for part in run.parts if part.viewer), None),
        sections=[section for section in sections if section.images or section.sheets],
    )


def _section(analysis: Analysis, parts: list[Part], figure_folder: Path, model: Row) -> _Section:
    """One analysis's section. A sheet with no name takes the analysis's name."""
    pictures = (picture for part in parts for picture in part.pictures)
    images = _images(pictures, figure_folder, model)
    sheets = []
    for part in parts:
        for sheet in part.sheets:
            sheets.append(sheet._replace(name=sheet.name or analysis.name))
    return _Section(analysis.title, images, sheets)


def _summary(runs: Sequence[RunReport], figure_folder: Path) -> _Summary:
    groups = group_by_seed(runs)
    sheets = comparison.comparison_sheets(groups)
    images = _images(comparison.comparison_pictures(groups), figure_folder)
    section = _Section("Side by side", images, sheets)
    return _Summary(comparison.comparison_findings(groups), section)


def _images(pictures: Iterable[Picture], folder: Path, model: Row | None = None) -> list[_Image]:
    """Save the pictures, and return them as images to embed in the page, the wide ones first."""
    images = []
    for picture in pictures:
        (file,) = save_pictures([picture], folder, model)
        data = base64.b64encode(file.read_bytes()).decode()
        caption = picture.caption
        source = str(picture.figure.get_label()).rstrip(".")
        if source:
            caption += f" ({source}.)"
        is_wide = picture.figure.get_figwidth() > _MAX_NARROW_INCHES
        images.append(_Image(data, caption, is_wide))
    return sorted(images, key=lambda image: not image.is_wide)


def _render(contents: list[_RunContent], summary: _Summary | None, tables_name: str) -> str:
    """The page's HTML."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    template = environment.get_template("report.html")
    return template.render(reports=contents, summary=summary, tables=tables_name)


def _all_sheets(contents: list[_RunContent], summary: _Summary | None) -> list[Sheet]:
    """Every sheet of the page. In a comparison, each run's sheets are named `run_<number>_...`."""
    sheets: list[Sheet] = []
    if summary is not None:
        sheets.extend(summary.section.sheets)
    for number, content in enumerate(contents, start=1):
        prefix = "" if summary is None else f"run_{number}_"
        for section in content.sections:
            for sheet in section.sheets:
                sheets.append(sheet._replace(name=prefix + sheet.name))
    return sheets


def _remove_old_tables(folder: Path, sheets: list[Sheet], runs: Sequence[RunReport]) -> None:
    """Delete an earlier report's CSV files, which would pass for this report's.

    A file whose name no report would write is the user's, and is left alone.
    """
    analysis_tables = "|".join(analysis.tables for run in runs for analysis in run.analyses)
    report_table = re.compile(
        rf"comparison_(models|\w+_\d+)|(run_\d+_)?({analysis_tables}|differences)"
    )
    current_names = {sheet.name for sheet in sheets}
    for file in folder.glob("*.csv"):
        if file.stem not in current_names and report_table.fullmatch(file.stem):
            file.unlink()
