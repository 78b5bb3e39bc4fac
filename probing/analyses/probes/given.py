"""`probe_activations`: the probe study, for activations that were computed anywhere."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from models.device import choose_device
from othello import to_array
from othello.engine.notation import CONTEXT, Moves
from othello.engine.rules import STANDARD, Rules
from othello.support.errors import notice, require
from probing.analyses.probes.in_memory import (
    describe_given_games,
    describe_in_memory,
    fit_in_memory,
    study_config,
)
from probing.analyses.probes.scoring import Activations
from probing.analyses.probes.selection import Where
from probing.analyses.probes.study import ProbeStudy
from probing.config import ProbeKind
from probing.dump import Weights
from probing.games import HeldOut, distinct_games
from probing.given_activations import GivenPositions, checked_layers
from probing.seen import seen_moves
from probing.targets import Target


def probe_activations(
    activations: Any,
    games: Iterable[Moves] | np.ndarray,
    target: Target | str = "mine_yours",
    layer: int | Sequence[int] | None = None,
    *,
    untrained: Any = None,
    name: str = "given activations",
    rules: Rules = STANDARD,
    probe: ProbeKind = "linear",
    seed: int = 0,
    where: Where | None = None,
    device: str = "cpu",
    **settings: Any,
) -> ProbeStudy:
    """What `probe_model` gives, from `activations` (games, 59, D), or a dict of those by layer.

    Row `[g, t]` is the model's state after move t of game g. Each may be any array, or the path of
    a .npy file, which is mapped and read in parts. `untrained` is the same for the untrained model,
    as a control. One array is called `layer`, by default 1. `name` is the model's, for captions.
    """
    config = study_config(target, probe, layer, settings)
    all_games = to_array(games)
    games = distinct_games(all_games, rules)
    config.n_fitting(len(games))  # refuses too few games

    checked = partial(checked_layers, games=all_games, lone_layer=min(config.layer, default=1))
    by_weights = {"trained": checked(activations, role="activations")}
    layers = sorted(set(config.layer or by_weights["trained"]))
    if untrained is None:
        notice("No activations of an untrained model were given, so that control is absent")
    else:
        by_weights["untrained"] = checked(untrained, role="untrained")
    for weights, arrays in by_weights.items():
        require(
            set(layers) <= set(arrays),
            f"layers {layers} are probed, and the {weights} activations have {list(arrays)}",
        )

    rows = _rows_of(games, all_games)

    def source(weights: Weights, n_fitting: int, selected: np.ndarray) -> Activations | None:
        if weights not in by_weights:
            return None
        arrays = {layer: by_weights[weights][layer] for layer in layers}
        positions = GivenPositions(
            arrays, rows, games, config.target, n_fitting, seed, rules, selected
        )
        return Activations(positions, describe_in_memory(name, weights, None))

    described = describe_given_games(games, rules.to_json(), seed, is_checked=False)
    given = HeldOut(games, described, seen_moves(games, rules, None))
    return ProbeStudy(
        fit_in_memory(source, given, config, where, CONTEXT, choose_device(device)), games
    )


def _rows_of(kept: np.ndarray, games: np.ndarray) -> np.ndarray:
    """The place among `games` of each game that was kept."""
    places = {game.tobytes(): place for place, game in reversed(list(enumerate(games)))}
    return np.array([places[game.tobytes()] for game in kept])
