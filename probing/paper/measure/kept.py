"""Keeps each measurement in a file whose name is a checksum of all that it was made from."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from models.tensor_files import read_tensors, save_tensors
from othello.support.errors import OthelloError, notice
from othello.support.storage import checksum
from probing.result_file import FORMAT_VERSION, Row, as_stored

METHOD_VERSION = 1
"""Raise it after correcting any of these measurements, and they are all made again."""
_KEY_LENGTH = 12


class Kept:
    """A folder of measurements, each a dict of arrays and plain values.

    `inputs` are what all of them depend on. So those of other weights, games or settings are never
    found in their place, and stay beside them.
    """

    def __init__(self, folder: Path, **inputs: Any) -> None:
        self.folder = folder
        self.inputs = {"method_version": METHOD_VERSION} | inputs

    def given(self, **inputs: Any) -> "Kept":
        """The measurements that depend on these further inputs."""
        return Kept(self.folder, **self.inputs | inputs)

    def get(self, name: str, measure: Callable[[], Row]) -> Row:
        """The measurement of this name. It is made and saved, if it is not there."""
        if (found := self.find(name)) is not None:
            return found
        self.save(name, measure())
        return self._read(name)

    def find(self, name: str) -> Row | None:
        if not self._path(name).is_file():
            return None
        try:
            return self._read(name)
        except OthelloError as error:
            notice(f"{error}. It is measured again.")
            self._path(name).unlink()
            return None

    def save(self, name: str, measured: Row) -> None:
        arrays = {key: value for key, value in measured.items() if isinstance(value, np.ndarray)}
        values = {key: value for key, value in measured.items() if key not in arrays}
        record = {"format_version": FORMAT_VERSION, "inputs": self.inputs, "values": values}
        tensors = {key: torch.from_numpy(array.copy()) for key, array in arrays.items()}
        save_tensors(self._path(name), tensors, as_stored(record))

    def _read(self, name: str) -> Row:
        tensors, record = read_tensors(self._path(name))
        return record["values"] | {key: tensor.numpy() for key, tensor in tensors.items()}

    def _path(self, name: str) -> Path:
        key = checksum(json.dumps(as_stored(self.inputs), sort_keys=True).encode())
        return self.folder / f"{name}_{key[:_KEY_LENGTH]}.safetensors"
