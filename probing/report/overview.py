"""The first screen of a comparison: each run's answer and key figures, and one picture.

Nothing here is averaged. Each run has its own row and its own dot.
"""

import re
import textwrap
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from probing.display.headline import KeyFigure
from probing.display.parts import Picture
from probing.display.plotted import record
from probing.display.sheets import Column, Sheet
from probing.display.style import (
    BLUE,
    GREY,
    as_text,
    legend_below,
    line_width,
    marker_size,
    new_figure,
    tidy,
)
from probing.report import opening
from probing.report.comparison import model_name
from probing.report.findings import caveat
from probing.report.groups import Group, differences
from probing.result_file import Row

_MODEL = "the model"
_CONTROL = "its strongest control"
_SEED_SPACING = 0.12
"""The distance between the dots of one model's seeds. Models are 1 apart."""
_MAX_SEED_SPREAD = 0.5
_LABEL_CHARACTERS_IN_ALL = 56
"""About this many characters of labels fit side by side under the plot."""
_MIN_LEVEL_LABEL = 11
"""If a label has room for fewer characters than this, the labels are slanted."""


class _Model(NamedTuple):
    """One place on the picture's x axis."""

    label: str
    figures: list[KeyFigure]
    """One for each of its runs."""


def verdicts(groups: list[Group]) -> dict[str, list[str]]:
    """Each verdict that any run has, with the names of the models that have it."""
    models_by_verdict: dict[str, list[str]] = {}
    for group in groups:
        n_runs = len(group.members)
        counts = Counter(opening.answer(run).verdict for run in group.members)
        for verdict, count in counts.items():
            name = model_name(group)
            if n_runs > 1:
                name += f" ({count} of its {n_runs} runs)"
            models_by_verdict.setdefault(verdict, []).append(name)
    return models_by_verdict


def caveats(groups: list[Group]) -> list[str]:
    """Each architecture's warning, once."""
    return list(dict.fromkeys(filter(None, (caveat(group.members[0]) for group in groups))))


def answers_sheet(groups: list[Group]) -> Sheet:
    """A row for each run: its verdict, and each key figure with its control."""
    figures_by_name = _figures_by_name(groups)
    columns = [Column("model", "Model"), Column("answer", "Answer")]
    for name, (first, *_) in figures_by_name.items():
        columns.append(Column(_key(name), _with_unit(first), first.format))

    rows = []
    for group in groups:
        for run in group.members:
            row: Row = {
                "model": model_name(group),
                "model_note": f"folder {run.name}",
                "answer": opening.answer(run).verdict,
            }
            for figure in opening.key_figures(run):
                row |= _cells(figure, _games_differ(figures_by_name[figure.name]))
            rows.append(row)
    return Sheet(
        "comparison_answers", "Each run's key figures, with controls", rows, tuple(columns)
    )


def overview_picture(groups: list[Group]) -> Picture | None:
    """The first key figure of every run, beside its control, with a place for each model."""
    figures_by_name = _figures_by_name(groups)
    if not figures_by_name:
        return None
    name, figures = next(iter(figures_by_name.items()))
    axis_name, labelled_groups = _x_axis(groups)
    models = []
    for label, group in labelled_groups:
        models.extend(_models(label, group, name, _games_differ(figures)))

    figure, (ax,) = new_figure("", width=5.0, height=3.4)
    _plot_models(ax, models)
    tidy(ax, as_text(axis_name), as_text(_with_unit(figures[0])))
    _label_models(ax, [model.label for model in models])
    caption = "A dot for each run, joined to its strongest control."
    return Picture(f"comparison_{_key(name)}", legend_below(figure, 2), caption, title=name)


def _figures_by_name(groups: list[Group]) -> dict[str, list[KeyFigure]]:
    """Every run's key figures. The names are in the order of the run that has the most."""
    by_run = [opening.key_figures(run) for group in groups for run in group.members]
    by_name: dict[str, list[KeyFigure]] = {}
    for figures in sorted(by_run, key=len, reverse=True):
        for figure in figures:
            by_name.setdefault(figure.name, []).append(figure)
    return by_name


