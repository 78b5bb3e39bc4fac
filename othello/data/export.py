"""A data folder as one file that other tools read."""

from pathlib import Path

import numpy as np

from othello.data.folder import SPLITS, DataFolder
from othello.data.vocabulary import to_li_tokens
from othello.engine.notation import CENTRE, MAX_MOVES, NAMES
from othello.support.errors import require
from othello.support.storage import atomic_file

_LETTERS = np.array([*NAMES, ""], dtype="S2")  # index -1, the padding, is two zero bytes


def export_games(data: DataFolder, path: Path, *, overwrite: bool = False) -> int:
    """Write the training games, then the validation games, and return how many there are.

    A `.txt` file gets one transcript a line; a `.npy` file gets (N, 60) int64 in Li's tokens.
    """
    kind = path.suffix.lower()
    require(kind in (".txt", ".npy"), f"--export {path}: the name must end in .txt or .npy")
    require(
        kind == ".txt" or set(CENTRE).isdisjoint(data.rules.possible_moves),
        f"Li's tokens have no centre squares, which games under {data.rules} play: export a .txt",
    )
    require(overwrite or not path.exists(), f"{path} exists. Pass --overwrite to replace it.")
    count = sum(map(len, data.splits.values()))
    with atomic_file(path) as partial, partial.open("wb") as file:
        if kind == ".npy":
            header = {"descr": "<i8", "fortran_order": False, "shape": (count, MAX_MOVES)}
            np.lib.format.write_array_header_1_0(file, header)
        for games in data.chunks(*SPLITS):
            if kind == ".npy":
                file.write(to_li_tokens(games).astype("<i8").data)
            else:
                lines = _LETTERS[games].view(f"S{2 * MAX_MOVES}").ravel().tolist()
                file.write(b"\n".join([*lines, b""]))
    return count
