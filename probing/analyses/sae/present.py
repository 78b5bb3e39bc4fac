"""Turns the rows of `sae.json` into sentences, figures and tables.

A `pair` is a trained model's row, followed by the untrained model's row if there is one.
"""

from collections.abc import Iterator
from functools import partial
from itertools import dropwhile
from typing import Any

import numpy as np

from othello import EMPTY, Board, Rules, parse_square
from probing.analyses.sae import ANALYSIS, BOARD_METRICS, CONTROLS_WITH_MODEL, FIDELITY_METRICS, SAE
from probing.display import published
from probing.display.captions import describe_games, describe_model
from probing.display.entries import games_of, listed, warning_of
from probing.display.losses import masked_squares_warning
from probing.display.measurements import one_by_one, protocol_if_needed
from probing.display.parts import Comparison, Entry, Part, Picture
from probing.display.results import RunResults
from probing.display.sheets import SOURCE, Column, Sheet, columns_of, theirs
from probing.display.show import show_boards
from probing.lead import Lead, strongest, unpaired_interval
from probing.result_file import Row
from probing.scores import Score, cells, select

_CONTROL_NAMES = {
    "activations": "raw activations",
    "probe": "linear probe",
    "transcript": "linear probe on the transcript alone",
    "constant": "one feature that always fires",
}
_CONTROLS_WITHOUT_MODEL = ("transcript", "constant")
_STANDINGS = {"ahead": "clearly above", "behind": "below"}

_SCORE_COLUMNS = columns_of(*BOARD_METRICS)
_FIDELITY_COLUMNS = columns_of(*FIDELITY_METRICS)
_COLUMNS = (
    Column("weights", "Model"),
    Column("features", "Features"),
    *_SCORE_COLUMNS,
    *_FIDELITY_COLUMNS,
)


def _comparison_finding(sheet: Sheet) -> str:
    def beside(row: Row) -> str:
        return _beside_controls(row) + protocol_if_needed(sheet, row)

    return "the F1 of board reconstruction is " + listed(sheet, "reconstruction", beside)


def _beside_controls(row: Row) -> str:
    """The controls' reconstruction scores, in brackets, for one row of the comparison."""
    remarks = [row["features"], f"raw activations, {row['activations_reconstruction']:.2%}"]
    untrained = row.get("untrained_reconstruction")
    if untrained is not None:
        remarks.append(f"untrained, {untrained:.2%}")
    return f" ({'; '.join(remarks)})"


_COMPARISON = Comparison(
    "sae",
    "Sparse autoencoders",
    (
        Column("features", "Features"),
        Column("protocol", "Trained on"),
        *_SCORE_COLUMNS,
        Column("untrained_coverage", "Untrained: coverage", ".3f"),
        Column("untrained_reconstruction", "Untrained: reconstruction", ".3f"),
        Column("activations_reconstruction", "Raw activations: reconstruction", ".3f"),
        Column("probe_reconstruction", "Probe: reconstruction", ".3f"),
        *_FIDELITY_COLUMNS,
    ),
    _comparison_finding,
)


def present(rows: list[Row], run: RunResults) -> Iterator[Part]:
    return one_by_one(SAE, rows, partial(_present_one, run))


def _present_one(run: RunResults, rows: list[Row]) -> Iterator[Part]:
    # An older file may also hold the control of a study that has been replaced.
    pair = list(dropwhile(lambda row: row["weights"] != "trained", rows))
    if not pair:
        return
    scores = list(ANALYSIS.scores(pair))
    sheets = [_sheet(pair, scores, run)]
    yield Part(pair, [_finding(pair)], _pictures(pair[0]), sheets, [_entry(pair[0], scores)])


def _sheet(pair: list[Row], scores: list[Score], run: RunResults) -> Sheet:
    trained = pair[0]
    games = describe_games(trained["data"])
    table = [run.ours(trained, games=games) | row for row in _table(pair, scores)]
    table += [theirs(published.KARVONEN, **values) for values in published.AUTOENCODERS]
    title = _describe_autoencoder(trained).capitalize()
    note = f"On {games}.{masked_squares_warning(trained)}"
    return Sheet("", title, table, (SOURCE, *_COLUMNS), note, published.AUTOENCODERS_NOTE)


def _describe_autoencoder(row: Row) -> str:
    settings = row["settings"]
    return f"layer {row['layer']}, {settings['n_features']:,} features, k = {settings['k']}"


