"""Parses one game's named moves, in any case, with any separators, move numbers and passes.

Every character must be accounted for. Squares are never picked out of other text.
"""

import re
from typing import NamedTuple

from othello.engine.board import BLACK, WHITE
from othello.engine.notation import NAMES, SQUARES
from othello.records.notations.orientation import opens_mirrored
from othello.records.record import Game, GarbledError, excerpt
from othello.records.text import plain

OPENINGS = frozenset(SQUARES[name] for name in ("d3", "c4", "f5", "e6"))
"""The four legal first moves."""
PASS = (
    r"(?:pass(?:e[sd]?)?|pas|pa|ps|p|skip|xx|z0)(?![1-8])"  # a word, but not the pa of "pa3"
    r"|--+|\u2014+|@@"  # two or more hyphens, em dashes, or @@
)
"""A regular expression for the spellings of a pass, in lower case."""
ERROR_VALUE = r"(?i:#(?:n/[ad]|nv|[a-z/0]{3,8}[!?])(?![^\s,;|\"]))"
"""A regular expression for a spreadsheet's error value, such as #N/A or #REF!."""

# A # that starts a comment. An error value does not, nor does a cell with more moves after it.
_HASH = rf"(?!{ERROR_VALUE})(?!(?<=[,;|\t])#[^\s,;|]*[,;|\t][a-hA-H0-9]?[0-9]\b)#"
# A cell in which a game or a move has been lost: #N/A, NA, null or ?.
_LOST_VALUE = re.compile(rf"{ERROR_VALUE}|n/?a|nan|null|none|\?+", re.IGNORECASE)
_SQUARE = re.compile(r"[a-h][1-8]")
# A run is one or more square names with nothing between them: f5d6c3
_RUN = re.compile(r"(?:[a-h][1-8])+")
# The next piece of a transcript. The name of the group that matches says which kind of piece.
_TOKEN = re.compile(
    # f5d6c3
    r"(?P<run>(?:[a-h][1-8])+)"
    # A move number: "12.", "12)", "12:" or "12...". Not the "33:" of the score 33:31.
    r"|(?P<number>[0-9]{1,9} ?(?:[.):](?![0-9])\.*))"
    rf"|(?P<pass>{PASS})"
    # A move number with no punctuation, if a move follows: the 12 of "12 f5".
    r"|(?P<count>(?<![a-z0-9])[0-9]{1,9}(?=[\s,;|/_-]+(?:[a-h][1-8]|pass)))"
    # One separator, quote, en dash or arrow; a single hyphen; or a PGN annotation such as $1.
    r"""|(?P<gap>[\s,;:|/\\._+>'"\[\]!?\u2013\u2018\u2019\u201c\u201d\u2192]|-(?!-)|\$[0-9]+)"""
)
# Everything that may follow the last move. It also matches the empty string.
_RESULT = re.compile(
    r"""(?:[\s0-9,;:|/.+*='"\[\]\u2013\u2044\u2212-]"""  # figures and punctuation: 37-27
    r"|\b(?:black|white|draw|tie|wins?|won|resign(?:s|ed)?|result|score)\b"  # black wins
    r"|\b[bw][+-](?:[0-9]|r\b))*+"  # a margin or a resignation, as in SGF: b+10, w+r
)
# What a result has and a bare number lacks: the hyphen of 37-27, a *, "win" or "draw".
_RESULT_MARK = re.compile(r"[-*]|win|draw")
# A score such as 37-27, 33:31 or 1/2-1/2, or the * of an unfinished game.
_SCORE = re.compile(r"\*|[0-9]{1,2}(?:/2)?\s?[-:\u2013]\s?[0-9]{1,2}(?:/2)?")
_COMMENT = re.compile(
    r"\{[^{}]*\}"  # {a comment}
    r"|\([^()]*\)"  # (a comment)
    r"|/\*[^*]*\*/"  # /* a comment */
    r"|(?:%|(?<!\w)//|//(?![a-hA-H][1-8])).*"  # from % or // onwards, except in f5//d6
    rf"|(?=#)(?<!#){_HASH}.*"  # from # onwards
)
# Two moves as (row, column), whose parentheses are not comments: (4, 5), (5, 3)
_TWO_COORDINATE_PAIRS = re.compile(r"""(?:[\s,\["]*\([0-8], ?[0-8]\)){2}""")
# Logistello's moves, each with a sign for its side: +f5-d6+c3
_SIGNED_MOVES = re.compile(r"\+[a-h][1-8](?:[+-][a-h][1-8])++(?![a-z])")
_SIGNED_MOVE_LENGTH = len("+f5")
_LIKE_A_GAME = re.compile(
    r"[a-h][1-8][^a-z]{0,6}[a-h][1-8]"  # two squares close together: "f5 2. d6"
    r"|^\W*[a-h][1-8]\w",  # a first square that runs into something else: "f5z9"
    re.IGNORECASE,
)
_WORD_CHARACTER = re.compile(r"\w")

