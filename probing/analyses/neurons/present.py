"""Neurons' rules, in words, figures and tables."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING

from probing.analyses.neurons.config import GOOD_R2
from probing.analyses.neurons.figures import plot_rule_scores, show_neuron
from probing.display.captions import describe_games, describe_model
from probing.display.parts import Part, Picture
from probing.display.results import RunResults
from probing.display.sheets import Column, Sheet
from probing.display.style import single_figure
from probing.store import Row

if TYPE_CHECKING:
    from probing.subject import Subject

_LISTED = 10
_COLUMNS = (
    Column("name", "Neuron"),
    Column("r2", "Tree R²", ".2f"),
    Column("rule_r2", "Rule R²", ".2f"),
    Column("line", "Flanking line"),
    Column("rule", "Rule"),
)
_NOTE = (
    "The best on the fitting games, with their scores on the others. Mine is the side to play, "
    "unless it must pass. The tree has up to 16 leaves; the rule is its high ones, in short. A "
    f"neuron matches a flanking line if that line alone gives an R² above {GOOD_R2}. Move 1 is "
    "left out."
)
_OF_THE_HEAD = (
    " A head detector's activation is how legal it alone would make its move: a sigmoid of its own "
    "value and the move's direct term. Its own value is linear in the state, and follows no line."
)
_PUBLISHED = (
    "Published: in one layer of Li's model, 913 of 2,048 neurons have a tree R² above 0.7 (arXiv "
    "2511.00059). That counts no lines."
)


def present(rows: list[Row], run: RunResults) -> Iterator[Part]:
    for number, row in enumerate(rows, start=1):
        start = run.ours(row, point=row["point"])
        listed = [start | x | {"csv_only": i >= _LISTED} for i, x in enumerate(row["neurons"])]
        title = f"Layer {row['layer']}'s {row['kind']}"
        note = _NOTE + _OF_THE_HEAD * (row["kind"] == "head detectors")
        sheet = Sheet(f"neurons_{number}", title, listed, _COLUMNS, note, _PUBLISHED)
        yield Part([row], [_finding(row)], _pictures(row), [sheet])


def announce(rows: list[Row], subject: "Subject") -> tuple[str, Iterable[Picture]]:
    lines = [describe_model(rows[0])]
    for row in rows:
        table = Sheet("", "", row["details"], _COLUMNS).as_text()
        lines += [textwrap.fill(_finding(row), 100), table.replace("²", "2")]
    return "\n".join(lines), chain.from_iterable(map(_pictures, rows))


def _finding(row: Row) -> str:
    twin, ablation = row["untrained"], row["ablation"]
    text = (
        f"Of layer {row['layer']}'s {row['n_neurons']:,} {row['kind']} that vary "
        f"({row['n_left_out']:,} are left out), a tree on the board explains over {GOOD_R2:.0%} of "
        f"the variance of {row['n_explained']:,}, and "
        f"{row['n_lines']:,} match a true flanking line, on the scored share of "
        f"{describe_games(row['data'])}. "
    )
    text += (
        "Untrained, these are {n_explained} and {n_lines}, in a sample of {n_neurons}.".format(
            **twin
        )
        if twin
        else "The model has no untrained twin, so that control is absent."
    )
    if not ablation["n_neurons"]:
        return text
    best, *others = (
        each["loss"] - ablation["intact"]["loss"]
        for each in (ablation["best"], *ablation["random"])
    )
    return text + (
        f" Holding the {ablation['n_neurons']:,} best explained at their means changes the loss by "
        f"{best:+.3f}, against {min(others):+.3f} to {max(others):+.3f} in {len(others)} draws of "
        f"as many at random."
    )


def _pictures(row: Row) -> Iterator[Picture]:
    source = f"{describe_model(row)}; {row['point']}; {describe_games(row['data'])}"
    place = re.sub(r"\W", "_", row["point"])
    caption = f"How well a tree on the board explains each of layer {row['layer']}'s {row['kind']}."
    yield Picture(f"neurons_{place}", single_figure(source, plot_rule_scores, row), caption)
    for each in row["details"]:
        figure = show_neuron(each)
        figure.set_label(source)
        name = f"neuron_{place}_{each['name'].replace('.', '_')}"
        yield Picture(name, figure, _caption(each, row["kind"]))


def _caption(details: Row, kind: str) -> str:
    spans = {
        "reads": "The probe's directions span {share:.0%} of its input weights",
        "writes": "The moves' directions span {share:.0%} of its output weights",
    }
    return " ".join(
        [
            f"One of the {kind}: the mean board of its {details['n_top']} top positions"
            + ", and its weights by square" * bool(details["weights"])
            + f". It is highest after {details['top'][0]['moves']}.",
            *(
                f"{spans[side].format(**found)}, and {found['by_chance']:.0%} of random ones."
                for side, found in details["explained"].items()
            ),
        ]
    )
