"""Writing a data folder of generated games: random ones, a policy's, or those of a mixture."""

import operator
from pathlib import Path
from typing import Any

from othello.data.split import Split
from othello.data.writer import write_data_folder
from othello.engine.generate import Policy, generate_games, require_playable
from othello.engine.notation import MAX_MOVES
from othello.engine.own_policy import name_of
from othello.engine.rules import STANDARD, Rules
from othello.support.capacity import require_disk
from othello.support.errors import require
from othello.support.storage import PathLike, checksum

_N_SAMPLE_GAMES = 4


def generate_data_folder(
    path: PathLike,
    n_games: int,
    seed: int = 0,
    *,
    policy: Policy = "random",
    rules: Rules = STANDARD,
    val_fraction: float = 0.05,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write the games that `generate_games` gives to a data folder, and return its manifest."""
    require(0 <= val_fraction <= 1, f"val_fraction must be 0 to 1, not {val_fraction}")
    split = Split(operator.index(seed), float(val_fraction))  # JSON takes no numpy numbers
    return write_generated(Path(path), n_games, split, rules, policy, overwrite=overwrite)


def write_generated(
    path: Path, n_games: int, split: Split, rules: Rules, policy: Policy, *, overwrite: bool
) -> dict[str, Any]:
    """`generate_data_folder`, for any `Split`."""
    require_playable(n_games, rules, policy)
    require(n_games >= 1, "a data folder needs at least one game")
    require_room(path, n_games, rules)
    return write_data_folder(
        path,
        split.generated_games(n_games, rules, policy),
        split,
        describe_generated(int(n_games), rules, policy),
        n_games=n_games,
        overwrite=overwrite,
        rules=rules,
    )


def require_room(path: Path, n_games: int, rules: Rules) -> None:
    """Refuse a data folder that would not fit on its disk."""
    bytes_per_game = MAX_MOVES + 1 if rules.is_mixture else MAX_MOVES
    require_disk(path, int(n_games) * bytes_per_game, f"{n_games:,} games", "Ask for fewer.")


def describe_generated(n_games: int, rules: Rules, policy: Policy) -> dict[str, Any]:
    """The manifest's "source" entry. See `DataFolder.kind`."""
    if rules.is_mixture:
        return {"kind": "mixture", "mix_with": rules.mix_with, "n_games": n_games}
    if callable(policy):
        # Two functions may share a name. A few of their games tell them apart.
        sample = generate_games(_N_SAMPLE_GAMES, rules=rules, policy=policy)
        return {
            "kind": "custom",
            "policy": name_of(policy),
            "sample_sha256": checksum(sample),
            "n_games": n_games,
        }
    if policy == "random":
        return {"kind": "random", "n_games": n_games}
    return {"kind": policy, "policy": policy, "n_games": n_games}
