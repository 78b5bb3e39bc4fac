"""Several runs side by side. Runs that differ only in seed are one row, with mean and spread."""

import re
import statistics
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from models.recipe import was_replanned
from othello.data.folder import DataFolder
from othello.errors import OthelloError
from probing.report.captions import (
    KINDS,
    describe_training_games,
    under,
)
from probing.report.curves import Row
from probing.report.figures import AXIS_LABELS, CONTROL_STYLES, LAYER_AXIS
from probing.report.findings import model_in_words
from probing.report.groups import Group, differences, group_by_seed
from probing.report.parts import Entry, Picture, Table
from probing.report.sheets import Column, Sheet
from probing.report.style import GREY, as_text, line, model_style, tidy

__all__ = ["comparison_findings", "comparison_sheets", "group_by_seed", "plot_comparison"]


def comparison_findings(groups: list[Group]) -> list[str]:
    count = sum(len(group.members) for group in groups)
    return [
        f"These {count} runs are of {len(groups)} different model{'s' * (len(groups) > 1)}. Runs "
        "that differ only in seed are shown as their mean ± their standard deviation.",
        *(f"{x.title}: {table.finding(x)}." for table, x in _tables(groups) if table.finding),
        "Each run's own report follows.",
    ]


def comparison_sheets(groups: list[Group]) -> list[Sheet]:
    return [_models(groups), *(sheet for _, sheet in _tables(groups))]


def comparison_pictures(groups: list[Group]) -> Iterator[Picture]:
    return (table.picture(sheet) for table, sheet in _tables(groups) if table.picture)


