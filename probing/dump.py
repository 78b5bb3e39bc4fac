"""Reads a dump: the `data_probing` folder of saved activations, boards and games.

JSON records tie its files to one checkpoint and one set of games. `probing.dump_writer` writes it.
"""

from pathlib import Path
from typing import Any, Literal

import numpy as np

from othello.support.errors import OthelloError, require
from othello.support.storage import checksum, read_versioned

FORMAT_VERSION = 1
FOLDER = "data_probing"
RECORD = "dump.json"
LAYER_RECORD = "layer.json"
Weights = Literal["trained", "untrained"]
REDO = "Run create_data_probing.py again."


def layer_folder(dump: Path, layer: int, weights: Weights = "trained") -> Path:
    """The folder in which a dump keeps one layer's activations."""
    if weights == "trained":
        return dump / f"layer_{layer}"
    return dump / "untrained" / f"layer_{layer}"


def map_array(path: Path) -> np.ndarray:
    """Open a .npy file as a read-only memory map."""
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, SyntaxError, EOFError) as error:
        raise OthelloError(f"{path} is cut short or is not a .npy array: {error}") from None


def read_layer_record(folder: Path) -> dict[str, Any]:
    """A layer's record: its number, its checkpoint, and the checksums of its activation files and
    of the matching board files."""
    return read_versioned(folder / LAYER_RECORD, FORMAT_VERSION, "layer", "checkpoint", "checksums")


class Dump:
    """A folder that `create_data_probing.py` wrote."""

    def __init__(self, path: Path) -> None:
        require(
            (path / RECORD).is_file(), f"{path} holds no dump. Run create_data_probing.py first."
        )
        self.path = path
        keys = ("step", "checkpoint", "untrained_checkpoint", "data", "layers", "game_files")
        self.record = read_versioned(path / RECORD, FORMAT_VERSION, *keys)
        self.layers: list[int] = self.record["layers"]

    def made_from(self) -> list[dict[str, Any]]:
        """The dump's three inputs: the trained weights, the untrained weights and the games.

        Each has the form of a saved result, so that `Store.why_stale` can check it.
        """
        record = self.record
        return [
            {"step": record["step"], "checkpoint": record["checkpoint"]},
            {"step": 0, "checkpoint": record["untrained_checkpoint"]},
            {"data": record["data"]},
        ]

    def games(self) -> np.ndarray:
        """The dump's games (N, 60), in the order of the batch files."""
        files = [self.path / "games" / name for name in self.record["game_files"]]
        games = np.concatenate([np.array(map_array(file)) for file in files])
        require(
            checksum(games) == self.record["data"]["sha256"],
            f"{self.path / 'games'} does not hold the games that this dump was made from. {REDO}",
        )
        return games

    def activations(self, layer: int, weights: Weights = "trained") -> Path:
        """The folder of a layer's activations, checked to come from this dump's checkpoint."""
        folder = layer_folder(self.path, layer, weights)
        require(
            layer in self.layers and (folder / LAYER_RECORD).is_file(),
            f"{folder} is missing. Run create_data_probing.py --layer {layer}.",
        )
        layer_record = read_layer_record(folder)
        if weights == "trained":
            checkpoint = self.record["checkpoint"]
        else:
            checkpoint = self.record["untrained_checkpoint"]
        require(
            layer_record["layer"] == layer and layer_record["checkpoint"] == checkpoint,
            f"{folder} holds the activations of another layer or checkpoint. {REDO}",
        )
        return folder
