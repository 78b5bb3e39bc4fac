"""The train and test split of a study's games, with the test positions that may be scored."""

from typing import NamedTuple

import numpy as np

from othello.engine.rules import Rules
from probing.config import ProbeConfig
from probing.result_file import Row
from probing.seen import seen_moves, seen_share, unseen_positions


class Split(NamedTuple):
    selected: np.ndarray
    """(N, 59) booleans: all of the train split, and the test split's unseen positions."""
    data: Row
    """The games' description, with the split's sizes and the test split's `seen_share`."""


def split_games(
    games: np.ndarray, data: Row, seen: np.ndarray, config: ProbeConfig, n_positions: int
) -> Split:
    """`seen` (N,) counts the first moves of each game that the model was trained on, and
    `n_positions` how many moves of a game it reads."""
    n_fitting = config.n_fitting(len(games))
    fitting, scored = np.split(games, [n_fitting])
    in_train_split = seen_moves(scored, Rules.of(data), None, fitting, data["kind"])
    seen = np.maximum(seen[n_fitting:], in_train_split)
    selected = np.concatenate(
        [unseen_positions(fitting, np.zeros(n_fitting)), unseen_positions(scored, seen)]
    )
    selected[:, n_positions:] = False
    sizes = {
        "n_fitting": n_fitting,
        "n_scored": len(scored),
        "seen_share": seen_share(scored, seen),
    }
    return Split(selected, data | sizes)
