"""Writes `report.html`: one offline file, with its figures and its tables beside it."""

import re
from collections.abc import Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from othello.support.storage import require_writable, write_bytes
from probing.display.file_names import REPEAT_PATTERN
from probing.display.parts import remove_pictures_of_other_weights
from probing.display.picture_files import pictured_models, remove_picture, set_pictures_aside
from probing.display.sheets import Sheet
from probing.report.comparison import model_name
from probing.report.content import (
    PageFiles,
    RunContent,
    Summary,
    run_content,
    run_in_brief,
    summary,
)
from probing.report.groups import group_by_seed
from probing.report.run_report import RunReport
from probing.report.terms import TERMS, Glossary
from probing.store import FIGURES, REPORT

_PLAYGROUND_ADDRESS = re.compile(r"http://127\.0\.0\.1:[0-9]+/\?moves=(?:[a-h][1-8])+")


def tables_folder(output: Path) -> Path:
    """The folder, beside the page `output`, that holds its tables as CSV files."""
    return output.with_name(f"{output.stem}_tables")


def write_report(runs: Sequence[RunReport], output: Path) -> None:
    """Write the page of one run, or of a comparison of several, with its figures and CSV files.

    A run's default page saves its figures in the run's `figures/`. Any other page saves them in a
    folder beside itself.
    """
    require_writable(output.parent)
    tables = tables_folder(output)
    own_figures = output.with_name(f"{output.stem}_figures")
    files = PageFiles()
    compared = None
    if len(runs) > 1:
        compared, contents = _comparison(runs, files, own_figures, output)
    elif _is_default_page(runs[0], output):
        contents = [_in_run_folder(runs[0], files, output.parent / FIGURES)]
    else:
        contents = [run_content(runs[0], files, own_figures)]

    terms = [term for run in runs for part in run.parts for term in part.terms]
    page = _render(contents, compared, Glossary([*TERMS, *terms]))
    for sheet in files.sheets:
        sheet.write(tables)
    _remove_old_tables(tables, files.sheets, runs)
    _remove_old_pictures(own_figures, files.pictures)
    write_bytes(output, page.encode(errors="replace"))


def _is_default_page(run: RunReport, output: Path) -> bool:
    return output.name == REPORT.name and output.parent.resolve() == run.store.folder.resolve()


def _in_run_folder(run: RunReport, files: PageFiles, figures: Path) -> RunContent:
    """The run's content, with its figures in the folder that the analyses' commands share."""
    remove_pictures_of_other_weights(run.store, figures)
    set_pictures_aside(figures, lambda step: step != run.step)
    return run_content(run, files, figures)


def _comparison(
    runs: Sequence[RunReport], files: PageFiles, figures: Path, page: Path
) -> tuple[Summary, list[RunContent]]:
    """The comparison, and each run's content under the name that the comparison gives its model."""
    groups = group_by_seed(runs)
    names = {run: model_name(group) for group in groups for run in group.members}
    contents = []
    for number, run in enumerate(runs, start=1):
        content = run_in_brief(run, files, f"run_{number}_", page)
        contents.append(content._replace(name=f"{names[run]} (folder {run.name})"))
    return summary(groups, contents, files, figures), contents


def page_environment(*folders: Path) -> jinja2.Environment:
    """Finds templates among the report's own, and in `folders`. It escapes all text."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([Path(__file__).with_name("templates"), *folders]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["linked"] = _with_links
    return environment


def _render(contents: list[RunContent], compared: Summary | None, glossary: Glossary) -> str:
    """The page's HTML."""
    template = page_environment().get_template("report.html")
    return template.render(reports=contents, summary=compared, glossary=glossary)


def _with_links(text: str) -> Markup:
    """The text, escaped, with a link at each address of a position in the playground."""
    link = r'<a href="\g<0>" target="_blank" rel="noopener">\g<0></a>'
    return Markup(_PLAYGROUND_ADDRESS.sub(link, str(escape(text))))


def _remove_old_tables(folder: Path, sheets: list[Sheet], runs: Sequence[RunReport]) -> None:
    """Delete an earlier report's CSV files, which would pass for this report's.

    A file whose name no report would write is the user's, and is left alone.
    """
    analysis_tables = "|".join(analysis.tables for run in runs for analysis in run.analyses)
    report_table = re.compile(
        r"comparison_(models|answers|\w+_\d+)"
        rf"|(run_\d+_)?({analysis_tables}|differences|settings){REPEAT_PATTERN}"
    )
    current_names = {sheet.name for sheet in sheets}
    for file in folder.glob("*.csv"):
        if file.stem not in current_names and report_table.fullmatch(file.stem):
            file.unlink()


def _remove_old_pictures(figures: Path, current: set[Path]) -> None:
    """Delete the pictures that an earlier page of this name saved in the folders beside it."""
    pictures = [*pictured_models(figures), *pictured_models(figures, "run_*/*.png")]
    pictures.extend(figures.glob("comparison_*.png"))
    for png in set(pictures) - current:
        remove_picture(png)
