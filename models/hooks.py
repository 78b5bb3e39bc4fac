"""Named points at which activations can be read or replaced, as in TransformerLens."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from othello.config import suggestion
from othello.errors import OthelloError, require

HookFn = Callable[..., Tensor | None]
"""`fn(activation, hook)`. It returns the new activation, or None to keep the one that it got."""
Names = str | Sequence[str] | Callable[[str], bool]
Tap = Callable[[str, int, Tensor], Tensor]
"""A recurrence shows it each named value (B, ...) at each move, and goes on with the result."""


class HookPoint(nn.Module):
    """The identity, until functions are attached to it."""

    def __init__(self) -> None:
        super().__init__()
        self.name = ""
        self.functions: list[HookFn] = []

    def forward(self, x: Tensor) -> Tensor:
        for function in self.functions:
            by_keyword = "hook" in list(inspect.signature(function).parameters)[1:]
            changed = function(x, hook=self) if by_keyword else function(x, self)
            x = x if changed is None else changed
        return x

    def layer(self) -> int:
        """The index of the block that this point is in, from 0."""
        require(self.name.startswith("blocks."), f"{self.name} is not in a block")
        return int(self.name.split(".")[1])


class HookedModule(nn.Module):
    @property
    def hook_points(self) -> dict[str, HookPoint]:
        return {name: part for name, part in self.named_modules() if isinstance(part, HookPoint)}

    @contextmanager
    def hooks(self, fwd_hooks: Sequence[tuple[Names, HookFn]] = ()) -> Iterator[None]:
        """Attach functions, by name or by a test on names, for the length of a `with` block."""
        points = self.hook_points
        attached = [(name, fn) for names, fn in fwd_hooks for name in _select(names, list(points))]
        for name, function in attached:
            points[name].name = name
            points[name].functions.append(function)
        try:
            yield
        finally:
            for name, _ in attached:
                points[name].functions.pop()

    def run_with_hooks(self, x: Tensor, fwd_hooks: Sequence[tuple[Names, HookFn]] = ()) -> Tensor:
        with self.hooks(fwd_hooks):
            return self(x)

    def run_with_cache(
        self, x: Tensor, names_filter: Names | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The output, and the activations at every hook point or at the chosen ones."""
        cache: dict[str, Tensor] = {}

        def keep(activation: Tensor, hook: HookPoint) -> None:
            cache[hook.name] = activation.detach().clone()  # a later hook may edit it in place

        names = list(self.hook_points) if names_filter is None else names_filter
        return self.run_with_hooks(x, [(names, keep)]), cache


def residual_name(layer: int) -> str:
    """The hook point of a layer: the stream after block `layer`, from 1; 0 is the embeddings."""
    return f"blocks.{layer - 1}.hook_resid_post" if layer else "blocks.0.hook_resid_pre"


def is_hooked(module: nn.Module) -> bool:
    return any(part.functions for part in module.modules() if isinstance(part, HookPoint))


def run_recurrence(run: Callable[[Tap], Tensor], points: Mapping[str, nn.Module]) -> Tensor:
    """Run a recurrence so that hooks inside it see whole games, and yet their edits feed back.

    A hook that only reads is called once. If any edits, the recurrence runs again: every hook is
    then called at each move, with that move up to date, and that move's column of it is kept.
    """
    columns: dict[str, list[Tensor]] = {name: [] for name in points if is_hooked(points[name])}

    def record(name: str, move: int, x: Tensor) -> Tensor:
        columns.get(name, []).append(x)
        return x

    def through_hooks(name: str, move: int, x: Tensor) -> Tensor:
        if name not in columns:
            return x
        columns[name][move] = x
        return points[name](torch.stack(columns[name], dim=1))[:, move].clone()

    def edits(name: str) -> bool:
        shown = torch.stack(columns[name], dim=1)
        before = shown.clone()
        return points[name](shown) is not shown or not torch.equal(shown, before)

    output = run(record)
    return run(through_hooks) if any(map(edits, columns)) else output


def _select(names: Names, known: list[str]) -> list[str]:
    if callable(names):
        return list(filter(names, known))
    chosen = [names] if isinstance(names, str) else list(names)
    for name in chosen:
        if name not in known:
            raise OthelloError(f"there is no hook point {name!r}.{suggestion(name, known)}")
    return chosen
