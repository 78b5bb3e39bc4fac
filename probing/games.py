"""Chooses the held-out games that an analysis runs on, and checks games that a user supplies."""

import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from models.runs import Run
from othello import Board, replay, to_array
from othello.data.folder import DataFolder
from othello.data.sampler import Sampler
from othello.data.shards import Shards
from othello.data.split import distinct
from othello.engine.generate import MixedGames, generate_games
from othello.engine.mixture import mixture_truth
from othello.engine.notation import CONTEXT, PAD, Moves, to_squares
from othello.engine.rules import STANDARD, Rules
from othello.engine.symmetry import canonical, game_hashes, shared_moves
from othello.support.errors import OthelloError, notice, require
from othello.support.storage import checksum
from probing.seen import (
    seen_moves,
    seen_share,
    stand_in_for_training,
    training_games_of,
    unseen_positions,
    without_training_games,
)

if TYPE_CHECKING:  # --help loads no torch
    from models.base import SequenceModel

# Fresh games start far along the seed's sequence, where no data folder reaches. A model that was
# trained on this seed's games, exported and imported again is then still scored on unseen games.
_FRESH_START = 2**62
_GAMES_CHECKED_AT_ONCE = 4096


class HeldOut(NamedTuple):
    """Games to evaluate a model on, with a record of where they came from."""

    games: np.ndarray
    """(N, 60), in a seeded random order, or as given. No two are equal, even up to symmetry."""
    description: dict[str, Any]
    """What a saved result records about the games, under its key "data"."""
    seen: np.ndarray
    """(N,): how many of each game's first positions were trained on: see `probing.seen`."""

    @property
    def unseen(self) -> np.ndarray:
        """(N, 59) booleans: the positions to score."""
        return unseen_positions(self.games, self.seen)

    @property
    def rules(self) -> Rules:
        return Rules.of(self.description)

    def with_rules(self) -> MixedGames:
        return with_rules(self.games, self.description)


def with_rules(games: np.ndarray, description: dict[str, Any]) -> MixedGames:
    """The games of a mixture, each with the rule set that it was played under.

    A data folder stores that. Any other game gets the likelier rule set after its last move, which
    for all but the rarest whole games is the only one that allows them.
    """
    if description["dir"]:
        return DataFolder(description["dir"]).with_rules(games)
    posterior = mixture_truth(games, Rules.of(description)).posterior
    last_moves = (games[:, :CONTEXT] != PAD).sum(axis=1) - 1
    at_the_end = posterior[np.arange(len(games)), last_moves]
    return MixedGames(games, at_the_end.argmax(axis=1).astype(np.int8))


def describe_rules(rules: Rules, trained_under: Rules) -> dict[str, Any]:
    """The games' rules as a result's "data" records them, with the training rules if different."""
    if rules == trained_under:
        return rules.to_json()
    return rules.to_json() | {"trained_under": str(trained_under)}


def describe_folder(data: DataFolder) -> dict[str, Any]:
    """A data folder as a result's "data" records it."""
    return {
        "dir": data.path.resolve().as_posix(),
        "fingerprint": data.fingerprint,
        "kind": data.kind,
    }


def held_out_games(
    run: Run,
    n_games: int,
    seed: int = 0,
    data_dir: Path | None = None,
    apart_from: np.ndarray | None = None,
) -> HeldOut:
    """Draw up to `n_games` validation games from the run's data folder, or from `data_dir`.

    A run with no data folder gets fresh random games. The games in `apart_from`, and their
    symmetric copies, are never drawn.
    """
    require(n_games <= sys.maxsize, f"{n_games:,} games are too many for any memory: ask for fewer")
    data = run.training_data() if data_dir is None else DataFolder(data_dir)
    rules = run.rules if data is None else data.rules
    if rules != run.rules:
        notice(f"These games follow {rules}, but the model was trained under {run.rules}")

    training = training_games_of(run, data)
    stand_in = None if training else stand_in_for_training(run, data)
    source: dict[str, Any]
    if data is None:
        notice(f"{run.path} has no data folder: using fresh random games from seed {seed}")
        games = _draw_excluding(None, n_games, seed, apart_from, rules)
        source = {"dir": None, "fingerprint": None, "kind": "random"}
    elif data.val is None:
        raise OthelloError(
            f"{data.path} has no validation games, and training games are never scored. "
            "Name a folder that has some with --data_dir."
        )
    else:
        draw = partial(_draw_excluding, data.val, seed=seed, excluded=apart_from, rules=rules)
        # A folder with a manifest was split so that all copies of a game are on one side.
        is_split_cleanly = data_dir is None and bool(data.manifest)
        if training is None or is_split_cleanly:
            games = draw(n_games)
        else:
            games = _draw_untrained(draw, n_games, training)
        source = describe_folder(data)
    if len(games) < n_games:
        notice(f"Only {len(games):,} distinct held-out games, fewer than the {n_games:,} asked for")
    return _described(games, source | {"seed": seed}, run, rules, training, apart_from, stand_in)


def fresh_games(n_games: int, seed: int, rules: Rules) -> np.ndarray:
    """Distinct random games that no data folder holds."""
    return distinct(generate_games(n_games, seed, start=_FRESH_START, rules=rules))


def given_games(run: Run, given: Iterable[Moves] | np.ndarray, rules: Rules) -> HeldOut:
    """A user's own games, checked by `distinct_games`, and without any training game."""
    training = training_games_of(run)
    games = without_training_games(distinct_games(given, rules), training)
    require(len(games), "no games were given")
    source = {"dir": None, "fingerprint": None, "kind": "given"}
    return _described(games, source, run, rules, training)


