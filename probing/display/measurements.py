"""Sorts a checkpoint's saved rows into measurements, and says what tells them apart.

A file keeps a result for each set of games, seed and settings: see `ResultFile.conditions`.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from probing.display.captions import KINDS, under
from probing.display.file_names import title_of
from probing.display.parts import Entry, Headline, Part, Picture
from probing.display.sheets import Sheet
from probing.result_file import ResultFile, Row
from probing.scores import Metric

_CHECKSUM_DIGITS_SHOWN = 8


class Measurement(NamedTuple):
    """The rows that one command saved about one thing, such as an autoencoder and its control."""

    rows: list[Row]
    label: str
    """The games, seed and settings in which it differs from the others. Empty if in none."""
    number: int
    """Its place among the measurements of the same thing, from 1 for the latest."""

    def named(self, name: str) -> str:
        """A file name that no other measurement of the same thing has."""
        if self.number == 1:
            return name
        return f"{name}_{self.number}"

    def titled(self, title: str) -> str:
        if not self.label:
            return title
        return f"{title} ({self.label})"

    def labelled(self, text: str) -> str:
        """A finding or a caption, with a last sentence that says which measurement it is of."""
        if not self.label:
            return text
        prose, *to_copy = text.split("\n")
        return "\n".join([f"{prose} Measured with {self.label}.", *to_copy])

    def pictures(self, pictures: Iterable[Picture]) -> Iterator[Picture]:
        for picture in pictures:
            caption = self.labelled(picture.caption)
            title = picture.title or title_of(picture.name)
            yield picture._replace(name=self.named(picture.name), caption=caption, title=title)

    def sheet(self, sheet: Sheet, default_name: str) -> Sheet:
        label = {"measured_with": self.label} if self.label else {}
        return sheet._replace(
            name=self.named(sheet.name) if sheet.name else default_name,
            title=self.titled(sheet.title).strip(),
            rows=[row if row.get("published") else row | label for row in sheet.rows],
        )


def measurements(file: ResultFile, rows: list[Row]) -> list[Measurement]:
    """Group the rows, which are oldest first. The latest comes first, and any out of date last."""
    groups: dict[Hashable, list[Row]] = {}
    for row in rows:
        key = tuple(file.identity(row)), file.conditions(row), row.get("stale")
        groups[key] = [*groups.pop(key, []), row]  # so that groups are in order of their last rows
    latest_first = list(groups.values())[::-1]
    ordered = sorted(latest_first, key=lambda group: bool(group[0].get("stale")))

    labels = _labels(file, [group[0] for group in ordered])
    counts: Counter[Hashable] = Counter()
    found = []
    for group, label in zip(ordered, labels, strict=True):
        identity = tuple(file.identity(group[0]))
        counts[identity] += 1
        found.append(Measurement(group, label, counts[identity]))
    return found


def told_apart(entries: list[tuple[Measurement, Entry]]) -> list[Entry]:
    """The entries of one run's measurements in a comparison, the latest first.

    If several have equal text, as for two samples of random games, all but the oldest have their
    label added to their "protocol". The oldest can still be averaged with other runs.
    """
    seen = set()
    oldest_first = []
    for measurement, entry in reversed(entries):
        population, _ = entry.games
        key = population, tuple(entry.text.values()), measurement.rows[0].get("stale")
        if key in seen and "protocol" in entry.text:
            protocol = measurement.titled(entry.text["protocol"])
            entry = entry._replace(text=entry.text | {"protocol": protocol})
        seen.add(key)
        oldest_first.append(entry)
    return oldest_first[::-1]


def protocol_if_needed(sheet: Sheet, row: Row) -> str:
    """For a comparison's finding: the row's protocol in brackets, if its model has other rows."""
    if sum(other["model"] == row["model"] for other in sheet.rows) == 1:
        return ""
    return f" ({row['protocol']})"


def one_table(file: ResultFile, rows: list[Row], metrics: Sequence[Metric] = ()) -> Iterator[Part]:
    """A table of the current rows, and another of those that are out of date."""
    found = measurements(file, rows)
    current = [each for each in found if not each.rows[0].get("stale")]
    out_of_date = [each for each in found if each.rows[0].get("stale")]
    for number, group in enumerate(filter(None, (current, out_of_date)), start=1):
        table = []
        for measurement in group:
            label = {"measured_with": measurement.label} if measurement.label else {}
            table += [row | label for row in measurement.rows]
        name = "" if number == 1 else f"{file.name}_{number}"
        yield Part(table, sheets=[Sheet.of(table, name, metrics=metrics)])


def one_by_one(
    file: ResultFile, rows: list[Row], present: Callable[[list[Row]], Iterable[Part]]
) -> Iterator[Part]:
    """Call `present` for each measurement by itself, the latest first, and label what it gives.

    A sheet with no name takes the file's, with a number. Only the latest is on the first screen.
    """
    presented = [
        (number, measurement, part._replace(compared=list(part.compared)))
        for number, measurement in enumerate(measurements(file, rows), start=1)
        for part in present(measurement.rows)
    ]
    entries = iter(
        told_apart([(each, entry) for _, each, part in presented for entry in part.compared])
    )
    for number, measurement, part in presented:
        viewer = part.viewer
        if viewer and "title" in viewer:
            viewer = viewer | {"title": measurement.titled(viewer["title"])}
        default_name = f"{file.name}_{number}" if file.key else measurement.named(file.name)
        yield part._replace(
            findings=[measurement.labelled(finding) for finding in part.findings],
            pictures=measurement.pictures(part.pictures),
            sheets=[measurement.sheet(sheet, default_name) for sheet in part.sheets],
            compared=[next(entries) for _ in part.compared],
            viewer=viewer,
            headline=part.headline if measurement.number == 1 else Headline(),
        )


def _labels(file: ResultFile, rows: list[Row]) -> list[str]:
    """For each row, the phrases that are not the same for all the rows."""
    phrases_by_row = [_phrases(file, row) for row in rows]
    shared = set.intersection(*map(set, phrases_by_row)) if rows else set()
    labels = [
        ", ".join(phrase for phrase in phrases if phrase not in shared)
        for phrases in phrases_by_row
    ]

    # One folder and one seed can still give other games, as when the probes' games are kept out.
    samples: dict[str, set[str]] = {}
    for label, row in zip(labels, rows, strict=True):
        samples.setdefault(label, set()).add(_sample(row))
    for index, row in enumerate(rows):
        if len(samples[labels[index]]) > 1:
            labels[index] = f"{labels[index]}, sample {_sample(row)}".removeprefix(", ")
    return labels


def _phrases(file: ResultFile, row: Row) -> list[str]:
    phrases = [_source_of_games(row), f"seed {row.get('seed')}"]
    for name, value in file.other_settings(row).items():
        phrases.append(f"{name} {_as_typed(value)}")
    return phrases


def _source_of_games(row: Row) -> str:
    data = row.get("data") or {}
    if data.get("fingerprint"):
        folder = Path(data["dir"]).name
        fingerprint = data["fingerprint"][:_CHECKSUM_DIGITS_SHOWN]
        return f"games from the folder {folder} [{fingerprint}]{under(data)}"
    if data.get("kind") == "given":
        return f"games given in Python [{_sample(row)}]{under(data)}"
    if data.get("sha256"):
        return f"fresh {KINDS.get(data.get('kind', ''), '')}games{under(data)}"
    return f"no data folder{under(data)}"


def _sample(row: Row) -> str:
    data = row.get("data") or {}
    return data.get("sha256", "")[:_CHECKSUM_DIGITS_SHOWN]


def _as_typed(value: Any) -> str:
    if value is None or value == []:
        return "unset"
    if isinstance(value, list):
        return " ".join(map(str, value))
    return str(value)
