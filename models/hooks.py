"""Named points at which activations can be read or replaced, as in TransformerLens."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from othello.support.config import suggestion
from othello.support.errors import OthelloError, require

HookFn = Callable[..., Tensor | None]
"""`fn(activation, hook)`. It returns a new activation, or None to keep the activation it got."""
Names = str | Sequence[str] | Callable[[str], bool]
"""Hook points, chosen by one name, several names, or a test on names."""
Hooks = Sequence[tuple[Names, HookFn]]
Tap = Callable[[str, int, Tensor], Tensor]
"""`tap(name, move, value)`. A recurrence calls it with each named value (B, ...) at each move, and
continues with the tensor that it returns."""


class HookPoint(nn.Module):
    """The identity function, until hooks are attached to it."""

    def __init__(self) -> None:
        super().__init__()
        self.name = ""
        self.functions: list[HookFn] = []
        self.backward_functions: list[HookFn] = []

    @property
    def is_hooked(self) -> bool:
        """Whether any hook is attached, by `HookedModule.hooks` or torch's `register_*_hook`."""
        return bool(
            self.functions
            or self.backward_functions
            or self._forward_hooks
            or self._forward_pre_hooks
            or self._backward_hooks
            or self._backward_pre_hooks
        )

    @property
    def wants_gradient(self) -> bool:
        """Whether a backward hook is attached, and gradients are being recorded."""
        return bool(self.backward_functions) and torch.is_grad_enabled()

    def forward(self, x: Tensor) -> Tensor:
        x = self.through(self.functions, x)
        if self.wants_gradient:
            if not x.requires_grad:  # a frozen model must get a gradient here too
                x = x.detach().requires_grad_()
            x = x.clone()  # the copy's gradient comes only from what follows this point
            functions = list(self.backward_functions)
            x.register_hook(lambda gradient: self.through(functions, gradient.clone()))
        return x

    def through(self, functions: Sequence[HookFn], x: Tensor) -> Tensor:
        """Pass `x` through each hook function in turn, and return the result."""
        for function in functions:
            later_parameters = list(inspect.signature(function).parameters)[1:]
            takes_keyword = "hook" in later_parameters
            replacement = function(x, hook=self) if takes_keyword else function(x, self)
            if replacement is not None:
                x = replacement
        return x

    def would_edit(self, functions: Sequence[HookFn], x: Tensor) -> bool:
        """Whether the functions return another tensor or edit in place. They get a copy of `x`."""
        copy = x.clone()
        result = self.through(functions, copy)
        return result is not copy or not torch.equal(copy, x)

    def layer(self) -> int:
        """The index of the block that this point is in, from 0."""
        require(self.name.startswith("blocks."), f"{self.name} is not in a block")
        return int(self.name.split(".")[1])


