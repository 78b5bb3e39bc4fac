"""safetensors files, which hold tensors and text and so cannot run code."""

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
    """A checksum of the names and the values."""
    found = hashlib.sha256()
    for name in sorted(tensors):
        found.update(name.encode())
        found.update(
            tensors[name].detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data
        )
    return found.hexdigest()


def encode_tensors(tensors: Mapping[str, Tensor], record: dict[str, Any] | None = None) -> bytes:
    """The header holds a JSON record, and in it the tensors' checksum."""
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    text = json.dumps((record or {}) | {_CHECKSUM: digest(copies)})
    return safetensors.torch.save(copies, {"record": text})


def save_tensors(
    path: Path, tensors: Mapping[str, Tensor], record: dict[str, Any] | None = None
) -> None:
    write_bytes(path, encode_tensors(tensors, record))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and the record. A file with no checksum is taken as it is."""
    require(path.is_file(), f"{path} is missing")
    try:
        with safetensors.safe_open(path, "pt") as file:
            record = json.loads((file.metadata() or {}).get("record", "{}"))
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, ValueError) as error:
        raise OthelloError(f"{path} is cut short or damaged: {error}") from None
    if _CHECKSUM in record:
        require(
            record.pop(_CHECKSUM) == digest(tensors),
            f"{path} is damaged: its values do not match the checksum that was saved with them",
        )
    return tensors, record


def load_weights(model: nn.Module, path: Path) -> None:
    weights, _ = read_tensors(path)
    require_fit(weights, model.state_dict(), str(path))
    model.load_state_dict(weights)


def require_fit(found: Mapping[str, Tensor], wanted: Mapping[str, Tensor], source: str) -> None:
    """Name the first key that is missing, left over or of the wrong shape."""
    for name, tensor in wanted.items():
        require(name in found, f"{source} does not fit the model: it has no {name!r}")
        require(
            found[name].shape == tensor.shape,
            f"{source} does not fit the model: {name!r} has shape {tuple(found[name].shape)}, "
            f"not {tuple(tensor.shape)}",
        )
    for name in found:
        require(name in wanted, f"{source} does not fit the model: unexpected key {name!r}")
