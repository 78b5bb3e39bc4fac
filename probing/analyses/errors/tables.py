"""The tables of a result, and its entry in a comparison of runs."""

from probing.analyses.errors.findings import limits, playground_address
from probing.analyses.errors.rates import ENOUGH_GAMES
from probing.analyses.errors.saved import ILLEGAL, MISREAD, SEARCH
from probing.display.captions import describe_games
from probing.display.entries import games_of, listed, picked, warning_of
from probing.display.parts import Comparison, Entry
from probing.display.sheets import Column, Sheet, columns_of, measured
from probing.store import Row

_EXAMPLES_SHOWN = 5
_INTERVALS_NOTE = (
    "Ranges are bootstrapped over games. Where fewer than "
    f"{ENOUGH_GAMES} games have an error, the upper end is Wilson's, with each game as one trial. "
    "The CSV file also has a slice for each square."
)
_SLICE = Column("label", "Slice")
_ILLEGAL_COLUMNS = (
    _SLICE,
    Column("n_positions", "Positions", ",d"),
    Column("n_errors", "Illegal", ",d"),
    *columns_of(ILLEGAL),
    Column("share_of_errors", "% of errors", ".1%"),
    Column("share_of_positions", "% of positions", ".1%"),
)
_PROBE_COLUMNS = (
    _SLICE,
    Column("n_squares", "Squares", ",d"),
    Column("n_errors", "Misread", ",d"),
    *columns_of(*MISREAD),
    Column("share_of_errors", "% of errors", ".1%"),
    Column("share_of_squares", "% of squares", ".2%"),
)
_SEARCH_COLUMNS = (
    Column("opponent", "Opponent"),
    Column("n_tries", "Tries", ",d"),
    Column("n_broken", "Drew an illegal move", ",d"),
    Column("n_positions", "Positions tried", ",d"),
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
    found = [illegal_moves_sheet(row)]
    if row["probe"]:
        found.append(probe_errors_sheet(row["probe"]))
    found += [_search_sheet(row["search"]), _examples_sheet(row["search"])]
    return [sheet._replace(rows=[labels | each for each in sheet.rows]) for sheet in found]


def illegal_moves_sheet(row: Row) -> Sheet:
    title = f"Illegal top moves in {describe_games(row['data'])}"
    note = (
        "A position is after a pass once a move has followed the pass. Distances are from the last "
        f"move, in squares. {_INTERVALS_NOTE}"
    )
    rows = _slice_rows(row["slices"], "illegal_top1")
    return Sheet("illegal_moves", title, rows, _ILLEGAL_COLUMNS, note)


def probe_errors_sheet(probe: Row) -> Sheet:
    title = (
        f"Squares misread by the probe of layer {probe['layer']} and by the neighbourhood control, "
        f"in {describe_games(probe['data'])}"
    )
    note = f"Both were fitted on the same games, none of which is among these. {_INTERVALS_NOTE}"
    rows = _slice_rows(probe["slices"], "probe_error", "control_error")
    return Sheet("probe_errors", title, rows, _PROBE_COLUMNS, note)


def _slice_rows(slices: dict[str, Row], *rates: str) -> list[Row]:
    rows = []
    for name, scores in slices.items():
        row = {"slice": name, **scores, **measured(scores, *rates)}
        del row["intervals"]
        rows.append(row | {"csv_only": scores["by"] == "square"})
    return rows


def _search_sheet(search: Row) -> Sheet:
    def scores_of(scores: Row) -> Row:
        counts = picked(scores, "n_broken", "n_positions", "positions_per_success")
        return counts | measured(scores, "success_rate")

    random = search["random"]
    beam = f"beam search of width {search['beam_width']}"
    rows = [
        {"opponent": beam, "n_tries": search["n_searches"]} | scores_of(search),
        {"opponent": "random", "n_tries": random["n_games"]} | scores_of(random),
    ]
    note = (
        f"{limits(search)} After each move, the search tries every legal reply, and keeps the "
        "games after which illegal squares are likeliest. Ranges are Wilson intervals."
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
        if "after_pass" not in row:
            return ""
        return f" ({row['after_pass']:.1%} after a pass)"

    return f"the share of top moves that are illegal is {listed(sheet, 'all', after_a_pass)}"


_COMPARISON = Comparison(
    "errors",
    "Where they fail",
    (
        Column("all", "Illegal top move %", ".2%"),
        Column("no_pass", "With no pass so far %", ".2%"),
        Column("after_pass", "After a pass %", ".1%"),
        Column("probe_error", "Squares misread %", ".2%"),
        Column("control_error", "By the neighbourhood control %", ".2%"),
        Column("search", "Searches that succeed %", ".0%"),
        Column("random", "Random games that do %", ".1%"),
        Column("protocol", "Search"),
    ),
    finding=_compared_in_words,
)


def comparison_entry(row: Row) -> Entry:
    search = row["search"]
    figures = _renamed(search, "success_rate", "search")
    figures |= _renamed(search["random"], "success_rate", "random")
    for name in ("all", "no_pass", "after_pass"):
        figures |= _renamed(row["slices"][name], "illegal_top1", name)
    if row["probe"]:
        figures |= measured(row["probe"]["slices"]["all"], "probe_error", "control_error")
    protocol = f"width {search['beam_width']}, up to move {search['max_moves']}"
    text = {"protocol": protocol} | warning_of(row["data"])
    return Entry(_COMPARISON, games_of(row["data"]), text, figures)


def _renamed(scores: Row, metric: str, column: str) -> Row:
    """A metric and its interval as the columns of a table, or nothing if it was not measured."""
    if scores[metric] is None:
        return {}
    low, high = scores["intervals"][metric]
    return {column: scores[metric], f"{column}_low": low, f"{column}_high": high}