# The comments that `is_title` ignores: {a comment}, or from # or // onwards. Parentheses stay.
_TITLE_COMMENT = re.compile(rf"\{{[^{{}}]*\}}|(?:{_HASH}|//).*")
# A lower-case square with no letter before it: "f5 d6" or "1. f5".
_LEADING_SQUARE = re.compile(r"[\W\d]*[a-h][1-8]")
# What marks a title even if its moves parse: "F5 D6 (Tiger)" or "F5 D6 2024".
_PARENTHESIS_OR_YEAR = re.compile(r"\(|[0-9]{4}")
# Four letters in succession, or a number of four digits: "openings" or "2024".
_WORD_OR_YEAR = re.compile(r"[^\W\d]{4}|\b[0-9]{4}\b")
_MAX_SQUARES_IN_TITLE = 3


class _Scan(NamedTuple):
    """What `_scan` read from the start of a transcript."""

    squares: bytes
    passes: tuple[int, ...]
    run_lengths: list[int]
    """The number of squares in each run since the last move number or pass."""
    moves_end: int
    """The position in the text just after the last move or pass; 0 if there is none."""
    tokens_end: int
    """The position just after the last token, which may be a separator or a move number."""


def strip_comments(text: str) -> str:
    """The text with a space in place of each comment."""
    if _TWO_COORDINATE_PAIRS.match(text):
        return text
    return _COMMENT.sub(" ", text)


def parse_moves(text: str) -> Game:
    """Parse moves, and ignore a result after them. Raises `GarbledError` on anything else."""
    text = plain(text).strip().lower()
    if _RUN.fullmatch(text):  # the fast path, for the commonest form
        return Game(_squares_of_run(text))

    text = strip_comments(text).strip()
    scan = _scan(text)
    _require_only_a_result_follows(text, scan)
    if not scan.squares and not _is_empty_game(text):
        raise GarbledError(f"move 1: {excerpt(text)} is not a move")
    if _last_square_stands_apart(scan.run_lengths):
        raise GarbledError(
            f"move {len(scan.squares)}: {NAMES[scan.squares[-1]]!r} stands apart from the other "
            "moves, so it may be a label: join it to them, or make it a comment with #"
        )
    return Game(scan.squares, scan.passes, _logistello_colours(text, len(scan.squares)))


def try_moves(text: str) -> bytes:
    """The squares of a transcript, or no squares if the text is not a transcript."""
    try:
        return parse_moves(text).squares
    except GarbledError:
        return b""


def opens_a_game(squares: bytes) -> bool:
    """Whether the first square is a legal first move, or the moves open a mirrored game."""
    return bool(squares) and (squares[0] in OPENINGS or opens_mirrored(squares))


def is_lost_value(text: str) -> bool:
    """Whether the text is what a program writes in place of a value, such as #N/A or null."""
    return bool(_LOST_VALUE.fullmatch(text))


