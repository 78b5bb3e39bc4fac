"""Reads every game under some paths, and reports every record and file that is left out."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from othello.data.numberings import numbering
from othello.engine.symmetry import TRANSPOSE, transform
from othello.records.detect import PROSE, READERS, detect
from othello.records.limits import max_skipped
from othello.records.mirror import mirror_advice, oriented
from othello.records.notations.numbers import CODES, decoded
from othello.records.record import (
    GARBLED,
    ILLEGAL,
    Block,
    Format,
    Item,
    NoGamesError,
    Record,
    RecordNumbering,
    Source,
    Text,
    excerpt,
)
from othello.records.resemblance import resembles_games
from othello.records.sources import open_sources
from othello.records.validate import validate
from othello.support.errors import OthelloError, notice, require
from othello.support.storage import PathLike

Paths = PathLike | Iterable[PathLike]


@dataclass
class ImportReport:
    """What an import read, and what it left out.

    A whole file that is left out is "passed over". A single record that is left out is "skipped".
    """

    files: dict[str, int] = field(default_factory=dict)
    """The number of records in each file that has any."""
    passed_over: list[str] = field(default_factory=list)
    """The names of the files that were left out, because they hold no games or are hidden."""
    skipped: Counter[str] = field(default_factory=Counter)
    """The number of skipped records, by reason."""
    skipped_lines: list[str] = field(default_factory=list)
    """One line for each skipped record: its file, its place in the file and the reason."""
    other_way_round: list[str] = field(default_factory=list)
    """The names of the files whose games were skipped for needing the other setting of `mirror`."""

    @property
    def read(self) -> int:
        """The number of records in all files, skipped records included."""
        return sum(self.files.values())


def read_games(
    source: Paths,
    *,
    format: Format | None = None,
    moves_column: str | None = None,
    skip_invalid: bool = False,
    tokens: RecordNumbering | None = None,
    transpose: bool = False,
    mirror: bool = False,
) -> np.ndarray:
    """The games in files, archives or folders, as (N, 60) int8 in input order, with duplicates.

    An illegal or garbled game raises `OthelloError` unless `skip_invalid` is set. `tokens` names
    the numbering of games that are written as numbers. `transpose` swaps rows and columns.
    `mirror` reads games whose first player starts on d4 and e5, by swapping left and right.
    """
    games, _ = import_games(
        source,
        format=format,
        moves_column=moves_column,
        skip_invalid=skip_invalid,
        tokens=tokens,
        transpose=transpose,
        mirror=mirror,
    )
    return games


def import_games(
    source: Paths,
    *,
    format: Format | None = None,
    moves_column: str | None = None,
    skip_invalid: bool = False,
    tokens: RecordNumbering | None = None,
    transpose: bool = False,
    mirror: bool = False,
) -> tuple[np.ndarray, ImportReport]:
    """Like `read_games`, but also returns a report of what was read and what was left out."""
    require(format in (None, *READERS), f"unknown format {format!r}: use {', '.join(READERS)}")
    if tokens is not None and tokens not in CODES:
        numbering(tokens)  # refuses an unknown name before any file is read
    paths = _as_paths(source)

    report = ImportReport()
    chunks: list[np.ndarray] = []
    hidden: list[str] = []
    for opened in open_sources(paths, hidden):
        file = replace(opened, moves_column=moves_column, tokens=tokens, mirror=mirror)
        try:
            chunks += _read_file(file, format, skip_invalid, report)
        except NoGamesError as error:
            _refuse_if_it_resembles_games(file, error)
            _pass_over(file.name, str(error), report)
        except OthelloError as error:
            raise OthelloError(f"{file.name}: {error}") from None
    for name in hidden:
        _pass_over(name, "it is hidden", report)

    if not any(map(len, chunks)):
        message = f"no games in {', '.join(map(str, paths))}"
        if report.skipped:
            message += f" (skipped: {tally(report.skipped)})"
        if report.other_way_round:
            message += f": {mirror_advice(mirror)}"
        raise OthelloError(message)
    if transpose:
        chunks = [transform(chunk, TRANSPOSE) for chunk in chunks]
    return np.concatenate(chunks), report


def tally(counts: Counter[str]) -> str:
    """Counts by reason as text, such as "2 garbled, 1,300 illegal"."""
    return ", ".join(f"{count:,} {reason}" for reason, count in sorted(counts.items()))


def _as_paths(source: Paths) -> list[Path]:
    if isinstance(source, str | os.PathLike):
        return [Path(source)]
    return [Path(path) for path in source]


def _refuse_if_it_resembles_games(source: Source, error: NoGamesError) -> None:
    """Stop the import if a file that gave no games looks as if it holds some.

    Passing over such a file would lose its games. A document, such as a README, may quote games,
    and is always passed over.
    """
    is_document = PROSE.fullmatch(Path(source.name).name.lower())
    if not is_document and resembles_games(source, error.rows):
        raise OthelloError(
            f"{source.name} seems to hold games, but their format cannot be read ({error}). "
            "Convert it, name its --format or --moves_column, or leave it out of --source."
        )


def _pass_over(name: str, reason: str, report: ImportReport) -> None:
    """Report that a whole file is left out."""
    report.passed_over.append(name)
    notice(f"Passed over {name}: {reason}")


def _read_file(
    source: Source, format: Format | None, skip_invalid: bool, report: ImportReport
) -> list[np.ndarray]:
    """The legal games of one file, as (N, 60) chunks. Adds the file to `report`."""
    reader = READERS[format or detect(source)]
    source.file.seek(0)
    items = decoded(reader(source), source.tokens, source.mirror)
    records, is_other_way_round = oriented(_without_text(items, source.name), source.mirror)
    if is_other_way_round:
        _report_other_way_round(source, skip_invalid, report)

    chunks: list[np.ndarray] = []
    skipped: Counter[str] = Counter()
    bytes_on_disk = source.packed  # before any archive was unpacked
    skip_limit = max_skipped(bytes_on_disk)
    for games, skips in validate(records):
        chunks.append(games)
        for place, (reason, detail) in skips:
            if source.mirror and reason == ILLEGAL:
                place += ", once mirrored"  # the detail names the mirrored square
            if reason in (ILLEGAL, GARBLED) and not skip_invalid:
                raise OthelloError(
                    f"{place}: {detail}. Pass --skip_invalid to leave such games out."
                )
            skipped[reason] += 1
            report.skipped_lines.append(f"{source.name}: {place}: {detail or reason}")
        require(
            skipped.total() <= skip_limit,
            f"there are no games to read in over {skip_limit:,} of its records: {tally(skipped)}",
        )

    n_records = sum(map(len, chunks)) + skipped.total()
    if not n_records:
        raise NoGamesError("it holds no games")
    if skipped:
        notice(f"{source.name}: skipped {tally(skipped)}")
    report.files[source.name] = report.files.get(source.name, 0) + n_records
    report.skipped += skipped
    return chunks


def _report_other_way_round(source: Source, skip_invalid: bool, report: ImportReport) -> None:
    """Stop at a file that needs the other setting of --mirror, or warn if it is to be skipped."""
    advice = mirror_advice(source.mirror)
    if report.files:
        advice += ", and import this file apart from those before it"
    require(skip_invalid, advice)
    notice(f"{source.name}: {advice}")
    report.other_way_round.append(source.name)


def _without_text(items: Iterator[Item], file_name: str) -> Iterator[Record | Block]:
    """Drop the titles and comments. At the end, one notice quotes the first and counts the rest."""
    first: Text | None = None
    n_more = 0
    for item in items:
        if not isinstance(item, Text):
            yield item
        elif first is None:
            first = item
        else:
            n_more += 1
    if first is None:
        return
    message = f"{file_name}: read as a title or comment: line {first.line} {excerpt(first.text)}"
    if n_more:
        message += f" and {n_more:,} more"
    notice(message)