def plot_comparison(ax: Axes, rows: Sequence[Row]) -> Axes:
    """The rows of a comparison's probe table, by layer. A band is one standard deviation."""
    for i, row in enumerate(rows):
        style = model_style(row.get("number", i), row.get("n_models", len(rows)))
        label = row["model"] + " (out of date)" * ("out of date" in row.get("warning", ""))
        line(ax, *_by_layer(row, "layer_"), label=as_text(label), **style)
        twin: Any = CONTROL_STYLES["untrained"] | {"label": "", "markersize": 3.5}
        line(ax, *_by_layer(row, "untrained_layer_"), **style | twin)
    if any("untrained" in row for row in rows):
        ax.plot([], [], color=GREY, **CONTROL_STYLES["untrained"])
    for name in ("transcript", "most_common"):
        if controls := [row[name] for row in rows if name in row]:
            ax.axhline(100 * max(controls), color=GREY, **CONTROL_STYLES[name])
    tidy(ax, LAYER_AXIS, AXIS_LABELS["cell_accuracy"])
    ax.legend(frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _by_layer(row: Row, prefix: str) -> tuple[list[int], dict[str, list[Any]]]:
    layers = sorted(int(found[1]) for key in row if (found := re.fullmatch(rf"{prefix}(\d+)", key)))
    mean, sd = (
        np.array([row.get(f"{prefix}{layer}{part}", 0) for layer in layers]) for part in ("", "_sd")
    )
    return layers, {"mean": list(mean), "low": list(mean - sd), "high": list(mean + sd)}


def _models(groups: list[Group]) -> Sheet:
    settings = differences([group.members[0] for group in groups])
    in_form = "architecture", "d_model", "n_layers"
    rows = [
        {
            "model": _name(group),
            "runs": ", ".join(each.name for each in group.members),
            "form": model_in_words(first),
            "step": first.step,
            "games_seen": first.games_seen,
            "training_games": describe_training_games(first.training_games)
            if first.games_seen
            else "",
            "settings": ", ".join(f"{name} {x}" for name, x in own.items() if name not in in_form),
        }
        for group, own in zip(groups, settings, strict=True)
        for first in group.members[:1]
    ]
    columns = (
        Column("model", ""),
        Column("runs", "Runs"),
        Column("form", "Form"),
        Column("step", "Step", ",d"),
        Column("games_seen", "Games seen", ",d"),
        Column("training_games", "From a set of"),
        Column("settings", "Other settings that differ"),
    )
    return Sheet("comparison_models", "The models", rows, columns)


def _name(group: Group) -> str:
    is_told_more = group.members[0].model["trained_on"] == "legal_moves"
    is_told_more &= "legal_moves" not in group.label
    is_extended = was_replanned(group.members[0].run)
    return group.label + " (legal_moves targets)" * is_told_more + " (extended)" * is_extended


def _tables(groups: list[Group]) -> Iterator[tuple[Table, Sheet]]:
    """One for each population of games, since results on different data are never mixed."""
    tables: dict[Table, dict[str, dict[Hashable, list[Entry]]]] = {}
    for number, group in enumerate(groups):
        model = {"model": _name(group), "number": number, "n_models": len(groups)}
        for run in group.members:
            seen = set()
            for entry in (entry for part in run.parts for entry in part.compared):
                what = [x for key, x in entry.text.items() if key not in ("protocol", "warning")]
                if (key := (entry.table, entry.games[0], *what)) not in seen:  # a run counts once
                    seen.add(key)
                    rows = tables.setdefault(entry.table, {}).setdefault(entry.games[0], {})
                    named = entry._replace(text=model | entry.text)
                    rows.setdefault(tuple(named.text.values()), []).append(named)
    for table, by_games in tables.items():
        note = f"Each run is scored on its own sample of these games. {table.note}".strip()
        shown = (
            Column("model", ""),
            Column("n_runs", "Runs", "d"),
            *table.columns,
            Column("warning", ""),
        )
        for number, rows in enumerate(by_games.values(), start=1):
            title = f"{table.title}, on {next(iter(rows.values()))[0].games[1]}"
            averaged = list(map(_averaged, rows.values()))
            yield table, Sheet(f"comparison_{table.name}_{number}", title, averaged, shown, note)


def _averaged(entries: list[Entry]) -> Row:
    row = entries[0].text | {"n_runs": len(entries)}
    if doubts := Counter(entry.doubt for entry in entries if entry.doubt):
        some = (text + f" in {n} of the runs" * (n < len(entries)) for text, n in doubts.items())
        row["warning"] = "; ".join(filter(None, [entries[0].text["warning"], *some]))
    for name in entries[0].figures:
        if any(name not in entry.figures for entry in entries):  # a mean is of all the runs
            continue
        if len(entries) > 1 and name.endswith(("_low", "_high")):  # an interval is of one
            continue
        values = [entry.figures[name] for entry in entries]
        row[name] = statistics.fmean(values)
        if len(values) > 1:
            row[f"{name}_sd"] = statistics.stdev(values)
    return row


def games_of(data: dict[str, Any]) -> tuple[str, str]:
    """The population that a result's games are a sample of, and its name. All random games are of
    one population, and so are the splits of one import."""
    if data["kind"] == "random":
        return f"random{under(data)}", f"random games{under(data)}"
    population = mark = str(data["fingerprint"] or data["sha256"])
    with suppress(OthelloError):
        folder = data["dir"] and DataFolder(data["dir"])
        if folder and folder.manifest and folder.fingerprint == mark:
            population = str(folder.manifest["source"])
    return population, f"the {KINDS.get(data['kind'], '')}games {mark[:8]}{under(data)}"


def warning_of(data: dict[str, Any]) -> Row:
    overlap, text = data["overlap_with_training"], ""
    if overlap:
        text = f"{overlap:,} of its {data['n_games']:,} games are training games"
    elif overlap is None and (data["dir"] or data["kind"] == "given"):
        text = "the overlap with its training games is unknown"
    foreign = data.get("trained_under") and f"trained under {data['trained_under']}"
    return {"warning": "; ".join(filter(None, [text, foreign]))}


def listed(sheet: Sheet, key: str, beside: Callable[[Row], str] = lambda _: "") -> str:
    """Each row's share, in words."""

    def in_words(row: Row) -> str:
        spread = f" ± {100 * row[f'{key}_sd']:.2f}" if f"{key}_sd" in row else ""
        warning = f" ({row['warning']})" if row["warning"] else ""
        return f"{row[key]:.2%}{spread} for {row['model']}{beside(row)}{warning}"

    return "; ".join(map(in_words, sheet.rows))


def picked(row: Row, *names: str) -> Row:
    return {name: row[name] for name in names if name in row}
