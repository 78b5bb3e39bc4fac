"""Compression and distinction, in words and tables."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from probing.config import PHASES
from probing.display.captions import describe_games, describe_model, percent
from probing.display.entries import games_of, warning_of
from probing.display.parts import Comparison, Entry, Part, Picture
from probing.display.results import RunResults
from probing.display.sheets import Column, Sheet, measured
from probing.store import Row

if TYPE_CHECKING:
    from probing.subject import Subject

_SCORES = (
    Column("compression_precision", "Compression precision %", ".1%"),
    Column("distinction_precision", "Distinction precision %", ".1%"),
    Column("distinction_recall", "Distinction recall %", ".1%"),
)
_KEYS = [column.key for column in _SCORES]
_COLUMNS = (
    Column("moves", "Moves played"),
    *_SCORES,
    Column("n_scored", "Trials"),
    Column("n_empty", "Empty sets"),
)
_TOGETHER = "A model that ignores the moves compresses perfectly, so read the three together."
_NOTE = (
    "The measures are Vafa et al.'s. Their pairs of one board are chance collisions, which lie in "
    "the opening, and ignore the side to play; these come from swapping two moves, anywhere in the "
    "game, and about half differ only in their last three moves. They score an empty set as 1; "
    f"here it is counted apart. They have 1,000 trials. {_TOGETHER}"
)
_COMPARED = Comparison(
    "coherence",
    "Compression and distinction",
    (Column("protocol", "Scored on"), *_SCORES),
    note=_TOGETHER,
)


def present(rows: list[Row], run: RunResults) -> Iterator[Part]:
    for number, row in enumerate(rows, start=1):
        table, data = [run.ours(row) | each for each in _table(row)], row["data"]
        sheet = Sheet(f"coherence_{number}", _protocol(row), table, _COLUMNS, _NOTE)
        figures = {key: row[key] for key in _KEYS if row[key] is not None}
        text = {"protocol": _protocol(row)} | warning_of(data)
        entry = Entry(_COMPARED, games_of(data), text, figures)
        yield Part([row], [_finding(row)], sheets=[sheet], compared=[entry])


def announce(rows: list[Row], subject: "Subject") -> tuple[str, Iterable[Picture]]:
    words = textwrap.fill(f"{describe_model(rows[0])}. {_finding(rows[0])}", 100)
    return f"{Sheet('', '', _table(rows[0]), _COLUMNS).as_text()}\n{words}", ()


def _protocol(row: Row) -> str:
    return "{:,} games, {n_suffixes} suffixes a pair, moves accepted above {epsilon:g}".format(
        row["data"]["n_games"], **row["settings"]
    )


def _table(row: Row) -> list[Row]:
    phases = {"{} to {}".format(*PHASES[name]): each for name, each in row["by_phase"].items()}
    return [
        {"moves": moves}
        | measured(each, *_KEYS)
        | {x: ", ".join(str(each[x][key]) for key in _KEYS) for x in ("n_scored", "n_empty")}
        for moves, each in ({"All": row} | phases).items()
        if each is row or any([*each["n_scored"].values(), *each["n_empty"].values()])
    ]


def _finding(row: Row) -> str:
    compression, precision, recall = (
        "undefined, since every set is empty" if row[key] is None else percent(row, key)
        for key in _KEYS
    )
    return (
        "After two games that reach one board, the share of pairs in which it accepts the same "
        f"continuations is {compression}. After two boards that differ, the precision with which "
        f"it tells them apart is {precision}, and the recall {recall}. The pairs are from "
        f"{describe_games(row['data'])}."
    )
