"""Named points at which activations can be read or replaced, as in TransformerLens."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.modules import module as torch_module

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

_GRADIENT_ADVICE = "Read the gradient with run_with_hooks(tokens, bwd_hooks=[(name, function)])."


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
        return bool(self.functions or self.backward_functions) or _has_torch_hooks(self)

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

    def through_forward_hooks(self, x: Tensor) -> Tensor:
        """Pass `x` through the forward hooks alone: both `functions` and torch's own."""
        backward_functions = self.backward_functions
        self.backward_functions = []
        try:
            return self(x)
        finally:
            self.backward_functions = backward_functions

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
    """Whether any hook is attached to `module` or to anything inside it.

    A fast path that skips the call of a submodule would skip that submodule's hooks.
    """
    return any(
        part.is_hooked if isinstance(part, HookPoint) else _has_torch_hooks(part)
        for part in module.modules()
    )


def _has_torch_hooks(module: nn.Module) -> bool:
    """Whether torch runs any hook when `module` is called: the module's own, or a global one."""
    return _has_torch_backward_hooks(module) or bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or torch_module._global_forward_hooks
        or torch_module._global_forward_pre_hooks
    )


def _has_torch_backward_hooks(module: nn.Module) -> bool:
    return bool(
        module._backward_hooks
        or module._backward_pre_hooks
        or torch_module._global_backward_hooks
        or torch_module._global_backward_pre_hooks
    )


def run_recurrence(run: Callable[[Tap], Tensor], points: Mapping[str, HookPoint]) -> Tensor:
    """Run a recurrence so that hooks inside it see whole games, and yet their edits feed back.

    A hook that only reads is called once. If any hook edits, the recurrence runs again. Every hook
    is then called at each move, on the whole game with that move's value up to date, and only that
    move of its result is kept. A backward hook gets the whole game's gradient once, and can only
    read it.

    torch's own forward hooks follow the same rules. Its backward hooks are refused.
    """
    require(
        not (torch.is_grad_enabled() and any(map(_has_torch_backward_hooks, points.values()))),
        f"torch's backward hooks cannot run inside a recurrence. {_GRADIENT_ADVICE}",
    )
    values_by_move: dict[str, list[Tensor]] = {
        name: [] for name, point in points.items() if point.is_hooked
    }

    def record(name: str, move: int, value: Tensor) -> Tensor:
        if name in values_by_move:
            values_by_move[name].append(value)
        return value

    output = run(record)
    whole_games = {name: torch.stack(values, dim=1) for name, values in values_by_move.items()}
    is_edited = any(_is_edited(points[name], values) for name, values in whole_games.items())
    zeros_by_move = {
        name: _watched_zeros(points[name], activation).unbind(1)
        for name, activation in whole_games.items()
        if points[name].wants_gradient
    }
    if not is_edited and not zeros_by_move:
        return output

    def through_hooks(name: str, move: int, value: Tensor) -> Tensor:
        point = points[name]
        if is_edited and name in values_by_move:
            values_by_move[name][move] = value
            edited = point.through_forward_hooks(torch.stack(values_by_move[name], dim=1))
            _require_gradient_unwatched(edited)
            value = edited[:, move].clone()
        if name in zeros_by_move:
            return value + zeros_by_move[name][move]
        return value

    return run(through_hooks)


def _is_edited(point: HookPoint, activation: Tensor) -> bool:
    """Whether a point's forward hooks return another tensor or edit in place. They get a copy."""
    copy = activation.clone()
    result = point.through_forward_hooks(copy)
    _require_gradient_unwatched(copy)
    return result is not copy or not torch.equal(copy, activation)


def _require_gradient_unwatched(copy: Tensor) -> None:
    """Refuse a hook that waits for the gradient of its copy, which the recurrence does not use."""
    require(
        not copy.retains_grad and not copy._backward_hooks,
        f"a hook inside a recurrence gets a copy, which has no gradient. {_GRADIENT_ADVICE}",
    )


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
