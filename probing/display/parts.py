"""What an analysis hands to the report (`Part`, `Picture`, `Entry`), and the saving of pictures."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from othello.engine.rules import Rules
from probing.display.sheets import Column, Sheet
from probing.display.style import save_figure
from probing.store import Row, Store

_WEIGHTS_NOTE = "Othello weights at step "
"""How a picture's metadata begins. The step and the checkpoint's checksum follow."""
_WEIGHTS_PATTERN = re.compile(rf"{_WEIGHTS_NOTE}(\d+) ([0-9a-f]{{64}})".encode())


class Picture(NamedTuple):
    """A figure, with its file name and its caption."""

    name: str
    """The name of its PNG and PDF files, without the suffix."""
    figure: Figure
    caption: str


class Comparison(NamedTuple):
    """The definition of a table that compares several runs. Each run fills it with an `Entry`."""

    name: str
    """Part of the name of its CSV files."""
    title: str
    columns: tuple[Column, ...]
    finding: Callable[[Sheet], str] | None = None
    """Sums up the filled table in a sentence."""
    picture: Callable[[Sheet], Picture] | None = None
    """Draws the filled table."""
    note: str = ""


class Entry(NamedTuple):
    """One run's row in a `Comparison`."""

    table: Comparison
    games: tuple[str, str]
    """The games' population and its name, from `games_of`. Each population gets its own table."""
    text: Row
    """The text columns, such as the protocol, and a `warning`. Runs are averaged only if all their
    text is equal."""
    figures: Row
    """The numeric columns, which are averaged over seeds."""
    doubt: str = ""
    """A warning about this run alone, which does not keep the run out of an average."""


class Part(NamedTuple):
    """A piece of the report: some saved results, and the text, figures and tables that show them.

    If any of its `rows` is out of date, the report marks everything in the part as out of date.
    """

    rows: Sequence[Row]
    """The results that it shows."""
    findings: Sequence[str] = ()
    """Sentences for the summary at the top of the report."""
    pictures: Iterable[Picture] = ()
    sheets: Iterable[Sheet] = ()
    compared: Iterable[Entry] = ()
    """Its entries in a comparison of several runs."""
    protocol: Mapping[str, str] = {}
    """How this run was measured, by topic, to show beside `published.SETUPS`."""
    viewer: dict[str, Any] | None = None
    """The data of the page's interactive game viewer."""

    @property
    def stale(self) -> str:
        """The reasons why its rows are out of date, each given once. Empty if all are current."""
        reasons = [row["stale"] for row in self.rows if row.get("stale")]
        return "; ".join(dict.fromkeys(reasons))

    @property
    def is_standard(self) -> bool:
        """Whether all its games follow the standard rules, so that published values apply."""
        return all(Rules.of(row.get("data")).is_standard for row in self.rows)

    def marked(self) -> "Part":
        """A copy for the report, with a warning on everything if the results are out of date.

        Published rows and notes are kept only if the games follow the standard rules.
        """
        stale = self.stale
        warning = _stale_warning(stale)
        viewer = self.viewer
        if viewer:
            viewer = viewer | {"warning": warning}
        return self._replace(
            findings=[sentence + warning for sentence in self.findings],
            # A generator, so that figures are drawn one at a time, as they are saved.
            pictures=(_marked_picture(picture, stale) for picture in self.pictures),
            sheets=[_marked_sheet(sheet, stale, self.is_standard) for sheet in self.sheets],
            compared=[_marked_entry(entry, stale) for entry in self.compared],
            viewer=viewer,
        )


def _stale_warning(stale: str) -> str:
    """The sentence to append to a finding, caption or note. Empty if nothing is out of date."""
    if not stale:
        return ""
    return f" Out of date: {stale}."


def _marked_picture(picture: Picture, stale: str) -> Picture:
    if stale:
        picture.figure.suptitle("Out of date", fontsize=9)
    return picture._replace(caption=picture.caption + _stale_warning(stale))


def _marked_sheet(sheet: Sheet, stale: str, show_published: bool) -> Sheet:
    rows = []
    for row in sheet.rows:
        if not row.get("published"):
            rows.append(row | {"stale": stale})
        elif show_published:
            rows.append(row)
    note = sheet.note
    if show_published:
        note += f" {sheet.published_note}"
    return sheet._replace(rows=rows, note=note.strip() + _stale_warning(stale))


def _marked_entry(entry: Entry, stale: str) -> Entry:
    warnings = []
    if entry.text.get("warning"):
        warnings.append(entry.text["warning"])
    if stale:
        warnings.append(f"out of date: {stale}")
    return entry._replace(text=entry.text | {"warning": "; ".join(warnings)})


def save_pictures(
    pictures: Iterable[Picture], folder: Path, model: Row | None = None
) -> list[Path]:
    """Save each picture as PNG and PDF, and return the PNG files.

    With `model`, the files' metadata records its step and the checksum of its checkpoint.
    """
    source = None
    if model:
        source = f"{_WEIGHTS_NOTE}{model['step']} {model['checkpoint']}"
    files = []
    for name, figure, _ in pictures:
        save_figure(figure, folder / name, source)
        files.append(folder / f"{name}.png")
    return files


def remove_pictures_of_other_weights(store: Store, folder: Path) -> None:
    """Delete the pictures whose metadata names weights that the run no longer has."""
    files = []
    models = []
    for file in folder.glob("*.png"):
        match = _WEIGHTS_PATTERN.search(file.read_bytes())
        if match:
            files.append(file)
            models.append({"step": int(match[1]), "checkpoint": match[2].decode()})
    for file, stale in zip(files, store.why_stale(models), strict=True):
        if stale:
            file.unlink()
            file.with_suffix(".pdf").unlink(missing_ok=True)
