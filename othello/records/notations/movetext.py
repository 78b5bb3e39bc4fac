"""One game's moves as people write them: any case, separator, numbering and spelling of a pass.

Every character must be accounted for. Squares are never picked out of other text.
"""

import re

from othello.engine.board import BLACK, WHITE
from othello.engine.notation import NAMES, SQUARES
from othello.records.record import Game, GarbledError, excerpt
from othello.records.text import plain

OPENINGS = frozenset(SQUARES[name] for name in ("d3", "c4", "f5", "e6"))
PASS = r"(?:pass(?:e[sd]?)?|pas|pa|ps|p|skip|xx|z0)(?![1-8])|--+|\u2014+|@@"

_SQUARE = re.compile(r"[a-h][1-8]")
_RUN = re.compile(r"(?:[a-h][1-8])+")
_TOKEN = re.compile(
    rf"""(?P<run>(?:[a-h][1-8])+)
    | (?P<number>[0-9]{{1,9}}\ ?(?:[.):](?![0-9])\.*))
    | (?P<pass>{PASS})
    | (?P<count>(?<![a-z0-9])[0-9]{{1,9}}(?=[\s,;|/_-]+(?:[a-h][1-8]|pass)))
    | (?P<gap>[\s,;:|/\\._+>'"\[\]!?\u2013\u2018\u2019\u201c\u201d\u2192]|-(?!-)|\$[0-9]+)""",
    re.VERBOSE,
)
_RESULT = re.compile(
    r"""(?:[\s0-9,;:|/.+*='"\[\]\u2013\u2044\u2212-]
    | \b(?:black|white|draw|tie|wins?|won|resign(?:s|ed)?|result|score)\b
    | \b[bw][+-](?:[0-9]|r\b))*+""",
    re.VERBOSE,
)
_COMMENT = re.compile(r"\{[^{}]*\}|\([^()]*\)|/\*[^*]*\*/|(?:[#%]|(?<!\w)//|//(?![a-hA-H][1-8])).*")
_PAIRS = re.compile(r"""(?:[\s,\["]*\([0-8], ?[0-8]\)){2}""")  # rows and columns are no comment
_SIGNED = re.compile(r"\+[a-h][1-8](?:[+-][a-h][1-8])++(?![a-z])")
_LIKE_A_GAME = re.compile(r"[a-h][1-8][^a-z]{0,6}[a-h][1-8]|^\W*[a-h][1-8]\w", re.IGNORECASE)


def strip_comments(text: str) -> str:
    return text if _PAIRS.match(text) else _COMMENT.sub(" ", text)


def parse_moves(text: str) -> Game:
    """Read moves, and pass over a result after them. Raises `GarbledError` on anything else."""
    text = plain(text).strip().lower()
    if _RUN.fullmatch(text):
        return Game(_squares(text))
    text = strip_comments(text).strip()
    squares = b""
    passes: list[int] = []
    runs: list[int] = []  # the lengths of the runs of squares since the last number or pass
    position = end = 0
    while token := _TOKEN.match(text, position):
        position = token.end()
        if token.lastgroup == "run":
            squares += _squares(token[0])
            runs.append(len(token[0]) // 2)
            end = position
        elif token.lastgroup == "pass":
            passes.append(len(squares))
            runs, end = [], position
        elif token.lastgroup == "number":
            runs = []
    rest = text[end:]
    if not _RESULT.fullmatch(text, position) or (rest[:1].isalnum() and end):
        stuck = end if rest[:1].isalnum() else position
        raise GarbledError(f"move {len(squares) + 1}: {excerpt(text[stuck:])} is not a move")
    if (
        not squares
        and re.search(r"\w", text)
        and not is_result(text.removeprefix("1.").strip() or "*")
    ):
        raise GarbledError(f"move 1: {excerpt(text)} is not a move")
    if len(runs) >= 2 and runs[-1] == 1 and runs[-2] > 2 and runs[-3:-2] != [runs[-2]]:
        raise GarbledError(
            f"move {len(squares)}: {NAMES[squares[-1]]!r} stands apart from the other moves, so it "
            "may be a label: join it to them, or make it a comment with #"
        )
    return Game(squares, tuple(passes), _logistello_colours(text, len(squares)))


def try_moves(text: str) -> bytes:
    """The squares of a transcript; none if the text is not one."""
    try:
        return parse_moves(text).squares
    except GarbledError:
        return b""


def opens_a_game(squares: bytes) -> bool:
    return bool(squares) and squares[0] in OPENINGS


def looks_like_a_game(text: str) -> bool:
    """Whether text was probably meant as a game, even a garbled one, and is not a title."""
    return bool(_LIKE_A_GAME.search(text) or try_moves(text))


def is_title(text: str) -> bool:
    """Whether a line above the first game is a title, such as "F5 D6 openings, 2024"."""
    text = re.sub(r"\{[^{}]*\}|(?:#|//).*", "", text).strip()
    if not looks_like_a_game(text):
        return True
    if len(_SQUARE.findall(text.lower())) > 3 or re.match(r"[\W\d]*[a-h][1-8]", text):
        return False
    is_plain_game = try_moves(text) and not re.search(r"\(|[0-9]{4}", text)
    return not is_plain_game and bool(re.search(r"[^\W\d]{4}|\b[0-9]{4}\b", text))


def is_outcome(text: str) -> bool:
    """Whether text is only a result, in figures or in words."""
    return bool(re.search(r"[-*]|win|draw", text.lower()) and _RESULT.fullmatch(text.lower()))


def is_result(text: str) -> bool:
    """Whether a word is a score, such as 37-27 or 1/2-1/2, or the * of an unfinished game."""
    return bool(re.fullmatch(r"\*|[0-9]{1,2}(?:/2)?\s?[-:\u2013]\s?[0-9]{1,2}(?:/2)?", text))


def _squares(run: str) -> bytes:
    return bytes(map(SQUARES.__getitem__, _SQUARE.findall(run)))


def _logistello_colours(text: str, n_moves: int) -> bytes:
    """Logistello signs every move: + for Black and - for White."""
    signed = _SIGNED.match(text)
    signs = signed[0][::3] if signed else ""
    return (
        bytes(BLACK if sign == "+" else WHITE for sign in signs) if len(signs) == n_moves else b""
    )
