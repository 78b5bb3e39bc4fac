"""`Layer`, the base class through which a part of a model describes itself to the toolkit.

Training and analyses ask a layer what they need to know, so they never check its architecture.
"""

from collections.abc import Callable, Iterator
from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from othello.support.errors import OthelloError

Last = tuple[Tensor, Tensor]
"""(games, moves), each (B,): an index into (B, T, ...) that picks one move of each game."""


class Group(NamedTuple):
    """Parameters that share their optimizer settings."""

    parameters: list[nn.Parameter]
    lr_scale: float
    """AdamW's learning rate, as a multiple of --lr."""
    decay_scale: float = 0.0
    """The weight decay, as a multiple of --weight_decay."""
    muon_lr_scale: float | None = None
    """If given, `--optimizer muon` trains these matrices with Muon, at this multiple of --lr."""
    is_sparse: bool = False
    """Whether --l1_decay applies. Set it if few of these weights should matter."""


class Layer(nn.Module):
    """A part of a model. A subclass overrides only the attributes and methods that differ.

    A plain `nn.Module` in a model is treated as if it had these defaults.
    """

    needs_positions: ClassVar[bool] = False
    """Whether the layer is blind to the order of the moves, and so needs position embeddings."""
    reads_tokens: ClassVar[bool] = False
    """Whether this block is called with the tokens as well as the residual stream."""
    compiles: ClassVar[bool] = True
    """Whether `torch.compile` can trace the layer, and makes it faster."""
    keeps_own_start: ClassVar[bool] = False
    """Whether the layer initialises itself. If so, `models.lm.initialise` skips all the linear maps
    and embeddings in it."""
    running_state: ClassVar[str | None] = None
    """For a block whose output is also its recurrent state: the name of the hook point at which an
    edit to the state carries on to later moves."""
    edit_methods: ClassVar[tuple[str, ...]] = ()
    """Intervention methods to try by default on this layer, before the two from the papers."""

    def parameter_groups(self) -> list[Group]:
        """Optimizer settings for parameters that `models.training.optimizers` has no rule for, or
        whose rule would not suit them."""
        return []

    def additions(self) -> dict[str, slice]:
        """What a residual block adds to the stream: hook point name -> the channels added to."""
        return {}

    def other_products(self) -> int:
        """One move's multiplications in matrix products, outside torch's own layers."""
        return 0

    def prepare_to_train(self, compiled: bool) -> None:
        """Switch on any shortcuts that are faster, and good enough for training only.

        `compiled` says whether the blocks will be compiled.
        """

    def remember_start(self, x: Tensor) -> None:
        """From here on, act as though the input `x`, (1, 1, D), came before each game's first move.

        See `LanguageModel.begin_with`. Only the layers of imported models can do this.
        """
        raise OthelloError(f"a {type(self).__name__} cannot have a start token")

    def at_last_move(
        self, inputs: Tensor, last: Last, *tokens: Tensor
    ) -> Callable[[Tensor], Tensor]:
        """Return this layer as a function of one move's activations, from (B, D) to (B, D).

        `last` picks that move in each game, and the earlier moves keep their `inputs` (B, T, D).
        The function stores the activations that it is given, so the caller may advance `last` in
        place between calls.

        This default works for any layer, by running the whole game again. A layer that can reuse
        its work on the earlier moves overrides it.
        """

        def run(x: Tensor) -> Tensor:
            _, moves = last
            end = int(moves.max()) + 1
            inputs[last] = x
            arguments = [sequence[:, :end] for sequence in (inputs, *tokens)]
            return self(*arguments)[last]

        return run


def layers_of(model: nn.Module) -> Iterator[Layer]:
    """Every `Layer` in the model, at any depth, including the model itself if it is one."""
    return (module for module in model.modules() if isinstance(module, Layer))
