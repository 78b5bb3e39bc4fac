"""Several runs side by side. Runs that differ only in seed are one row, with mean and spread."""

import json
import statistics
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from models.recipe import INCIDENTAL
from probing.report.analyses import Analyses, population
from probing.report.captions import (
    KINDS,
    describe_layers,
    describe_method,
    describe_play_on,
    describe_training_games,
)
from probing.report.curves import CONTROL_NAMES, Row
from probing.report.figures import AXIS_LABELS, CONTROL_STYLES, LAYER_AXIS
from probing.report.findings import model_in_words
from probing.report.gallery import Picture
from probing.report.sheets import Column, Sheet
from probing.report.style import GREY, MARKERS, PALETTE, line, new_figure, tidy
from probing.report.verdict import judge, lead_of


class Group(NamedTuple):
    label: str
    """Its number. Figures use that, since names can be long."""
    members: list[Analyses]


class _Entry(NamedTuple):
    """What one run gives to a table."""

    games: tuple[str, str]
    """Which table: the population of the games, and its name."""
    text: Row
    """The protocol, and any warning. Figures are averaged only where all of it is equal."""
    figures: Row
    doubt: str = ""
    """Why its probe does not show that it holds the board."""


def group_by_seed(runs: Sequence[Analyses]) -> list[Group]:
    groups: list[list[Analyses]] = []
    for run in runs:
        for members in groups:
            is_new_seed = all(_seed(run) != _seed(each) for each in members)
            if is_new_seed and _recipe(run) == _recipe(members[0]):
                members.append(run)
                break
        else:
            groups.append([run])
    return [Group(f"Model {number}", members) for number, members in enumerate(groups, start=1)]


def comparison_findings(groups: list[Group], sheets: list[Sheet]) -> list[str]:
    count = sum(len(group.members) for group in groups)
    sentences = [
        f"These {count} runs are of {len(groups)} different model{'s' * (len(groups) > 1)}. Runs "
        "that differ only in seed are shown as their mean ± their standard deviation."
    ]
    for sheet in sheets:
        for key, what in (
            ("legal_top1", "the share of top moves that are legal is"),
            ("cell_accuracy", "the share of squares that the best layer gets right is"),
        ):
            if listed := [_in_words(row, key) for row in sheet.rows if key in row]:
                sentences.append(f"{sheet.title}: {what} {', '.join(listed)}.")
    return [*sentences, "Each run's own report follows, with the published values beside it."]


def comparison_sheets(groups: list[Group]) -> Iterator[Sheet]:
    yield _models(groups)
    yield from _sheets(
        "prediction",
        "Predicting moves",
        groups,
        _prediction,
        Column("legal_top1", "Top move legal %", ".2%"),
        Column("legal_mass", "Legal mass %", ".2%"),
        Column("whole_games_legal", "Whole games legal %", ".1%"),
        Column("loss", "Loss", ".3f"),
        Column("loss_floor", "Floor", ".3f"),
    )
    yield from _sheets(
        "probes",
        "Linear mine/yours probes",
        groups,
        _probes,
        Column("protocol", "Fitted on"),
        Column("cell_accuracy", "Best layer: squares right %", ".2%"),
        Column("lead", "Lead over the strongest control", "+.2%"),
        Column("transcript", "Transcript alone %", ".2%"),
        Column("untrained", "Untrained %", ".2%"),
        Column("occupied_accuracy", "Occupied squares %", ".1%"),
        Column("board_accuracy", "Whole boards %", ".1%"),
    )
    yield from _sheets(
        "interventions",
        "Interventions",
        groups,
        _interventions,
        Column("edit", "Edit"),
        Column("method", "Method"),
        Column("cases", "Cases"),
        Column("protocol", "Calibrated on"),
        Column("error", "Error", ".2f"),
        Column("null_error", "No edit", ".2f"),
        Column("random_error", "Random direction", ".2f"),
    )


