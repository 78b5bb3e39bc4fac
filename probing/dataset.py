"""`ProbingDataset`: pairs of a saved activation and the true board at that position."""

import copy
import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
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

    Each epoch visits every position of every file once, in a new order, and DataLoader workers
    divide it between them. The files are read as one table, in which a position's row is
    `59 * game + move`. To read many examples at once, use `read(sample(np.arange(start, stop)))`.
    """

    def __init__(
        self, dir_activations: PathLike, dir_boards: PathLike, seed: int | None = None
    ) -> None:
        self._files = _paired_files(Path(dir_activations), Path(dir_boards))
        self._map_files()
        is_real = np.concatenate([boards[:, 0] != IGNORE for boards in self._boards.arrays])
        self.rows = np.flatnonzero(is_real)
        """The rows that are not padding, in order."""
        require(len(self.rows), f"{dir_boards} holds nothing but padding")
        self._sampler = Sampler(len(self.rows), seed)
        self.seed = self._sampler.seed

    def __iter__(self) -> Iterator[Example]:
        def read(stream_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            activations, boards = self.read(self.sample(stream_indices))
            return activations, boards.astype(np.int64)

        return stream_examples(read)

    def of_games(self, games: np.ndarray) -> Self:
        """The stream of only these games, such as a train split. Games are numbered from 0."""
        part = copy.copy(self)
        part.rows = self.rows[np.isin(self.rows // self._n_moves, games)]
        require(len(part.rows), "none of those games is in the dump")
        part._sampler = Sampler(len(part.rows), self.seed)
        return part

    def sample(self, positions: np.ndarray) -> np.ndarray:
        """The rows that come at the given indices of the endless shuffled stream.

        `positions` are those indices, and not board positions: 0 is the stream's first example.
        """
        return self.rows[self._sampler(positions)]

    def read(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The activations (n, d_model) and the boards (n, 64) at n rows."""
        stored = torch.from_numpy(self._activations.take(rows))
        activations = stored.float().numpy()  # numpy's own conversion is several times slower
        return activations, self._boards.take(rows)

    def release_pages(self) -> None:
        """Stop the rows that have been read from counting as this process's memory."""
        if hasattr(mmap, "MADV_DONTNEED"):
            array: Any
            for array in self._activations.arrays:
                while not isinstance(array, mmap.mmap):
                    array = array.base
                array.madvise(mmap.MADV_DONTNEED)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the memory maps: a spawned worker maps the files, and is not sent a copy."""
        return {name: value for name, value in vars(self).items() if not isinstance(value, Rows)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._map_files()

    def _map_files(self) -> None:
        """Memory-map every file, and check that all the activations have one shape for a game."""
        allow_open_files(2 * len(self._files))
        activation_arrays = []
        board_arrays = []
        for activations_file, boards_file in self._files:
            activations, boards = _map_pair(activations_file, boards_file)
            activation_arrays.append(activations)
            board_arrays.append(boards)

        first_file, _ = self._files[0]
        game_shape = activation_arrays[0].shape[1:]
        for activations, (file, _) in zip(activation_arrays, self._files, strict=True):
            require(
                activations.shape[1:] == game_shape,
                f"{file} has shape {activations.shape}, unlike {first_file.name}",
            )
        self._n_moves = game_shape[0]
        self._activations = _as_rows(activation_arrays)
        self._boards = _as_rows(board_arrays)


def _as_rows(arrays: list[np.ndarray]) -> Rows:
    """Arrays (games, moves, width) as one table, with a row for each position."""
    return Rows([array.reshape(-1, array.shape[-1]) for array in arrays])


def _paired_files(dir_activations: Path, dir_boards: Path) -> list[tuple[Path, Path]]:
    """Each activations file with its boards file, checked to belong together.

    The names of a pair have the same prefix, such as `batch_0000`.
    """
    activations = _files_by_prefix(dir_activations, "activations")
    boards = _files_by_prefix(dir_boards, "boards")
    for prefix, file in (activations | boards).items():
        require(prefix in boards, f"{file} has no boards: {dir_boards} lacks {prefix}_boards.npy")
        require(
            prefix in activations,
            f"{file} has no activations: {dir_activations} lacks {prefix}_activations.npy",
        )
    if (dir_activations / LAYER_RECORD).exists():  # files made by other tools have no record
        _verify_checksums(dir_activations, [*activations.values(), *boards.values()])
    return [(activations[prefix], boards[prefix]) for prefix in boards]


def _verify_checksums(dir_activations: Path, files: list[Path]) -> None:
    """Require that `files` are exactly those in the layer's record, and are unchanged."""
    recorded = read_layer_record(dir_activations)["checksums"]
    present = {file.name: file for file in files}
    for name in recorded | present:
        require(name in present, f"{name} is missing from the dump of {dir_activations}")
        require(
            checksum(present[name]) == recorded.get(name),
            f"{present[name]} does not belong with {dir_activations}: it is from another dump, "
            "cut short or altered (its checksum differs)",
        )


def _files_by_prefix(folder: Path, kind: str) -> dict[str, Path]:
    """A folder's "activations" or "boards" files, by their names' prefix, such as `batch_0000`."""
    require(folder.is_dir(), f"{folder}: no such folder. Run create_data_probing.py first.")
    files = list_files(folder, f"batch_*_{kind}.npy")
    require(files, f"{folder} holds no batch_*_{kind}.npy files")
    return {file.name.removesuffix(f"_{kind}.npy"): file for file in files}


def _map_pair(activations_file: Path, boards_file: Path) -> tuple[np.ndarray, np.ndarray]:
    """Memory-map an activations file and its boards file, and check their shapes and labels."""
    activations = map_array(activations_file)
    boards = map_array(boards_file)
    require(
        boards.ndim == 3 and boards.shape[2] == 64 and boards.dtype.kind == "i",
        f"{boards_file} is {boards.dtype} {boards.shape}, not integer boards (B, 59, 64)",
    )
    require(
        activations.ndim == 3 and activations.shape[:2] == boards.shape[:2],
        f"{activations_file} {activations.shape} does not belong to {boards_file} {boards.shape}",
    )
    is_padding = boards[..., :1] == IGNORE
    is_valid = np.where(is_padding, boards == IGNORE, (boards >= 0) & (boards <= YOURS))
    require(
        is_valid.all(),
        f"{boards_file} has a label out of range: a board is all 0, 1 and 2, or all -100",
    )
    return activations, boards
