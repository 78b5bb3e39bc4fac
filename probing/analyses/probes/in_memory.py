"""What the studies that need no run folder share: their settings, their games and their fit."""

from collections import deque
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from models.base import SequenceModel
from othello.support.errors import require
from othello.support.storage import checksum
from probing.analyses.probes.method import StudyInputs, fit_study
from probing.analyses.probes.result import ProbeResult
from probing.analyses.probes.scoring import Activations
from probing.analyses.probes.selection import Where, describe_selection, select_positions
from probing.analyses.probes.split import split_games
from probing.config import ProbeConfig, ProbeKind
from probing.dump import Weights
from probing.games import HeldOut, describe_rules
from probing.probe_files import Described, Origin
from probing.result_file import Row
from probing.seen import seen_moves, training_games_of
from probing.targets import TARGETS, Target

Source = Callable[[Weights, int, np.ndarray], Activations | None]
"""The trained or untrained model's activations, given the size of the train split and the selected
positions. It gives None if there is no untrained model."""

_STEPS = {"untrained": 0, "trained": 1}
"""The steps that a model in memory is given, as an imported one is."""
RECENT_CONTROLS: deque[Row] = deque(maxlen=16)
"""So that a loop over hooks or models, on the same games, fits each control once."""


def study_config(
    target: Target | str, probe: ProbeKind, layer: int | Sequence[int] | None, settings: Row
) -> ProbeConfig:
    require(not callable(target), "a function is not a target: make one with define_target")
    if isinstance(target, Target):
        TARGETS[target.name] = target  # another target may have taken its name since
        target = target.name
    config = ProbeConfig.load(
        target=target, probe=probe, layer=() if layer is None else layer, **settings
    )
    require(len(config.target) == len(config.probe) == 1, "give one target and one kind of probe")
    return config


def fit_in_memory(
    source: Source,
    given: HeldOut,
    config: ProbeConfig,
    where: Where | None,
    n_positions: int,
    device: torch.device,
) -> ProbeResult:
    """Split the games, and run the study. Each probe of the trained model gets its `origin`."""
    selected, data = split_games(*given, config, n_positions)
    n_fitting = data["n_fitting"]
    if where is not None:
        selected = select_positions(where, given.games, selected, n_fitting, given.rules)
    trained = source("trained", n_fitting, selected)
    assert trained is not None
    untrained = source("untrained", n_fitting, selected)

    result = fit_study(
        StudyInputs(trained, untrained, data, deepcopy(RECENT_CONTROLS)), config, device
    )
    RECENT_CONTROLS.extend(deepcopy(result.controls))
    if where is not None:
        selection = {"where": describe_selection(where, selected, n_fitting, config.target[0])}
        probes = [replace(scored, fitting=scored.fitting | selection) for scored in result.probes]
        result = replace(result, probes=probes)

    described = [Described(each.probe, each.to_row() | {"data": data}) for each in result.probes]
    controls = [each for each in described if each.row["weights"] == "untrained"]
    for probe, row in described:
        if row["weights"] == "trained":
            probe.origin = Origin(row, given.games[:n_fitting], controls, where)
    return result


def describe_in_memory(architecture: str, weights: Weights, hook: str | None) -> dict[str, Any]:
    """What a row records of a model that is no run's checkpoint."""
    facts = {
        "step": _STEPS[weights],
        "weights": weights,
        "architecture": architecture,
        "trained_on": None,
        "in_memory": True,
    }
    if hook:
        facts["hook"] = hook
    return facts


def describe_given_games(games: np.ndarray, rules: Row, seed: int, is_checked: bool) -> Row:
    """`is_checked` says whether they are known not to be training games."""
    return {
        "dir": None,
        "fingerprint": None,
        "kind": "given",
        "overlap_with_training": 0 if is_checked else None,
        **rules,
        "n_games": len(games),
        "sha256": checksum(games),
        "seed": seed,
    }


def given_to(
    model: SequenceModel, games: np.ndarray, seed: int, fitted: np.ndarray | None = None
) -> HeldOut:
    """A user's checked games. Positions that were trained on, or are in `fitted`, are seen."""
    training = training_games_of(model.run)
    rules = describe_rules(model.rules, model.trained_under)
    described = describe_given_games(games, rules, seed, is_checked=training is not None)
    return HeldOut(games, described, seen_moves(games, model.rules, training, fitted))
