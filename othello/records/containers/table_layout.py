"""Works out, from the start of a text, whether it is a table and which column holds the games."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice, takewhile
from typing import NamedTuple

from othello.records.containers.field_names import may_name_openings, names_moves, series
from othello.records.containers.objects import choose_column
from othello.records.containers.split_games import SplitGames
from othello.records.limits import MAX_LINE, SAMPLE
from othello.records.notations.movetext import (
    ERROR_VALUE,
    is_lost_value,
    looks_like_a_game,
    try_moves,
)
from othello.records.notations.numbertext import (
    counts_upwards,
    is_number_or_pair,
    looks_like_numbers,
)
from othello.records.notations.orientation import is_legal_either_way
from othello.records.notations.value import NOT_A_GAME, likeness
from othello.records.record import Source, excerpt
from othello.records.resemblance import resembles_games
from othello.records.text import sample
from othello.support.errors import OthelloError

Rows = dict[int, list[str]]
"""The cells of each row, by the number of the line on which the row ends."""

_DELIMITERS = "\t,;|"
_TOP_ROWS = 20
"""How many rows are searched for a header, or used to test a guess."""
_MIN_MOVE_COLUMNS = 4
"""The fewest columns of a table that has a column for each move."""
_MAX_LEADING_COLUMNS = 40
"""How many columns of such a table are searched for the first move."""
_MAX_MOVES_IN_HEADER_CELL = 3
_MIN_GAME_LENGTH = len("f5d6")
_MAX_COLUMNS_LISTED = 20
_TABLE_SUFFIXES = (".csv", ".tsv")

_ANY_DELIMITER = re.compile(f"[{_DELIMITERS}]")
_ERROR_VALUE = re.compile(ERROR_VALUE)
# A list of numbers, whether or not they are moves: [37, 43, -1]
_NUMBER_LIST = re.compile(r"\[\s*[0-9][-0-9.,\s]*\]")
# The start of a comment after other text: the " #" of "f5d6 # Ann, 2024".
_TRAILING_COMMENT = re.compile(r"\s(?:#|//)")
# A --moves_column that is a number, from 1 to 9999.
_COLUMN_NUMBER = re.compile(r"[1-9][0-9]{0,3}")
# A whole number from 1 up. As a first cell, it numbers a row of data.
_ROW_NUMBER = re.compile(r"[1-9][0-9]*")


class Layout(NamedTuple):
    """How to read a table of games."""

    delimiter: str
    column: int
    """The index of the column with the games, or with their first moves."""
    header: list[str] | None
    first_line: int
    """The number of the first line of data. The lines above it are titles and the header."""
    width: int = 1
    """How many columns a game takes up: more than 1 where each move has a column."""
    opening: int | None = None
    """The index of the column with the openings, if the first rows' moves leave them out."""


class _Table(NamedTuple):
    """The start of a text, split at one of the possible delimiters."""

    delimiter: str
    rows: Rows

    @property
    def n_split_rows(self) -> int:
        """How many rows the delimiter splits into several cells."""
        return sum(len(row) > 1 for row in self.rows.values())


def find_layout(source: Source) -> Layout | None:
    """How to read the text as a table, or None if it is not a table, as with lines of `f5,d6`."""
    first_lines = sample(source).split("\n")[:SAMPLE]
    _require_no_huge_cell(source, len(first_lines))
    tables = [_split_table(first_lines, delimiter) for delimiter in _DELIMITERS]
    tables = [table for table in tables if table.n_split_rows]
    # If two delimiters both give a column of games, the one that splits more rows is right.
    tables.sort(key=lambda table: -table.n_split_rows)

    if source.moves_column is None:
        for table in tables:
            if layout := _layout_with_opening_and_move_columns(table):
                return layout
    for table in tables:
        if layout := _layout_with_game_column(table, source.moves_column):
            return layout
    for table in tables:
        if layout := _layout_with_move_columns(table):
            return layout
    return None


