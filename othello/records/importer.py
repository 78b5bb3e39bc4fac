"""Reads every game under some paths, and accounts for every record and file that it leaves out."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from othello.data.numberings import NumberingName, numbering
from othello.engine.symmetry import TRANSPOSE, transform
from othello.records.detect import PROSE, READERS, detect
from othello.records.limits import max_skipped
from othello.records.notations.numbers import decoded
from othello.records.record import (
    GARBLED,
    ILLEGAL,
    Block,
    Format,
    Item,
    NoGamesError,
    Record,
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
    """What an import read, and what it left out."""

    files: dict[str, int] = field(default_factory=dict)
    """The number of records in each file that has any."""
    passed_over: list[str] = field(default_factory=list)
    """The files that hold no games."""
    skipped: Counter[str] = field(default_factory=Counter)
    """The number of records left out, by reason."""
    skipped_lines: list[str] = field(default_factory=list)
    """For each of them: file, place and reason."""

    @property
    def read(self) -> int:
        return sum(self.files.values())


def read_games(
    source: Paths,
    *,
    format: Format | None = None,
    moves_column: str | None = None,
    skip_invalid: bool = False,
    tokens: NumberingName | None = None,
    transpose: bool = False,
) -> np.ndarray:
    """The games in files, archives or folders as (N, 60) int8, in input order, duplicates too.

    An illegal or garbled game raises `OthelloError` unless `skip_invalid` is set. `tokens` names
    the numbering of games that are numbers, and `transpose` swaps rows and columns.
    """
    return import_games(
        source,
        format=format,
        moves_column=moves_column,
        skip_invalid=skip_invalid,
        tokens=tokens,
        transpose=transpose,
    )[0]


def import_games(
    source: Paths,
    *,
    format: Format | None = None,
    moves_column: str | None = None,
    skip_invalid: bool = False,
    tokens: NumberingName | None = None,
    transpose: bool = False,
) -> tuple[np.ndarray, ImportReport]:
    """As `read_games`, with the report of what was left out."""
    require(format in (None, *READERS), f"unknown format {format!r}: use {', '.join(READERS)}")
    if tokens is not None:
        numbering(tokens)
    paths = [Path(path) for path in ([source] if isinstance(source, str | os.PathLike) else source)]
    report, chunks = ImportReport(), list[np.ndarray]()
    hidden: list[str] = []
    for opened in open_sources(paths, hidden):
        file = replace(opened, moves_column=moves_column, tokens=tokens)
        try:
            chunks += _read_file(file, format, skip_invalid, report)
        except NoGamesError as reason:
            require(
                PROSE.fullmatch(Path(file.name).name.lower())
                or not resembles_games(file, reason.rows),
                f"{file.name} seems to hold games, but in no form that can be read ({reason}). "
                "Convert it, name its --format or --moves_column, or leave it out of --source.",
            )
            report.passed_over.append(file.name)
            notice(f"Passed over {file.name}: {reason}")
        except OthelloError as error:
            raise OthelloError(f"{file.name}: {error}") from None
    for name in hidden:
        report.passed_over.append(name)
        notice(f"Passed over {name}: it is hidden")
    reasons = f" (skipped: {tally(report.skipped)})" if report.skipped else ""
    require(any(map(len, chunks)), f"no games in {', '.join(map(str, paths))}{reasons}")
    return np.concatenate(
        [transform(x, TRANSPOSE) for x in chunks] if transpose else chunks
    ), report


def tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in sorted(counts.items()))


def _read_file(
    source: Source, format: Format | None, skip_invalid: bool, report: ImportReport
) -> list[np.ndarray]:
    reader = READERS[format or detect(source)]
    source.file.seek(0)
    chunks, skipped = [], Counter[str]()
    for games, skips in validate(
        _without_text(decoded(reader(source), source.tokens), source.name)
    ):
        chunks.append(games)
        for place, (reason, detail) in skips:
            if reason in (ILLEGAL, GARBLED) and not skip_invalid:
                raise OthelloError(
                    f"{place}: {detail}. Pass --skip_invalid to leave such games out."
                )
            skipped[reason] += 1
            report.skipped_lines.append(f"{source.name}: {place}: {detail or reason}")
        limit = max_skipped(source.packed)
        require(
            skipped.total() <= limit,
            f"over {limit:,} of its records are no games: {tally(skipped)}",
        )
    n_records = sum(map(len, chunks)) + skipped.total()
    if not n_records:
        raise NoGamesError("it holds no games")
    if skipped:
        notice(f"{source.name}: skipped {tally(skipped)}")
    report.files[source.name] = report.files.get(source.name, 0) + n_records
    report.skipped += skipped
    return chunks


def _without_text(items: Iterator[Item], name: str) -> Iterator[Record | Block]:
    first, count = None, 0
    for item in items:
        if isinstance(item, Text):
            first, count = first or item, count + 1
        else:
            yield item
    if first:
        more = f" and {count - 1:,} more" if count > 1 else ""
        notice(f"{name}: read as a title or comment: line {first.line} {excerpt(first.text)}{more}")
