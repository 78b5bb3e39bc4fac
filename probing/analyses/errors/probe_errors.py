"""The squares that the best saved probe misreads, by slice, beside the neighbourhood control's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from models.base import SequenceModel
from othello import Replay, replay
from othello.engine.notation import CONTEXT, NAMES
from othello.engine.rules import Rules
from probing.activations import residuals
from probing.analyses.errors.positions import (
    DISTANCES,
    batches_with_progress,
    facts_of,
    flipped_at,
)
from probing.analyses.errors.rates import error_rates
from probing.analyses.errors.slices import Slice, is_saved, share, shared_slices
from probing.config import ProbeConfig
from probing.neighbourhood import NeighbourhoodPositions
from probing.neighbourhood_probe import fit_neighbourhood
from probing.probes import Probe
from probing.result_file import Row

TARGET = "mine_yours"


class _Counts(NamedTuple):
    """One slice's counts in each game, (games,)."""

    piece: Slice
    positions: np.ndarray
    squares: np.ndarray
    errors: np.ndarray
    control_errors: np.ndarray


def read_by_probe(model: SequenceModel, layer: int, probe: Probe, games: np.ndarray) -> np.ndarray:
    """The boards (N, 59, 64) that a probe reads in games (N, 60)."""
    boards = np.empty((len(games), CONTEXT, 64), np.int8)
    for part in batches_with_progress(len(games), "probe errors"):
        activations = residuals(model, games[part], [layer])[layer]
        with torch.no_grad():
            boards[part] = probe.predict(activations).cpu().numpy()
    return boards


def read_by_control(
    fitting: np.ndarray,
    games: np.ndarray,
    config: ProbeConfig,
    seed: int,
    rules: Rules,
    device: torch.device,
) -> np.ndarray:
    """The boards (N, 59, 64) that the neighbourhood control reads in games (N, 60).

    `train_probe.py` saves only the control's scores, so it is fitted again here, in the same way.
    """
    both = np.concatenate([fitting, games])
    source = NeighbourhoodPositions(both, [TARGET], len(fitting), seed, rules)
    control = fit_neighbourhood(source, config, device)[TARGET]
    boards = np.zeros((len(games) * CONTEXT, 64), np.int8)
    for batch in source.scoring():
        boards[batch.rows] = control.predict(batch).numpy()
    return boards.reshape(len(games), CONTEXT, 64)


def probe_slices(
    games: np.ndarray,
    probed: np.ndarray,
    control: np.ndarray,
    rules: Rules,
    seed: int = 0,
    selected: np.ndarray | bool = True,
) -> dict[str, Row]:
    """The share of squares that are misread in each slice, by the slice's name.

    `probed` and `control` are the boards (N, 59, 64) that were read in the games (N, 60).
    """
    counted = list(_count(games, replay(games, rules=rules), probed, control, selected))
    squares = np.column_stack([counts.squares for counts in counted])
    errors = np.column_stack([counts.errors for counts in counted])
    control_errors = np.column_stack([counts.control_errors for counts in counted])
    rates = error_rates(errors, squares, seed)
    control_rates = error_rates(control_errors, squares, seed)

    whole = counted[0]
    found = {}
    for counts, rate, control_rate in zip(counted, rates, control_rates, strict=True):
        if is_saved(counts.piece, counts.squares):
            found[counts.piece.name] = {
                "by": counts.piece.by,
                "label": counts.piece.label,
                "n_games": int(np.count_nonzero(counts.squares)),
                "n_positions": int(counts.positions.sum()),
                "n_squares": int(counts.squares.sum()),
                "n_errors": int(counts.errors.sum()),
                "probe_error": rate.mean,
                "control_error": control_rate.mean,
                "intervals": {"probe_error": rate.interval, "control_error": control_rate.interval},
                "share_of_errors": share(counts.errors, whole.errors),
                "share_of_squares": share(counts.squares, whole.squares),
            }
    return found


def _count(
    games: np.ndarray,
    states: Replay,
    probed: np.ndarray,
    control: np.ndarray,
    selected: np.ndarray | bool,
) -> Iterator[_Counts]:
    """Each slice's counts, starting with those of all positions."""
    facts = facts_of(games, states, selected)
    boards = states.boards
    # As bitboards (N, 59), a slice of any kind is one `&` away.
    is_counted = facts.is_scored[..., None] & states.rules.on_board
    counted = _packed(is_counted)
    misread = _packed(probed != boards)
    misread_by_control = _packed(control != boards)

    def count(piece: Slice, squares: np.ndarray) -> _Counts:
        return _Counts(
            piece,
            positions=np.count_nonzero(squares, axis=1),
            squares=_squares_by_game(squares),
            errors=_squares_by_game(squares & misread),
            control_errors=_squares_by_game(squares & misread_by_control),
        )

    for piece, mask in shared_slices(facts):
        yield count(piece, counted * mask)
    for distance in DISTANCES:
        label = f"discs just flipped at distance {distance}"
        piece = Slice(f"distance_{distance}", "distance", label)
        yield count(piece, counted & flipped_at(states, distance))
    for square, name in enumerate(NAMES):
        piece = Slice(f"square_{name}", "square", f"square {name}")
        yield count(piece, counted & np.uint64(1 << square))


def _packed(masks: np.ndarray) -> np.ndarray:
    """Booleans (..., 64) as bitboards (...)."""
    return np.packbits(masks, axis=-1, bitorder="little").view("<u8")[..., 0]


def _squares_by_game(bitboards: np.ndarray) -> np.ndarray:
    return np.bitwise_count(bitboards).sum(axis=1, dtype=np.int64)