def _table(pair: list[Row], scores: list[Score]) -> list[Row]:
    """Each model's autoencoder and controls, and then the controls that use no model."""
    table: list[Row] = []

    def add(model: Row, features: str, weights: str) -> None:
        table.append(model | {"features": features} | cells(select(scores, weights=weights)))

    for row, prefix in zip(pair, ("", "untrained_"), strict=False):
        model = {"weights": row["weights"], "layer": row["layer"]}
        add(model, "autoencoder", row["weights"])
        for name in CONTROLS_WITH_MODEL:
            add(model, _CONTROL_NAMES[name], prefix + name)
    for name in _CONTROLS_WITHOUT_MODEL:
        add({"weights": "none"}, _CONTROL_NAMES[name], name)
    return table


def _finding(pair: list[Row]) -> str:
    row = pair[0]
    controls = row["controls"]
    unsupervised_controls = {
        "the raw activations": controls["activations"],
        _CONTROL_NAMES["constant"]: controls["constant"],
    }
    if len(pair) > 1:
        unsupervised_controls["the untrained model's autoencoder"] = pair[1]
    coverage = _against_strongest(row, unsupervised_controls, "coverage")
    reconstruction = _against_strongest(row, unsupervised_controls, "reconstruction")
    text = (
        f"A sparse autoencoder ({_describe_autoencoder(row)}) has a {coverage}, and a board "
        f"{reconstruction}. Those are the strongest controls that use no labels. A linear probe's "
        f"reconstruction is {controls['probe']['reconstruction']:.2f} from the layer, and "
        f"{controls['transcript']['reconstruction']:.2f} from the transcript. With the autoencoder "
        f"in place of the layer, the loss is {row['spliced_loss']:.3f}, against {row['loss']:.3f} "
        f"intact and {row['ablated_loss']:.3f} with the layer mean-ablated."
        f"{masked_squares_warning(row)} {row['n_scored']:,} of {describe_games(row['data'])} are "
        "scored."
    )
    if len(pair) == 1:
        text += " There is no untrained model, so that control is absent."
    if row["variance_explained"] is not None and row["variance_explained"] <= 0:
        text += (
            " The autoencoder explains none of the layer's variance, so it has not converged: try "
            "more --sae_steps or a lower --sae_lr."
        )
    return text


def _against_strongest(row: Row, controls: dict[str, Row], metric: str) -> str:
    """Compare the autoencoder with the control that scores highest, by their 95% intervals."""
    name = strongest({name: control[metric] for name, control in controls.items()})
    control = controls[name]
    interval = unpaired_interval(row["intervals"][metric], control["intervals"][metric])
    lead = Lead(row[metric], name, control[metric], interval)
    standing = _STANDINGS.get(lead.verdict, "not clearly above")
    return f"{metric} of {lead.score:.2f}, {standing} the {lead.control_score:.2f} of {name}"


def _pictures(row: Row) -> Iterator[Picture]:
    """One figure, with a board for each of the best features."""
    boards = {}
    for feature in row["best"]:
        mine, yours = feature["mean_board"]
        boards[_feature_title(feature)] = np.subtract(mine, yours)
    empty_board = Board((EMPTY,) * 64, rules=Rules.of(row["data"]))
    colours: dict[str, Any] = {"cmap": "RdBu_r", "vmin": -1, "vmax": 1}
    figure = show_boards(boards, board=empty_board, label="Mine less yours", **colours)
    figure.set_label(f"{describe_model(row, alone=True)}; {_describe_autoencoder(row)}")

    caption = (
        "The features that best mark one square, each with the mean board of the fitting positions "
        "at which it fires. The F1 is on the test games. A feature with a precision near half "
        "marks a square as taken, whatever the colour, and so its board is nearly blank."
    )
    settings = row["settings"]
    name = f"sae_layer_{row['layer']}_{settings['n_features']}_{settings['k']}"
    yield Picture(name, figure, caption, title="The autoencoder's best features")


def _feature_title(feature: Row) -> str:
    square, state = feature["property"].split()
    mine, yours = feature["mean_board"]
    shares = yours if state == "yours" else mine
    precision = shares[parse_square(square)]
    return (
        f"{feature['feature']}: {feature['property']}, fires at {feature['fires']:.0%}\n"
        f"F1 {feature['f1']:.2f}, precision {precision:.0%}"
    )


def _entry(row: Row, scores: list[Score]) -> Entry:
    """This autoencoder's entry in a comparison of several runs."""
    settings = row["settings"]
    protocol = (
        f"{row['n_training']:,} games, {settings['sae_steps']:,} steps of "
        f"{settings['sae_batch_size']} at {settings['sae_lr']:g}; {row['n_scored']:,} games scored"
    )
    text = {"features": _describe_autoencoder(row), "protocol": protocol} | warning_of(row["data"])

    figures = cells(select(scores, weights="trained"))
    for name in ("untrained", *CONTROLS_WITH_MODEL):
        figures |= cells(select(scores, weights=name), prefix=f"{name}_")
    return Entry(_COMPARISON, games_of(row["data"]), text, figures)
