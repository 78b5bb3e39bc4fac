"""Activations that a user brings from anywhere: their checks, and their batches."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from othello.engine.notation import CONTEXT, MAX_MOVES, PAD
from othello.engine.rules import Rules
from othello.support.errors import OthelloError, notice, require
from probing.dump import map_array
from probing.positions import PositionSource, Reader

Array = np.ndarray | Tensor
"""(games, moves, D). It may be a memory map, so it is only ever read in parts."""

_NUMBERS_CHECKED_AT_ONCE = 2**22
_GAMES_COMPARED = 200
_FEWEST_GAMES_COMPARED = 20
_ROUNDING = 1e-2
"""Activations count as equal if their variance is below this share of that over all games."""


def checked_layers(
    given: Any, games: np.ndarray, role: str, lone_layer: int = 1
) -> dict[int, Array]:
    """One array or a dict of them by layer, checked against the games (N, 60)."""
    by_layer = given if isinstance(given, Mapping) else {lone_layer: given}
    require(by_layer, f"{role} has no layers")
    arrays = {}
    for layer, values in by_layer.items():
        require(
            isinstance(layer, int | np.integer) and layer >= 0,
            f"{role} must be keyed by layer numbers, not {layer!r}",
        )
        name = f"{role}[{layer}]" if isinstance(given, Mapping) else role
        array = _as_array(values, name)
        _require_shape(array, games, name)
        _require_right_padding(array, games, name)
        _require_finite(array, games, name)
        _check_first_moves(array, games, name)
        arrays[int(layer)] = array
    return dict(sorted(arrays.items()))


class GivenPositions(PositionSource):
    """Positions whose activations are read from arrays. Game i is row `rows[i]` of each."""

    def __init__(
        self,
        arrays: dict[int, Array],
        rows: np.ndarray,
        games: np.ndarray,
        targets: Sequence[str],
        n_fitting: int,
        seed: int,
        rules: Rules,
        selected: np.ndarray,
    ) -> None:
        super().__init__(games, targets, n_fitting, seed, rules, selected)
        self._arrays = arrays
        self._rows = rows

    def _reader(self, indices: np.ndarray) -> Reader:
        game_numbers, moves = np.divmod(indices, CONTEXT)

        def read(part: slice) -> dict[int, Tensor]:
            index = self._rows[game_numbers[part]], moves[part]
            return {layer: _as_floats(array[index]) for layer, array in self._arrays.items()}

        return read


def _as_array(values: Any, name: str) -> Array:
    if isinstance(values, str | os.PathLike):
        require(Path(values).is_file(), f"{values}: no such file")
        return map_array(Path(values))
    if torch.is_tensor(values):
        return values.detach()
    require(
        hasattr(values, "shape"),
        f"{name} must be an array (games, 59, D), not a {type(values).__name__}. For a list of "
        "layers, give dict(enumerate(layers)).",
    )
    return np.asanyarray(values)


def _as_floats(part: Array) -> Tensor:
    if isinstance(part, Tensor):
        return part.cpu().float()
    return torch.from_numpy(np.array(part, np.float32))


def _require_shape(array: Array, games: np.ndarray, name: str) -> None:
    shape = tuple(array.shape)
    longest = min(int(_lengths(games).max()), CONTEXT)
    wrong = f"{name} must be (games, moves, D), which is ({len(games)}, {longest}, D), not {shape}"
    require(len(shape) == 3 and shape[0] == len(games) and shape[2], wrong)
    if shape[1] in (longest, CONTEXT):
        return
    advice = "Cut the games to the moves that the model read."
    if shape[1] > longest:
        advice = "Keep one for each move, at that move's last token."
    if shape[1] in (longest + 1, MAX_MOVES):
        advice = f"Give [:, 1:] if the first is a start token's, and otherwise [:, :{longest}]."
    raise OthelloError(f"{wrong}. {advice}")


def _require_right_padding(array: Array, games: np.ndarray, name: str) -> None:
    """Refuse short games that all begin in one state, which cannot be that of their first moves."""
    is_short = _lengths(games) < array.shape[1]
    short, whole = (np.flatnonzero(each)[:_GAMES_COMPARED] for each in (is_short, ~is_short))
    if not len(short):
        return
    starts, whole_starts = (
        _as_floats(array[rows, 0]).nan_to_num().double() for rows in (short, whole)
    )
    padding = starts[0]

    def is_padding(states: Tensor) -> Tensor:
        return (states - padding).norm(dim=1) <= _ROUNDING * padding.norm()

    if not is_padding(starts).all() or is_padding(whole_starts).any():
        return
    # All the short games begin in one state, which no whole game begins in.
    first_moves = set(games[short, 0])
    whole_first_moves = games[whole, 0]
    is_blank = not padding.any()
    ignores_the_move = len(first_moves) > 1
    is_unlike_whole_games = first_moves <= set(whole_first_moves) and _is_function_of(
        whole_starts, whole_first_moves
    )
    require(
        not (is_blank or ignores_the_move or is_unlike_whole_games),
        f"{name} is padded before a short game's first move: put the padding after its last",
    )


def _require_finite(array: Array, games: np.ndarray, name: str) -> None:
    """Whatever follows a game's end is ignored."""
    _, n_moves, width = array.shape
    at_once = max(1, _NUMBERS_CHECKED_AT_ONCE // (n_moves * width))
    for start in range(0, len(games), at_once):
        part = slice(start, start + at_once)
        is_finite = _as_floats(array[part]).isfinite().all(dim=-1).numpy()
        bad = np.argwhere(~is_finite & (games[part, :n_moves] != PAD))
        if len(bad):
            game, move = bad[0]
            raise OthelloError(f"{name} has NaN or infinity, first at [{start + game}, {move}]")


def _check_first_moves(array: Array, games: np.ndarray, name: str) -> None:
    """What a causal model holds after one move depends on that move alone.

    That shows a start token that was left in, and games that are in another order.
    """
    first_moves = games[:_GAMES_COMPARED, 0]
    if len(first_moves) < _FEWEST_GAMES_COMPARED or len(set(first_moves)) < 2 or array.shape[1] < 2:
        return
    first, second = _as_floats(array[:_GAMES_COMPARED, :2]).double().unbind(dim=1)
    if _variance(first) <= _ROUNDING**2 * _variance(second):
        require(
            not _is_function_of(second, first_moves),
            f"{name} begins with a start token: [:, 0] is the same in every game, and [:, 1] "
            "follows the first move. Give the activations from the next token on.",
        )
    elif not _is_function_of(first, first_moves):
        notice(
            f"{name}[:, 0] differs between games that open with the same move. Check that the "
            "games are in the same order, that padding comes last, that dropout is off, and that "
            "no later move is seen."
        )


def _is_function_of(values: Tensor, moves: np.ndarray) -> bool:
    """Whether values (n, D) differ, but only between games of different moves (n,)."""
    within = max(_variance(values[moves == move]) for move in set(moves))
    return len(set(moves)) < len(moves) and within < _ROUNDING * _variance(values)


def _variance(values: Tensor) -> float:
    return float(values.var(dim=0, correction=0).sum())


def _lengths(games: np.ndarray) -> np.ndarray:
    return (games != PAD).sum(axis=1)
