"""What an analysis hands to the report."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from othello.engine.rules import Rules
from probing.display.sheets import Column, Sheet
from probing.display.style import save_figure
from probing.store import Row, Store

_MARK = "Othello weights at step "


class Picture(NamedTuple):
    name: str
    """The files' stem."""
    figure: Figure
    caption: str


class Comparison(NamedTuple):
    """A table of the comparison of several runs."""

    name: str
    title: str
    columns: tuple[Column, ...]
    finding: Callable[[Sheet], str] | None = None
    picture: Callable[[Sheet], Picture] | None = None
    note: str = ""


class Entry(NamedTuple):
    """What one run gives to such a table."""

    table: Comparison
    games: tuple[str, str]
    """The population of the games, and its name. Each population gets a table of its own."""
    text: Row
    """The protocol, and a `warning`. Figures are averaged only where all of this is equal."""
    figures: Row
    doubt: str = ""
    """A warning of this run alone, which does not keep it out of a mean."""


class Part(NamedTuple):
    """If any of its `rows` is out of date, the report marks all the rest as such."""

    rows: Sequence[Row]
    """The results that it shows."""
    findings: Sequence[str] = ()
    pictures: Iterable[Picture] = ()
    sheets: Iterable[Sheet] = ()
    compared: Iterable[Entry] = ()
    protocol: Mapping[str, str] = {}
    """Our side of topics in `published.SETUPS`."""
    viewer: dict[str, Any] | None = None

    @property
    def stale(self) -> str:
        return "; ".join(dict.fromkeys(row["stale"] for row in self.rows if row.get("stale")))

    @property
    def is_standard(self) -> bool:
        """Its games are the papers' kind, so that published values may stand beside it."""
        return all(Rules.of(row.get("data")).is_standard for row in self.rows)

    def marked(self) -> "Part":
        why = self.stale
        warning = f" Out of date: {why}." if why else ""

        def picture(each: Picture) -> Picture:
            if why:
                each.figure.suptitle("Out of date", fontsize=9)
            return each._replace(caption=each.caption + warning)

        def sheet(each: Sheet) -> Sheet:
            shown = (row for row in each.rows if self.is_standard or not row.get("published"))
            rows = [row if row.get("published") else row | {"stale": why} for row in shown]
            note = f"{each.note} {each.published_note * self.is_standard}".strip()
            return each._replace(rows=rows, note=note + warning)

        def entry(each: Entry) -> Entry:
            warnings = filter(None, [each.text.get("warning"), why and f"out of date: {why}"])
            return each._replace(text=each.text | {"warning": "; ".join(warnings)})

        return self._replace(
            findings=[sentence + warning for sentence in self.findings],
            pictures=map(picture, self.pictures),
            sheets=list(map(sheet, self.sheets)),
            compared=list(map(entry, self.compared)),
            viewer=self.viewer and self.viewer | {"warning": warning},
        )


def save_pictures(
    pictures: Iterable[Picture], folder: Path, model: Row | None = None
) -> list[Path]:
    """As PNG and PDF. Returns the PNG files, which note the weights of their `model`."""
    source, files = model and f"{_MARK}{model['step']} {model['checkpoint']}", []
    for name, figure, _ in pictures:
        save_figure(figure, folder / name, source or None)
        files.append(folder / f"{name}.png")
    return files


def remove_pictures_of_other_weights(store: Store, folder: Path) -> None:
    rows = {}
    for file in folder.glob("*.png"):
        if found := re.search(rf"{_MARK}(\d+) ([0-9a-f]{{64}})".encode(), file.read_bytes()):
            rows[file] = {"step": int(found[1]), "checkpoint": found[2].decode()}
    for file in compress(rows, store.why_stale([*rows.values()])):
        file.unlink()
        file.with_suffix(".pdf").unlink(missing_ok=True)
