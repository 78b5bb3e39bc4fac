"""Exporting a data folder as one file that other tools can read."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from othello.data.folder import SPLITS, DataFolder
from othello.data.vocabulary import to_li_tokens
from othello.engine.notation import CENTRE, MAX_MOVES, NAMES
from othello.support.errors import require
from othello.support.storage import atomic_file

_NAME_BYTES = np.array([*NAMES, ""], dtype="S2")
"""Each square's name as two bytes. Index -1, the padding, is two zero bytes."""


def export_games(data: DataFolder, path: Path, *, overwrite: bool = False) -> int:
    """Write the training games, then the validation games, and return how many there are.

    A `.txt` file gets one transcript a line; a `.npy` file gets (N, 60) int64 in Li's tokens.
    """
    suffix = path.suffix.lower()
    require(suffix in (".txt", ".npy"), f"--export {path}: the name must end in .txt or .npy")
    require(
        not data.rules.is_mixture,
        f"{data.path} holds a mixture, and an export cannot say which rules each game follows. "
        "From Python, DataFolder.mixed_games gives both.",
    )
    require(
        suffix == ".txt" or set(CENTRE).isdisjoint(data.rules.possible_moves),
        f"Li's tokens have no centre squares, which games under {data.rules} play: export a .txt",
    )
    require(overwrite or not path.exists(), f"{path} exists. Pass --overwrite to replace it.")
    n_games = sum(len(shards) for shards in data.splits.values())
    with atomic_file(path) as partial, partial.open("wb") as file:
        if suffix == ".npy":
            _write_li_tokens(file, data, n_games)
        else:
            _write_transcripts(file, data)
    return n_games


def _write_li_tokens(file: BinaryIO, data: DataFolder, n_games: int) -> None:
    """Write a .npy file chunk by chunk, so that the whole array is never in memory."""
    header = {"descr": "<i8", "fortran_order": False, "shape": (n_games, MAX_MOVES)}
    np.lib.format.write_array_header_1_0(file, header)
    for games in data.chunks(*SPLITS):
        file.write(to_li_tokens(games).astype("<i8").data)


def _write_transcripts(file: BinaryIO, data: DataFolder) -> None:
    for games in data.chunks(*SPLITS):
        # View a game's 60 names as one string. numpy drops the padding's trailing zero bytes.
        lines = _NAME_BYTES[games].view(f"S{2 * MAX_MOVES}").ravel().tolist()
        file.write(b"\n".join([*lines, b""]))
