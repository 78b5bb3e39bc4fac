"""Tables of a row of `mixture.json`: for the report, and for the comparison of runs."""

from collections.abc import Iterator

from probing.analyses.interventions import ERRORS, GAIN
from probing.analyses.mixture import verdict
from probing.analyses.mixture.saved import (
    ACCURACY,
    ALL_GAMES,
    ALPHAS,
    BOTH_POSSIBLE,
    MODEL,
    ONE_POSSIBLE,
    UNTRAINED,
)
from probing.analyses.mixture.verdict import control_name
from probing.display.captions import describe_layers
from probing.display.entries import games_of, warning_of
from probing.display.parts import Comparison, Entry
from probing.display.sheets import Column, Sheet, columns_of
from probing.result_file import Row
from probing.scores import Metric, cells, labels_of, scores_in

PAIRS = {
    MODEL: "The two probes",
    "shuffled": "Shuffled rows",
    UNTRAINED: "The untrained model's two",
    "same_rules": "Two standard probes",
    "rotated": "A rotated copy",
}
"""The pairs of probes whose cosines are taken, in the order in which they are shown."""
_STAGES = {BOTH_POSSIBLE: "Both rule sets possible", ONE_POSSIBLE: "One ruled out"}
_DIFFERING_SCORES = {
    "own": "Own probe reads the game's board",
    "crossed": "Other probe reads the game's board",
    "other": "Other probe reads the other board",
    "two_boards": "Each probe reads its own board",
}
_CONTRAST_COLUMNS = (
    *columns_of(ACCURACY),
    Column("control", "Strongest control %", ".2%"),
    Column("strongest_control", "That control"),
    Column("lead", "Lead, in points", "+.2%"),
)
_COMPARISON = Comparison(
    "mixture",
    "Two rule sets in one model",
    (
        Column("protocol", "Scored on"),
        Column("alpha", "Alpha", "z.3f"),
        Column("untrained_alpha", "Untrained alpha", "z.3f"),
        Column("own", "Own probe %", ".1%"),
        Column("other", "Other probe %", ".1%"),
        Column("board_control", "Their control %", ".1%"),
        Column("two_boards", "Two boards read %", ".1%"),
        Column("two_boards_control", "Its control %", ".1%"),
        Column("rules_named", "Rules named %", ".1%"),
        Column("rules_control", "Its control %", ".1%"),
        Column("posterior", "Exact posterior %", ".1%"),
    ),
    note=(
        "The board probes' scores are means over the two rule sets' games. Two boards are read "
        "where they differ, while both rule sets are possible. Each control is the strongest."
    ),
)


def sheets(row: Row) -> Iterator[Sheet]:
    yield _alpha(row)
    yield _boards(row)
    yield _layers(row)
    yield _differing(row)
    yield _cosines(row)
    yield _edits(row)
    yield _rule_probe(row)


def comparison_entry(row: Row) -> Entry:
    own = verdict.own_probes(row)
    rule_probe = row["rule_probe"]
    figures: Row = {
        **labels_of(row, "alpha", "untrained_alpha"),
        "own": _mean(own, "accuracy"),
        "other": _mean(verdict.crossed_probes(row), "accuracy"),
        "board_control": _mean(own, "control"),
        "rules_named": rule_probe["accuracy"],
        "rules_control": rule_probe["control"],
        "posterior": rule_probe["posterior"],
    }
    for squares in verdict.differing_squares(row):
        if squares["stage"] == BOTH_POSSIBLE:
            figures["two_boards"] = squares["two_boards"]["accuracy"]
            figures["two_boards_control"] = squares["two_boards"]["control"]
    text = {"protocol": f"{row['n_scored']:,} games", **warning_of(row["data"])}
    return Entry(_COMPARISON, games_of(row["data"]), text, figures, verdict.doubt(row))


def _measured(scores: Row, *keys: str) -> Row:
    """The cells of those of these numbers that were measured, with their intervals."""
    return cells(scores_in(scores, [Metric(key, key) for key in keys]))


def _mean(rows: list[Row], name: str) -> float:
    return sum(row[name] for row in rows) / len(rows)


def _contrast(contrast: Row) -> Row:
    """The cells of `_CONTRAST_COLUMNS`, and every control's score for the CSV file."""
    controls = contrast["controls"]
    every_control = _measured(controls, *controls["intervals"])
    return {
        **_measured(contrast, "accuracy", "control", "lead"),
        "strongest_control": control_name(contrast["strongest_control"]).removeprefix("the "),
        **{f"control_of_{name}": value for name, value in every_control.items()},
    }


def _alpha(row: Row) -> Sheet:
    rows = []
    for name, scores in {"All": row, **row["alpha_by_slice"]}.items():
        label = _STAGES.get(name, f"{name} games")
        rows.append(
            {"positions": label, **_measured(scores, "n_positions", "alpha", "untrained_alpha")}
        )
    columns = (
        Column("positions", "Positions"),
        Column("n_positions", "Number", ","),
        *columns_of(*ALPHAS),
    )
    return Sheet("mixture_alpha", "Alpha", rows, columns)


