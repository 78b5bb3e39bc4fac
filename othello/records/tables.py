"""CSV and TSV: a column of transcripts, under any name or none."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

from othello.engine.board import Board
from othello.errors import OthelloError
from othello.records import transcripts
from othello.records.movetext import looks_like_a_game, opens_a_game, parse_moves, try_moves
from othello.records.record import (
    Game,
    GarbledError,
    Item,
    Source,
    Text,
    attempt,
    excerpt,
)
from othello.records.text import read_lines, sample
from othello.records.values import SAMPLE, choose_column, names_moves, parse_value

_DELIMITERS = "\t,;|"
_COMMENT = re.compile(r"\s*(?:#(?![0-9]+[\t,;|])|//|```)")  # "#12," is a row's number
_SQUARE_LIST = re.compile(r"\[[0-9]{1,2}(?:, ?[0-9]{1,2}){0,99}\]")


class Layout(NamedTuple):
    delimiter: str
    column: int
    header: list[str] | None
    first_line: int
    """The lines above this one are titles and the header."""
    is_guess: bool
    """Whether neither a header nor the user has said that there are columns."""


def read(source: Source) -> Iterator[Item]:
    layout = find_layout(source)
    if layout is None:  # one column, or one move a cell
        yield from transcripts.read(source)
        return
    passed_over: list[Text] = []

    def lines() -> Iterator[str]:
        for number, line in read_lines(source, verbatim=True):
            is_row = number >= layout.first_line and not _COMMENT.match(line)
            is_header = layout.header and number == layout.first_line - 1
            if not is_row and not is_header and re.search(r"\w", line):
                passed_over.append(Text(number, line))
            yield line + "\n" if is_row else ""

    rows, last_line = _reader(lines(), layout.delimiter, strict=True), 0
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            if any(cells) and cells != layout.header:  # joined files repeat their header
                yield attempt(f"line {last_line + 1}", _parse, cells, layout)
            yield from passed_over
            passed_over.clear()
            last_line = rows.line_num
    except csv.Error as error:
        raise OthelloError(
            f"line {last_line + 1}: broken quoting or a huge cell: {error}"
        ) from None


def find_layout(source: Source) -> Layout | None:
    """How to read the text as a table; None if it is none, as with `f5,d6,c3` on each line."""
    lines = sample(source).split("\n")[:SAMPLE]
    chosen = source.moves_column
    tables = [(delimiter, _sample_rows(lines, delimiter)) for delimiter in _DELIMITERS]
    # Of two delimiters that both give a column of games, the one in more rows is the file's own.
    tables.sort(key=lambda table: -sum(len(row) > 1 for row in table[1].values()))
    for delimiter, rows in tables:
        if not any(len(row) > 1 for row in rows.values()):
            continue
        columns = _game_columns(rows)
        widths = [len(row) for row in rows.values() if _has_game(row, columns)]
        if widths and 2 * widths.count(1) >= len(widths):  # transcripts, with a stray delimiter
            continue
        above = _above_the_games(rows, columns)
        line, header = _header(above, max(columns, default=0), chosen)
        if columns and header is None and chosen is None and _game_runs_on(rows, columns[0]):
            continue
        names = dict(enumerate(header or []))
        if chosen is not None and (columns or _index(header, chosen) is not None):
            column = _chosen_column(header, chosen)
        elif columns:
            column = columns[choose_column([names.get(i) or f"column {i + 1}" for i in columns])]
        else:
            continue
        first_line = line + 1 if header else max(above, default=0) + 1
        return Layout(delimiter, column, header, first_line, header is None and chosen is None)
    return None


def _reader(lines: Iterator[str], delimiter: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _sample_rows(lines: list[str], delimiter: str) -> dict[int, list[str]]:
    """The rows that are not blank, by the line on which they end."""
    rows = {}
    uncommented = ("" if _COMMENT.match(line) else line for line in lines)
    reader = _reader((line + "\n" for line in uncommented), delimiter)
    with suppress(csv.Error):
        for row in reader:
            rows[reader.line_num] = [cell.strip() for cell in row]
    for number, line in enumerate(lines, start=1):  # a header may well start with "#"
        cells = [cell.strip(' "') for cell in line.split(delimiter)]
        if _COMMENT.match(line) and len(cells) > 1 and any(map(names_moves, cells)):
            rows[number] = cells
    return {number: row for number, row in sorted(rows.items()) if any(row)}


def _game_columns(rows: dict[int, list[str]]) -> list[int]:
    """Columns with a game of two moves or more. A lone square is as likely to be a round."""
    found: set[int] = set()
    for row in rows.values():
        for column, cell in enumerate(row):
            if column not in found and len(cell) >= 4:
                with suppress(GarbledError):
                    squares = _parse_cell(cell).squares
                    if len(squares) > 1 and opens_a_game(squares):
                        found.add(column)
    # A column named for the moves counts even if its games are all garbled, so that they are told.
    for row in list(rows.values())[:20]:
        for column in (i for i, cell in enumerate(row) if names_moves(cell)):
            if any(_has_game(other, [column]) for other in rows.values()):
                found.add(column)
    return sorted(found)


def _has_game(row: list[str], columns: list[int]) -> bool:
    cells = [row[column] for column in columns if column < len(row)]
    return any(looks_like_a_game(cell) or _SQUARE_LIST.fullmatch(cell) for cell in cells)


def _above_the_games(rows: dict[int, list[str]], columns: list[int]) -> dict[int, list[str]]:
    return dict(takewhile(lambda item: not _has_game(item[1], columns), rows.items()))


def _header(
    above: dict[int, list[str]], column: int, chosen: str | None
) -> tuple[int, list[str] | None]:
    """Of the rows above the first game: the one that names the moves, or else the first fullest."""

    def merit(line: int) -> tuple[bool, bool, int]:
        row = above[line]
        is_chosen = chosen is not None and _index(row, chosen) is not None
        return is_chosen, any(map(names_moves, row)), sum(map(bool, row))

    wide = [line for line, row in above.items() if len(row) > max(column, 1)]
    line = max(wide, key=merit, default=0)
    return line, above.get(line)


def _index(header: list[str] | None, name: str) -> int | None:
    folded = [cell.casefold() for cell in header or []]
    if folded.count(name.casefold()) > 1:
        raise OthelloError(f"two columns are named {name!r}: give --moves_column a number")
    return folded.index(name.casefold()) if name.casefold() in folded else None


def _chosen_column(header: list[str] | None, chosen: str) -> int:
    if (index := _index(header, chosen)) is not None:
        return index
    if re.fullmatch(r"[1-9][0-9]{0,3}", chosen):
        return int(chosen) - 1
    known = f"its columns are {', '.join(map(excerpt, header[:20]))}" if header else "no header"
    raise OthelloError(f"it has no column {chosen!r} (--moves_column): {known}")


def _game_runs_on(rows: dict[int, list[str]], column: int) -> bool:
    """Whether the next cell legally continues every game, as in `f5d6,c3d3`: one transcript."""
    pairs = [row[column : column + 2] for row in rows.values() if _has_game(row, [column])]
    joined = [(try_moves(pair[0]), try_moves(pair[1])) for pair in pairs if len(pair) == 2]
    legal = 0
    for first, second in joined[:20]:
        with suppress(OthelloError):
            legal += bool(first and second and Board.from_moves(first + second))
    return 2 * legal > len(joined[:20])


def _parse(cells: list[str], layout: Layout) -> Game:
    if layout.column >= len(cells):
        raise GarbledError(f"the row {excerpt(layout.delimiter.join(cells))} has no moves column")
    if layout.header and any(cells[len(layout.header) :]):
        raise GarbledError(
            "the row has more cells than the header, so its moves may be split or out of place: "
            f"quote any cell that holds {layout.delimiter!r}"
        )
    game = _parse_cell(cells[layout.column])
    following = len(try_moves("".join(cells[layout.column + 1 : layout.column + 2])))
    if following and (len(game.squares) == 1 or (following > 1 and layout.is_guess)):
        raise GarbledError("the moves seem to go on in the next cell: put a game in one cell")
    return game


def _parse_cell(cell: str) -> Game:
    if _SQUARE_LIST.fullmatch(cell):  # a list of squares, as pandas writes one
        return parse_value([int(number) for number in re.findall("[0-9]+", cell)])
    return parse_moves(cell)