def split_rows(
    lines: Iterable[tuple[int, str]], delimiter: str, skip: Callable[[int, str], bool]
) -> Iterator[tuple[int, list[str]]]:
    """Split numbered lines into rows, and yield (number of the row's last line, cells).

    A line for which `skip(number, line)` is true gives a row with no cells. `skip` is never called
    for a line inside a quoted cell. Raises `csv.Error` if a quote is never closed.
    """
    last_row_end = 0
    is_exhausted = False

    def csv_lines() -> Iterator[str]:
        nonlocal is_exhausted
        for number, line in lines:
            starts_a_row = number == last_row_end + 1
            if starts_a_row and skip(number, line):
                yield ""
            else:
                yield line + "\n"
        is_exhausted = True

    reader = csv.reader(csv_lines(), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        # Only an open quote makes the reader ask for a line past the last. csv's strict mode would
        # catch that too, but it also refuses a name like "Al" Smith.
        if is_exhausted:
            raise csv.Error("a quote is never closed")
        last_row_end = reader.line_num
        yield last_row_end, [cell.strip() for cell in row]


def is_comment(line: str) -> bool:
    """Whether a line is a comment. A row may start with "#" too: `#,moves` or `#N/A,f5d6c3`."""
    line = line.lstrip()
    if _ERROR_VALUE.match(line):
        return False
    if not line.startswith("#"):
        return line.startswith(("//", "```"))
    first_cell, *other_cells = _ANY_DELIMITER.split(line)
    is_header = bool(other_cells) and (first_cell == "#" or any(map(names_moves, other_cells)))
    if is_header:
        return False
    if line.startswith("# "):
        return True
    is_bad_move = not is_number_or_pair(first_cell[1:]) and looks_like_numbers(line)
    return not is_bad_move and not any(map(looks_like_a_game, other_cells))


def runs_on(first: bytes, second: bytes) -> bool:
    """Whether the moves of one cell, `second`, legally continue the moves of the cell before."""
    return bool(first and second) and is_legal_either_way(first + second)


def _require_no_huge_cell(source: Source, n_lines: int) -> None:
    """Raise `OthelloError` at a huge cell in the first lines, which would hide the games below."""
    if source.size <= csv.field_size_limit():
        return
    text = sample(source, 2 * MAX_LINE)
    lines = text.split("\n")
    delimiter = max(_DELIMITERS, key=text.count)
    rows = split_rows(enumerate(lines, start=1), delimiter, lambda _, line: is_comment(line))
    start_line = 1
    try:
        for end_line, _ in rows:
            if end_line >= n_lines:
                return
            start_line = end_line + 1
    except csv.Error as error:
        # Under another name, the file may be a transcript with a stray quote, or hold no games.
        is_long_row = len(lines[start_line - 1]) > csv.field_size_limit() and delimiter in text
        is_named_as_table = source.name.lower().endswith(_TABLE_SUFFIXES)
        if is_named_as_table or (is_long_row and resembles_games(source, [text])):
            message = f"line {start_line}: broken quoting or a huge cell: {error}"
            raise OthelloError(message) from None


def _split_table(lines: list[str], delimiter: str) -> _Table:
    """Split lines at a delimiter, leaving out comments and empty rows."""
    numbered_lines = enumerate(lines, start=1)
    rows: Rows = {}
    with suppress(csv.Error):  # the rows above any broken quoting are kept
        for number, row in split_rows(numbered_lines, delimiter, lambda _, line: is_comment(line)):
            if any(row):
                rows[number] = row
    return _Table(delimiter, rows)


# Tables with a whole game in one cell


def _layout_with_game_column(table: _Table, moves_column: str | None) -> Layout | None:
    """The table's layout if one of its columns holds whole games, and otherwise None."""
    header_line = _header_that_names_moves(table.rows, moves_column)
    if header_line is None:
        return _guess_layout(table, moves_column)

    header = table.rows[header_line]
    body = {line: row for line, row in table.rows.items() if line > header_line}
    split_games = _split_games(body, header)
    examples = split_games.whole_games(_game_columns(body, header))
    if not examples and (moves_column is None or _index_of(moves_column, header) is None):
        return None
    column = _column_to_read(examples, header, moves_column)
    opening = _opening_column(split_games, column, moves_column)
    return Layout(table.delimiter, column, header, header_line + 1, opening=opening)


def _guess_layout(table: _Table, moves_column: str | None) -> Layout | None:
    """The layout of a table that has no header, or whose header does not name the moves."""
    rows = table.rows
    examples = _game_columns(rows, header=[])
    columns = sorted(examples)
    game_rows = [row for row in rows.values() if _has_game(row, columns)]
    n_transcripts = sum(map(_is_transcript_line, game_rows))
    if 2 * n_transcripts >= len(game_rows):  # no games, or transcripts with stray delimiters
        return None

    above_games = _rows_above_games(rows, columns)
    header_line = _likeliest_header(above_games, last_game_column=columns[-1])
    if header_line is None:
        header = None
        first_line = _last_title_line(above_games, row_width=len(game_rows[0])) + 1
    else:
        header = rows[header_line]
        first_line = header_line + 1

    body = {line: row for line, row in rows.items() if line >= first_line}
    split_games = _split_games(body, header)
    whole_games = split_games.whole_games(examples)
    if moves_column is None and _mostly_runs_on(game_rows, columns[0]):  # as in f5d6,c3d3
        is_only_moves = all(try_moves(" ".join(row)) for row in game_rows[:_TOP_ROWS])
        is_opening = columns[0] not in whole_games
        if is_only_moves or not is_opening:
            return None
    column = _column_to_read(whole_games, header, moves_column)
    opening = _opening_column(split_games, column, moves_column)
    return Layout(table.delimiter, column, header, first_line, opening=opening)


def _split_games(body: Rows, header: list[str] | None) -> SplitGames:
    n_columns = max(map(len, body.values()), default=0)
    names = [_column_name(column, header) for column in range(n_columns)]
    return SplitGames(names, [dict(enumerate(row)) for row in body.values()])


def _opening_column(split_games: SplitGames, column: int, moves_column: str | None) -> int | None:
    """The column whose openings the chosen column follows, if any."""
    if moves_column is not None:
        return split_games.assume_opening_of(column)
    split_games.require_whole(column)
    return split_games.opening_of(column)


def _header_that_names_moves(rows: Rows, moves_column: str | None) -> int | None:
    """The line of a header that names the moves column and has only titles above it, if any."""
    for line, row in islice(rows.items(), _TOP_ROWS):
        if any(len(try_moves(cell)) > _MAX_MOVES_IN_HEADER_CELL for cell in row):
            break  # the games have begun
        has_given_name = (
            moves_column is not None
            and not moves_column.isdigit()
            and _index_of(moves_column, row) is not None
        )
        if len(row) > 1 and (has_given_name or any(map(names_moves, row))):
            return line
    return None


def _game_columns(body: Rows, header: list[str]) -> dict[int, str]:
    """The first game in each column that holds games, by the column's index."""
    examples: dict[int, str] = {}
    for row in body.values():
        for column, cell in enumerate(row):
            if column not in examples and len(cell) >= _MIN_GAME_LENGTH and likeness(cell):
                examples[column] = cell
    # A column that is named for moves counts even if its games are all garbled, so that they are
    # reported.
    for column, name in enumerate(header):
        if names_moves(name) and any(_has_game(row, [column]) for row in body.values()):
            examples.setdefault(column, "")
    return examples


def _has_game(row: list[str], columns: list[int]) -> bool:
    """Whether any of these columns holds what was probably meant as a game."""
    return any(_was_meant_as_a_game(row[column]) for column in columns if column < len(row))


def _was_meant_as_a_game(cell: str) -> bool:
    if looks_like_a_game(cell) or looks_like_numbers(cell):
        return True
    return bool(_NUMBER_LIST.fullmatch(cell) or likeness(cell))


def _is_transcript_line(row: list[str]) -> bool:
    """Whether a line has no delimiter, or has delimiters only inside a comment."""
    return len(row) == 1 or bool(_TRAILING_COMMENT.search(row[0]))


def _mostly_runs_on(game_rows: list[list[str]], column: int) -> bool:
    """Whether, in most rows, the next cell continues the game in this column."""
    rows = [row for row in game_rows[:_TOP_ROWS] if len(row) > column + 1]
    n_continued = sum(runs_on(try_moves(row[column]), try_moves(row[column + 1])) for row in rows)
    return 2 * n_continued > len(rows)


def _rows_above_games(rows: Rows, game_columns: list[int]) -> Rows:
    above: Rows = {}
    for line, row in rows.items():
        cells = [row[column] for column in game_columns if column < len(row)]
        if _has_game(row, game_columns) or any(map(is_lost_value, cells)):
            break
        above[line] = row
    return above


def _likeliest_header(above_games: Rows, last_game_column: int) -> int | None:
    """The line of the row with the most filled cells, of those that could be a header."""
    n_filled_cells: dict[int, int] = {}
    for line, row in above_games.items():
        is_wide_enough = len(row) > 1 and len(row) > last_game_column
        if is_wide_enough and not _ROW_NUMBER.fullmatch(row[0]):
            n_filled_cells[line] = sum(map(bool, row))
    if not n_filled_cells:
        return None
    return max(n_filled_cells, key=lambda line: n_filled_cells[line])


def _last_title_line(above_games: Rows, row_width: int) -> int:
    """With no header, the titles are the first lines that are too narrow to be rows. 0 if none."""
    last_title = 0
    for line, row in above_games.items():
        if len(row) >= row_width:
            break
        last_title = line
    return last_title


def _column_to_read(
    examples: dict[int, str], header: list[str] | None, moves_column: str | None
) -> int:
    """The index of the column that --moves_column gives, or else of the best in `examples`."""
    if moves_column is None:
        columns = sorted(examples)
        candidates = [(_column_name(column, header), examples[column]) for column in columns]
        return columns[choose_column(candidates)]

    index = _index_of(moves_column, header)
    if index is not None:
        return index
    if _COLUMN_NUMBER.fullmatch(moves_column):
        return int(moves_column) - 1
    missing = f"it has no column {moves_column!r} (--moves_column)"
    if not header:
        raise OthelloError(f"{missing}: no header")
    listed = ", ".join(map(excerpt, header[:_MAX_COLUMNS_LISTED]))
    raise OthelloError(f"{missing}: its columns are {listed}")


def _column_name(column: int, header: list[str] | None) -> str:
    if header and column < len(header) and header[column]:
        return header[column]
    return f"column {column + 1}"


def _index_of(name: str, header: list[str] | None) -> int | None:
    """The index of the column with this name, in any letter case, or None if there is none."""
    if header is None:
        return None
    indices = [index for index, cell in enumerate(header) if cell.casefold() == name.casefold()]
    if len(indices) > 1:
        raise OthelloError(f"two columns are named {name!r}: give --moves_column a number")
    return indices[0] if indices else None


# Tables with a column for each move


def _layout_with_move_columns(table: _Table) -> Layout | None:
    """The table's layout if each move has a column, and otherwise None.

    Rows of nothing but move names also give None, since they can be read as transcripts.
    """
    wide_lines = [line for line, row in table.rows.items() if len(row) >= _MIN_MOVE_COLUMNS]
    rows = {line: table.rows[line] for line in wide_lines[:_TOP_ROWS]}

    # Each row votes for the column in which its game starts.
    start_columns = {line: _first_move_column(row) for line, row in rows.items()}
    votes = Counter(column for column in start_columns.values() if column is not None)
    if not votes:
        return None
    column, n_votes = votes.most_common(1)[0]
    first_game_line = next(line for line, start in start_columns.items() if start == column)
    game_rows = [row for line, row in rows.items() if line >= first_game_line]
    if 2 * n_votes < len(game_rows):
        return None

    # A game with a bad cell near its start casts no vote, but is neither a title nor the header.
    above = {line: row for line, row in table.rows.items() if line < first_game_line}
    bad_games = {line: row for line, row in above.items() if _is_bad_game(row, column)}
    if all(try_moves(" ".join(row)) for row in [*bad_games.values(), *game_rows]):
        return None

    for line, row in reversed(above.items()):
        width = _n_move_names(row[column:])
        if width >= _MIN_MOVE_COLUMNS and line not in bad_games:
            return Layout(table.delimiter, column, row, first_line=line + 1, width=width)
    # With no header, a game takes up all the rest of its row.
    first_line = min(bad_games, default=first_game_line)
    return Layout(table.delimiter, column, None, first_line, width=MAX_LINE)


def _layout_with_opening_and_move_columns(table: _Table) -> Layout | None:
    """The layout under a header such as `opening,m1,m2,...`, whose openings look like games."""
    for line, header in islice(table.rows.items(), _TOP_ROWS):
        if not any(map(may_name_openings, header)) or any(map(names_moves, header)):
            continue
        widths = [_n_move_names(header[column:]) for column in range(_MAX_LEADING_COLUMNS)]
        width = max(widths)
        if width < _MIN_MOVE_COLUMNS:
            continue
        column = widths.index(width)
        body = [row for number, row in table.rows.items() if number > line]
        games = [" ".join(row[column : column + width]) for row in body]
        rows = [
            dict(enumerate(row)) | {column: game} for row, game in zip(body, games, strict=True)
        ]
        opening = SplitGames(header, rows).opening_of(column)
        if opening is not None or _mostly_open_a_game(games[:_TOP_ROWS]):
            return Layout(table.delimiter, column, header, line + 1, width, opening)
    return None


def _mostly_open_a_game(games: list[str]) -> bool:
    return 2 * sum(likeness(game) != NOT_A_GAME for game in games) > len(games)


def _is_bad_game(row: list[str], column: int) -> bool:
    """Whether a row that does not open a game at `column` was still meant as a game."""
    cells = [cell for cell in row[column:] if cell]
    moves = [cell for cell in cells if _stands_for_a_move(cell)]
    if len(row) < 2 or not cells or counts_upwards(moves):
        return False
    is_numbered = column > 0 and _ROW_NUMBER.fullmatch(row[0]) and not _n_move_names(cells)
    return 2 * len(moves) > len(cells) or bool(is_numbered)


def _stands_for_a_move(cell: str) -> bool:
    return len(try_moves(cell)) == 1 or is_number_or_pair(cell) or is_lost_value(cell)


def _first_move_column(row: list[str]) -> int | None:
    """The first column from which the row's cells open a game, one move in each cell."""
    n_possible_starts = len(row) - _MIN_MOVE_COLUMNS + 1
    for column in range(min(n_possible_starts, _MAX_LEADING_COLUMNS)):
        if _cells_open_a_game(row[column : column + _MIN_MOVE_COLUMNS]):
            return column
    return None


def _cells_open_a_game(cells: list[str]) -> bool:
    if not all(cells) or likeness(" ".join(cells)) == NOT_A_GAME:
        return False
    return likeness(cells[:2]) != NOT_A_GAME  # as a list, which refuses many moves in one cell


def _n_move_names(header_cells: list[str]) -> int:
    """How many cells in succession are numbered names, such as m1, m2, m3 or B1, W1, B2."""
    names = [series(cell) for cell in header_cells]
    if not names or names[0] == header_cells[0]:  # it has no number
        return 0
    first_two = names[:2]
    return len(list(takewhile(lambda name: name in first_two, names)))
