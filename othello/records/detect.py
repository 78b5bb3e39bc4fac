"""Tells a file's format: by its content where that is plain, else by its name."""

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
_BY_SUFFIX: dict[str, Format] = {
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
# Prose and code quote games without being records of them.
PROSE = re.compile(r"(?:readme|licen[cs]e|copying)\b.*|skipped\.txt|.*\.(?:md|rst|html?|py|ipynb)")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1b-\x1f]")
_JSON = re.compile(r'\s*(?:\{\s*["}]|\[\s*(?:["\[\]{]|-?[0-9]+\s*,))')


def detect(source: Source) -> Format:
    """The file's format. Raises `NoGamesError` if it is plainly something else."""
    path = PurePath(source.name.lower())
    head = source.head(128)
    require(
        not head.startswith(b"version https://git-lfs"),
        "it is a Git LFS pointer, not the file itself: fetch that with `git lfs pull`",
    )
    require(path.suffix not in (".arrow", ".feather"), "Arrow is not read: save it as Parquet")
    if not head:
        raise NoGamesError("it is empty")
    if head.startswith(arrays.NPY_MAGIC):
        return "npy"
    if head.startswith((b"PK\x03\x04", b"\x80\x02\x8a\x0a\x6c\xfc")):  # other zips are unpacked
        return "torch"
    if head.startswith(b"PAR1"):
        return "parquet"
    if re.match(rb"\x80[\x02-\x05]|\(lp[0-9]+\n|\]q[\x00\x01]", head):
        return "pickle"
    if arrays.is_shard(head):
        return "bin"
    if wthor.is_wthor(head, source.size):
        return "wthor"
    if PROSE.fullmatch(path.name) or path.suffix == ".xml":
        raise NoGamesError("it is a document")
    text = sample(source)
    is_text = len(_CONTROL.findall(text)) <= len(text) // 50
    found = _text_format(source, text, path.suffix) if is_text else None
    if found := found or _BY_SUFFIX.get(path.suffix):
        return found
    if not is_text and path.suffix in (".txt", ".csv", ".tsv", ".gam"):
        raise OthelloError("it is named as text but holds binary data")
    raise NoGamesError("no line of it is a game" if is_text else "its format is not one for games")


def _text_format(source: Source, text: str, suffix: str) -> Format | None:
    lines = text.split("\n")
    if _JSON.match(text):
        return "json"
    if any(ggf.GAME_START.search(line) for line in lines if not ggf.is_comment(line)):
        return "ggf"
    if any(map(pgn.TAG_START.match, lines)):
        return "pgn"
    if _BY_SUFFIX.get(suffix) == "json" and re.search(r'^\s*["\[{]', text, re.MULTILINE):
        return "json"
    if len(lines) == 1:  # one line fills the sample: refuse it here if it is over the limit
        require_short(len(sample(source, MAX_LINE + 1).split("\n")[0]), "line 1")
    if find_layout(source):
        return "csv"
    if any(map(transcripts.is_record, lines)):
        return "pgn" if suffix == ".pgn" else "transcripts"
    return None
