"""Chooses the games on which a run is scored."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from models.runs import Run
from othello import Board, replay, to_array
from othello.data.folder import DataFolder
from othello.data.sampler import Sampler
from othello.data.shards import Shards
from othello.data.split import distinct
from othello.engine.generate import generate_games
from othello.engine.notation import CONTEXT, PAD, Moves, to_squares
from othello.engine.rules import STANDARD, Rules
from othello.engine.symmetry import canonical, game_hashes
from othello.support.errors import OthelloError, notice, require
from othello.support.storage import checksum

# Far along the seed's sequence, where no data folder reaches, so that a model that was trained on
# this seed's games, exported and imported again is still scored on games that it never saw.
_FRESH_START = 2**62


class HeldOut(NamedTuple):
    games: np.ndarray
    """(N, 60), in a seeded random order, no two alike even up to symmetry."""
    description: dict[str, Any]
    """What a result records of them."""

    @property
    def rules(self) -> Rules:
        return Rules.of(self.description)


def describe_rules(rules: Rules, trained_under: Rules) -> dict[str, Any]:
    """What a result's `data` records of its games' rules, and of the model's if they differ."""
    return rules.to_json() | (
        {} if rules == trained_under else {"trained_under": str(trained_under)}
    )


def held_out_games(
    run: Run,
    n_games: int,
    seed: int = 0,
    data_dir: Path | None = None,
    apart_from: np.ndarray | None = None,
) -> HeldOut:
    """Up to `n_games` validation games; fresh random ones for a run that has no data folder.

    None is one of the games `apart_from`, even up to symmetry.
    """
    data = run.training_data() if data_dir is None else DataFolder(data_dir)
    description: dict[str, Any] = {"dir": None, "fingerprint": None, "kind": "random"}
    overlap, rules = None, run.rules if data is None else data.rules
    if rules != run.rules:
        notice(f"These games follow {rules}, but the model was trained under {run.rules}")
    if data is None:
        notice(f"{run.path} has no data folder: using fresh random games from seed {seed}")
        games = _draw_apart(None, n_games, seed, apart_from, rules)
    elif data.val is None:
        raise OthelloError(
            f"{data.path} has no validation games, and training games are never scored. "
            "Name a folder that has some with --data_dir."
        )
    else:
        games = _draw_apart(data.val, n_games, seed, apart_from, rules)
        description = {
            "dir": data.path.resolve().as_posix(),
            "fingerprint": data.fingerprint,
            "kind": data.kind,
        }
        # The split of a folder with a manifest keeps all copies of a game on one side.
        overlap = 0 if data_dir is None and data.manifest else overlap_with_training(run, games)
    if len(games) < n_games:
        notice(f"Only {len(games):,} distinct held-out games, fewer than the {n_games:,} asked for")
    facts = {"n_games": len(games), "sha256": checksum(games), "overlap_with_training": overlap}
    return HeldOut(games, description | facts | {"seed": seed} | describe_rules(rules, run.rules))


def draw_again(run: Run, used: dict[str, Any], folder: DataFolder | None = None) -> np.ndarray:
    """The games that a result's "data" describes.

    They are looked for in `folder`, in the run's own data, and where they were then.
    """
    shards = None
    if used["fingerprint"] is not None:
        found = [folder]
        with suppress(OthelloError):
            found.append(run.training_data())
        with suppress(OthelloError):
            found.append(DataFolder(used["dir"]))
        same = [each for each in found if each and each.fingerprint == used["fingerprint"]]
        require(
            same,
            f"the probes were fitted on games of {used['dir']}, which is missing or has changed. "
            "Name its new place with --data_dir, or fit them again with train_probe.py --stream.",
        )
        shards = same[0].val
    return _draw_distinct(shards, used["n_games"], used["seed"], Rules.of(used))


def _draw_apart(
    shards: Shards | None, n_games: int, seed: int, fitted: np.ndarray | None, rules: Rules
) -> np.ndarray:
    if fitted is None:
        return _draw_distinct(shards, n_games, seed, rules)
    games = _draw_distinct(shards, n_games + len(fitted), seed, rules)
    return games[~np.isin(game_hashes(games), game_hashes(fitted))][:n_games]


def _draw_distinct(shards: Shards | None, n_games: int, seed: int, rules: Rules) -> np.ndarray:
    if shards is None:
        return distinct(generate_games(n_games, seed, start=_FRESH_START, rules=rules))
    sampler, drawn = Sampler(len(shards), seed), min(n_games, len(shards))
    while True:
        games = distinct(shards.take(sampler(np.arange(drawn))))
        if len(games) >= n_games or drawn == len(shards):
            return games[:n_games]
        drawn = min(2 * drawn, len(shards))


def overlap_with_training(run: Run, games: np.ndarray) -> int | None:
    try:
        training = run.training_data()
    except OthelloError:
        training = None
    if training is None:
        notice("The run's training games are not at hand, so the overlap with them is unknown")
        return None
    count = training.count_in_training(games)
    notice(f"Overlap with the training games, up to symmetry: {count:,} of these {len(games):,}")
    return count


def distinct_games(given: Iterable[Moves] | np.ndarray, rules: Rules) -> np.ndarray:
    games = to_array(given)
    for first in range(0, len(games), 4096):
        replay(games[first : first + 4096], rules=rules)  # refuses an illegal one, before any work
    kept = distinct(games[games[:, 0] != PAD])
    order = np.lexsort((turned := canonical(kept)).T[::-1])  # an opening comes just before its game
    one, following = turned[order[:-1]], turned[order[1:]]
    kept = np.delete(kept, order[:-1][((one == following) | (one == PAD)).all(axis=1)], axis=0)
    if len(kept) < len(games):  # a copy on each side of the split would flatter the probe
        count = len(games) - len(kept)
        notice(f"Leaving out {count:,} games that repeat another, or only its first moves")
    return kept


def position(moves: Moves, rules: Rules = STANDARD) -> Board:
    """The board after these moves, if there is a move to explain on it."""
    board, length = Board.from_moves(moves, rules), len(to_squares(moves))
    require(
        not board.is_over(), f"the game is over after move {length}: no move is left to explain"
    )
    require(1 <= length <= CONTEXT, f"a model reads 1 to {CONTEXT} moves, not {length}")
    return board
