"""Reads CSV and TSV: one column of games, with or without a header, or a column for each move."""

import csv
import re
from collections.abc import Iterator

from othello.records.containers import transcripts
from othello.records.containers.field_names import may_name_openings, names_moves
from othello.records.containers.objects import read_beside
from othello.records.containers.table_layout import (
    Layout,
    find_layout,
    is_comment,
    runs_on,
    split_rows,
)
from othello.records.notations.movetext import looks_like_a_game, try_moves
from othello.records.record import Content, Game, GarbledError, Item, Source, Text, attempt, excerpt
from othello.records.text import read_lines
from othello.support.errors import OthelloError

_WORD_CHARACTER = re.compile(r"\w")
# A cell that would make a comment of the cells after it, but is no comment: "#REF" or "%".
_COMMENT_MARK = re.compile(r"(?:#|%|//)(?! )")


def read(source: Source) -> Iterator[Item]:
    """Yield a record for each row, and the lines that were taken for titles or comments."""
    layout = find_layout(source)
    if layout is None:  # a single column, or one move name in each cell
        yield from transcripts.read(source)
        return

    # A header that is only a guess is reported like a title.
    header_line = layout.first_line - 1 if _has_certain_header(layout) else None
    text_lines: list[Text] = []

    def skip(number: int, line: str) -> bool:
        """Whether a line is a title, header or comment. Collects those that are to be reported."""
        is_text = number < layout.first_line or is_comment(line)
        if is_text and number != header_line and _WORD_CHARACTER.search(line):
            text_lines.append(Text(number, line))
        return is_text

    opening_columns = _opening_columns(layout)
    lines = read_lines(source, verbatim=True)
    start_line = 1  # of the row that is being read
    try:
        for end_line, cells in split_rows(lines, layout.delimiter, skip):
            place = f"line {start_line}"
            if end_line > start_line:
                _require_no_swallowed_rows(cells, layout.delimiter, place)
            if any(cells) and cells != layout.header:  # concatenated files repeat their header
                yield attempt(place, _parse_row, cells, layout, opening_columns)
            yield from text_lines
            text_lines.clear()
            start_line = end_line + 1
    except csv.Error as error:
        raise OthelloError(f"line {start_line}: broken quoting or a huge cell: {error}") from None


def _has_certain_header(layout: Layout) -> bool:
    """Whether the header names the moves column, or has a name for each move."""
    if not layout.header:
        return False
    return layout.width > 1 or any(map(names_moves, layout.header))


def _require_no_swallowed_rows(cells: list[str], delimiter: str, place: str) -> None:
    """Raise `OthelloError` if a stray quote has joined several rows of games into one cell."""
    for cell in cells:
        if "\n" in cell and delimiter in cell and looks_like_a_game(cell):
            raise OthelloError(f"{place}: broken quoting: a cell runs on over other games")


def _opening_columns(layout: Layout) -> list[int]:
    """The columns that may hold an opening. One may turn up only after the first rows."""
    if layout.opening is not None:
        return [layout.opening]
    return [column for column, name in enumerate(layout.header or []) if may_name_openings(name)]


def _parse_row(cells: list[str], layout: Layout, opening_columns: list[int]) -> Content:
    if layout.column >= len(cells):
        raise GarbledError(f"the row {excerpt(layout.delimiter.join(cells))} has no moves column")
    if layout.header and any(cells[len(layout.header) :]):
        raise GarbledError(
            "the row has more cells than the header, so its moves may be split or out of place: "
            f"quote any cell that holds {layout.delimiter!r}"
        )
    next_column = layout.column + layout.width
    move_cells = cells[layout.column : next_column]
    for number, cell in enumerate(move_cells, start=1):
        if _COMMENT_MARK.match(cell):
            raise GarbledError(f"move {number}: {excerpt(cell)} is not a move")
    openings = [cells[column] for column in opening_columns if column < len(cells)]
    is_separate = layout.opening is not None
    content = read_beside(" ".join(move_cells), cells, openings, is_separate)
    if layout.width == 1 and isinstance(content, Game) and next_column < len(cells):
        _require_game_ends(content, next_cell=cells[next_column])
    return content


def _require_game_ends(game: Game, next_cell: str) -> None:
    """Raise `GarbledError` if the next cell holds moves that legally continue the game."""
    next_moves = try_moves(next_cell)
    # After several moves, a lone square that happens to be legal is more likely to be a round.
    may_continue = len(next_moves) > 1 or len(game.squares) == 1
    if may_continue and runs_on(game.squares, next_moves):
        raise GarbledError("the moves seem to go on in the next cell: put a game in one cell")