def plot_comparison(ax: Axes, rows: Sequence[Row]) -> Axes:
    """The rows of a comparison's probe table, by layer. A band is one standard deviation."""
    for i, row in enumerate(rows):
        layers = sorted(int(key[6:]) for key in row if key[:6] == "layer_" and key[6:].isdigit())
        mean, sd = (
            np.array([row.get(f"layer_{layer}{part}", 0) for layer in layers])
            for part in ("", "_sd")
        )
        series = {"mean": list(mean), "low": list(mean - sd), "high": list(mean + sd)}
        colour, marker = PALETTE[i % 6], MARKERS[(i + i // 6) % 6]
        line(ax, layers, series, label=row["model"], color=colour, marker=marker)
    if controls := [row["transcript"] for row in rows if "transcript" in row]:
        ax.axhline(100 * max(controls), color=GREY, **CONTROL_STYLES["transcript"])
    return tidy(ax, LAYER_AXIS, AXIS_LABELS["cell_accuracy"], legend=True)


def comparison_pictures(sheets: list[Sheet]) -> Iterator[Picture]:
    for sheet in sheets:
        if sheet.name.startswith("comparison_probes"):
            figure, (ax,) = new_figure(sheet.title)
            plot_comparison(ax, sheet.rows)
            yield Picture(sheet.name, figure, "Bands are one standard deviation over seeds.")


def _seed(run: Analyses) -> int:
    return run.record["settings"]["seed"]


def _recipe(run: Analyses) -> str:
    settings = {
        name: value
        for name, value in run.record["settings"].items()
        if name not in INCIDENTAL | {"seed"}
    }
    # Nothing is known of how an imported model was trained, so it is like no other.
    origin = id(run) if "imported" in run.record else run.training_games["source"]
    return json.dumps([settings, run.step, origin], sort_keys=True)


def _models(groups: list[Group]) -> Sheet:
    settings = [group.members[0].record["settings"] for group in groups]
    varying = [
        name
        for name in dict.fromkeys(name for each in settings for name in each)
        if name not in INCIDENTAL | {"seed", "architecture", "d_model", "n_layers"}
        and len({str(each[name]) for each in settings if name in each}) > 1
    ]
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
            "settings": ", ".join(f"{name} {own[name]}" for name in varying if name in own),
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
    return group.label + (" (legal_moves targets)" if is_told_more else "")


def _sheets(
    name: str,
    title: str,
    groups: list[Group],
    entries: Callable[[Analyses], Iterator[_Entry]],
    *columns: Column,
) -> Iterator[Sheet]:
    """A table for each population of games, since results on different data are never mixed."""
    tables: dict[str, dict[Hashable, list[_Entry]]] = {}
    for group in groups:
        for entry in (entry for run in group.members for entry in entries(run)):
            key = group.label, *entry.text.values()
            named = entry._replace(text={"model": _name(group)} | entry.text)
            tables.setdefault(entry.games[0], {}).setdefault(key, []).append(named)
    note = "Each run is scored on its own sample of these games."
    for number, table in enumerate(tables.values(), start=1):
        games = next(iter(table.values()))[0].games[1]
        shown = (
            Column("model", ""),
            Column("n_runs", "Runs", "d"),
            *columns,
            Column("warning", ""),
        )
        rows = [_averaged(each) for each in table.values()]
        yield Sheet(f"comparison_{name}_{number}", f"{title}, on {games}", rows, shown, note)


def _averaged(entries: list[_Entry]) -> Row:
    row = entries[0].text | {"n_runs": len(entries)}
    if doubts := Counter(entry.doubt for entry in entries if entry.doubt):
        some = (text + f" in {n} of the runs" * (n < len(entries)) for text, n in doubts.items())
        row["warning"] = "; ".join(filter(None, [row["warning"], *some]))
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


def _games(data: dict[str, Any]) -> tuple[str, str]:
    if data["kind"] == "random":
        return population(data), "random games"
    return population(data), f"the {KINDS.get(data['kind'], '')}games {data['fingerprint'][:8]}"


def _warning(data: dict[str, Any]) -> Row:
    overlap, text = data["overlap_with_training"], ""
    if overlap:
        text = f"{overlap:,} of its {data['n_games']:,} games are training games"
    elif overlap is None and data["dir"]:
        text = "the overlap with its training games is unknown"
    return {"warning": text}


def _in_words(row: Row, key: str) -> str:
    spread = f" ± {100 * row[f'{key}_sd']:.2f}" if f"{key}_sd" in row else ""
    warning = f" ({row['warning']})" if row["warning"] else ""
    control = ""
    if key == "cell_accuracy":
        strongest = max(CONTROL_NAMES, key=lambda name: row.get(name, 0))
        control = f" (against {row[strongest]:.2%} for {CONTROL_NAMES[strongest]})"
    return f"{row[key]:.2%}{spread} for {row['model']}{control}{warning}"


def _picked(row: Row, *names: str) -> Row:
    return {name: row[name] for name in names if name in row}


def _prediction(run: Analyses) -> Iterator[_Entry]:
    if row := run.evaluation:
        figures = _picked(
            row, "legal_top1", "legal_mass", "whole_games_legal", "loss", "loss_floor"
        )
        yield _Entry(_games(row["data"]), _warning(row["data"]), figures)


def _probes(run: Analyses) -> Iterator[_Entry]:
    if curve := run.curve():
        best, data = curve.best, run.probes["data"]
        figures = _picked(best, "cell_accuracy", "occupied_accuracy", "board_accuracy")
        figures |= {name: row["cell_accuracy"] for name, row in curve.controls.items()}
        figures |= {f"layer_{i}": row["cell_accuracy"] for i, row in curve.trained.items()}
        protocol = (
            f"{data['n_fitting']:,} games, {best['settings']['probe_steps']} steps of "
            f"{best['settings']['probe_batch_size']}; "
            f"layers {describe_layers(sorted(curve.trained))}"
        )
        verdict = judge(curve)
        figures |= _picked(lead_of(verdict), "lead", "lead_low", "lead_high")
        text = {"protocol": protocol} | _warning(data)
        yield _Entry(_games(data), text, figures, verdict.warning)


def _interventions(run: Analyses) -> Iterator[_Entry]:
    seen = set()
    for row in (row for rows in run.interventions for row in rows):
        games = (
            (row["source"], f"the cases in {row['file']}") if row["file"] else _games(row["data"])
        )
        cases = row["cases"] + describe_play_on(row)
        text = {"edit": row["edit"], "method": describe_method(row), "cases": cases}
        if (key := (games[0], *text.values())) not in seen:  # a run counts once: its latest
            seen.add(key)
            tried = row["settings"]
            text["protocol"] = (
                f"{tried['n_calibration']} games; layers {describe_layers(tried['layers'])}; "
                f"scales {' '.join(f'{scale:g}' for scale in tried['scales'])}"
            )
            yield _Entry(
                games,
                text | _warning(row["data"]),
                _picked(row, "error", "null_error", "random_error"),
            )