def _boards(row: Row) -> Sheet:
    rows = [
        {"games": each["games"], "probe": each["probe"], "layer": row["layer"], **_contrast(each)}
        for each in row["board_probes"]
    ]
    columns = (Column("games", "Games"), Column("probe", "Fitted on"), *_CONTRAST_COLUMNS)
    note = (
        "Squares read right, against each game's own board. A row's controls are fitted on the "
        "same games as its probe."
    )
    return Sheet("mixture_probes", f"Board probes of layer {row['layer']}", rows, columns, note)


def _layers(row: Row) -> Sheet:
    rows = [_measured(each, "layer", "own", "other") for each in row["boards_by_layer"]]
    return Sheet("mixture_layers", "Board probes by layer", rows)


def _differing(row: Row) -> Sheet:
    rows = []
    for squares in row["differing_squares"]:
        labels = {
            "stage": _STAGES[squares["stage"]],
            **labels_of(squares, "games", "n_squares", "n_games", "share_of_squares"),
            "csv_only": squares["games"] != ALL_GAMES,
        }
        for key, score in _DIFFERING_SCORES.items():
            rows.append(labels | {"score": score} | _contrast(squares[key]))
    columns = (
        Column("stage", "Positions"),
        Column("n_squares", "Squares", ","),
        Column("score", "Score"),
        *_CONTRAST_COLUMNS,
    )
    note = (
        "Once a rule set is ruled out, its board is imagined: discs go where they were really "
        "played, and flip by its rules, until a move lands on one of its discs. The CSV file has "
        "each rule set's games apart."
    )
    return Sheet("mixture_differing", "Where the two boards differ", rows, columns, note)


def _cosines(row: Row) -> Sheet:
    rows = [
        {"rows": kind, "pair": PAIRS[pair], **_measured(each, "raw", "held_out", "fitted")}
        for kind in ("colour", "occupancy")
        for pair in PAIRS
        for each in row["cosines"]
        if (each["rows"], each["pair"]) == (kind, pair)
    ]
    columns = (
        Column("rows", "Rows"),
        Column("pair", "Compared"),
        Column("raw", "Before", "z.2f"),
        Column("held_out", "After, held-out rows", "z.2f"),
        Column("fitted", "After, the map's own rows", "z.2f"),
    )
    note = (
        "Mean cosines before and after a Procrustes map, with intervals over squares. A colour row "
        "is mine minus yours, and an occupancy row is a disc minus empty. The two standard probes "
        "are each fitted on half of the games, and show how far fitting noise lowers a cosine. The "
        "rotated copy shows what held-out rows score if the geometry is exactly the same."
    )
    return Sheet("mixture_cosines", "The probes' directions", rows, columns, note)


def _edits(row: Row) -> Sheet:
    metrics = (*ERRORS, GAIN, Metric("extra_error", "Over own rules' edit", "+.2f"))
    rows = [
        labels_of(edit, "games", "probe", "method", "variant", "n_cases", "scale")
        | {"layers": describe_layers(edit["layers"])}
        | cells(scores_in(edit, metrics))
        for edit in row["edits"]
    ]
    columns = (
        Column("games", "Games"),
        Column("probe", "Fitted on"),
        Column("method", "Method"),
        Column("layers", "Layers"),
        *columns_of(*metrics),
    )
    note = (
        "One disc is flipped, in positions whose moves rule out the other rule set. Each row's "
        "layers and scale are calibrated on other games. Lower is better."
    )
    return Sheet("mixture_edits", "Edits with each rule set's probe", rows, columns, note)


def _rule_probe(row: Row) -> Sheet:
    probe = row["rule_probe"]
    controls = probe["controls"]
    sources = [(MODEL, f"Layer {probe['layer']}", probe, "accuracy")]
    for name in controls["intervals"]:
        sources.append((name, control_name(name).replace("the", "The", 1), controls, name))
    rows = [{"reads": "The exact posterior", **_renamed(probe, "posterior", "accuracy")}]
    for name, label, scores, key in sources:
        distance = _renamed(probe["distance"], name, "distance")
        rows.append({"reads": label, **_renamed(scores, key, "accuracy"), **distance})
    columns = (
        Column("reads", "From"),
        Column("accuracy", "Rules named right %", ".1%"),
        Column("distance", "Distance from the posterior", ".3f"),
    )
    note = "The distance is the mean absolute difference of the probabilities. A guess gets 50%."
    return Sheet("mixture_rules", "Which rules are in play", rows, columns, note)


def _renamed(scores: Row, name: str, new_name: str) -> Row:
    """A score and its interval's ends, as cells of another name."""
    found = _measured(scores, name)
    return {new_name + key.removeprefix(name): value for key, value in found.items()}
