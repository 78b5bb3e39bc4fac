"""Reads and writes safetensors files, which hold only tensors and text, and cannot run code."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from othello.support.errors import OthelloError, require
from othello.support.storage import write_bytes

_CHECKSUM = "tensors_sha256"


def digest(tensors: Mapping[str, Tensor]) -> str:
    """A SHA-256 checksum of the tensors' names and values."""
    hasher = hashlib.sha256()
    for name in sorted(tensors):
        flat = tensors[name].detach().cpu().contiguous().view(-1)
        hasher.update(name.encode())
        hasher.update(flat.view(torch.uint8).numpy().data)
    return hasher.hexdigest()


def encode_tensors(tensors: Mapping[str, Tensor], record: dict[str, Any] | None = None) -> bytes:
    """The bytes of a safetensors file. Its header holds `record` and the checksum, as JSON."""
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    header = dict(record or {})
    header[_CHECKSUM] = digest(copies)
    return safetensors.torch.save(copies, {"record": json.dumps(header)})


def save_tensors(
    path: Path, tensors: Mapping[str, Tensor], record: dict[str, Any] | None = None
) -> None:
    """Write tensors and a JSON record to a safetensors file, atomically."""
    write_bytes(path, encode_tensors(tensors, record))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """A file's tensors and its JSON record. The checksum is verified, if the file has one."""
    require(path.is_file(), f"{path} is missing")
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            record = json.loads(metadata.get("record", "{}"))
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, ValueError) as error:
        raise OthelloError(f"{path} is cut short or damaged: {error}") from None
    if _CHECKSUM in record:
        saved_checksum = record.pop(_CHECKSUM)
        require(
            saved_checksum == digest(tensors),
            f"{path} is damaged: its values do not match the checksum that was saved with them",
        )
    return tensors, record


def load_weights(model: nn.Module, path: Path) -> None:
    """Load a safetensors file into `model`, whose keys and shapes it must match exactly."""
    weights, _ = read_tensors(path)
    require_fit(weights, model.state_dict(), str(path))
    model.load_state_dict(weights)


def require_fit(found: Mapping[str, Tensor], wanted: Mapping[str, Tensor], source: str) -> None:
    """Raise an error that names the first key of `found` that is missing, misshapen or extra."""
    for name, tensor in wanted.items():
        require(name in found, f"{source} does not fit the model: it has no {name!r}")
        require(
            found[name].shape == tensor.shape,
            f"{source} does not fit the model: {name!r} has shape {tuple(found[name].shape)}, "
            f"not {tuple(tensor.shape)}",
        )
    for name in found:
        require(name in wanted, f"{source} does not fit the model: unexpected key {name!r}")
