"""Which runs of a comparison are one model, and what to call each."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from models.recipe import INCIDENTAL, was_replanned
from probing.display.captions import KINDS
from probing.report.run_report import RunReport

_LEADING = (
    "architecture",
    "rules",
    "board_size",
    "d_model",
    "n_layers",
    "targets",
    "max_steps",
    "epochs",
)
_NAMED_IN_FULL = 3


class Group(NamedTuple):
    label: str
    """What sets it apart from the others, such as "d_model 64"."""
    members: list[RunReport]


def group_by_seed(runs: Sequence[RunReport]) -> list[Group]:
    groups: list[list[RunReport]] = []
    for run in runs:
        for members in groups:
            is_new_seed = all(_seed(run) != _seed(each) for each in members)
            if is_new_seed and _recipe(run) == _recipe(members[0]):
                members.append(run)
                break
        else:
            groups.append([run])
    return list(map(Group, _labels([members[0] for members in groups]), groups))


def differences(runs: Sequence[RunReport]) -> list[dict[str, Any]]:
    """For each run, its settings of those that are not the same in all that have them."""
    settings = list(map(_settings, runs))
    names = dict.fromkeys([*_LEADING, *(name for each in settings for name in each)])
    varying = [x for x in names if len({str(each[x]) for each in settings if x in each}) > 1]
    return [{name: each[name] for name in varying if name in each} for each in settings]


def _labels(runs: list[RunReport]) -> list[str]:
    """With many differences, as between architectures, only those that tell runs apart."""
    facts = differences(runs)
    for fact in (_games, _step):
        if len(set(map(fact, runs))) > 1 and (fact is _games or not _differ(facts)):
            facts = [own | dict([fact(run)]) for own, run in zip(facts, runs, strict=True)]
    names: list[str] = []

    def label(own: dict[str, Any], shown: list[str]) -> str:
        return ", ".join(
            own[name] if name == "architecture" else f"{name} {own[name]}"
            for name in shown
            if name in own
        )

    for name in (every := dict.fromkeys(name for own in facts for name in own)):
        before, after = (len({label(own, x) for own in facts}) for x in (names, [*names, name]))
        names += [name] * (after > before or len(every) <= _NAMED_IN_FULL)
    labels = [
        label(own, names) or run.model["architecture"] for own, run in zip(facts, runs, strict=True)
    ]
    for mark in (lambda run: run.name, lambda run: run.run.path.resolve().as_posix()):
        if repeated := {text for text, count in Counter(labels).items() if count > 1}:
            labels = [
                f"{text.partition(' in ')[0]} in {mark(run)}" if text in repeated else text
                for text, run in zip(labels, runs, strict=True)
            ]
    return labels


def _differ(facts: list[dict[str, Any]]) -> bool:
    return len(set(map(str, facts))) == len(facts)


def _games(run: RunReport) -> tuple[str, str]:
    return "on", f"{KINDS.get(run.training_games['kind'], 'unknown ')}games"


def _step(run: RunReport) -> tuple[str, int]:
    return "step", run.step


def _seed(run: RunReport) -> int:
    return run.record["settings"]["seed"]


def _settings(run: RunReport) -> dict[str, Any]:
    own = {k: x for k, x in run.record["settings"].items() if k not in INCIDENTAL | {"seed"}}
    return own | {"rules": run.run.rules.name, "board_size": run.run.rules.board_size}


def _recipe(run: RunReport) -> str:
    # No settings say how an imported model was trained, nor an extended one: it is like no other.
    is_alone = "imported" in run.record or was_replanned(run.run)
    origin = id(run) if is_alone else run.training_games["source"]
    return json.dumps([_settings(run), run.step, origin], sort_keys=True)
