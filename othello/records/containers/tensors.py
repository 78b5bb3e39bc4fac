"""PyTorch's files: a tensor of games, lists of them, or an outer object with either."""

import re
import warnings
from collections.abc import Iterator
from typing import Any

from othello.records.containers.arrays import games_of
from othello.records.containers.pickles import records_in, require_small
from othello.records.record import Item, NoGamesError, Source
from othello.support.errors import OthelloError, require


def read(source: Source) -> Iterator[Item]:
    import torch

    def size(value: Any) -> int:
        """0 for all but a plain tensor. A view can claim any size."""
        is_plain = torch.is_tensor(value) and value.layout == torch.strided and not value.is_meta
        return value.numel() if is_plain and value.numel() <= source.size else 0

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            is_splits = any(size(each) and each.squeeze().ndim > 1 for each in value[:9])
            return (
                plain({f"part {i}": x for i, x in enumerate(value)})
                if is_splits
                else [*map(plain, value)]
            )
        if not torch.is_tensor(value):
            return value
        is_whole = size(value) and (not value.is_floating_point() or value.equal(value.round()))
        return value.squeeze().tolist() if is_whole and value.squeeze().ndim < 3 else None

    try:
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(source.file, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file can fail anywhere inside torch.load
        require("weights_only" in str(error), "it is cut short, damaged or not a PyTorch file")
        unsafe = "it holds more than tensors, and loading it could run code"
        if re.search("_reconstruct|Dataset", str(error)):  # arrays or data sets, and not a module
            raise OthelloError(f"{unsafe}. Save the games as one tensor.") from None
        raise NoGamesError(unsafe) from None
    require_small(content, source.packed, size)
    if size(content):
        values = content.float() if content.is_floating_point() else content
        yield from games_of(values.numpy(force=True), source)
    else:
        yield from records_in([plain(content)], source)
