"""Writes `report.html`: one offline file, with its tables as CSV beside it."""

import base64
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from othello.storage import write_bytes
from probing.report import comparison, gallery, run_sheets
from probing.report.analyses import Analyses
from probing.report.findings import findings
from probing.report.gallery import Picture
from probing.report.sheets import Sheet
from probing.results import FIGURES

_OUR_TABLES = re.compile(
    r"comparison_(models|(prediction|probes|interventions)_\d+)|(run_\d+_)?"
    r"(prediction|logit_lens|legality_by_move|first_illegal_move|best_probes"
    r"|probes(_by_(layer|move|square|phase))?|probe_transfer|interventions_\d+(_by_layer)?|differences)"
)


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


def write_report(runs: Sequence[Analyses], output: Path) -> None:
    """Each run's figures are also saved in its own `figures/`."""
    reports = [_report(run) for run in runs]
    sheets, summary = [], None
    if len(runs) > 1:
        groups = comparison.group_by_seed(runs)
        sheets = list(comparison.comparison_sheets(groups))
        images = _images(comparison.comparison_pictures(sheets), tables_folder(output))
        summary = {
            "findings": comparison.comparison_findings(groups, sheets),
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
    _write_tables([sheet for sheet in sheets if sheet.rows], tables_folder(output))
    write_bytes(output, page.encode(errors="replace"))


def _report(run: Analyses) -> dict[str, Any]:
    def section(title: str, pictures: Iterable[Picture], sheets: Iterable[Sheet]) -> _Section:
        return _Section(title, _images(pictures, run.folder / FIGURES), list(sheets))

    edits = gallery.intervention_pictures(run.interventions, run.is_deep)
    sections = [
        section("Reading the board", gallery.probe_pictures(run), run_sheets.probe_sheets(run)),
        section("Editing the board", edits, run_sheets.intervention_sheets(run)),
        section("Saliency", gallery.saliency_pictures(run.saliency), []),
        section("Playing", gallery.prediction_pictures(run), run_sheets.prediction_sheets(run)),
        section("How this run differs from the papers", [], [run_sheets.setup_sheet(run)]),
    ]
    viewer = None
    if run.example_layer is not None:
        layers = [int(layer) for layer in run.examples["directions"]]
        viewer = {"games": run.examples["games"], "layers": layers, "best": run.example_layer}
    return {
        "name": run.name,
        "findings": findings(run),
        "missing": run.missing(),
        "viewer": viewer,
        "sections": [each for each in sections if each.images or each.sheets],
    }


def _images(pictures: Iterable[Picture], folder: Path) -> list[_Image]:
    images = []
    for picture in pictures:
        (file,) = gallery.save_pictures([picture], folder)
        data = base64.b64encode(file.read_bytes()).decode()
        images.append(_Image(data, picture.caption, picture.figure.get_figwidth() > 6.5))
    return sorted(images, key=lambda image: not image.is_wide)


def _write_tables(sheets: list[Sheet], folder: Path) -> None:
    for sheet in sheets:
        sheet.write(folder)
    current = {sheet.name for sheet in sheets}
    for file in folder.glob("*.csv"):  # an earlier report's tables would pass for this one's
        if file.stem not in current and _OUR_TABLES.fullmatch(file.stem):
            file.unlink()
