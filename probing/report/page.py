"""Writes `report.html`: one offline file, with its tables as CSV beside it."""

import base64
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from othello.support.storage import require_writable, write_bytes
from probing.display.parts import Picture, remove_pictures_of_other_weights, save_pictures
from probing.display.sheets import Sheet
from probing.report import comparison
from probing.report.findings import findings, setup_sheet
from probing.report.run_report import RunReport
from probing.store import FIGURES, REPORT, Row


class _Image(NamedTuple):
    data: str
    caption: str
    is_wide: bool


class _Section(NamedTuple):
    title: str
    images: list[_Image]
    sheets: list[Sheet]


def tables_folder(output: Path) -> Path:
    return output.with_name(f"{output.stem}_tables")


def write_report(runs: Sequence[RunReport], output: Path) -> None:
    """A run's own page has its figures in the run's `figures/`. Any other has them beside it."""
    require_writable(output.parent)
    figures = output.with_name(f"{output.stem}_figures")
    if len(runs) == 1:
        is_own = output.resolve() == (runs[0].store.folder / REPORT).resolve()
        reports = [_report(runs[0], runs[0].store.folder / FIGURES if is_own else figures)]
    else:
        reports = [_report(run, figures / f"run_{i}") for i, run in enumerate(runs, start=1)]
    sheets, summary = [], None
    if len(runs) > 1:
        groups = comparison.group_by_seed(runs)
        sheets = comparison.comparison_sheets(groups)
        images = _images(comparison.comparison_pictures(groups), tables_folder(output))
        summary = {
            "findings": comparison.comparison_findings(groups),
            "section": _Section("Side by side", images, list(sheets)),
        }
    for number, report in enumerate(reports, start=1):
        prefix = f"run_{number}_" if summary else ""
        own = (sheet for section in report["sections"] for sheet in section.sheets)
        sheets += [sheet._replace(name=prefix + sheet.name) for sheet in own]

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = templates.get_template("report.html").render(
        reports=reports, summary=summary, tables=tables_folder(output).name
    )
    names = "|".join(analysis.tables for run in runs for analysis in run.analyses)
    _write_tables([sheet for sheet in sheets if sheet.rows], tables_folder(output), names)
    write_bytes(output, page.encode(errors="replace"))


def _report(run: RunReport, figures: Path) -> dict[str, Any]:
    remove_pictures_of_other_weights(run.store, figures)
    sections = [
        _Section(
            analysis.title,
            _images((picture for part in parts for picture in part.pictures), figures, run.model),
            [x._replace(name=x.name or analysis.name) for part in parts for x in part.sheets],
        )
        for analysis, parts in run.sections
    ]
    if run.rules.is_standard and all(part.is_standard for part in run.parts):
        sections.append(_Section("How this run differs from the papers", [], [setup_sheet(run)]))
    return {
        "name": run.name,
        "findings": findings(run),
        "missing": run.missing(),
        "viewer": next((part.viewer for part in run.parts if part.viewer), None),
        "sections": [each for each in sections if each.images or each.sheets],
    }


def _images(pictures: Iterable[Picture], folder: Path, model: Row | None = None) -> list[_Image]:
    images = []
    for picture in pictures:
        (file,) = save_pictures([picture], folder, model)
        data = base64.b64encode(file.read_bytes()).decode()
        source = str(picture.figure.get_label()).rstrip(".")
        caption = picture.caption + f" ({source}.)" * bool(source)
        images.append(_Image(data, caption, picture.figure.get_figwidth() > 6.5))
    return sorted(images, key=lambda image: not image.is_wide)


def _write_tables(sheets: list[Sheet], folder: Path, names: str) -> None:
    for sheet in sheets:
        sheet.write(folder)
    current = {sheet.name for sheet in sheets}
    ours = re.compile(rf"comparison_(models|\w+_\d+)|(run_\d+_)?({names}|differences)")
    for file in folder.glob("*.csv"):  # an earlier report's tables would pass for this one's
        if file.stem not in current and ours.fullmatch(file.stem):
            file.unlink()
