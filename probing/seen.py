"""Keeps what a model or a probe was trained on out of its score.

A training game is never scored. Games that are not random also share long openings, so their
scores leave out each *seen* position: one whose moves so far begin a training game, up to symmetry.
Random games are scored at every position, as in the papers.
"""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from models.runs import Run
from othello.data.folder import DataFolder
from othello.engine.generate import generate_games
from othello.engine.notation import CONTEXT, PAD
from othello.engine.rules import Rules
from othello.engine.symmetry import shared_moves
from othello.engine.twins import cut
from othello.support.errors import OthelloError, notice, require

if TYPE_CHECKING:  # --help loads no torch
    from models.base import SequenceModel

RANDOM_KINDS = ("random", "mixture")
_UNRECORDED_KINDS = ("given", "unknown")
_FEWEST_GAMES_LEFT = 20
_MOST_GAMES_COMPARED = 4000
_MOST_EXTRA_MOVES = 0.3
"""Games count as random if they share at most this many more first moves than random games do."""


def training_games_of(run: Run | None, given: DataFolder | None = None) -> DataFolder | None:
    """The folder that a run was trained on, if that is at hand. It may have moved to `given`."""
    if run is None:
        return None
    if given and given.fingerprint == (run.record()["data"] or {}).get("fingerprint"):
        return given
    with suppress(OthelloError):
        return run.training_data()
    return None


def stand_in_for_training(run: Run, data: DataFolder | None) -> DataFolder | None:
    """Games whose openings count as seen, when the run's own training games are not at hand.

    A model of unknown games that is scored on records was likely trained on such records.
    """
    if data is None or data.kind in RANDOM_KINDS or run.training_games()["kind"] != "unknown":
        return None
    trained_on = run.record()["data"] or {}
    kind = trained_on.get("kind", "unknown")
    if kind in RANDOM_KINDS:
        return None
    if kind not in _UNRECORDED_KINDS:
        raise OthelloError(
            f"{data.path} may hold games that {run.path} was trained on, and {trained_on['dir']} "
            "is missing or has changed. Put that folder back, or name it with --data_dir."
        )
    return data if (data.path / "train").is_dir() else None


def without_training_games(games: np.ndarray, training: DataFolder | None) -> np.ndarray:
    """The games that are not training games. It is an error if that leaves too few."""
    if training is None:
        return games
    kept = games[~training.is_in_training(games)]
    n_kept = len(kept)
    n_left_out = len(games) - n_kept
    if not n_left_out:
        return games
    counted = f"{n_left_out:,} of these {len(games):,} games are training games"
    require(
        n_kept >= min(_FEWEST_GAMES_LEFT, n_left_out),
        f"{counted}, which are never scored, and too few are left. Use the validation games of "
        f"{training.path}, other records, or random games of another seed.",
    )
    notice(f"{counted}, and are left out")
    return kept


def seen_moves(
    games: np.ndarray,
    rules: Rules,
    training: DataFolder | None,
    fitted: np.ndarray | None = None,
    kind: str = "given",
) -> np.ndarray:
    """(N,): how many of each game's first positions a score must leave out.

    `fitted` are the games that a probe was fitted on, and `kind` is that of a data folder.
    """
    others = games[:0] if fitted is None else fitted
    if _are_random(np.concatenate([others, games]), rules, kind, training):
        return np.zeros(len(games), int)
    seen = shared_moves(games, others)
    if training is not None:
        seen = np.maximum(seen, training.moves_in_training(games))
    return seen


def unseen_positions(games: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """(N, 59) booleans: the positions after each game's `seen` first ones, with no padding."""
    is_unseen = (games[:, :CONTEXT] != PAD) & (np.arange(CONTEXT) >= seen[:, None])
    require(
        is_unseen.any() or not seen.any(),
        "every position of these games was trained or fitted on, so none can be scored: use others",
    )
    return is_unseen


def unseen_test_positions(
    model: "SequenceModel", fitted: np.ndarray, games: np.ndarray
) -> np.ndarray:
    """The `unseen_positions` of a test split, in a study that was `fitted` on other games."""
    seen = seen_moves(games, model.rules, training_games_of(model.run), fitted)
    return unseen_positions(games, seen)


def seen_positions(model: "SequenceModel", games: np.ndarray) -> np.ndarray:
    """(N, 59) booleans: the positions that a score leaves out, with all of each training game."""
    training = training_games_of(model.run)
    seen = seen_moves(games, model.rules, training)
    if training is not None:
        seen[training.is_in_training(games)] = CONTEXT
    return np.arange(CONTEXT) < seen[:, None]


def is_unseen(prefixes: np.ndarray, games: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """(n,) booleans: whether each of some games' prefixes goes past the games' `seen` moves."""
    return shared_moves(prefixes, cut(games, seen)) < (prefixes != PAD).sum(axis=1)


def seen_share(games: np.ndarray, seen: np.ndarray) -> float:
    """The share of the games' positions that are left out."""
    n_positions = (games[:, :CONTEXT] != PAD).sum(axis=1)
    return float(np.minimum(seen, n_positions).sum() / max(1, n_positions.sum()))


def _are_random(games: np.ndarray, rules: Rules, kind: str, training: DataFolder | None) -> bool:
    """Games of unrecorded origin are judged by what matters here: how much of them is shared.

    A few games of a policy share as little as random ones, but much with a million training games.
    So they count as random only if the training games may be random too.
    """
    if kind not in _UNRECORDED_KINDS or rules.is_mixture:
        return kind in RANDOM_KINDS or rules.is_mixture
    if training is not None and training.kind not in RANDOM_KINDS + _UNRECORDED_KINDS:
        return False
    games = games[:_MOST_GAMES_COMPARED]
    if len(games) < 2:
        return True
    ours = _shared_by_halves(games)
    random = _shared_by_halves(generate_games(len(games), rules=rules))
    noise = 4 * np.sqrt(2 * max(random.var(), 1) / len(random))
    return bool(ours.mean() - random.mean() <= _MOST_EXTRA_MOVES + noise)


def _shared_by_halves(games: np.ndarray) -> np.ndarray:
    return shared_moves(games[::2], games[1::2])
