"""What an analysis hands to the report (`Part`, `Picture`, `Entry`), and the saving of pictures."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from othello.engine.rules import Rules
from probing.display.headline import Answer, KeyFigure, Term
from probing.display.picture_files import (
    Picture,
    PictureSaver,
    pictured_models,
    remove_picture,
    set_pictures_aside,
)
from probing.display.sheets import Column, Sheet
from probing.display.style import small_text
from probing.result_file import Row
from probing.store import FIGURES, Store


class Headline(NamedTuple):
    """What a part puts on the report's first screen."""

    key_figures: Sequence[KeyFigure] = ()
    """The first screen shows the first four, starting with those of the part that has an answer."""
    answer: Answer | None = None
    """The page opens with the first answer that any part gives."""
    picture: Callable[[], Picture] | None = None
    """Draws the picture that goes beside the answer."""


class Trend(NamedTuple):
    """A column of a comparison's table that the scaling plots show."""

    key: str
    title: str
    unit: float = 1
    """100 shows a fraction as a percentage."""
    control: str = ""
    """The key of the value that it is to be judged against."""
    control_name: str = ""
    control_style: str = "--"
    """Its line's dashes, which tell it from the other panels' controls."""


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
    published: Callable[[], list[Row]] = list
    """Gives rows of published values, with a "model", for the table of standard random games."""
    trends: tuple[Trend, ...] = ()


class Entry(NamedTuple):
    """One run's row in a `Comparison`."""

    table: Comparison
    games: tuple[str, str]
    """The games' population and its name, from `games_of`. Each population gets its own table."""
    text: Row
    """The text columns, such as the protocol, and a `warning`. Runs are averaged only if all their
    text is equal."""
    figures: Row
    """The numeric columns, which are averaged over seeds. One that is None is left out."""
    doubt: str = ""
    """Warnings about this run alone, joined by "; ". They do not keep it out of an average."""


class Part(NamedTuple):
    """A piece of the report: some saved results, and the text, figures and tables that show them.

    If any of its `rows` is out of date, the report marks everything in the part as out of date.
    """

    rows: Sequence[Row]
    """The results that it shows."""
    findings: Sequence[str] = ()
    """Sentences that open its analysis's section."""
    pictures: Iterable[Picture] = ()
    sheets: Iterable[Sheet] = ()
    compared: Iterable[Entry] = ()
    """Its entries in a comparison of several runs."""
    protocol: Mapping[str, str] = {}
    """How this run was measured, by topic, to show beside `published.SETUPS`."""
    viewer: dict[str, Any] | None = None
    """The data of the page's interactive game viewer."""
    headline: Headline = Headline()
    terms: Sequence[Term] = ()
    """Words of its own for the page to explain, beside those in `probing.report.terms`."""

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
            headline=_marked_headline(self.headline, stale),
        )


def _stale_warning(stale: str) -> str:
    """The sentence to append to a finding, caption or note. Empty if nothing is out of date."""
    if not stale:
        return ""
    return f" Out of date: {stale}."


def _marked_picture(picture: Picture, stale: str) -> Picture:
    if stale:
        picture.figure.suptitle("Out of date", fontsize=small_text())
    return picture._replace(caption=picture.caption + _stale_warning(stale))


def _marked_headline(headline: Headline, stale: str) -> Headline:
    if not stale:
        return headline
    marked = Headline([figure.out_of_date() for figure in headline.key_figures])
    if headline.answer:
        marked = marked._replace(answer=headline.answer.out_of_date(stale))
    draw = headline.picture
    if draw:
        marked = marked._replace(picture=lambda: _marked_picture(draw(), stale))
    return marked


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
    """Save each picture as PNG, PDF and CSV, and return the PNG files.

    With `model`, the files' metadata records its step and the checksum of its checkpoint. In a
    run's `figures/`, the pictures of earlier steps then move aside, to `step_<N>/`.
    """
    saver = PictureSaver(folder, model)
    files: list[Path] = []
    for picture in pictures:
        if model and not files and folder.name == FIGURES.name:
            set_pictures_aside(folder, lambda step: step < model["step"])
        files.append(saver.save(picture).png)
    return files


def remove_pictures_of_other_weights(store: Store, folder: Path) -> None:
    """Delete the pictures whose metadata names weights that the run no longer has."""
    models = pictured_models(folder) | pictured_models(folder, "step_*/*.png")
    for file, stale in zip(models, store.why_stale(list(models.values())), strict=True):
        if stale:
            remove_picture(file)
