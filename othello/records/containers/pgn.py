"""PGN: tags in brackets, then numbered moves."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from othello.records.notations.movetext import is_result, is_title, parse_moves, try_moves
from othello.records.notations.start import is_start
from othello.records.record import (
    GARBLED,
    OTHER_SIZE,
    OTHER_START,
    Game,
    Item,
    Record,
    Skip,
    Source,
    Text,
    attempt,
)
from othello.records.text import read_lines, require_short

TAG_START = re.compile(r"""\s*\[\s*[A-Za-z]\w*\s+["'\u201c]""")
_TAG = re.compile(r"""\s*\[\s*(\w+)\s+["'\u201c](.*?)["'\u201d]\s*\]""", re.DOTALL)
_MARK = re.compile(r"([{}();#%]|//)")
_MAX_TAG_LINES = 4


@dataclass
class _Draft:
    """A game that is being read."""

    line: int = 0
    tags: dict[str, str] = field(default_factory=dict)
    moves: str = ""
    in_comment: bool = False
    variations: int = 0
    fault: str = ""
    has_gap: bool = False
    """A blank line has come since its last tag."""

    def starts_again_at(self, tag: str) -> bool:
        """A game with no moves ends where its first tag comes again. Other repeats are slips."""
        is_whole = self.has_gap or not self.tags.keys().isdisjoint(
            ("result", "fen", "boardsize", "size")
        )
        return is_whole and tag == next(iter(self.tags), None)

    def add_moves(self, line: str) -> None:
        """Keep what is outside comments and variations, both of which can span lines."""
        if line.count(";") > 1 and try_moves(line.split(";", 1)[1]):  # separators, not a comment
            line = line.replace(";", " ")
        for piece in _MARK.split(line):
            if self.in_comment:
                self.in_comment = piece != "}"
            elif piece == "{":
                self.in_comment = True
            elif piece in (";", "#", "%", "//"):
                break
            elif piece == "(" or (piece == ")" and self.variations):
                self.variations += 1 if piece == "(" else -1
            elif not self.variations and piece.strip():
                self.moves += piece if piece == ")" else " " + piece.strip()

    @property
    def is_open(self) -> bool:
        return self.in_comment or self.variations > 0

    def has_ended(self) -> bool:
        return not self.is_open and is_result(self.moves[-20:].rpartition(" ")[2])

    def parse(self) -> Game | Skip:
        if self.fault or self.is_open:
            return Skip(GARBLED, self.fault or "a comment or variation is never closed")
        size = self.tags.get("boardsize") or self.tags.get("size") or "8"
        if size.lower() not in ("8", "8x8"):
            return Skip(OTHER_SIZE)
        if not _is_start(self.tags.get("fen", "")):
            return Skip(OTHER_START)
        return parse_moves(self.moves)


def read(source: Source) -> Iterator[Item]:
    draft, n_games = _Draft(), 0

    def finish() -> Iterator[Record]:
        nonlocal draft, n_games
        if draft.line:
            n_games += 1
            yield attempt(f"game {n_games} (line {draft.line})", draft.parse)
        draft = _Draft()

    for number, line in _joined_lines(source):
        draft.has_gap |= not line.strip()
        while tag := _TAG.match(line):
            name = tag[1].lower()
            if draft.moves or draft.in_comment or draft.starts_again_at(name):
                yield from finish()
            draft.line = draft.line or number
            draft.tags[name], draft.has_gap, line = tag[2], False, line[tag.end() :]
        if TAG_START.match(line) and not draft.in_comment:
            if draft.moves:
                yield from finish()
            draft.line, draft.fault = draft.line or number, f"the tag on line {number} never ends"
            continue
        if draft.moves and not draft.is_open and re.match(r"\s*1\.\s*\w", line):
            yield from finish()  # games with neither tags nor results
        draft.add_moves(line)
        require_short(len(draft.moves), f"the game at line {draft.line or number}")
        if not draft.line and draft.moves:
            is_label = is_title(line) or len(draft.moves.strip()) == 2
            if not is_label or re.match(r"\s*[0-9]+\.\s*\w\w\b", draft.moves):
                draft.line = number
            else:  # between games: a title
                yield Text(number, line)
                draft = _Draft()
        if draft.has_ended():
            yield from finish()
    if draft.is_open:
        draft.line = draft.line or number
    yield from finish()


def _joined_lines(source: Source) -> Iterator[tuple[int, str]]:
    """The lines, with a tag that is split over several of them made whole."""
    start, held = 0, ""
    for number, line in read_lines(source):
        if held and (TAG_START.match(line) or number - start >= _MAX_TAG_LINES):
            yield start, held
            held = ""
        start, held = (start, f"{held} {line}") if held else (number, line)
        if not TAG_START.match(held) or _TAG.match(held):
            yield start, held
            held = ""
    if held:
        yield start, held


def _is_start(fen: str) -> bool:
    """Whether a FEN tag, as 64 symbols or with runs of empty squares counted, is the start."""
    board, _, side = fen.strip().partition(" ")
    cells = re.sub(r"[1-8]", lambda run: "-" * int(run[0]), board.replace("/", ""))
    return not fen.strip() or is_start(cells, side.strip()[:1])