def looks_like_a_game(text: str) -> bool:
    """Whether the text was probably meant as a game, even if it is garbled."""
    return bool(_LIKE_A_GAME.search(text) or try_moves(text))


def is_title(text: str) -> bool:
    """Whether a line above the first game is a title, such as "F5 D6 openings, 2024"."""
    text = _TITLE_COMMENT.sub("", text).strip()
    if not looks_like_a_game(text):
        return True
    n_squares = len(_SQUARE.findall(text.lower()))
    if n_squares > _MAX_SQUARES_IN_TITLE or _LEADING_SQUARE.match(text):
        return False
    if try_moves(text) and not _PARENTHESIS_OR_YEAR.search(text):
        return False
    return bool(_WORD_OR_YEAR.search(text))


def is_outcome(text: str) -> bool:
    """Whether the text is only a result, in figures or in words, such as "Black wins 37-27"."""
    text = text.lower()
    return bool(_RESULT_MARK.search(text) and _RESULT.fullmatch(text))


def is_result(text: str) -> bool:
    """Whether a word is a score, such as 37-27 or 1/2-1/2, or the * of an unfinished game."""
    return bool(_SCORE.fullmatch(text))


def _scan(text: str) -> _Scan:
    """Read tokens from the start of lower-case text, up to the first thing that is not a token."""
    squares = b""
    passes: list[int] = []
    run_lengths: list[int] = []
    moves_end = 0
    position = 0
    while token := _TOKEN.match(text, position):
        position = token.end()
        if token.lastgroup == "run":
            run = _squares_of_run(token[0])
            squares += run
            run_lengths.append(len(run))
            moves_end = position
        elif token.lastgroup == "pass":
            passes.append(len(squares))
            run_lengths = []
            moves_end = position
        elif token.lastgroup == "number":
            run_lengths = []
    return _Scan(squares, tuple(passes), run_lengths, moves_end, position)


def _require_only_a_result_follows(text: str, scan: _Scan) -> None:
    """Raise `GarbledError` unless the moves end cleanly, with at most a result after them."""
    word_follows = text[scan.moves_end : scan.moves_end + 1].isalnum()
    last_move_runs_on = word_follows and scan.moves_end > 0  # as in "f5d63"
    if last_move_runs_on or not _RESULT.fullmatch(text, scan.tokens_end):
        fault_start = scan.moves_end if word_follows else scan.tokens_end
        fault = excerpt(text[fault_start:])
        raise GarbledError(f"move {len(scan.squares) + 1}: {fault} is not a move")


def _is_empty_game(text: str) -> bool:
    """Whether text with no squares is a valid record: only punctuation, "1." or a score."""
    if not _WORD_CHARACTER.search(text):
        return True
    rest = text.removeprefix("1.").strip()
    return not rest or is_result(rest)


def _last_square_stands_apart(run_lengths: list[int]) -> bool:
    """Whether a lone square follows a longer run, as in "f5d6c3 d3", where d3 may name a round.

    Moves that are written in groups of equal length, as in "f5d6c3 d3c4f4 f6", may end that way.
    """
    if len(run_lengths) < 2 or run_lengths[-1] != 1:
        return False
    previous_length = run_lengths[-2]
    has_equal_groups = len(run_lengths) > 2 and run_lengths[-3] == previous_length
    return previous_length > 2 and not has_equal_groups


def _squares_of_run(run: str) -> bytes:
    return bytes(map(SQUARES.__getitem__, _SQUARE.findall(run)))


def _logistello_colours(text: str, n_moves: int) -> bytes:
    """The side of each move, if every move is signed as in Logistello: + is Black, - is White."""
    signed_moves = _SIGNED_MOVES.match(text)
    if not signed_moves:
        return b""
    signs = signed_moves[0][::_SIGNED_MOVE_LENGTH]
    if len(signs) != n_moves:
        return b""
    return bytes(BLACK if sign == "+" else WHITE for sign in signs)
