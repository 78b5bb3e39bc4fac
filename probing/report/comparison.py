"""The findings, tables and pictures that compare several runs.

Runs that differ only in seed share one table row, which gives their mean and standard deviation.
"""

import statistics
from collections import Counter
from collections.abc import Hashable, Iterator

from models.recipe import was_replanned
from probing.display.captions import describe_training_games
from probing.display.parts import Comparison, Entry, Picture
from probing.display.sheets import Column, Sheet
from probing.report.findings import model_in_words
from probing.report.groups import Group, differences
from probing.report.run_report import RunReport
from probing.report.settings import own_settings, settings_in_use
from probing.result_file import Row

_MODEL_COLUMNS = (
    Column("model", "Model"),
    Column("runs", "Run folders"),
    Column("form", "Architecture and size"),
    Column("step", "Step", ",.0f"),
    Column("games_seen", "Games seen", ",.0f"),
    Column("training_flops", "Training FLOPs", ".2e"),
    Column("training_seconds", "Seconds", ",.1f"),
    Column("training_games", "From a set of"),
    Column("settings", "Other settings that differ"),
)
_SETTINGS_ALREADY_SHOWN = ("architecture", "d_model", "n_layers")
"""The settings that the "Architecture and size" column gives."""

_PUBLISHED_GAMES = "random games"
"""The population that published values are of, as `games_of` names it."""

_EntriesByPopulation = dict[str, list[Entry]]


def comparison_findings(groups: list[Group]) -> list[str]:
    """The sentences at the top of a comparison: what is compared, and each table's finding."""
    n_runs = sum(len(group.members) for group in groups)
    models = "models" if len(groups) > 1 else "model"
    what_is_compared = f"These {n_runs} runs are of {len(groups)} {models}."
    if n_runs > len(groups):
        what_is_compared += (
            " Runs that differ only in seed are shown as their mean ± their standard deviation."
        )
    sentences = [what_is_compared]
    for comparison, sheet in filled_comparisons(groups):
        if comparison.finding:
            sentences.append(f"{sheet.title}: {comparison.finding(sheet)}.")
    return sentences


def comparison_sheets(groups: list[Group]) -> list[Sheet]:
    """A table of the models, followed by the tables of the analyses' comparisons."""
    sheets = [_models_sheet(groups)]
    for comparison, sheet in filled_comparisons(groups):
        sheet = _with_protocols_below(sheet)
        if sheet.title.endswith(f", on {_PUBLISHED_GAMES}"):
            sheet = sheet._replace(rows=sheet.rows + comparison.published())
        sheets.append(sheet)
    return sheets


def _with_protocols_below(sheet: Sheet) -> Sheet:
    """Say each protocol once, in the note. If there are several, the rows get their numbers."""
    column = next((each for each in sheet.columns if each.key == "protocol"), None)
    if column is None:
        return sheet
    protocols = list(dict.fromkeys(row["protocol"] for row in sheet.rows))
    columns = tuple(each for each in sheet.columns if each != column)
    if len(protocols) == 1:
        return sheet._replace(columns=columns, note=f"{column.title}: {protocols[0]}. {sheet.note}")
    listed = " ".join(f"({number}) {text}." for number, text in enumerate(protocols, start=1))
    return sheet._replace(
        rows=[
            row | {"protocol_number": 1 + protocols.index(row["protocol"])} for row in sheet.rows
        ],
        columns=(*columns, Column("protocol_number", "See note", "d")),
        note=f"{column.title}: {listed} {sheet.note}",
    )


def comparison_pictures(groups: list[Group]) -> Iterator[Picture]:
    """The pictures of the comparisons that have one. Each is drawn only when it is asked for."""
    for comparison, sheet in filled_comparisons(groups):
        if comparison.picture:
            picture = comparison.picture(sheet)
            yield picture._replace(title=picture.title or sheet.title)


def _models_sheet(groups: list[Group]) -> Sheet:
    runs = [group.members[0] for group in groups]
    shared_names = set.intersection(*(own_settings(run) for run in runs))
    rows = []
    for group, run, differing in zip(groups, runs, differences(runs), strict=True):
        # A setting that another architecture lacks is a difference too.
        unshared_names = own_settings(run) - shared_names
        settings = settings_in_use(run)
        unshared = {name: value for name, value in settings.items() if name in unshared_names}
        rows.append(_model_row(group, unshared | differing))
    return Sheet("comparison_models", "The models", rows, _MODEL_COLUMNS)


def _model_row(group: Group, differing_settings: Row) -> Row:
    first_run = group.members[0]
    training_games = ""
    if first_run.games_seen:
        training_games = describe_training_games(first_run.training_games)
    other_settings = [
        f"{name} {value}"
        for name, value in differing_settings.items()
        if name not in _SETTINGS_ALREADY_SHOWN and value is not None
    ]
    return {
        "model": model_name(group),
        "runs": ", ".join(run.name for run in group.members),
        "form": model_in_words(first_run),
        **length_of(group),
        "training_games": training_games,
        "settings": ", ".join(other_settings),
    }


