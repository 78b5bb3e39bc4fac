"""safetensors files, which hold tensors and text and so cannot run code."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor, nn

from othello.errors import OthelloError, require
from othello.storage import write_bytes


def save_tensors(
    path: Path, tensors: Mapping[str, Tensor], record: dict[str, Any] | None = None
) -> None:
    """Write tensors atomically, with a JSON record in the file's header."""
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    metadata = None if record is None else {"record": json.dumps(record)}
    write_bytes(path, safetensors.torch.save(copies, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    require(path.is_file(), f"{path} is missing")
    try:
        with safetensors.safe_open(path, "pt") as file:
            record = json.loads((file.metadata() or {}).get("record", "{}"))
            return {name: file.get_tensor(name).clone() for name in file.keys()}, record  # noqa: SIM118
    except (safetensors.SafetensorError, ValueError) as error:
        raise OthelloError(f"{path} is cut short or damaged: {error}") from None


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
