"""CSV and TSV: a column of games, under any name or none, or a column for each move."""

import csv
import re
from collections.abc import Iterator

from othello.records.containers import transcripts
from othello.records.containers.objects import names_moves, read_beside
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
from othello.support.errors import OthelloError, require


def read(source: Source) -> Iterator[Item]:
    layout = find_layout(source)
    if layout is None:  # one column, or one move name a cell
        yield from transcripts.read(source)
        return
    passed_over: list[Text] = []
    # A header that does not name the moves is only a guess, so it is reported like a title.
    is_sure = layout.header and (layout.width > 1 or any(map(names_moves, layout.header)))
    header_line = layout.first_line - 1 if is_sure else 0
    last_line = 0

    def skip(number: int, line: str) -> bool:
        is_text = number < layout.first_line or is_comment(line)
        if is_text and number != header_line and re.search(r"\w", line):
            passed_over.append(Text(number, line))
        return is_text

    try:
        for end, cells in split_rows(read_lines(source, verbatim=True), layout.delimiter, skip):
            place = f"line {last_line + 1}"
            for cell in cells if end > last_line + 1 else []:
                holds_rows = "\n" in cell and layout.delimiter in cell and looks_like_a_game(cell)
                require(not holds_rows, f"{place}: broken quoting: a cell runs on over other games")
            if any(cells) and cells != layout.header:  # joined files repeat their header
                yield attempt(place, _parse, cells, layout)
            yield from passed_over
            passed_over.clear()
            last_line = end
    except csv.Error as error:
        raise OthelloError(
            f"line {last_line + 1}: broken quoting or a huge cell: {error}"
        ) from None


def _parse(cells: list[str], layout: Layout) -> Content:
    if layout.column >= len(cells):
        raise GarbledError(f"the row {excerpt(layout.delimiter.join(cells))} has no moves column")
    if layout.header and any(cells[len(layout.header) :]):
        raise GarbledError(
            "the row has more cells than the header, so its moves may be split or out of place: "
            f"quote any cell that holds {layout.delimiter!r}"
        )
    game = read_beside(" ".join(cells[layout.column : layout.column + layout.width]), cells)
    if layout.width > 1 or not isinstance(game, Game):
        return game
    following = try_moves("".join(cells[layout.column + 1 : layout.column + 2]))
    # After several moves, a lone square that happens to be legal is more likely to be a round.
    if (len(following) > 1 or len(game.squares) == 1) and runs_on(game.squares, following):
        raise GarbledError("the moves seem to go on in the next cell: put a game in one cell")
    return game
