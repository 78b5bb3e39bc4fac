"""`ProbingDataset`: pairs of an activation and the board that it should hold."""

import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import IterableDataset

from othello.data.dataset import Example, stream_examples
from othello.data.rows import Rows
from othello.data.sampler import Sampler
from othello.engine.replay import IGNORE, YOURS
from othello.support.errors import require
from othello.support.storage import PathLike, allow_open_files, checksum, list_files
from probing.dump import LAYER_RECORD, map_array, read_layer_record


class ProbingDataset(IterableDataset[Example]):
    """An endless stream of (activation (d_model,) float32, board (64,) int64), with no padding.

    Each epoch is every position of every file once, in a new order, and DataLoader workers share
    it. For whole batches, use `read(sample(positions))`. A row is `59 * game + move`.
    """

    def __init__(
        self, dir_activations: PathLike, dir_boards: PathLike, seed: int | None = None
    ) -> None:
        self._files = _paired_files(Path(dir_activations), Path(dir_boards))
        self._map_files()
        self.rows = np.flatnonzero(
            np.concatenate([boards[:, 0] != IGNORE for boards in self._boards.arrays])
        )
        """The rows that are not padding, in order."""
        require(len(self.rows), f"{dir_boards} holds nothing but padding")
        self._sampler = Sampler(len(self.rows), seed)
        self.seed = self._sampler.seed

    def __iter__(self) -> Iterator[Example]:
        def read(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            activations, boards = self.read(self.sample(positions))
            return activations, boards.astype(np.int64)

        return stream_examples(read)

    def sample(self, positions: np.ndarray) -> np.ndarray:
        """The rows at some positions of the shuffled stream."""
        return self.rows[self._sampler(positions)]

    def read(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Activations (n, d_model) and boards (n, 64)."""
        return self._activations.take(rows).astype(np.float32, copy=False), self._boards.take(rows)

    def subset(self, games: range) -> "ProbingDataset":
        """The dataset of a run of games, numbered across the files."""
        subset, moves = copy.copy(self), self._moves
        subset.rows = self.rows[
            (self.rows >= games.start * moves) & (self.rows < games.stop * moves)
        ]
        subset._sampler = Sampler(len(subset.rows), self.seed)
        return subset

    def __copy__(self) -> "ProbingDataset":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker maps the files again, and is not sent their contents."""
        return {name: value for name, value in vars(self).items() if not isinstance(value, Rows)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._map_files()

    def _map_files(self) -> None:
        allow_open_files(2 * len(self._files))
        pairs = [_map_pair(*files) for files in self._files]
        self._moves = pairs[0][0].shape[1]
        for (activations, _), (file, _) in zip(pairs, self._files, strict=True):
            require(
                activations.shape[1:] == pairs[0][0].shape[1:],
                f"{file} has shape {activations.shape}, unlike {self._files[0][0].name}",
            )
        self._activations, self._boards = (
            Rows([array.reshape(-1, array.shape[-1]) for array in arrays])
            for arrays in zip(*pairs, strict=True)
        )


def _paired_files(dir_activations: Path, dir_boards: Path) -> list[tuple[Path, Path]]:
    activations, boards = _by_batch(dir_activations, "activations"), _by_batch(dir_boards, "boards")
    for batch, file in (activations | boards).items():
        require(batch in boards, f"{file} has no boards: {dir_boards} lacks {batch}_boards.npy")
        require(
            batch in activations, f"{file} has no activations: {dir_activations} lacks its batch"
        )
    if (dir_activations / LAYER_RECORD).exists():  # files made by other tools have no record
        recorded = read_layer_record(dir_activations)["checksums"]
        files = {file.name: file for file in [*activations.values(), *boards.values()]}
        for name in recorded | files:
            require(name in files, f"{name} is missing from the dump of {dir_activations}")
            require(
                checksum(files[name]) == recorded.get(name),
                f"{files[name]} does not belong with {dir_activations}: it is from another dump, "
                "cut short or altered (its checksum differs)",
            )
    return [(activations[batch], boards[batch]) for batch in boards]


def _by_batch(folder: Path, kind: str) -> dict[str, Path]:
    require(folder.is_dir(), f"{folder}: no such folder. Run create_data_probing.py first.")
    files = list_files(folder, f"batch_*_{kind}.npy")
    require(files, f"{folder} holds no batch_*_{kind}.npy files")
    return {file.name.removesuffix(f"_{kind}.npy"): file for file in files}


def _map_pair(activations_file: Path, boards_file: Path) -> tuple[np.ndarray, np.ndarray]:
    activations, boards = map_array(activations_file), map_array(boards_file)
    require(
        boards.ndim == 3 and boards.shape[2] == 64 and boards.dtype.kind == "i",
        f"{boards_file} is {boards.dtype} {boards.shape}, not integer boards (B, 59, 64)",
    )
    require(
        activations.ndim == 3 and activations.shape[:2] == boards.shape[:2],
        f"{activations_file} {activations.shape} does not belong to {boards_file} {boards.shape}",
    )
    is_padding = boards[..., :1] == IGNORE
    require(
        np.where(is_padding, boards == IGNORE, (boards >= 0) & (boards <= YOURS)).all(),
        f"{boards_file} has a label out of range: a board is all 0, 1 and 2, or all -100",
    )
    return activations, boards