def length_of(group: Group) -> Row:
    """The step and the costs of training. One that varies has its mean and its deviation."""
    by_run = [{"step": run.step} | run.cost(run.step) for run in group.members]
    row: Row = {}
    for name in by_run[0]:
        values = [each[name] for each in by_run]
        if None in values:
            row[name] = None
        elif len(set(values)) == 1:
            row[name] = values[0]
        else:
            row |= {name: statistics.fmean(values), f"{name}_sd": statistics.stdev(values)}
    return row


def model_name(group: Group) -> str:
    """The group's label, with a note of any training that makes the comparison unequal."""
    first_run = group.members[0]
    name = group.label
    if first_run.model["trained_on"] == "legal_moves" and "legal_moves" not in group.label:
        name += " (legal_moves targets)"
    if was_replanned(first_run.run):
        name += " (extended)"
    return name


def filled_comparisons(groups: list[Group]) -> Iterator[tuple[Comparison, Sheet]]:
    """Each comparison with its table, once for each population of games.

    Results on different populations are never mixed in one table.
    """
    for comparison, by_population in _collect_entries(groups).items():
        for number, entries in enumerate(by_population.values(), start=1):
            yield comparison, _comparison_sheet(comparison, number, entries)


def _collect_entries(groups: list[Group]) -> dict[Comparison, _EntriesByPopulation]:
    """Every run's entries, by comparison and population, with their model added to their text."""
    collected: dict[Comparison, _EntriesByPopulation] = {}
    for number, group in enumerate(groups):
        model = {"model": model_name(group), "number": number, "n_models": len(groups)}
        for run in group.members:
            for entry in _distinct_entries(run):
                population, _ = entry.games
                by_population = collected.setdefault(entry.table, {})
                entries = by_population.setdefault(population, [])
                entries.append(entry._replace(text=model | entry.text))
    return collected


def _distinct_entries(run: RunReport) -> list[Entry]:
    """All a run's entries. Those with equal text are numbered, or they would be averaged as if
    they were runs of different seeds."""
    entries = []
    counts: Counter[Hashable] = Counter()
    for part in run.parts:
        for entry in part.compared:
            population, _ = entry.games
            identity = (entry.table, population, *entry.text.values())
            counts[identity] += 1
            text = dict(entry.text)
            if counts[identity] > 1:
                repeat = f"measurement {counts[identity]} of the same run"
                text["warning"] = "; ".join(filter(None, [text["warning"], repeat]))
            entries.append(entry._replace(text=text))
    return entries


def _comparison_sheet(comparison: Comparison, number: int, entries: list[Entry]) -> Sheet:
    """The table of one population's entries. Entries with equal text are averaged into one row."""
    entries_by_text: dict[Hashable, list[Entry]] = {}
    for entry in entries:
        entries_by_text.setdefault(tuple(entry.text.values()), []).append(entry)
    _, games_name = entries[0].games
    return Sheet(
        name=f"comparison_{comparison.name}_{number}",
        title=f"{comparison.title}, on {games_name}",
        rows=[_averaged(alike) for alike in entries_by_text.values()],
        columns=(
            Column("model", "Model"),
            Column("n_runs", "Runs", "d"),
            *comparison.columns,
            Column("warning", ""),
        ),
        note=f"Each run is scored on its own sample of these games. {comparison.note}".strip(),
    )


def _averaged(entries: list[Entry]) -> Row:
    """One table row from entries with equal text: each number's mean and standard deviation."""
    n_runs = len(entries)
    row = entries[0].text | {"n_runs": n_runs}
    if any(entry.doubt for entry in entries):
        row["warning"] = _warning_with_doubts(entries)
    for name in entries[0].figures:
        if any(entry.figures.get(name) is None for entry in entries):
            continue  # a mean must cover all the runs
        if n_runs > 1 and name.endswith(("_low", "_high")):
            continue  # a bootstrap interval describes a single run
        values = [entry.figures[name] for entry in entries]
        row[name] = statistics.fmean(values)
        if n_runs > 1:
            row[f"{name}_sd"] = statistics.stdev(values)
    return row


def _warning_with_doubts(entries: list[Entry]) -> str:
    """The entries' shared warning, then each doubt, with its count if not every run has it."""
    warnings = []
    if entries[0].text["warning"]:
        warnings.append(entries[0].text["warning"])
    doubts = Counter(doubt for entry in entries for doubt in entry.doubt.split("; ") if doubt)
    for doubt, count in doubts.items():
        if count < len(entries):
            warnings.append(f"{doubt} in {count} of the {len(entries)} runs")
        else:
            warnings.append(doubt)
    return "; ".join(warnings)