def _described(
    games: np.ndarray,
    source: dict[str, Any],
    run: Run,
    rules: Rules,
    training: DataFolder | None,
    fitted: np.ndarray | None = None,
    stand_in: DataFolder | None = None,
) -> HeldOut:
    seen = seen_moves(games, rules, training or stand_in, fitted, source["kind"])
    description = {
        **source,
        "n_games": len(games),
        "sha256": checksum(games),
        "overlap_with_training": None if training is None else 0,
        "seen_share": seen_share(games, seen),
        **describe_rules(rules, run.rules),
    }
    return HeldOut(games, description, seen)


def _draw_untrained(
    draw: Callable[[int], np.ndarray], n_games: int, training: DataFolder
) -> np.ndarray:
    """Draw more and more games, until enough of them are not training games or none are left."""
    n_drawn = n_games
    while True:
        games = draw(n_drawn)
        is_new = ~training.is_in_training(games)
        if is_new.sum() >= n_games:
            return games[is_new][:n_games]
        if len(games) < n_drawn:
            return without_training_games(games, training)
        n_drawn *= 4


def draw_again(run: Run, used: dict[str, Any], folder: DataFolder | None = None) -> np.ndarray:
    """Draw again the games (N, 60) that `used`, a saved result's "data", describes.

    Their data folder is looked for at `folder`, at the run's training data, and at the saved path.
    """
    shards = None
    if used["fingerprint"] is not None:
        shards = _find_data_folder(run, used, folder).val
    return _draw_distinct(shards, used["n_games"], used["seed"], Rules.of(used))


def _find_data_folder(run: Run, used: dict[str, Any], folder: DataFolder | None) -> DataFolder:
    """The first of the candidate data folders that has the fingerprint in `used`."""
    candidates = [folder]
    with suppress(OthelloError):
        candidates.append(run.training_data())
    with suppress(OthelloError):
        candidates.append(DataFolder(used["dir"]))
    matches = [
        candidate
        for candidate in candidates
        if candidate is not None and candidate.fingerprint == used["fingerprint"]
    ]
    require(
        matches,
        f"the probes were fitted on games of {used['dir']}, which is missing or has changed. "
        "Name its new place with --data_dir, or fit them again with train_probe.py --stream.",
    )
    return matches[0]


def _draw_excluding(
    shards: Shards | None, n_games: int, seed: int, excluded: np.ndarray | None, rules: Rules
) -> np.ndarray:
    """Like `_draw_distinct`, but without the `excluded` games and their symmetric copies."""
    if excluded is None:
        return _draw_distinct(shards, n_games, seed, rules)
    games = _draw_distinct(shards, n_games + len(excluded), seed, rules)
    is_excluded = np.isin(game_hashes(games), game_hashes(excluded))
    return games[~is_excluded][:n_games]


def _draw_distinct(shards: Shards | None, n_games: int, seed: int, rules: Rules) -> np.ndarray:
    """Up to `n_games` games that differ even up to symmetry. Without `shards`, they are random."""
    if shards is None:
        return fresh_games(n_games, seed, rules)
    sampler = Sampler(len(shards), seed)
    n_drawn = min(n_games, len(shards))
    while True:
        games = distinct(shards.take(sampler(np.arange(n_drawn))))
        if len(games) >= n_games or n_drawn == len(shards):
            return games[:n_games]
        n_drawn = min(2 * n_drawn, len(shards))


def games_to_study(model: "SequenceModel", given: Iterable[Moves] | np.ndarray) -> np.ndarray:
    """A user's `distinct_games`, without any that the model was trained on."""
    return without_training_games(distinct_games(given, model.rules), training_games_of(model.run))


def apart_from_fitted(games: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """The games that a probe was not fitted on, even in part or up to symmetry."""
    is_fitted = shared_moves(games, fitted) == (games != PAD).sum(axis=1)
    require(not is_fitted.all(), "the probe was fitted on all of these games: give others")
    if is_fitted.any():
        notice(f"Leaving out {is_fitted.sum():,} games that the probe was fitted on")
    return games[~is_fitted]


def distinct_games(given: Iterable[Moves] | np.ndarray, rules: Rules) -> np.ndarray:
    """A user's games as an array (N, 60). An illegal game is an error.

    Empty games are dropped, and so are games that repeat another game or its first moves, up to
    symmetry: a copy on each side of the train and test split would flatter a probe.
    """
    games = to_array(given)
    for start in range(0, len(games), _GAMES_CHECKED_AT_ONCE):
        # Replaying refuses an illegal game, before any other work is done.
        replay(games[start : start + _GAMES_CHECKED_AT_ONCE], rules=rules)
    has_moves = games[:, 0] != PAD
    kept = _without_prefixes(distinct(games[has_moves]))
    if len(kept) < len(games):
        count = len(games) - len(kept)
        notice(f"Leaving out {count:,} games that repeat another, or only its first moves")
    return kept


def _without_prefixes(games: np.ndarray) -> np.ndarray:
    """Drop each game that is the first moves of another game, up to symmetry."""
    canonical_games = canonical(games)
    # In dictionary order, a prefix comes just before a game that continues it.
    order = np.lexsort(canonical_games.T[::-1])
    earlier = canonical_games[order[:-1]]
    following = canonical_games[order[1:]]
    is_prefix = ((earlier == following) | (earlier == PAD)).all(axis=1)
    return np.delete(games, order[:-1][is_prefix], axis=0)


def position(moves: Moves, rules: Rules = STANDARD) -> Board:
    """The board after `moves`, checked to be a position at which a model predicts a next move."""
    board = Board.from_moves(moves, rules)
    length = len(to_squares(moves))
    require(
        not board.is_over(), f"the game is over after move {length}: no move is left to explain"
    )
    require(1 <= length <= CONTEXT, f"a model reads 1 to {CONTEXT} moves, not {length}")
    return board
