"""Reads PGN, in which each game is tags such as `[Black "Ann"]`, followed by numbered moves."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from othello.records.containers.field_names import may_name_openings
from othello.records.notations.movetext import is_result, is_title, try_moves
from othello.records.notations.opening import parse_after
from othello.records.notations.start import from_board
from othello.records.record import (
    GARBLED,
    OTHER_SIZE,
    Content,
    Item,
    Record,
    Skip,
    Source,
    Text,
    attempt,
)
from othello.records.text import read_lines, require_short

TAG_START = re.compile(r"""\s*\[\s*[A-Za-z]\w*\s+["'\u201c]""")
"""A tag up to its opening quote, which may be straight or curly: `[Black "`."""
# A whole tag, with its name and its value as groups: [Black "Ann"]
_TAG = re.compile(r"""\s*\[\s*(\w+)\s+["'\u201c](.*?)["'\u201d]\s*\]""", re.DOTALL)
# A mark that starts or ends a comment or a variation. The group makes `split` keep the marks.
_MARK = re.compile(r"([{}();#%]|//)")
# The first move of a game: "1. f5".
_FIRST_MOVE = re.compile(r"\s*1\.\s*\w")
# Any move number, then a word of two characters: "12. f5", but not "1. Round".
_NUMBERED_MOVE = re.compile(r"\s*[0-9]+\.\s*\w\w\b")
# In a FEN tag, a digit stands for that many empty squares.
_EMPTY_COUNT = re.compile(r"[1-8]")

_LINE_COMMENT_MARKS = (";", "#", "%", "//")
_FINAL_TAGS = ("result", "fen", "boardsize", "size")
"""A game that has one of these tags is taken to have all its tags."""
_MAX_TAG_LINES = 4
_MAX_RESULT_LENGTH = 20


def read(source: Source) -> Iterator[Item]:
    """Yield a record for each game, and the titles between the games."""
    splitter = _GameSplitter()
    number = 0
    for number, line in _joined_lines(source):
        yield from splitter.read_line(number, line)
    yield from splitter.end_file(last_line=number)


@dataclass
class _Draft:
    """A game that is being read."""

    first_line: int = 0
    """The number of the game's first line, or 0 until the game has started."""
    tags: dict[str, str] = field(default_factory=dict)
    """The tags' values, by lower-case name."""
    moves: str = ""
    """The text outside tags, comments and variations."""
    in_comment: bool = False
    variation_depth: int = 0
    fault: str = ""
    """Why the game is garbled, if one of its tags is."""
    has_gap: bool = False
    """Whether a blank line has come since the last tag."""

    @property
    def is_open(self) -> bool:
        """Whether a comment or a variation is still to be closed."""
        return self.in_comment or self.variation_depth > 0

    def mark_start(self, line_number: int) -> None:
        """Make this the game's first line, unless the game has already started."""
        if not self.first_line:
            self.first_line = line_number

    def starts_again_at(self, tag: str) -> bool:
        """Whether a tag starts the next game, although this game has no moves.

        That is so if this game's tags are complete and its first tag comes again. Any other
        repeated tag is taken for a mistake.
        """
        has_all_tags = self.has_gap or not self.tags.keys().isdisjoint(_FINAL_TAGS)
        first_tag = next(iter(self.tags), None)
        return has_all_tags and tag == first_tag

    def add_moves(self, line: str) -> None:
        """Keep the text outside comments and variations, both of which can span lines."""
        # In "f5;d6;c3" the semicolons separate moves, and do not start a comment.
        if line.count(";") > 1 and try_moves(line.split(";", 1)[1]):
            line = line.replace(";", " ")
        for piece in _MARK.split(line):
            if self.in_comment:
                self.in_comment = piece != "}"
            elif piece == "{":
                self.in_comment = True
            elif piece in _LINE_COMMENT_MARKS:
                break
            elif piece == "(":
                self.variation_depth += 1
            elif self.variation_depth:
                if piece == ")":
                    self.variation_depth -= 1
            elif piece == ")":  # part of a move number, as in "1) f5"
                self.moves += piece
            elif piece.strip():
                self.moves += " " + piece.strip()

    def has_ended(self) -> bool:
        """Whether the moves end with a result."""
        last_word = self.moves[-_MAX_RESULT_LENGTH:].rpartition(" ")[2]
        return not self.is_open and is_result(last_word)

    def parse(self) -> Content:
        if self.fault:
            return Skip(GARBLED, self.fault)
        if self.is_open:
            return Skip(GARBLED, "a comment or variation is never closed")
        size = self.tags.get("boardsize") or self.tags.get("size")
        if size and size.lower() not in ("8", "8x8"):
            return Skip(OTHER_SIZE)
        if fen := self.tags.get("fen", "").strip():
            cells, side = _fen_board(fen)
            return from_board(cells, side, self._parse_moves)
        return self._parse_moves()

    def _parse_moves(self) -> Content:
        openings = [value for name, value in self.tags.items() if may_name_openings(name)]
        return parse_after(openings, self.moves)


class _GameSplitter:
    """Takes a file's lines one by one, and yields each game once its end is known."""

    def __init__(self) -> None:
        self._draft = _Draft()
        self._n_games = 0

    def read_line(self, number: int, line: str) -> Iterator[Item]:
        if not line.strip():
            self._draft.has_gap = True
        while tag := _TAG.match(line):
            name = tag[1].lower()
            if self._draft.moves or self._draft.in_comment or self._draft.starts_again_at(name):
                yield from self._finish_game()
            self._draft.mark_start(number)
            self._draft.tags[name] = tag[2]
            self._draft.has_gap = False
            line = line[tag.end() :]

        if TAG_START.match(line) and not self._draft.in_comment:
            if self._draft.moves:
                yield from self._finish_game()
            self._draft.mark_start(number)
            self._draft.fault = f"the tag on line {number} never ends"
        else:
            yield from self._read_moves(number, line)

    def end_file(self, last_line: int) -> Iterator[Record]:
        if self._draft.is_open:  # an unclosed comment is reported even outside any game
            self._draft.mark_start(last_line)
        yield from self._finish_game()

    def _read_moves(self, number: int, line: str) -> Iterator[Item]:
        # Games that have neither tags nor results are told apart by their first moves.
        if self._draft.moves and not self._draft.is_open and _FIRST_MOVE.match(line):
            yield from self._finish_game()

        draft = self._draft
        draft.add_moves(line)
        require_short(len(draft.moves), f"the game at line {draft.first_line or number}")
        if draft.moves and not draft.first_line:
            if _is_title_between_games(line, draft.moves):
                yield Text(number, line)
                self._draft = _Draft()
                return
            draft.mark_start(number)
        if draft.has_ended():
            yield from self._finish_game()

    def _finish_game(self) -> Iterator[Record]:
        """Yield the game that is being read, if it has started, and begin a new draft."""
        if self._draft.first_line:
            self._n_games += 1
            place = f"game {self._n_games} (line {self._draft.first_line})"
            yield attempt(place, self._draft.parse)
        self._draft = _Draft()


def _is_title_between_games(line: str, uncommented: str) -> bool:
    """Whether a line outside any game is a title or a round such as "F5", and starts no game."""
    is_label = is_title(line) or len(uncommented.strip()) == len("F5")
    return is_label and not _NUMBERED_MOVE.match(uncommented)


def _joined_lines(source: Source) -> Iterator[tuple[int, str]]:
    """Yield (line number, line). A tag that is split over several lines comes as one line."""
    pending = ""  # text that starts with a tag whose end has not been seen
    pending_number = 0
    for number, line in read_lines(source):
        if pending and (TAG_START.match(line) or number - pending_number >= _MAX_TAG_LINES):
            yield pending_number, pending  # the tag never ends
            pending = ""
        if pending:
            pending = f"{pending} {line}"
        else:
            pending = line
            pending_number = number
        if not TAG_START.match(pending) or _TAG.match(pending):
            yield pending_number, pending
            pending = ""
    if pending:
        yield pending_number, pending


def _fen_board(fen: str) -> tuple[str, str]:
    """The cells and the side to play in a FEN tag.

    The board may be 64 symbols, or count its empty squares, as in "8/8/8/3OX3/3XO3/8/8/8 X".
    """
    board, _, side = fen.partition(" ")
    cells = _EMPTY_COUNT.sub(lambda count: "-" * int(count[0]), board.replace("/", ""))
    return cells, side.strip()[:1]
