"""Reads PyTorch files: a tensor of games, lists of games, or an outer object with either."""

import re
import warnings
from collections.abc import Iterator
from typing import Any

from othello.records.containers.arrays import games_of
from othello.records.containers.pickles import require_small
from othello.records.containers.wrappers import records_in
from othello.records.record import Item, NoGamesError, Source
from othello.support.errors import OthelloError, require

# What `torch.load` names when it refuses a NumPy array or a data set. Unlike a pickled model,
# these may hold games.
_ARRAY_OR_DATASET = re.compile("_reconstruct|Dataset")
_ITEMS_CHECKED = 9
"""How many of a list's first items are checked for being tensors of many games."""


def read(source: Source) -> Iterator[Item]:
    """Yield the games in a file that `torch.save` wrote."""
    import torch

    def tensor_size(value: Any) -> int:
        """The number of elements in a dense tensor that has data, and 0 for any other value."""
        if not torch.is_tensor(value) or value.layout != torch.strided or value.is_meta:
            return 0
        if value.numel() > source.size:  # a view can claim any size
            return 0
        return value.numel()

    def holds_many_games(value: Any) -> bool:
        return tensor_size(value) > 0 and value.squeeze().ndim > 1

    def tensor_as_list(tensor: Any) -> Any:
        """A tensor's values, or None if they cannot be games."""
        if not tensor_size(tensor):
            return None
        if tensor.is_floating_point() and not tensor.equal(tensor.round()):
            return None
        squeezed = tensor.squeeze()
        return squeezed.tolist() if squeezed.ndim < 3 else None

    def without_tensors(value: Any) -> Any:
        """The value with lists in place of its tensors, at any depth."""
        if isinstance(value, dict):
            return {key: without_tensors(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            if any(map(holds_many_games, value[:_ITEMS_CHECKED])):  # splits, as in (train, test)
                return {f"part {index}": without_tensors(part) for index, part in enumerate(value)}
            return list(map(without_tensors, value))
        if torch.is_tensor(value):
            return tensor_as_list(value)
        return value

    content = _load(source)
    require_small(content, source.packed, tensor_size)
    if tensor_size(content):
        # NumPy lacks some of torch's float types, such as bfloat16.
        tensor = content.float() if content.is_floating_point() else content
        yield from games_of(tensor.numpy(force=True), source)
    else:
        yield from records_in([without_tensors(content)], source)


def _load(source: Source) -> Any:
    """Load the file with `weights_only`, so that it cannot run code."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.load(source.file, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file can fail anywhere inside torch.load
        require("weights_only" in str(error), "it is cut short, damaged or not a PyTorch file")
        unsafe = "it holds more than tensors, and loading it could run code"
        if _ARRAY_OR_DATASET.search(str(error)):
            raise OthelloError(f"{unsafe}. Save the games as one tensor.") from None
        raise NoGamesError(unsafe) from None
