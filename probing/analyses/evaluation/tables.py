"""Tables of saved evaluations: for the report, and for the comparison of runs."""

from collections.abc import Iterator
from functools import partial

from probing.analyses.evaluation import ANALYSIS, MAIN_METRICS, METRICS
from probing.analyses.evaluation.headline import GUESS, legal_guess
from probing.display import published
from probing.display.captions import describe_games
from probing.display.entries import games_of, listed, warning_of
from probing.display.losses import masked_squares_warning
from probing.display.measurements import Measurement, protocol_if_needed
from probing.display.parts import Comparison, Entry, Trend
from probing.display.results import RunResults
from probing.display.sheets import (
    SOURCE,
    Column,
    Sheet,
    columns_of,
    fraction,
    theirs,
)
from probing.result_file import Row
from probing.scores import ALL, cells, select, wide

_SCORE_COLUMNS = columns_of(*MAIN_METRICS)
_REPORT_COLUMNS = (
    SOURCE,
    Column("model", "Model"),
    Column("games", "Scored on"),
    *columns_of(*METRICS),
)


def _comparison_finding(sheet: Sheet) -> str:
    shares = listed(sheet, "legal_top1", partial(protocol_if_needed, sheet))
    return f"the share of top moves that are legal is {shares}"


def _published() -> list[Row]:
    rows = [
        theirs(published.LI, model=name, legal_top1=fraction(100 - illegal_percent))
        for name, illegal_percent in published.LI_ILLEGAL_PERCENT.items()
    ]
    for name, (_, _, loss) in published.MAMBA_MODELS.items():
        rows.append(theirs(published.MAMBA, model=name, loss=loss))
    return [row | {"games": "random games"} for row in rows]


_COMPARISON = Comparison(
    "prediction",
    "Predicting moves",
    (Column("protocol", "Scored on"), *_SCORE_COLUMNS),
    _comparison_finding,
    published=lambda: [row | {"model": f"{row['source']}, {row['model']}"} for row in _published()],
    trends=(
        Trend("loss", "Loss (nats)", 1, "loss_floor", "uniform over the legal moves", ":"),
        Trend("legal_top1", "Top move is legal (%)", 100, "legal_guess", GUESS, "-."),
    ),
)


def comparison_entry(row: Row) -> Entry:
    """An evaluation's entry in the table that compares several runs."""
    data = row["data"]
    protocol = f"{data['n_games']:,} games"
    if "n_sampled" in row:
        protocol += f", {row['n_sampled']:,} sampled"
    text = {"protocol": protocol, **warning_of(data)}
    return Entry(
        _COMPARISON, games_of(data), text, _overall(row) | {"legal_guess": legal_guess(data)}
    )


def _overall(row: Row) -> Row:
    return cells(select(ANALYSIS.scores([row]), weights="trained", slice=ALL))


def report_sheets(shown: list[Measurement], run: RunResults) -> Iterator[Sheet]:
    """The report's table of scores, and then a CSV file for each curve that was measured.

    Each of `shown` has an evaluation, followed by any evaluation of step 0 on the same games.
    """
    yield _prediction_sheet(shown, run)
    for measurement in shown:
        for sheet in _curve_sheets(measurement.rows[0], run):
            name = measurement.named(sheet.name)
            yield sheet._replace(name=name, title=measurement.titled(sheet.title))


def _curve_sheets(row: Row, run: RunResults) -> Iterator[Sheet]:
    scores = list(ANALYSIS.scores([row]))
    yield Sheet("logit_lens", "The logit lens", wide(select(scores, slice="logit_lens"), run.ours))
    yield Sheet(
        "legality_by_move", "Legality by move", wide(select(scores, slice="move"), run.ours)
    )
    if "first_illegal_move" in row:
        counts = row["first_illegal_move"]["counts"]
        failures = [
            run.ours(row, move=move, games=count) for move, count in enumerate(counts, start=1)
        ]
        yield Sheet("first_illegal_move", "Sampled games' first illegal moves", failures)


def _prediction_sheet(shown: list[Measurement], run: RunResults) -> Sheet:
    """Our scores, and then the published scores."""
    table_rows = []
    for measurement in shown:
        for row in measurement.rows:
            games = measurement.titled(describe_games(row["data"]))
            labels = run.ours(row, model=f"step {row['step']}", games=games)
            table_rows.append(labels | _overall(row))
            if on_random := cells(select(ANALYSIS.scores([row]), slice="random_games")):
                games = f"{row['random_games']['n_games']:,} random games"
                table_rows.append(labels | {"games": measurement.titled(games)} | on_random)
    table_rows += _published()
    return Sheet(
        shown[0].named("prediction"),
        "Predicting moves",
        table_rows,
        _REPORT_COLUMNS,
        note=_prediction_note(shown),
        published_note=published.PREDICTION_NOTE,
    )


def _prediction_note(shown: list[Measurement]) -> str:
    evaluations = [measurement.rows[0] for measurement in shown]
    note = "The floor is the best loss possible on random games, and is not a bound on other games."
    if any("best_possible" in row for row in evaluations):
        note += " For a mixture, it is the loss of the exact best prediction."
    if any("whole_games_legal" in row for row in evaluations):
        note += " The range for whole games is a Clopper-Pearson interval, over the sampled games."
    for row in evaluations:
        if warning := masked_squares_warning(row):
            note += f" On {describe_games(row['data'])}:{warning}"
    return note
