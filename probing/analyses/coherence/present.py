"""Turns the rows of `coherence.json` into sentences and tables."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from probing.analyses.coherence.saved import COHERENCE, METRICS
from probing.config import PHASES
from probing.display.captions import describe_games, describe_model, percent
from probing.display.entries import games_of, warning_of
from probing.display.measurements import entries, measurements
from probing.display.parts import Comparison, Entry, Part, Picture
from probing.display.results import RunResults
from probing.display.sheets import Column, Sheet, columns_of, measured
from probing.store import Row

if TYPE_CHECKING:
    from probing.subject import Subject

_TEXT_WIDTH = 100
_SCORE_COLUMNS = columns_of(*METRICS)
_METRICS = [column.key for column in _SCORE_COLUMNS]
_COLUMNS = (
    Column("moves", "Moves played"),
    *_SCORE_COLUMNS,
    # Each of these cells has three counts, one for each score, in the order of the columns above.
    Column("n_scored", "Trials per score"),
    Column("n_empty", "Empty sets per score"),
)
_READ_TOGETHER = (
    "A model that ignores the moves compresses perfectly, so read the three scores together."
)
_NOTE = (
    "The last two columns give one count for each of the three scores, in the same order. An empty "
    "set is a trial with no continuation to score. A range is a Wilson interval where each trial "
    "scores 0 or 1, as in compression, and is otherwise bootstrapped over the trials. The measures "
    "are Vafa et al.'s. Their paper "
    "pairs games that happen to reach the same board, which occurs only in the first few moves, "
    "and it ignores the side to play. The pairs here come from swapping two moves, anywhere in the "
    "game, and about half differ only in their last three moves. The paper scores an empty set as "
    f"1; here empty sets are counted separately. The paper has 1,000 trials. {_READ_TOGETHER}"
)
_COMPARISON = Comparison(
    "coherence",
    "Compression and distinction",
    (Column("protocol", "Scored on"), *_SCORE_COLUMNS),
    note=_READ_TOGETHER,
)


def present(rows: list[Row], run: RunResults) -> Iterator[Part]:
    """One part of the report for each saved result, the latest first."""
    found = measurements(COHERENCE, rows)
    compared = entries(found, lambda rows: _entry(rows[-1]))
    for number, (measurement, entry) in enumerate(zip(found, compared, strict=True), start=1):
        row = measurement.rows[-1]
        labels = run.ours(row, games=measurement.titled(describe_games(row["data"])))
        table = [labels | table_row for table_row in _table(row)]
        title = measurement.titled(_protocol(row))
        note = f"On {describe_games(row['data'])}. {_NOTE}"
        sheet = Sheet(f"coherence_{number}", title, table, _COLUMNS, note)
        finding = measurement.labelled(_finding(row))
        yield Part([row], [finding], sheets=[sheet], compared=[entry])


def announce(rows: list[Row], subject: "Subject") -> tuple[str, Iterable[Picture]]:
    """The text that `analyze.py coherence` prints. There are no figures."""
    row = rows[0]
    table = Sheet("", "", _table(row), _COLUMNS).as_text()
    finding = textwrap.fill(f"{describe_model(row)}. {_finding(row)}", _TEXT_WIDTH)
    return f"{table}\n{finding}", ()


def _protocol(row: Row) -> str:
    settings = row["settings"]
    return (
        f"{row['data']['n_games']:,} games, {settings['n_suffixes']} suffixes a pair, "
        f"moves accepted above {settings['epsilon']:g}"
    )


def _sampling(row: Row) -> str:
    settings = row["settings"]
    return (
        f"Each has {settings['n_suffixes']} sampled continuations, and a move is accepted above a "
        f"probability of {settings['epsilon']:g}"
    )


def _entry(row: Row) -> Entry:
    """This result's entry in a comparison of several runs."""
    figures = {metric: row[metric] for metric in _METRICS if row[metric] is not None}
    text = {"protocol": _protocol(row)} | warning_of(row["data"])
    return Entry(_COMPARISON, games_of(row["data"]), text, figures)


def _table(row: Row) -> list[Row]:
    """A table row for the whole game, and one for each phase of the game that has any trials."""
    table = [_table_row("All", row)]
    for phase, scores in row["by_phase"].items():
        first_move, last_move = PHASES[phase]
        has_trials = any(scores["n_scored"].values()) or any(scores["n_empty"].values())
        if has_trials:
            table.append(_table_row(f"{first_move} to {last_move}", scores))
    return table


def _table_row(moves: str, scores: Row) -> Row:
    return {
        "moves": moves,
        **measured(scores, *_METRICS),
        "n_scored": ", ".join(str(scores["n_scored"][metric]) for metric in _METRICS),
        "n_empty": ", ".join(str(scores["n_empty"][metric]) for metric in _METRICS),
    }


def _finding(row: Row) -> str:
    compression = _score_in_words(row, "compression_precision")
    precision = _score_in_words(row, "distinction_precision")
    recall = _score_in_words(row, "distinction_recall")
    return (
        "After two games that reach one board, the share of pairs in which the model accepts the "
        f"same continuations is {compression}. After two boards that differ, the precision with "
        f"which the model tells them apart is {precision}, and the recall is {recall}. The pairs "
        f"are from {describe_games(row['data'])}. {_sampling(row)}."
    )


def _score_in_words(row: Row, metric: str) -> str:
    if row[metric] is None:
        return "undefined, since every set is empty (no trial has a continuation to score)"
    return percent(row, metric)
