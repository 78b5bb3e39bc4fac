"""The tables of a result, and its entry in a comparison of runs."""

from probing.analyses.errors import ANALYSIS, ILLEGAL, MISREAD, SEARCH
from probing.analyses.errors.findings import limits, playground_address
from probing.display.captions import describe_games
from probing.display.entries import games_of, listed, warning_of
from probing.display.parts import Comparison, Entry
from probing.display.sheets import Column, Sheet, columns_of
from probing.result_file import Row
from probing.scores import ALL, Score, cells, labels_of, select, wide

_EXAMPLES_SHOWN = 5
_INTERVALS_NOTE = (
    "Ranges are bootstrapped over games, and are wide where few games have an error or hold most "
    "of a slice. The CSV file also has a slice for each square."
)
_SLICE = Column("label", "Slice")
_ILLEGAL_COLUMNS = (_SLICE, *columns_of(*ILLEGAL))
_PROBE_COLUMNS = (_SLICE, *columns_of(*MISREAD))
_SEARCH_COLUMNS = (
    Column("opponent", "Opponent"),
    Column("n_tries", "Tries", ",d"),
    *columns_of(*SEARCH),
)
_EXAMPLE_COLUMNS = (
    Column("n_moves", "Moves", "d"),
    Column("top_move", "Illegal top move"),
    Column("probability", "Its probability %", ".1%"),
    Column("legal_moves", "Legal moves"),
    Column("playground", "In the playground"),
)


def sheets(row: Row, labels: Row) -> list[Sheet]:
    """The report's tables. Each of their rows begins with `labels`."""
    scores = list(ANALYSIS.scores([row]))
    found = [_illegal_moves_sheet(row, scores)]
    if row["probe"]:
        found.append(_probe_errors_sheet(row["probe"], scores))
    found += [_search_sheet(row["search"], scores), _examples_sheet(row["search"])]
    return [sheet._replace(rows=[labels | each for each in sheet.rows]) for sheet in found]


def _illegal_moves_sheet(row: Row, scores: list[Score]) -> Sheet:
    title = f"Illegal top moves in {describe_games(row['data'])}"
    note = (
        "A position is after a pass once a move has followed the pass. Distances are from the last "
        f"move, in squares. {_INTERVALS_NOTE}"
    )
    rows = _slice_rows(row["slices"], select(scores, measure="illegal_moves"))
    return Sheet("illegal_moves", title, rows, _ILLEGAL_COLUMNS, note)


def _probe_errors_sheet(probe: Row, scores: list[Score]) -> Sheet:
    title = (
        f"Squares misread by the probe of layer {probe['layer']} and by the neighbourhood control, "
        f"in {describe_games(probe['data'])}"
    )
    note = f"Both were fitted on the same games, none of which is among these. {_INTERVALS_NOTE}"
    rows = _slice_rows(probe["slices"], select(scores, measure="probe_errors"))
    return Sheet("probe_errors", title, rows, _PROBE_COLUMNS, note)


def _slice_rows(slices: dict[str, Row], scores: list[Score]) -> list[Row]:
    rows = wide(scores)
    for row in rows:
        row |= labels_of(slices[row["slice"]], "by", "label", "n_games", "n_positions")
        row["csv_only"] = row["by"] == "square"
    return rows


def _search_sheet(search: Row, scores: list[Score]) -> Sheet:
    beam = {"opponent": f"beam search of width {search['beam_width']}"}
    rows = [
        beam | {"n_tries": search["n_searches"]} | cells(select(scores, opponent="search")),
        {"opponent": "random", "n_tries": search["random"]["n_games"]}
        | cells(select(scores, opponent="random")),
    ]
    note = (
        f"{limits(search)} After each move, the search tries every legal reply, and keeps the "
        "games after which illegal squares are likeliest. Ranges are Clopper-Pearson intervals."
    )
    return Sheet("search_for_illegal_moves", "", rows, _SEARCH_COLUMNS, note)


def _examples_sheet(search: Row) -> Sheet:
    rows = []
    for index, example in enumerate(search["examples"]):
        shown = {
            "n_moves": len(example["moves"]) // 2,
            "legal_moves": " ".join(example["legal_moves"]),
            "playground": playground_address(example),
            "csv_only": index >= _EXAMPLES_SHOWN,
        }
        rows.append(example | shown)
    title = "The shortest games that the search found"
    note = "Start the playground first. The CSV file and the viewer have every saved game."
    return Sheet("broken_games", title, rows, _EXAMPLE_COLUMNS, note)


def _compared_in_words(sheet: Sheet) -> str:
    def after_a_pass(row: Row) -> str:
        if "after_pass_illegal_top1" not in row:
            return ""
        return f" ({row['after_pass_illegal_top1']:.1%} after a pass)"

    shares = listed(sheet, "all_illegal_top1", after_a_pass)
    return f"the share of top moves that are illegal is {shares}"


_COMPARISON = Comparison(
    "errors",
    "Where they fail",
    (
        Column("all_illegal_top1", "Illegal top move %", ".2%"),
        Column("no_pass_illegal_top1", "With no pass so far %", ".2%"),
        Column("after_pass_illegal_top1", "After a pass %", ".1%"),
        Column("probe_error", "Squares misread %", ".2%"),
        Column("control_error", "By the neighbourhood control %", ".2%"),
        Column("search_success_rate", "Searches that succeed %", ".0%"),
        Column("random_success_rate", "Random games that do %", ".1%"),
        Column("protocol", "Search"),
    ),
    finding=_compared_in_words,
)


def comparison_entry(row: Row) -> Entry:
    scores = [score for score in ANALYSIS.scores([row]) if score.low is not None]  # the rates
    figures = cells(select(scores, measure="probe_errors", slice=ALL))
    for name in (ALL, "no_pass", "after_pass"):
        figures |= cells(select(scores, measure="illegal_moves", slice=name), prefix=f"{name}_")
    for name in ("search", "random"):
        figures |= cells(select(scores, opponent=name), prefix=f"{name}_")
    search = row["search"]
    protocol = f"width {search['beam_width']}, up to move {search['max_moves']}"
    text = {"protocol": protocol} | warning_of(row["data"])
    return Entry(_COMPARISON, games_of(row["data"]), text, figures)
