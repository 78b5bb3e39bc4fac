"""The pre-norm residual block, and the stack that runs blocks in turn."""

from collections.abc import Callable, Iterable

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from models.config import ModelConfig
from models.hooks import HookPoint
from models.layers.layer import Last, Layer
from models.layers.norm import make_norm


class Block(Layer):
    """Adds a mixer's output to the residual stream (B, T, D), and then an MLP's if there is one.

    `name` is what the mixer is called in hook names and weight names. With "attn", the mixer is
    `block.attn`, and its output passes through `block.hook_attn_out`.
    """

    def __init__(
        self, config: ModelConfig, name: str, mixer: nn.Module, mlp: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.mixer_name = name
        self.mixer_hook = f"hook_{name}_out"
        self.hook_resid_pre = HookPoint()
        self.ln1 = make_norm(config, config.d_model)
        self.add_module(name, mixer)
        self.add_module(self.mixer_hook, HookPoint())
        self.dropout = nn.Dropout(config.dropout)
        self.mlp = mlp
        if mlp is not None:
            self.hook_resid_mid = HookPoint()
            self.ln2 = make_norm(config, config.d_model)
            self.hook_mlp_out = HookPoint()
        self.hook_resid_post = HookPoint()

    def forward(self, x: Tensor) -> Tensor:
        mixer = getattr(self, self.mixer_name)
        x = self.hook_resid_pre(x)
        return self.after_mixer(x, mixer(self.ln1(x)))

    def after_mixer(self, x: Tensor, mixer_output: Tensor) -> Tensor:
        """The rest of the block, whose input is `x`."""
        hook_mixer_out = getattr(self, self.mixer_hook)
        x = x + self.dropout(hook_mixer_out(mixer_output))
        if self.mlp is not None:
            x = self.hook_resid_mid(x)
            x = x + self.dropout(self.hook_mlp_out(self.mlp(self.ln2(x))))
        return self.hook_resid_post(x)

    def additions(self) -> dict[str, slice]:
        all_channels = slice(None)
        additions = {self.mixer_hook: all_channels}
        if self.mlp:
            additions["hook_mlp_out"] = all_channels
        return additions

    def remember_start(self, x: Tensor) -> None:
        getattr(self, self.mixer_name).remember_start(self.ln1(x))

    def at_last_move(self, inputs: Tensor, last: Last, *_: Tensor) -> Callable[[Tensor], Tensor]:
        mixer = getattr(self, self.mixer_name)
        if not isinstance(mixer, Layer):
            return super().at_last_move(inputs, last)
        run_mixer = mixer.at_last_move(self.ln1(inputs), last)

        def run(x: Tensor) -> Tensor:
            x = x + run_mixer(self.ln1(x))
            if self.mlp is not None:
                x = x + self.mlp(self.ln2(x))
            return x

        return run


def call_block(block: nn.Module, x: Tensor, *tokens: Tensor | None) -> Tensor:
    """Run one block. This is the function that training gives to `torch.compile`."""
    return block(x, *tokens)


class Stack(nn.ModuleList):
    """A model's blocks, run in turn on the residual stream (B, T, D)."""

    def __init__(self, blocks: Iterable[nn.Module] = ()) -> None:
        super().__init__(blocks)
        self.recompute = False
        """To save memory in training, store only each block's input, and run the block again in
        the backward pass."""
        self.call: Callable[..., Tensor] = call_block
        """The function that runs a block. Compiling it serves every block, and unlike compiling a
        module, it does not change the weights' names."""

    def forward(self, x: Tensor, tokens: Tensor | None = None) -> Tensor:
        return self.run_from(0, x, tokens)

    def run_from(self, layer: int, x: Tensor, tokens: Tensor | None) -> Tensor:
        """Run the blocks that follow `layer`, whose activations are `x`."""
        for block in list(self)[layer:]:
            reads_tokens = isinstance(block, Layer) and block.reads_tokens
            inputs = (x, tokens) if reads_tokens else (x,)
            if self.recompute and self.training:
                x = checkpoint(self.call, block, *inputs, use_reentrant=False)
            else:
                x = self.call(block, *inputs)
        return x
