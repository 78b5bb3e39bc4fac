"""`.bin` shards: no header, N * 60 int8 squares, each game padded with -1."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from othello.data.rows import Rows
from othello.engine.notation import MAX_MOVES, PAD
from othello.support.errors import OthelloError, require
from othello.support.storage import PathLike, allow_open_files, list_files

SHARD_GAMES = 100_000


class Shards(Rows):
    """Every shard of a folder, in name order, memory-mapped and checked for size and range."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        require(self.folder.is_dir(), f"{folder}: no such folder. Run prepare_data.py first.")
        self.paths = list_files(self.folder, "*.bin")
        require(self.paths, f"{folder} holds no .bin shards")
        allow_open_files(len(self.paths))
        super().__init__([_map_shard(path) for path in self.paths])

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        """Pickle only the path, so that a spawned worker maps the files and copies no games."""
        return Shards, (self.folder,)


def in_chunks(games: np.ndarray) -> Iterator[np.ndarray]:
    """Yield views of at most `SHARD_GAMES` games each, to limit the memory used to process them."""
    for first in range(0, len(games), SHARD_GAMES):
        yield games[first : first + SHARD_GAMES]


def _map_shard(path: Path) -> np.ndarray:
    """Memory-map a shard as (N, 60) int8, checking its size and the range of its values."""
    size = path.stat().st_size
    require(size, f"{path} is empty")
    require(
        size % MAX_MOVES == 0,
        f"{path} is cut short or not a shard: {size} bytes is not a whole number of 60-byte games",
    )
    games = np.memmap(path, np.int8, "r", shape=(size // MAX_MOVES, MAX_MOVES))
    if games.min() < PAD or games.max() > 63:
        is_out_of_range = (games < PAD) | (games > 63)
        game, move = divmod(int(np.argmax(is_out_of_range)), MAX_MOVES)
        raise OthelloError(
            f"{path}, game {game + 1}, move {move + 1}: the value {games[game, move]} is out of "
            "range (squares are 0 to 63, and -1 pads)"
        )
    return games
