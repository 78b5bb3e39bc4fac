"""What a part of a model tells the toolkit of itself, so that nothing else need know its kind."""

from collections.abc import Callable, Iterator
from typing import ClassVar, NamedTuple

from torch import Tensor, nn

Last = tuple[Tensor, Tensor]
"""The index, into (B, T, ...), of one move of each game."""


class Group(NamedTuple):
    """Parameters that are trained alike."""

    parameters: list[nn.Parameter]
    lr_scale: float
    """A multiple of --lr."""
    decay_scale: float = 0.0
    """A multiple of --weight_decay."""
    muon_lr_scale: float | None = None
    """If given, `--optimizer muon` trains these matrices with Muon, at this multiple of --lr."""
    is_sparse: bool = False
    """Few of these weights should matter, so --l1_decay applies."""


class Layer(nn.Module):
    """Override what differs. A plain `nn.Module` in a model is treated as these defaults say."""

    needs_positions: ClassVar[bool] = False
    """It cannot see the order of the moves, so the model gets position embeddings."""
    reads_tokens: ClassVar[bool] = False
    """A block that is called with the tokens as well as the stream."""
    compiles: ClassVar[bool] = True
    """torch.compile can trace it, and gains by that."""
    keeps_own_start: ClassVar[bool] = False
    """`models.init` leaves its linear maps and embeddings, and its parts', as it made them."""
    running_state: ClassVar[str | None] = None
    """A block whose output is also its memory names the hook point where an edit to that lasts."""
    edit_methods: ClassVar[tuple[str, ...]] = ()
    """Ways of editing that are tried on it by default, before the papers' two."""

    def parameter_groups(self) -> list[Group]:
        """Its parameters that the rules in `models.training.optimizers` would not suit."""
        return []

    def additions(self) -> dict[str, slice]:
        """A residual block's hook points whose values it adds to the stream, with the channels."""
        return {}

    def prepare_to_train(self, compiled: bool) -> None:
        """Switch to whatever is faster, and good enough, for training alone."""

    def at_last_move(
        self, inputs: Tensor, last: Last, *tokens: Tensor
    ) -> Callable[[Tensor], Tensor]:
        """This layer as a function of one move's activations (B, D), with the earlier `inputs`
        fixed. It remembers what it is given, so `last` may be advanced in place between calls.

        Any layer can run the whole game again. One that can do better says how.
        """

        def run(x: Tensor) -> Tensor:
            inputs[last], end = x, int(last[1].max()) + 1
            return self(*(each[:, :end] for each in (inputs, *tokens)))[last]

        return run


def layers_of(model: nn.Module) -> Iterator[Layer]:
    return (part for part in model.modules() if isinstance(part, Layer))
