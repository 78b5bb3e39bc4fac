"""Turns the rows of `neurons.json` into sentences, figures and tables."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from probing.analyses.neurons import NEURONS
from probing.analyses.neurons.config import GOOD_R2
from probing.analyses.neurons.figures import plot_rule_scores, show_neuron
from probing.display import published
from probing.display.captions import describe_games, describe_model
from probing.display.losses import masked_squares_warning
from probing.display.measurements import one_by_one
from probing.display.parts import Part, Picture
from probing.display.results import RunResults
from probing.display.sheets import Column, Sheet
from probing.display.style import single_figure
from probing.display.terminal import wrapped
from probing.result_file import Row

if TYPE_CHECKING:
    from probing.subject import Subject

_N_LISTED = 10
"""How many neurons the page lists. The CSV file has all of them."""
_COLUMNS = (
    Column("name", "Neuron"),
    Column("r2", "Tree R²", "z.2f"),
    Column("rule_r2", "Rule R²", "z.2f"),
    Column("line", "Flanking line"),
    Column("rule", "Rule"),
)
_NOTE = (
    "The neurons that are best explained on the fitting games, with their scores on the test "
    "games. Mine is the side to play, unless that side must pass. The tree has up to 16 leaves, "
    "and the rule summarises the leaves where the neuron is high. A neuron matches a flanking line "
    f"if that line alone gives an R² above {GOOD_R2}. Move 1 is left out."
)
_HEAD_DETECTOR_NOTE = (
    " A head detector's activation is how legal the detector alone would make its move: a sigmoid "
    "of the detector's raw value plus the move's direct term. The raw value is linear in the "
    "state, and follows no flanking line."
)
_SPAN_SENTENCES = {
    "reads": "The probe's directions span {share:.0%} of its input weights",
    "writes": "The moves' directions span {share:.0%} of its output weights",
}


def present(rows: list[Row], run: RunResults) -> Iterator[Part]:
    """One part of the report for each set of neurons, on each set of games, the latest first."""
    # --hook and --neuron change which neurons are reported or plotted, but none of their scores.
    studies = [row | {"settings": {"n_games": row["settings"]["n_games"]}} for row in rows]
    return one_by_one(NEURONS, studies, partial(_present_one, run))


def _present_one(run: RunResults, rows: list[Row]) -> Iterator[Part]:
    plotted = {each["name"]: each for row in rows for each in row["details"]}
    row = rows[-1] | {"details": list(plotted.values())}
    yield Part([row], [_finding(row)], _pictures(row), [_sheet(row, run)])


def announce(rows: list[Row], subject: "Subject") -> tuple[str, Iterable[Picture]]:
    """The text that `analyze.py neurons` prints, and the figures that it saves."""
    lines = [describe_model(rows[0])]
    for row in rows:
        table = Sheet("", "", row["details"], _COLUMNS).as_text()
        lines.append(wrapped(_finding(row)))
        lines.append(table)
    return "\n".join(lines).replace("²", "2"), chain.from_iterable(map(_pictures, rows))


def _sheet(row: Row, run: RunResults) -> Sheet:
    provenance = run.ours(row, point=row["point"])
    table = [
        {**provenance, **neuron, "csv_only": rank >= _N_LISTED}
        for rank, neuron in enumerate(row["neurons"])
    ]
    note = f"On {describe_games(row['data'])}. {_NOTE}"
    if row["kind"] == "head detectors":
        note += _HEAD_DETECTOR_NOTE
    title = f"Layer {row['layer']}'s {row['kind']}"
    return Sheet("", title, table, _COLUMNS, note, published.NEURONS_NOTE)


def _finding(row: Row) -> str:
    sentences = [_counts_sentence(row), _untrained_sentence(row["untrained"])]
    if row["ablation"]["n_neurons"]:
        sentences.append(_ablation_sentence(row["ablation"]) + masked_squares_warning(row))
    return " ".join(sentences)


def _counts_sentence(row: Row) -> str:
    return (
        f"Layer {row['layer']} has {row['n_neurons']:,} {row['kind']} that vary, and "
        f"{row['n_left_out']:,} more are left out. A tree on the board explains "
        f"{row['n_explained']:,} of them, with an R² above {GOOD_R2}, and {row['n_lines']:,} match "
        f"a true flanking line, on the test split of {describe_games(row['data'])}."
    )


def _untrained_sentence(untrained: Row | None) -> str:
    if not untrained:
        return "There is no untrained model, so that control is absent."
    return (
        f"In the untrained model, these counts are {untrained['n_explained']} and "
        f"{untrained['n_lines']}, in a sample of {untrained['n_neurons']}."
    )


def _ablation_sentence(ablation: Row) -> str:
    intact_loss = ablation["intact"]["loss"]
    best_change = ablation["best"]["loss"] - intact_loss
    random_changes = [scores["loss"] - intact_loss for scores in ablation["random"]]
    lowest = f"{min(random_changes):+z.3f}"
    highest = f"{max(random_changes):+z.3f}"
    random_range = lowest if lowest == highest else f"{lowest} to {highest}"
    return (
        f"Mean-ablating the {ablation['n_neurons']:,} best explained changes the loss by "
        f"{best_change:+z.3f}, against {random_range} for {len(random_changes)} random sets of "
        "that size."
    )


def _pictures(row: Row) -> Iterator[Picture]:
    """The plot of all the neurons' scores, and then one figure for each plotted neuron."""
    source = f"{describe_model(row)}; {row['point']}; {describe_games(row['data'])}"
    point_name = re.sub(r"\W", "_", row["point"])
    caption = f"How well a tree on the board explains each of layer {row['layer']}'s {row['kind']}."
    yield Picture(
        f"neurons_{point_name}",
        single_figure(source, plot_rule_scores, row),
        caption,
        title=f"Rules of the {row['kind']}",
    )

    for details in row["details"]:
        figure = show_neuron(details)
        figure.set_label(source)
        neuron_name = details["name"].replace(".", "_")
        caption = _neuron_caption(details, row["kind"])
        yield Picture(
            f"neuron_{point_name}_{neuron_name}", figure, caption, title=f"Neuron {neuron_name}"
        )


def _neuron_caption(details: Row, kind: str) -> str:
    shown = f"the mean board of its {details['n_top']} top positions"
    if details["weights"]:
        shown += ", and its weights by square"
    sentences = [
        f"One of the {kind}: {shown}.",
        f"Its activation is highest after {details['top'][0]['moves']}.",
    ]
    for side, span in details["explained"].items():
        spanned = _SPAN_SENTENCES[side].format(share=span["share"])
        sentences.append(f"{spanned}, against {span['by_chance']:.0%} of random weights.")
    return " ".join(sentences)
