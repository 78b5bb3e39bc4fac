"""The `data_probing` folder: its layout, and the records that tie its files together."""

from pathlib import Path
from typing import Any, Literal

import numpy as np

from othello.support.errors import OthelloError, require
from othello.support.storage import checksum, read_versioned

FORMAT_VERSION = 1
FOLDER, RECORD, LAYER_RECORD = "data_probing", "dump.json", "layer.json"
Weights = Literal["trained", "untrained"]
REDO = "Run create_data_probing.py again."


def layer_folder(dump: Path, layer: int, weights: Weights = "trained") -> Path:
    return (dump if weights == "trained" else dump / "untrained") / f"layer_{layer}"


def map_array(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, SyntaxError, EOFError) as error:
        raise OthelloError(f"{path} is cut short or is not a .npy array: {error}") from None


def read_layer_record(folder: Path) -> dict[str, Any]:
    """A layer's checkpoint, and the checksums of its activations and of the boards they go with."""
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
        """Its weights, its untrained weights and its games, each as a result would record it."""
        record = self.record
        return [
            {"step": record["step"], "checkpoint": record["checkpoint"]},
            {"step": 0, "checkpoint": record["untrained_checkpoint"]},
            {"data": record["data"]},
        ]

    def games(self) -> np.ndarray:
        """(N, 60), in the order of the batch files."""
        files = [self.path / "games" / name for name in self.record["game_files"]]
        games = np.concatenate([np.array(map_array(file)) for file in files])
        require(
            checksum(games) == self.record["data"]["sha256"],
            f"{self.path / 'games'} holds other games than this dump was made from. {REDO}",
        )
        return games

    def activations(self, layer: int, weights: Weights = "trained") -> Path:
        """A layer's folder, checked to be of this dump's checkpoint."""
        folder = layer_folder(self.path, layer, weights)
        require(
            layer in self.layers and (folder / LAYER_RECORD).is_file(),
            f"{folder} is missing. Run create_data_probing.py --layer {layer}.",
        )
        found = read_layer_record(folder)
        wanted = self.record["checkpoint" if weights == "trained" else "untrained_checkpoint"]
        require(
            (found["layer"], found["checkpoint"]) == (layer, wanted),
            f"{folder} is of another layer or checkpoint than its place in the dump says. {REDO}",
        )
        return folder
