"""Turns the rows of `coherence.json` into sentences and tables."""

from collections.abc import Iterator
from functools import partial

from probing.analyses.coherence import ANALYSIS, COHERENCE, METRICS
from probing.config import PHASES
from probing.display.captions import describe_games, percent
from probing.display.entries import games_of, warning_of
from probing.display.measurements import one_by_one
from probing.display.parts import Comparison, Entry, Part
from probing.display.results import RunResults
from probing.display.sheets import Column, Sheet, columns_of
from probing.result_file import Row
from probing.scores import ALL, cells, select, wide

_SCORE_COLUMNS = columns_of(*METRICS)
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
    "set is a trial with no continuation to score. A range is over the trials. The measures "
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
    return one_by_one(COHERENCE, rows, partial(_present_one, run))


def _present_one(run: RunResults, rows: list[Row]) -> Iterator[Part]:
    row = rows[-1]
    scores = list(ANALYSIS.scores([row]))
    games = describe_games(row["data"])
    table = [each | _trials(row, each) for each in wide(scores, partial(run.ours, games=games))]
    sheet = Sheet("", _protocol(row), table, _COLUMNS, f"On {games}. {_NOTE}")
    text = {"protocol": _protocol(row)} | warning_of(row["data"])
    entry = Entry(_COMPARISON, games_of(row["data"]), text, cells(select(scores, slice=ALL)))
    yield Part([row], [_finding(row)], sheets=[sheet], compared=[entry])


def _trials(row: Row, table_row: Row) -> Row:
    """The cells that say which moves a table row is of, and count its trials."""
    phase = table_row.get("slice")
    counted = row["by_phase"][phase] if phase else row
    trials = {"moves": "{} to {}".format(*PHASES[phase]) if phase else "All"}
    for key in ("n_scored", "n_empty"):
        trials[key] = ", ".join(str(counted[key][metric.key]) for metric in METRICS)
    return trials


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
