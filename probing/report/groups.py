"""Groups the runs of a comparison that differ only in seed, and gives each group a label."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from models.recipe import was_replanned
from probing.display.captions import KINDS, architecture_in_words
from probing.report.run_report import RunReport
from probing.report.settings import settings_in_use

_LEADING_SETTINGS = (
    "architecture",
    "rules",
    "board_size",
    "d_model",
    "n_layers",
    "targets",
    "max_steps",
    "epochs",
    "max_minutes",
)
"""These settings come first in a label, in this order."""
_MAX_FACTS_NAMED_IN_FULL = 3

_Facts = dict[str, Any]
"""What could go into one run's label, by name: settings, its training games and its step."""


class Group(NamedTuple):
    """Runs of one model, which differ only in seed."""

    label: str
    """What sets the group apart from the others, such as "d_model 64"."""
    members: list[RunReport]


def group_by_seed(runs: Sequence[RunReport]) -> list[Group]:
    """Put runs that differ only in seed into one group. Groups keep the order of the runs."""
    groups: list[list[RunReport]] = []
    for run in runs:
        members = _find_group(run, groups)
        if members is None:
            groups.append([run])
        else:
            members.append(run)
    labels = _labels([members[0] for members in groups])
    return [Group(label, members) for label, members in zip(labels, groups, strict=True)]


def differences(runs: Sequence[RunReport]) -> list[dict[str, Any]]:
    """For each run, its values of the settings that vary between the runs.

    A setting that only some of the runs have is compared among those runs.
    """
    settings_by_run = [_settings(run) for run in runs]
    names = list(_LEADING_SETTINGS)
    for settings in settings_by_run:
        names.extend(settings)

    varying = []
    for name in dict.fromkeys(names):
        values = {str(settings[name]) for settings in settings_by_run if name in settings}
        if len(values) > 1:
            varying.append(name)

    differing = []
    for settings in settings_by_run:
        differing.append({name: settings[name] for name in varying if name in settings})
    return differing


def _find_group(run: RunReport, groups: list[list[RunReport]]) -> list[RunReport] | None:
    """The first group that was trained like this run, and has no run with its seed yet."""
    for members in groups:
        is_new_seed = all(_seed(run) != _seed(member) for member in members)
        if is_new_seed and _recipe(run) == _recipe(members[0]):
            return members
    return None


def _labels(runs: list[RunReport]) -> list[str]:
    """A label for each run that tells it apart from the others."""
    facts_by_run = distinguishing_facts(runs)
    shown = _facts_to_show(facts_by_run)
    labels = []
    for facts, run in zip(facts_by_run, runs, strict=True):
        labels.append(_label(facts, shown) or architecture_in_words(run.model["architecture"]))
    labels = _add_place_to_repeats(labels, [run.name for run in runs])
    return _add_place_to_repeats(labels, [run.run.path.resolve().as_posix() for run in runs])


def distinguishing_facts(runs: list[RunReport]) -> list[_Facts]:
    """For each run, the settings that vary, and whatever varies of its training games' kind.

    The size of its training set, and then its step, is added only if two runs are still alike.
    """
    facts_by_run = differences(runs)

    def add(name: str, values: list[Any]) -> None:
        if len(set(values)) > 1:
            for facts, value in zip(facts_by_run, values, strict=True):
                facts[name] = value

    add("on", [_kind_of_games(run) for run in runs])  # the label reads "on random games"
    add("exclude_opening", [run.training_games.get("exclude_opening") for run in runs])

    # One source's train split differs a little from seed to seed.
    sizes = {run.training_games["source"]: run.training_games["n_games"] for run in runs[::-1]}
    last_resorts = {
        "training games": [sizes[run.training_games["source"]] for run in runs],
        "step": [run.step for run in runs],
    }
    for name, values in last_resorts.items():
        labels = [str(facts) for facts in facts_by_run]
        if len(set(zip(labels, values, strict=True))) > len(set(labels)):
            add(name, values)
    return facts_by_run


def _facts_to_show(facts_by_run: list[_Facts]) -> list[str]:
    """The names of the facts that go into the labels.

    A few facts are all shown. Of many, as between architectures, a fact is shown only if it tells
    more runs apart than the facts before it do.
    """
    names = list(dict.fromkeys(name for facts in facts_by_run for name in facts))
    if len(names) <= _MAX_FACTS_NAMED_IN_FULL:
        return names
    shown: list[str] = []
    for name in names:
        labels_without = {_label(facts, shown) for facts in facts_by_run}
        labels_with = {_label(facts, [*shown, name]) for facts in facts_by_run}
        if len(labels_with) > len(labels_without):
            shown.append(name)
    return shown


def _label(facts: _Facts, shown: list[str]) -> str:
    """One run's label, such as "mamba, d_model 64"."""
    phrases = []
    for name in shown:
        if name not in facts:
            continue
        if name == "architecture":
            phrases.append(architecture_in_words(facts[name]))
        else:
            phrases.append(f"{name} {facts[name]}")
    return ", ".join(phrases)


def _add_place_to_repeats(labels: list[str], places: list[str]) -> list[str]:
    """End each label that is repeated with " in <its run's place>", replacing any earlier place."""
    counts = Counter(labels)
    new_labels = []
    for label, place in zip(labels, places, strict=True):
        if counts[label] > 1:
            without_place, _, _ = label.partition(" in ")
            new_labels.append(f"{without_place} in {place}")
        else:
            new_labels.append(label)
    return new_labels


def _kind_of_games(run: RunReport) -> str:
    kind = KINDS.get(run.training_games["kind"], "unknown ")
    return f"{kind}games"


def _seed(run: RunReport) -> int:
    return run.record["settings"]["seed"]


def _settings(run: RunReport) -> dict[str, Any]:
    """The run's rules and the settings that affect its training, without the seed."""
    settings = settings_in_use(run)
    settings.pop("seed", None)
    return settings


def _recipe(run: RunReport) -> str:
    """A key that is equal for two runs if they were trained alike, apart from the seed."""
    # The settings do not say how an imported or an extended model was trained, so it matches none.
    is_unique = "imported" in run.record or was_replanned(run.run)
    origin = id(run) if is_unique else run.training_games["source"]
    return json.dumps([_settings(run), _length(run), origin], sort_keys=True)


def _length(run: RunReport) -> int | str:
    """The step. Where the clock or early stopping chose it, each seed has another."""
    if (run.record.get("clock") or {}).get("steps") == run.step:
        return "until the time was up"
    if run.record["settings"].get("patience") and run.step == run.run.resolve_step("best"):
        return "until the best step"
    return run.step
