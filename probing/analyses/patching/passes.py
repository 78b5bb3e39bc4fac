"""Runs a model many times on one batch of games, each time with other activations at one point."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from models.base import SequenceModel
from models.hooks import HookPoint, Hooks
from models.layers.block import Block
from models.lm import LanguageModel
from othello.support.config import suggestion
from othello.support.errors import OthelloError, require

Cache = Mapping[str, Tensor]
Edit = Callable[[Tensor, Tensor], Tensor]
"""`edit(activations, rows)` gives new activations. Row r is game r % B, in copy r // B."""

_MOVES_IN_A_CPU_PASS = 2048
"""A CPU is fastest on few enough moves to keep their activations in its cache."""
_MOVES_IN_A_GPU_PASS = 65_536


class Outputs(NamedTuple):
    """What a metric is given."""

    logits: Tensor
    cache: dict[str, Tensor]


class _Start(NamedTuple):
    """A way to run the model from part-way."""

    inputs: list[str]
    """The hook points whose activations it needs."""
    forward: Callable[..., Tensor]
    """From the tokens and those activations to the logits."""


class Passes:
    """Forward passes on `tokens` (B, T). Each keeps the hook points in `names`."""

    def __init__(self, model: SequenceModel, tokens: Tensor, names: Sequence[str]) -> None:
        self._model = model
        self._tokens = tokens
        self._names = list(names)
        moves = _MOVES_IN_A_CPU_PASS if tokens.is_cpu else _MOVES_IN_A_GPU_PASS
        # A user's hook may count on the batch as it was given.
        self._rows_in_a_pass = len(tokens) if model.has_hooks else max(1, moves // tokens.shape[1])

    def run(self, edits: Mapping[str, Edit] = {}, also: Sequence[str] = ()) -> Outputs:
        """The whole model, with `edits` by hook point. `also` are more names to keep."""
        return self._run(
            1, edits, [*self._names, *also], lambda rows: self._model(self._tokens[rows])
        )

    def patch_each(
        self, plain: Outputs, point: str, new: Tensor, sizes: Sequence[int]
    ) -> Iterator[Outputs]:
        """The outputs with each slice of the point's activations in turn taken from `new`.

        `sizes` counts the slices along each axis but the games'. It has 1 for a whole axis.
        """
        n_games = len(new)
        slice_numbers = torch.arange(math.prod(sizes), device=new.device)

        def replace(activations: Tensor, rows: Tensor, chosen: Tensor) -> Tensor:
            """In the batch's i-th copy, replace slice number `chosen[i]`."""
            chosen_by_row = chosen[rows // n_games].view(-1, *[1] * len(sizes))
            is_patched = slice_numbers.view(*sizes) == chosen_by_row
            return torch.where(is_patched, new[rows % n_games], activations)

        copies_in_a_pass = max(1, self._rows_in_a_pass // n_games)
        for chosen in slice_numbers.split(copies_in_a_pass):
            yield from self._rerun(plain, point, partial(replace, chosen=chosen), len(chosen))

    def _rerun(self, plain: Outputs, point: str, edit: Edit, n_copies: int) -> Iterator[Outputs]:
        """The outputs of each of several copies of the batch, with an edit at one point.

        What comes before that point is not run again. It is read from `plain`: see `inputs`.
        """
        n_games = len(self._tokens)
        start = self._start(point)

        def forward(rows: Tensor) -> Tensor:
            games = rows % n_games
            kept = [plain.cache[name][games] for name in start.inputs]
            return start.forward(self._tokens[games], *kept)

        logits, cache = self._run(n_copies, {point: edit}, self._names, forward)
        before_the_edit = {name: plain.cache[name] for name in self._names}
        for copy in range(n_copies):
            rows = slice(copy * n_games, (copy + 1) * n_games)
            after_it = {name: values[rows] for name, values in cache.items()}
            yield Outputs(logits[rows], before_the_edit | after_it)

    def inputs(self, points: Sequence[str]) -> list[str]:
        """The hook points that `plain` must keep, for `patch_each` at these points."""
        return [name for point in points for name in self._start(point).inputs]

    def _start(self, point: str) -> _Start:
        """At the point's block, or for a head after its attention. Hooks get whole passes."""
        model = self._model
        layer, hook = model.locate(point)
        if not isinstance(model, LanguageModel) or layer == 0 or model.has_hooks:
            return _Start([], model)
        block = model.blocks[layer - 1]

        def from_layer(first: int, tokens: Tensor, x: Tensor) -> Tensor:
            return model.unembed(model.blocks.run_from(first, x, tokens))

        def from_heads(tokens: Tensor, x: Tensor, z: Tensor) -> Tensor:
            return from_layer(layer, tokens, block.after_mixer(x, block.attn.after_heads(z)))

        block_input = model.point(layer - 1)
        if (
            hook == "attn.hook_z"
            and isinstance(block, Block)
            and hasattr(block.attn, "after_heads")
        ):
            return _Start([block_input, point], from_heads)
        return _Start([block_input], partial(from_layer, layer - 1))

    def _run(
        self,
        n_copies: int,
        edits: Mapping[str, Edit],
        names: Sequence[str],
        forward: Callable[[Tensor], Tensor],
    ) -> Outputs:
        def edited(activations: Tensor, hook: HookPoint, rows: Tensor) -> Tensor:
            return edits[hook.name](activations, rows)

        def keep(activations: Tensor, hook: HookPoint, kept: dict[str, Tensor]) -> None:
            kept[hook.name] = activations

        passes = []
        all_rows = torch.arange(n_copies * len(self._tokens), device=self._tokens.device)
        for rows in all_rows.split(self._rows_in_a_pass):
            kept: dict[str, Tensor] = {}
            hooks: Hooks = [
                (list(edits), partial(edited, rows=rows)),
                (names, partial(keep, kept=kept)),
            ]
            with self._model.hooks(hooks):
                passes.append(Outputs(forward(rows), kept))
        cache = {name: torch.cat([each.cache[name] for each in passes]) for name in passes[0].cache}
        return Outputs(torch.cat([each.logits for each in passes]), cache)


class KeptCache(dict[str, Tensor]):
    """The activations that `names_read_by` found."""

    def __missing__(self, name: str) -> Tensor:
        raise OthelloError(f"the metric reads {name!r} for some games only: read it for all")


class _Recording(Cache):
    """A cache that notes which of its activations are read."""

    def __init__(self, activations: Cache) -> None:
        self._activations = activations
        self.read: dict[str, None] = {}

    def __getitem__(self, name: str) -> Tensor:
        require(
            name in self._activations,
            f"there is no hook point {name!r}.{suggestion(str(name), self._activations)}",
        )
        self.read[name] = None
        return self._activations[name]

    def __contains__(self, name: object) -> bool:
        self.read |= dict.fromkeys(self._activations.keys() & {name})
        return name in self._activations

    def __iter__(self) -> Iterator[str]:
        return iter(self._activations)

    def __len__(self) -> int:
        return len(self._activations)


@torch.no_grad()
def names_read_by(
    metric: Callable[[Tensor, Cache], object], model: SequenceModel, tokens: Tensor
) -> list[str]:
    """The hook points that a metric takes from its cache, so that no pass keeps any others.

    It is tried once, on copies of the first game.
    """

    def as_the_batch(values: Tensor) -> Tensor:
        return values.expand(len(tokens), *values.shape[1:])

    logits, cache = model.run_with_cache(tokens if model.has_hooks else tokens[:1])
    recording = _Recording({name: as_the_batch(values) for name, values in cache.items()})
    metric(as_the_batch(logits), recording)
    return list(recording.read)