class HookedModule(nn.Module):
    """A module whose activations can be read or replaced at its `HookPoint`s."""

    @property
    def hook_points(self) -> dict[str, HookPoint]:
        return {
            name: module for name, module in self.named_modules() if isinstance(module, HookPoint)
        }

    @contextmanager
    def hooks(self, fwd_hooks: Hooks = (), bwd_hooks: Hooks = ()) -> Iterator[None]:
        """Attach hook functions, by name or by a test on names, for the length of a `with` block.

        A backward hook gets the gradient at its point, whenever an output that was computed in the
        `with` block is differentiated.
        """
        points = self.hook_points
        known = list(points)

        # Look up every name first, so that an unknown name leaves no hook attached.
        attachments: list[tuple[list[HookFn], HookFn]] = []
        for names, function in fwd_hooks:
            for name in _select(names, known):
                attachments.append((points[name].functions, function))
        for names, function in bwd_hooks:
            for name in _select(names, known):
                attachments.append((points[name].backward_functions, function))

        for name, point in points.items():
            point.name = name
        for functions, function in attachments:
            functions.append(function)
        try:
            yield
        finally:
            for functions, _ in attachments:
                functions.pop()

    def run_with_hooks(self, x: Tensor, fwd_hooks: Hooks = (), bwd_hooks: Hooks = ()) -> Tensor:
        """The output of one forward pass with these hooks attached."""
        with self.hooks(fwd_hooks, bwd_hooks):
            return self(x)

    def run_with_cache(
        self, x: Tensor, names_filter: Names | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The output, and the activations by name, at every hook point or at the chosen ones."""
        cache: dict[str, Tensor] = {}

        def keep(activation: Tensor, hook: HookPoint) -> None:
            cache[hook.name] = activation.detach().clone()  # a later hook may edit it in place

        names = list(self.hook_points) if names_filter is None else names_filter
        output = self.run_with_hooks(x, [(names, keep)])
        return output, cache


def residual_name(layer: int) -> str:
    """The name of the hook point that holds a layer of the residual stream.

    Layer 0 is the embeddings, and layer L is the output of the L-th block.
    """
    if layer == 0:
        return "blocks.0.hook_resid_pre"
    return f"blocks.{layer - 1}.hook_resid_post"


def is_hooked(module: nn.Module) -> bool:
    """Whether a hook is attached to any hook point inside `module`."""
    return any(point.is_hooked for point in module.modules() if isinstance(point, HookPoint))


def run_recurrence(run: Callable[[Tap], Tensor], points: Mapping[str, HookPoint]) -> Tensor:
    """Run a recurrence so that hooks inside it see whole games, and yet their edits feed back.

    A hook that only reads is called once. If any hook edits, the recurrence runs again. Every hook
    is then called at each move, on the whole game with that move's value up to date, and only that
    move of its result is kept. A backward hook gets the whole game's gradient once, and can only
    read it.
    """
    values_by_move: dict[str, list[Tensor]] = {
        name: [] for name, point in points.items() if point.is_hooked
    }

    def record(name: str, move: int, value: Tensor) -> Tensor:
        if name in values_by_move:
            values_by_move[name].append(value)
        return value

    output = run(record)
    whole_games = {name: torch.stack(values, dim=1) for name, values in values_by_move.items()}
    is_edited = any(
        points[name].would_edit(points[name].functions, activation)
        for name, activation in whole_games.items()
    )
    zeros_by_move = {
        name: _watched_zeros(points[name], activation).unbind(1)
        for name, activation in whole_games.items()
        if points[name].wants_gradient
    }
    if not is_edited and not zeros_by_move:
        return output

    def through_hooks(name: str, move: int, value: Tensor) -> Tensor:
        point = points[name]
        if is_edited and point.functions:
            values_by_move[name][move] = value
            edited = point.through(point.functions, torch.stack(values_by_move[name], dim=1))
            value = edited[:, move].clone()
        if name in zeros_by_move:
            return value + zeros_by_move[name][move]
        return value

    return run(through_hooks)


def _watched_zeros(point: HookPoint, like: Tensor) -> Tensor:
    """Zeros whose gradient is shown to the point's backward hooks.

    Added to an activation move by move, they get the same gradient as the activation, including
    the part that flows through later moves.
    """
    functions = list(point.backward_functions)
    message = f"a backward hook at {point.name}, inside a recurrence, can only read the gradient"

    def show_gradient(gradient: Tensor) -> None:
        require(not point.would_edit(functions, gradient), message)

    zeros = torch.zeros_like(like, requires_grad=True)
    zeros.register_hook(show_gradient)
    return zeros


def _select(names: Names, known: list[str]) -> list[str]:
    """The names of the hook points that `names` chooses. An unknown name is an error."""
    if callable(names):
        return list(filter(names, known))
    chosen = [names] if isinstance(names, str) else list(names)
    for name in chosen:
        if name not in known:
            raise OthelloError(f"there is no hook point {name!r}.{suggestion(name, known)}")
    return chosen
