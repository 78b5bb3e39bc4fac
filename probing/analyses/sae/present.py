"""Sparse autoencoders' scores, in words, figures and tables."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from othello import EMPTY, Board, Rules, parse_square
from probing.display import published
from probing.display.captions import describe_games, describe_model
from probing.display.entries import games_of, listed, picked, warning_of
from probing.display.parts import Comparison, Entry, Part, Picture
from probing.display.results import RunResults
from probing.display.sheets import SOURCE, Column, Sheet, measured, theirs
from probing.display.show import show_boards
from probing.store import Row

if TYPE_CHECKING:
    from probing.subject import Subject

_CONTROLS = {
    "activations": "raw activations",
    "probe": "linear probe",
    "transcript": "linear probe on the transcript alone",
    "constant": "one feature that always fires",
}
_SCORES = Column("coverage", "Coverage", ".3f"), Column("reconstruction", "Reconstruction", ".3f")
_FIDELITY = (
    Column("variance_explained", "Variance explained %", ".1%"),
    Column("dead_features", "Dead %", ".1%"),
    Column("spliced_loss", "Loss, replaced", ".3f"),
)
_COLUMNS = Column("weights", "Model"), Column("features", "Features"), *_SCORES, *_FIDELITY
_NOTE = (
    "The published values are of Li's model after block 6, with 4,096 or 8,192 features of other "
    "kinds, and the two best are of different autoencoders. They score coverage on the fitting "
    "games and choose the threshold on the test games; here all is chosen on the fitting games, "
    "and scored on others. They include move 1, which is left out here."
)
_COMPARED = Comparison(
    "sae",
    "Sparse autoencoders",
    (
        Column("features", "Features"),
        Column("protocol", "Trained on"),
        *_SCORES,
        Column("untrained_coverage", "Untrained: coverage", ".3f"),
        Column("untrained_reconstruction", "Untrained: reconstruction", ".3f"),
        Column("activations_reconstruction", "Raw activations: reconstruction", ".3f"),
        Column("probe_reconstruction", "Probe: reconstruction", ".3f"),
        *_FIDELITY,
    ),
    lambda sheet: (
        "the F1 of board reconstruction is " + listed(sheet, "reconstruction", _beside_controls)
    ),
)


def present(rows: list[Row], run: RunResults) -> Iterator[Part]:
    for number, pair in enumerate(_pairs(rows), start=1):
        row, table = pair[0], [run.ours(pair[0]) | each for each in _table(pair)]
        table += [theirs(published.KARVONEN, **each) for each in published.AUTOENCODERS]
        sheet = Sheet(
            f"sae_{number}", _name(row).capitalize(), table, (SOURCE, *_COLUMNS), "", _NOTE
        )
        yield Part(pair, [_finding(pair)], _pictures(row), [sheet], [_entry(pair)])


def announce(rows: list[Row], subject: "Subject") -> tuple[str, Iterable[Picture]]:
    table = Sheet("", "", _table(rows), _COLUMNS).as_text()
    words = textwrap.fill(f"{describe_model(rows[0])}. {_finding(rows)}", 100)
    return f"{table}\n{words}", _pictures(rows[0])


def _pairs(rows: list[Row]) -> Iterable[list[Row]]:
    """Each trained model's row, and then its twin's."""
    found: dict[str, list[Row]] = {}
    for row in sorted(rows, key=lambda row: row["weights"]):
        found.setdefault(_name(row), []).append(row)
    return found.values()


def _name(row: Row) -> str:
    return "layer {}, {n_features:,} features, k = {k}".format(row["layer"], **row["settings"])


def _table(pair: list[Row]) -> list[Row]:
    keys, rows = [column.key for column in (*_SCORES, *_FIDELITY)], []
    for row in pair:
        start = {"weights": row["weights"], "layer": row["layer"]}
        rows.append(start | {"features": "autoencoder"} | measured(row, *keys))
        for name in ("activations", "probe"):
            rows.append(
                start | {"features": _CONTROLS[name]} | measured(row["controls"][name], *keys)
            )
    return rows + [
        {"weights": "none", "features": _CONTROLS[name]}
        | measured(pair[0]["controls"][name], *keys)
        for name in ("transcript", "constant")
    ]


def _finding(pair: list[Row]) -> str:
    row, controls = pair[0], pair[0]["controls"]
    rivals = {
        "its raw activations": controls["activations"],
        _CONTROLS["constant"]: controls["constant"],
    }
    rivals |= {"the untrained model's autoencoder": pair[1]} if pair[1:] else {}

    def judged(key: str) -> str:
        name = max(rivals, key=lambda name: rivals[name][key])
        ours, theirs = (each["intervals"][key] or [-1, 2] for each in (row, rivals[name]))
        verdict = "clearly above" if ours[0] > theirs[1] else "not clearly above"
        verdict = "below" if ours[1] < theirs[0] else verdict
        return f"{key} of {row[key]:.2f}, {verdict} the {rivals[name][key]:.2f} of {name}"

    return (
        f"A sparse autoencoder ({_name(row)}) has a {judged('coverage')}, and a board "
        f"{judged('reconstruction')}. Those are the strongest controls that use no labels. A "
        f"linear probe reconstructs {controls['probe']['reconstruction']:.2f}, and "
        f"{controls['transcript']['reconstruction']:.2f} from the transcript. With the autoencoder "
        f"in place of the layer, the loss is {row['spliced_loss']:.3f}, against {row['loss']:.3f} "
        f"intact and {row['ablated_loss']:.3f} with the layer's mean. {row['n_scored']:,} of "
        f"{describe_games(row['data'])} are scored."
    )


def _pictures(row: Row) -> Iterator[Picture]:
    boards = {_title(each): np.subtract(*each["mean_board"]) for each in row["best"]}
    empty = Board((EMPTY,) * 64, rules=Rules.of(row["data"]))
    scale: Row = {"cmap": "RdBu_r", "vmin": -1, "vmax": 1}
    figure = show_boards(boards, board=empty, label="Mine less yours", **scale)
    figure.set_label(f"{describe_model(row, alone=True)}; {_name(row)}")
    caption = (
        "The features that best mark one square, each with the mean board of the fitting positions "
        "at which it fires. Its F1 is on the scored games. One with a precision near half marks a "
        "square as taken, whatever the colour, and so its board is nearly blank."
    )
    name = "sae_layer_{}_{n_features}_{k}".format(row["layer"], **row["settings"])
    yield Picture(name, figure, caption)


def _title(feature: Row) -> str:
    square, colour = feature["property"].split()
    precision = feature["mean_board"][colour == "yours"][parse_square(square)]
    text = "{feature}: {property}, fires at {fires:.0%}\nF1 {f1:.2f}".format(**feature)
    return f"{text}, precision {precision:.0%}"


def _entry(pair: list[Row]) -> Entry:
    row = pair[0]
    protocol = (
        "{n_training:,} games, {sae_steps:,} steps of {sae_batch_size} at {sae_lr:g}; "
        "{n_scored:,} games scored"
    ).format(**row["settings"] | row)
    figures = picked(row, *(x.key for x in (*_SCORES, *_FIDELITY) if row[x.key] is not None))
    figures |= {f"untrained_{x.key}": each[x.key] for each in pair[1:] for x in _SCORES}
    for name in ("activations", "probe"):
        figures[f"{name}_reconstruction"] = row["controls"][name]["reconstruction"]
    text = {"features": _name(row), "protocol": protocol} | warning_of(row["data"])
    return Entry(_COMPARED, games_of(row["data"]), text, figures)


def _beside_controls(row: Row) -> str:
    twin, raw = row.get("untrained_reconstruction"), row["activations_reconstruction"]
    untrained = "" if twin is None else f"; untrained, {twin:.2%}"
    return f" ({row['features']}; raw activations, {raw:.2%}{untrained})"
