"""`where=`: probes that are fitted and scored on some positions only."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from othello import Replay, replay
from othello.engine.rules import Rules
from othello.support.errors import require
from othello.support.storage import checksum
from probing.analyses.probes.result import ProbeResult
from probing.result_file import Row
from probing.user_functions import call, name_of

Where = Callable[[Replay], ArrayLike]
"""Takes replayed games, and gives booleans (games, 59): the positions to use."""

_CHECKSUM_DIGITS = 8


def chosen_positions(
    where: Where, games: np.ndarray, allowed: np.ndarray, rules: Rules
) -> np.ndarray:
    """Those of the `allowed` positions (N, 59) that `where` chooses. There must be some."""
    require(callable(where), "where= takes a function of replayed games, such as a lambda")
    role = f"the where function {name_of(where)}"
    states = replay(games, rules=rules)
    selected = call(where, states, role)
    require(
        selected.shape == states.mover.shape and selected.dtype == bool,
        f"{role} must give booleans of shape {states.mover.shape}, not {selected.dtype} "
        f"{selected.shape}",
    )
    selected = selected & allowed
    require(selected.any(), f"{role} selects no position of these {len(games):,} games")
    return selected


def select_positions(
    where: Where, games: np.ndarray, allowed: np.ndarray, n_fitting: int, rules: Rules
) -> np.ndarray:
    """The `chosen_positions` of a study's games. Both splits must have some."""
    selected = chosen_positions(where, games, allowed, rules)
    role = f"the where function {name_of(where)}"
    splits = {"train": selected[:n_fitting], "test": selected[n_fitting:]}
    for name, split in splits.items():
        require(
            split.any(),
            f"{role} selects no position in the {len(split):,} games of the {name} split: "
            "use more games",
        )
    return selected


def describe_selection(where: Where, selected: np.ndarray, n_fitting: int, target: str) -> Row:
    """What a probe's row records under "where"."""
    return {
        "target": target,
        "function": name_of(where),
        "n_fitted": int(selected[:n_fitting].sum()),
        "n_scored": int(selected[n_fitting:].sum()),
        "sha256": checksum(selected),
    }


def under_own_target_name(result: ProbeResult) -> ProbeResult:
    """The result as it is saved. A probe of selected positions gets a target name of its own, so
    that it replaces no probe of all positions, and no edit or viewer takes it for one."""
    selection = result.probes[0].fitting.get("where")
    if selection is None:
        return result
    name = f"{selection['target']}_where_{selection['sha256'][:_CHECKSUM_DIGITS]}"
    return replace(
        result,
        probes=[replace(scored, target=name) for scored in result.probes],
        controls=[row | {"target": name} for row in result.controls],
    )
