"""Scores the board probes: on each rule set's games, and where the two boards differ.

*Readings* are (2, N, 59, 64): the classes that each rule set's probe reads in N games. `by_input`
holds the model's readings and each control's.
"""

import numpy as np

from othello.intervals import estimate, with_intervals
from probing.analyses.mixture.contrast import contrast
from probing.analyses.mixture.other_board import other_boards
from probing.analyses.mixture.saved import MODEL
from probing.analyses.mixture.split import Games
from probing.lead import strongest
from probing.result_file import Row

_ByInput = dict[str, np.ndarray]


def own_accuracy(readings: np.ndarray, games: Games) -> float:
    """The share of squares that each game's own probe reads right."""
    return _right(games.own(readings), games).sum() / _squares(games).sum()


def score_boards(
    by_input: _ByInput, converged: dict[str, list[bool]], games: Games, seed: int
) -> list[Row]:
    """For each rule set's games, a row for their own probe and then one for the other's.

    Each is scored against the games' own boards, beside controls that were fitted on the same games
    as the probe. The second row also has `over_own_controls`, which is its lead over the controls
    of the first: no probe gets that by doing merely as well in the wrong games as a control does.
    """
    names = [rules.name for rules in games.rules.components]
    right = {name: _right(each, games).sum(axis=-1) for name, each in by_input.items()}
    rows = []
    for own, other in ((0, 1), (1, 0)):
        chosen = games.rule_indices == own
        squares = _squares(games)[chosen].sum(axis=1)
        own_hits = {name: hits[own, chosen] for name, hits in right.items()}
        other_hits = {name: hits[other, chosen] for name, hits in right.items()}
        unconverged = [name for name, each in converged.items() if not each[own]]
        over_own = contrast(own_hits | {MODEL: other_hits[MODEL]}, squares, seed)
        own_row = contrast(own_hits, squares, seed) | {"unconverged": unconverged}
        other_row = contrast(other_hits, squares, seed) | {"over_own_controls": over_own}
        rows.append({"games": names[own], "probe": names[own], **own_row})
        rows.append({"games": names[own], "probe": names[other], **other_row})
    return rows


def score_layers(by_layer: dict[int, np.ndarray], games: Games, seed: int) -> list[Row]:
    """A row for each layer: the accuracy of each game's `own` probe, and of the `other`."""
    squares = _squares(games).sum(axis=1)
    rows = []
    for layer, readings in by_layer.items():
        estimates = {
            name: estimate(_right(boards, games).sum(axis=1), squares, seed)
            for name, boards in _own_and_other(readings, games).items()
        }
        rows.append({"layer": layer, **with_intervals(estimates)})
    return rows


def score_by_move(by_input: _ByInput, games: Games, seed: int) -> Row:
    """Accuracy by move: of the model's two probes, and of the strongest control's own probe."""
    controls = [name for name in by_input if name != MODEL]
    control = strongest({name: own_accuracy(by_input[name], games) for name in controls})
    curves = _own_and_other(by_input[MODEL], games)
    curves["control"] = games.own(by_input[control])
    series = {
        name: estimate(_right(boards, games), _squares(games), seed).series()
        for name, boards in curves.items()
    }
    return series | {"strongest_control": control}


def score_differing(by_input: _ByInput, games: Games, seed: int) -> list[Row]:
    """A row for each stage of the game and each group of games, on the squares that differ.

    On all other squares, a model with one board and a model with two give the same readings.
    """
    other_board = other_boards(games)
    differs = (other_board >= 0) & (other_board != games.boards)
    hits: dict[str, _ByInput] = {}
    for name, readings in by_input.items():
        for score, is_hit in _differing_scores(readings, games, other_board).items():
            hits.setdefault(score, {})[name] = (is_hit & differs).sum(axis=-1)

    n_differing = differs.sum(axis=-1)
    rows = []
    for stage, in_stage in games.stages.items():
        for group, in_group in games.groups.items():
            chosen = in_stage & in_group
            counts = (n_differing * chosen).sum(axis=1)
            if not counts.any():
                continue
            row = {
                "stage": stage,
                "games": group,
                "n_squares": int(counts.sum()),
                "n_games": int(np.count_nonzero(counts)),
                "share_of_squares": counts.sum() / (_squares(games) * in_group).sum(),
            }
            for score, by_name in hits.items():
                by_game = {name: (each * chosen).sum(axis=1) for name, each in by_name.items()}
                row[score] = contrast(by_game, counts, seed)
            rows.append(row)
    return rows


def _differing_scores(
    readings: np.ndarray, games: Games, other_board: np.ndarray
) -> dict[str, np.ndarray]:
    """Masks (N, 59, 64) of the squares at which:

    - `own`: the game's own probe reads the game's board;
    - `crossed`: the other rule set's probe reads the game's board;
    - `other`: the other rule set's probe reads the other board;
    - `two_boards`: `own` and `other` hold at once, which no single board allows.
    """
    other_reading = games.other(readings)
    own = games.own(readings) == games.boards
    other = other_reading == other_board
    crossed = other_reading == games.boards
    return {"own": own, "crossed": crossed, "other": other, "two_boards": own & other}


def _own_and_other(readings: np.ndarray, games: Games) -> dict[str, np.ndarray]:
    return {"own": games.own(readings), "other": games.other(readings)}


def _right(boards: np.ndarray, games: Games) -> np.ndarray:
    """(..., N, 59): how many squares are read right. Padding's labels match no class."""
    return ((boards == games.boards) & games.rules.on_board).sum(axis=-1)


def _squares(games: Games) -> np.ndarray:
    """(N, 59): how many squares are scored."""
    return len(games.rules.squares) * games.is_real