def _games_differ(figures: list[KeyFigure]) -> bool:
    populations = {figure.games[0] for figure in figures}
    return len(populations) > 1


def _cells(figure: KeyFigure, name_games: bool) -> Row:
    notes = ["no control"]
    if figure.control is not None:
        notes = [f"against {figure.control_text} for {figure.control_name}"]
    if name_games:
        notes.append(f"on {figure.games[1]}")
    if figure.warning:
        notes.append(figure.warning)
    key = _key(figure.name)
    return {key: figure.value, f"{key}_control": figure.control, f"{key}_note": "; ".join(notes)}


def _key(name: str) -> str:
    return re.sub(r"\W+", "_", name.lower())


def _with_unit(figure: KeyFigure) -> str:
    return f"{figure.name} (%)" if figure.format.endswith("%") else figure.name


def _x_axis(groups: list[Group]) -> tuple[str, list[tuple[str, Group]]]:
    """The axis's name, and the groups in order, with their labels.

    A sweep of numbers is in the order of those numbers. If one setting alone varies, it names the
    axis, and its values are the labels.
    """
    settings = differences([group.members[0] for group in groups])
    values = [tuple(each.values()) for each in settings]
    is_numeric = all(isinstance(value, int | float) for each in values for value in each)
    is_sweep = is_numeric and len(set(values)) == len(groups) > 1
    if not is_sweep:
        return "", [(model_name(group), group) for group in groups]

    ordered = sorted(zip(values, groups, strict=True), key=lambda pair: pair[0])
    name = next(iter(settings[0]), "")
    if all(each and model_name(group) == f"{name} {each[0]}" for each, group in ordered):
        return name, [(str(each[0]), group) for each, group in ordered]
    return "", [(model_name(group), group) for _, group in ordered]


def _models(label: str, group: Group, name: str, name_games: bool) -> list[_Model]:
    """The group's figures of this name. Other games and out-of-date results get their own place."""
    by_label: dict[str, list[KeyFigure]] = {}
    for run in group.members:
        for figure in opening.key_figures(run):
            if figure.name == name:
                full_label = f"{label}, on {figure.games[1]}" if name_games else label
                if figure.is_out_of_date:
                    full_label += " (out of date)"
                by_label.setdefault(full_label, []).append(figure)
    return [_Model(*item) for item in by_label.items()]


def _plot_models(ax: Axes, models: list[_Model]) -> None:
    places: list[int] = []
    x: list[float] = []
    figures: list[KeyFigure] = []
    for place, model in enumerate(models):
        n_runs = len(model.figures)
        spread = min(_SEED_SPACING * (n_runs - 1), _MAX_SEED_SPREAD)
        places.extend([place] * n_runs)
        x.extend(place + np.linspace(-spread / 2, spread / 2, n_runs))
        figures.extend(model.figures)
    unit = 100 if figures[0].format.endswith("%") else 1
    values = unit * np.array([figure.value for figure in figures], float)
    controls = unit * np.array([figure.control for figure in figures], float)
    record(ax, _MODEL, x=places, y=values)
    record(ax, _CONTROL, x=places, y=controls)

    ax.vlines(x, controls, values, color="0.75", linewidth=line_width(0.7))
    ax.plot(x, values, "o", color=BLUE, markersize=marker_size(1.3), label=_MODEL)
    ax.plot(x, controls, "s", color=GREY, markerfacecolor="white", label=_CONTROL)
    ax.set_xlim(-0.5, len(models) - 0.5)


def _label_models(ax: Axes, labels: list[str]) -> None:
    width = _LABEL_CHARACTERS_IN_ALL // len(labels)
    style: dict[str, Any] = {}
    if width < min(_MIN_LEVEL_LABEL, max(map(len, labels))):
        width = 2 * _MIN_LEVEL_LABEL
        style = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    wrapped = [as_text(textwrap.fill(label, width, break_long_words=False)) for label in labels]
    ax.set_xticks(range(len(labels)), wrapped, **style)
