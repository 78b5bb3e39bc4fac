"""Works out, from the start of a text, whether it is a table and which column holds the games."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, takewhile
from typing import NamedTuple

from othello.engine.notation import MAX_MOVES, to_array
from othello.engine.replay import check_games
from othello.records.containers.objects import choose_column, names_moves, series
from othello.records.limits import MAX_LINE, SAMPLE
from othello.records.notations.movetext import (
    looks_like_a_game,
    try_moves,
)
from othello.records.notations.value import likeness
from othello.records.record import Source, excerpt
from othello.records.text import sample
from othello.support.errors import OthelloError

Rows = dict[int, list[str]]
"""The cells of each row, by the line on which it ends."""

_DELIMITERS = "\t,;|"
_TOP = 20  # rows in which a header is looked for
_LIST = re.compile(r"\[\s*[0-9][-0-9.,\s]*\]")


class Layout(NamedTuple):
    delimiter: str
    column: int
    header: list[str] | None
    first_line: int
    """The lines above this one are titles and the header."""
    width: int = 1
    """More than 1 where each move has a column."""


def find_layout(source: Source) -> Layout | None:
    """How to read the text as a table; None if it is none, as with `f5,d6,c3` on each line."""
    lines = list(enumerate(sample(source).split("\n")[:SAMPLE], start=1))
    tables = []
    for delimiter in _DELIMITERS:
        rows: Rows = {}
        with suppress(csv.Error):
            found = split_rows(lines, delimiter, lambda _, line: is_comment(line))
            rows.update((line, row) for line, row in found if any(row))
        tables.append((sum(len(row) > 1 for row in rows.values()), delimiter, rows))
    # Of two delimiters that both give a column of games, the one in more rows is the file's own.
    tables = sorted((table for table in tables if table[0]), key=lambda table: -table[0])
    layouts = chain(
        (_layout(delimiter, rows, source.moves_column) for _, delimiter, rows in tables),
        (_move_a_column(delimiter, rows) for _, delimiter, rows in tables),
    )
    return next(filter(None, layouts), None)


def split_rows(
    lines: Iterable[tuple[int, str]], delimiter: str, skip: Callable[[int, str], bool]
) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line on which it ends. `skip` never sees a line inside a quoted cell."""
    last_end, at_the_end = 0, False

    def kept() -> Iterator[str]:
        nonlocal at_the_end
        for number, line in lines:
            yield "" if number == last_end + 1 and skip(number, line) else line + "\n"
        at_the_end = True

    reader = csv.reader(kept(), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        if at_the_end:  # csv's strict mode says so too, but also refuses a name like "Al" Smith
            raise csv.Error("a quote is never closed")
        last_end = reader.line_num
        yield last_end, [cell.strip() for cell in row]


def is_comment(line: str) -> bool:
    """A row may start with "#" too, as in `#,moves` or `#N/A,f5d6c3`."""
    line = line.lstrip()
    if not line.startswith("#"):
        return line.startswith(("//", "```"))
    first, *others = re.split(f"[{_DELIMITERS}]", line)
    is_header = bool(others) and (first == "#" or any(map(names_moves, others)))
    return not is_header and (line[1:2] == " " or not any(map(looks_like_a_game, others)))


def runs_on(first: bytes, second: bytes) -> bool:
    """Whether the moves of one cell legally continue those of the cell before."""
    fits = bool(first and second) and len(first + second) <= MAX_MOVES
    return fits and bool(check_games(to_array([list(first + second)])).faults[0] < 0)


def _layout(delimiter: str, rows: Rows, chosen: str | None) -> Layout | None:
    line = _naming_header(rows, chosen)
    body = {number: row for number, row in rows.items() if number > line}
    examples = _game_columns(body, rows.get(line, []))
    columns = sorted(examples)
    games = [row for row in body.values() if _has_game(row, columns)]
    unsplit = [row for row in games if len(row) == 1 or re.search(r"\s(?:#|//)", row[0])]
    if not line and 2 * len(unsplit) >= len(
        games
    ):  # no games, or transcripts with stray delimiters
        return None
    if not line:
        if chosen is None and _mostly_runs_on(games, columns[0]):  # as in f5d6,c3d3
            return None
        above = dict(takewhile(lambda item: not _has_game(item[1], columns), rows.items()))
        line = _fullest(above, columns[-1])
        if not line:  # no header: only lines that are too narrow to be rows are titles
            titles = takewhile(lambda number: len(rows[number]) < len(games[0]), above)
            return _with_column(delimiter, examples, None, max(titles, default=0) + 1, chosen)
    if not columns and (chosen is None or _index(rows.get(line), chosen) is None):
        return None
    return _with_column(delimiter, examples, rows[line], line + 1, chosen)


def _move_a_column(delimiter: str, rows: Rows) -> Layout | None:
    """Rows of nothing but move names are left to be read as transcripts."""
    wide = dict(islice(((line, row) for line, row in rows.items() if len(row) > 3), _TOP))
    starts = {
        line: next((i for i in range(min(len(row) - 3, 40)) if _opens(row[i : i + 4])), None)
        for line, row in wide.items()
    }
    votes = Counter(start for start in starts.values() if start is not None).most_common(1)
    if not votes:
        return None
    column, count = votes[0]
    first = next(line for line, start in starts.items() if start == column)
    games = [row for line, row in wide.items() if line >= first]
    if 2 * count < len(games) or all(try_moves(" ".join(row)) for row in games):
        return None
    for line, row in reversed(wide.items()):
        names = list(map(series, row[column:]))
        width = len([*takewhile(names[:2].__contains__, names)])  # as in B1, W1, B2
        if line < first and width > 3 and "#" in names[0]:
            return Layout(delimiter, column, row, line + 1, width)
    return Layout(delimiter, column, None, first, MAX_LINE)


def _opens(cells: list[str]) -> bool:
    return all(cells) and likeness(" ".join(cells)) > 0 and likeness(cells[:2]) > 0


def _with_column(
    delimiter: str,
    columns: dict[int, str],
    header: list[str] | None,
    first_line: int,
    chosen: str | None,
) -> Layout:
    if chosen is None:
        names = dict(enumerate(header or []))
        named = [(names.get(i) or f"column {i + 1}", columns[i]) for i in sorted(columns)]
        column = sorted(columns)[choose_column(named)]
    elif (index := _index(header, chosen)) is not None:
        column = index
    elif re.fullmatch(r"[1-9][0-9]{0,3}", chosen):
        column = int(chosen) - 1
    else:
        known = f"its columns are {', '.join(map(excerpt, header[:20]))}" if header else "no header"
        raise OthelloError(f"it has no column {chosen!r} (--moves_column): {known}")
    return Layout(delimiter, column, header, first_line)


def _naming_header(rows: Rows, chosen: str | None) -> int:
    """The line of a header that names the moves, with nothing but titles above it; else 0."""
    for line, row in islice(rows.items(), _TOP):
        if any(len(try_moves(cell)) > 3 for cell in row):
            break
        is_chosen = chosen is not None and not chosen.isdigit() and _index(row, chosen) is not None
        if len(row) > 1 and (is_chosen or any(map(names_moves, row))):
            return line
    return 0


def _fullest(above: Rows, column: int) -> int:
    """The line of the likeliest header among the rows above the first game; else 0."""
    wide = [
        line
        for line, row in above.items()
        if len(row) > max(column, 1) and not re.fullmatch(r"[1-9][0-9]*", row[0])
    ]
    return max(wide, key=lambda line: sum(map(bool, above[line])), default=0)


def _game_columns(body: Rows, header: list[str]) -> dict[int, str]:
    """The columns that hold a game, each with its first."""
    found: dict[int, str] = {}
    for row in body.values():
        for column, cell in enumerate(row):
            if column not in found and len(cell) >= 4 and likeness(cell):
                found[column] = cell
    # A column named for the moves counts even if its games are all garbled, so that they are told.
    for column in (i for i, name in enumerate(header) if names_moves(name)):
        if any(_has_game(row, [column]) for row in body.values()):
            found.setdefault(column, "")
    return found


def _has_game(row: list[str], columns: list[int]) -> bool:
    cells = [row[column] for column in columns if column < len(row)]
    return any(looks_like_a_game(cell) or _LIST.fullmatch(cell) or likeness(cell) for cell in cells)


def _mostly_runs_on(games: list[list[str]], column: int) -> bool:
    pairs = [row[column : column + 2] for row in games[:_TOP] if len(row) > column + 1]
    return 2 * sum(runs_on(try_moves(one), try_moves(other)) for one, other in pairs) > len(pairs)


def _index(header: list[str] | None, name: str) -> int | None:
    folded = [cell.casefold() for cell in header or []]
    if folded.count(name.casefold()) > 1:
        raise OthelloError(f"two columns are named {name!r}: give --moves_column a number")
    return folded.index(name.casefold()) if name.casefold() in folded else None
