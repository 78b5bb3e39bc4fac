"""Several runs side by side. Runs that differ only in seed are one row, with mean and spread."""

import statistics
from collections import Counter
from collections.abc import Hashable, Iterator

from models.recipe import was_replanned
from probing.display.captions import describe_training_games
from probing.display.parts import Comparison, Entry, Picture
from probing.display.sheets import Column, Sheet
from probing.report.findings import model_in_words
from probing.report.groups import Group, differences
from probing.store import Row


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


def _tables(groups: list[Group]) -> Iterator[tuple[Comparison, Sheet]]:
    """One for each population of games, since results on different data are never mixed."""
    tables: dict[Comparison, dict[str, dict[Hashable, list[Entry]]]] = {}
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
