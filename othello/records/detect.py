"""Detects a file's format: from its content where possible, and otherwise from its name."""

import re
from pathlib import PurePath

from othello.records.containers import (
    arrays,
    ggf,
    json_games,
    parquet,
    pgn,
    pickles,
    tables,
    tensors,
    transcripts,
    wthor,
)
from othello.records.containers.table_layout import find_layout
from othello.records.limits import MAX_LINE
from othello.records.record import Format, NoGamesError, Reader, Source
from othello.records.text import require_short, sample
from othello.support.errors import OthelloError, require

READERS: dict[Format, Reader] = {
    "wthor": wthor.read,
    "pgn": pgn.read,
    "ggf": ggf.read,
    "sgf": ggf.read,
    "transcripts": transcripts.read,
    "csv": tables.read,
    "json": json_games.read,
    "pickle": pickles.read,
    "npy": arrays.read_npy,
    "torch": tensors.read,
    "parquet": parquet.read,
    "bin": arrays.read_bin,
}
_FORMAT_BY_SUFFIX: dict[str, Format] = {
    ".wtb": "wthor",
    ".pgn": "pgn",
    ".ggf": "ggf",
    ".sgf": "sgf",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".pkl": "pickle",
    ".pickle": "pickle",
    ".npy": "npy",
    ".bin": "bin",
}
_TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".gam")

# The lower-case names of documents and code, which may quote games but are not game records.
PROSE = re.compile(
    r"(?:readme|licen[cs]e|copying)\b.*"  # readme.txt
    r"|skipped\.txt"  # written by an earlier import
    r"|.*\.(?:md|rst|html?|py|ipynb)"  # notes.md
)

_HEAD_BYTES = 128
_GIT_LFS_MAGIC = b"version https://git-lfs"
_PARQUET_MAGIC = b"PAR1"
_TORCH_ZIP_MAGIC = b"PK\x03\x04"  # as in any zip file, but `sources` has unpacked the others
_TORCH_LEGACY_MAGIC = b"\x80\x02\x8a\x0a\x6c\xfc"
_PICKLE_START = re.compile(
    rb"\x80[\x02-\x05]"  # any value, in protocols 2 to 5
    rb"|\(lp[0-9]+\n"  # a list, in protocol 0
    rb"|\]q[\x00\x01]"  # a list, in protocol 1
)

# Any control character but white space and DOS's end-of-file mark.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19\x1b-\x1f]")
# The start of a JSON file. A PGN tag such as `[Event "x"]` does not match.
_JSON_START = re.compile(
    r'\s*(?:\{\s*["}]'  # an object: {"moves" or {}
    r'|\[\s*(?:["\[\]{]|-?[0-9]+\s*,))'  # a list: ["f5", [[37, [], [{ or [37,
)
# Any line that starts with a quote or an opening bracket, such as `"f5d6c3"`.
_JSON_LINE_START = re.compile(r'^\s*["\[{]', re.MULTILINE)


def detect(source: Source) -> Format:
    """The file's format. Raises `NoGamesError` if the file clearly holds something else."""
    path = PurePath(source.name.lower())
    head = source.head(_HEAD_BYTES)
    require(
        not head.startswith(_GIT_LFS_MAGIC),
        "it is a Git LFS pointer, not the file itself: fetch that with `git lfs pull`",
    )
    require(path.suffix not in (".arrow", ".feather"), "Arrow is not read: save it as Parquet")
    if not head:
        raise NoGamesError("it is empty")
    if binary_format := _binary_format(head, source.size):
        return binary_format
    if PROSE.fullmatch(path.name) or path.suffix == ".xml":
        raise NoGamesError("it is a document")

    text = sample(source)
    is_text = _is_text(text)
    if is_text and (text_format := _text_format(source, text, path.suffix)):
        return text_format
    if path.suffix in _FORMAT_BY_SUFFIX:
        return _FORMAT_BY_SUFFIX[path.suffix]

    if is_text:
        raise NoGamesError("no line of it is a game")
    if path.suffix in _TEXT_SUFFIXES:
        raise OthelloError("it is named as text but holds binary data")
    raise NoGamesError("its format is not one for games")


def _binary_format(head: bytes, file_size: int) -> Format | None:
    """The binary format that a file's first bytes show, if any."""
    if head.startswith(arrays.NPY_MAGIC):
        return "npy"
    if head.startswith((_TORCH_ZIP_MAGIC, _TORCH_LEGACY_MAGIC)):
        return "torch"
    if head.startswith(_PARQUET_MAGIC):
        return "parquet"
    if _PICKLE_START.match(head):
        return "pickle"
    if arrays.is_shard(head):
        return "bin"
    if wthor.is_wthor(head, file_size):
        return "wthor"
    return None


def _is_text(text: str) -> bool:
    """Whether at most 1 character in 50 is a control character."""
    return len(_CONTROL_CHARACTER.findall(text)) <= len(text) // 50


def _text_format(source: Source, text: str, suffix: str) -> Format | None:
    """The text format that `text`, the start of the file, shows, if any."""
    lines = text.split("\n")
    if _JSON_START.match(text):
        return "json"
    if any(ggf.GAME_START.search(line) for line in lines if not ggf.is_comment(line)):
        return "ggf"
    if any(map(pgn.TAG_START.match, lines)):
        return "pgn"
    if _FORMAT_BY_SUFFIX.get(suffix) == "json" and _JSON_LINE_START.search(text):
        return "json"
    if len(lines) == 1:  # one line fills the sample: refuse it here if it is over the limit
        first_line = sample(source, MAX_LINE + 1).split("\n")[0]
        require_short(len(first_line), "line 1")
    if find_layout(source):
        return "csv"
    if any(map(transcripts.is_record, lines)):
        return "pgn" if suffix == ".pgn" else "transcripts"
    return None
