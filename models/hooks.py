"""Named points at which activations can be read or replaced, as in TransformerLens."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from othello.support.config import suggestion
from othello.support.errors import OthelloError, require

HookFn = Callable[..., Tensor | None]
"""`fn(activation, hook)`. It returns the new activation, or None to keep the one that it got."""
Names = str | Sequence[str] | Callable[[str], bool]
Hooks = Sequence[tuple[Names, HookFn]]
Tap = Callable[[str, int, Tensor], Tensor]
"""A recurrence shows it each named value (B, ...) at each move, and goes on with the result."""


class HookPoint(nn.Module):
    """The identity, until functions are attached to it."""

    def __init__(self) -> None:
        super().__init__()
        self.name = ""
        self.functions: list[HookFn] = []
        self.backward_functions: list[HookFn] = []

    @property
    def is_hooked(self) -> bool:
        """Whether anything is attached, by `hooks` or by torch's own `register_*_hook`."""
        ours = self.functions or self.backward_functions
        torchs = self._forward_hooks or self._forward_pre_hooks or self._backward_hooks
        return bool(ours or torchs or self._backward_pre_hooks)

    @property
    def wants_gradient(self) -> bool:
        return bool(self.backward_functions) and torch.is_grad_enabled()

    def forward(self, x: Tensor) -> Tensor:
        x = self.through(self.functions, x)
        if self.wants_gradient:
            # The copy's gradient is this point's alone, and a frozen model gets one too.
            x = (x if x.requires_grad else x.detach().requires_grad_()).clone()
            functions = list(self.backward_functions)
            x.register_hook(lambda gradient: self.through(functions, gradient.clone()))
        return x

    def through(self, functions: Sequence[HookFn], x: Tensor) -> Tensor:
        for function in functions:
            by_keyword = "hook" in list(inspect.signature(function).parameters)[1:]
            changed = function(x, hook=self) if by_keyword else function(x, self)
            x = x if changed is None else changed
        return x

    def would_edit(self, functions: Sequence[HookFn], x: Tensor) -> bool:
        shown = x.clone()
        return self.through(functions, shown) is not shown or not torch.equal(shown, x)

    def layer(self) -> int:
        """The index of the block that this point is in, from 0."""
        require(self.name.startswith("blocks."), f"{self.name} is not in a block")
        return int(self.name.split(".")[1])


class HookedModule(nn.Module):
    @property
    def hook_points(self) -> dict[str, HookPoint]:
        return {name: part for name, part in self.named_modules() if isinstance(part, HookPoint)}

    @contextmanager
    def hooks(self, fwd_hooks: Hooks = (), bwd_hooks: Hooks = ()) -> Iterator[None]:
        """Attach functions, by name or by a test on names, for the length of a `with` block.

        A backward hook gets the gradient at its point, when an output of that block is derived.
        """
        points = self.hook_points
        attached = [
            (getattr(points[name], kind), function)
            for kind, given in (("functions", fwd_hooks), ("backward_functions", bwd_hooks))
            for names, function in given
            for name in _select(names, list(points))
        ]
        for name, point in points.items():
            point.name = name
        for functions, function in attached:
            functions.append(function)
        try:
            yield
        finally:
            for functions, _ in attached:
                functions.pop()

    def run_with_hooks(self, x: Tensor, fwd_hooks: Hooks = (), bwd_hooks: Hooks = ()) -> Tensor:
        with self.hooks(fwd_hooks, bwd_hooks):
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
    return any(part.is_hooked for part in module.modules() if isinstance(part, HookPoint))


def run_recurrence(run: Callable[[Tap], Tensor], points: Mapping[str, HookPoint]) -> Tensor:
    """Run a recurrence so that hooks inside it see whole games, and yet their edits feed back.

    A hook that only reads is called once. If any edits, the recurrence runs again: every hook is
    then called at each move, with that move up to date, and that move's column of it is kept.
    A backward hook gets the whole game's gradient once, and can only read it.
    """
    columns: dict[str, list[Tensor]] = {name: [] for name in points if points[name].is_hooked}

    def record(name: str, move: int, x: Tensor) -> Tensor:
        columns.get(name, []).append(x)
        return x

    def through_hooks(name: str, move: int, x: Tensor) -> Tensor:
        point = points[name]
        if is_edited and point.functions:
            columns[name][move] = x
            x = point.through(point.functions, torch.stack(columns[name], dim=1))[:, move].clone()
        return x + zeros[name][move] if name in zeros else x

    output = run(record)
    seen = {name: torch.stack(each, dim=1) for name, each in columns.items()}
    is_edited = any(points[name].would_edit(points[name].functions, x) for name, x in seen.items())
    zeros = {
        name: _watched_zeros(points[name], x).unbind(1)
        for name, x in seen.items()
        if points[name].wants_gradient
    }
    return run(through_hooks) if is_edited or zeros else output


def _watched_zeros(point: HookPoint, like: Tensor) -> Tensor:
    """Added to an activation move by move, they get its gradient, through later moves too."""
    zeros, functions = torch.zeros_like(like, requires_grad=True), list(point.backward_functions)
    message = f"a backward hook at {point.name}, inside a recurrence, can only read the gradient"
    zeros.register_hook(
        lambda gradient: require(not point.would_edit(functions, gradient), message)
    )
    return zeros


def _select(names: Names, known: list[str]) -> list[str]:
    if callable(names):
        return list(filter(names, known))
    chosen = [names] if isinstance(names, str) else list(names)
    for name in chosen:
        if name not in known:
            raise OthelloError(f"there is no hook point {name!r}.{suggestion(name, known)}")
    return chosen
