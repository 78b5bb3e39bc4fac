"""The pre-norm residual block, and the stack that runs blocks in turn."""

from collections.abc import Callable, Iterable

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from models.config import ModelConfig
from models.hooks import HookPoint
from models.layers.norm import make_norm


class Block(nn.Module):
    """A mixer across moves, then an MLP if there is one. `name` is the mixer's in hook names."""

    def __init__(
        self, config: ModelConfig, name: str, mixer: nn.Module, mlp: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.mixer_name, self.mixer_hook = name, f"hook_{name}_out"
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
        mixer, hook_mixer_out = getattr(self, self.mixer_name), getattr(self, self.mixer_hook)
        x = self.hook_resid_pre(x)
        x = x + self.dropout(hook_mixer_out(mixer(self.ln1(x))))
        if self.mlp is not None:
            x = self.hook_resid_mid(x)
            x = x + self.dropout(self.hook_mlp_out(self.mlp(self.ln2(x))))
        return self.hook_resid_post(x)


def call_block(block: nn.Module, x: Tensor) -> Tensor:
    return block(x)


class Stack(nn.ModuleList):
    def __init__(self, blocks: Iterable[nn.Module] = ()) -> None:
        super().__init__(blocks)
        self.recompute = False
        """In training, keep only each block's input, and run it again in the backward pass."""
        self.call: Callable[[nn.Module, Tensor], Tensor] = call_block
        """Compiling this one function serves every block and leaves the weights' names alone."""

    def forward(self, x: Tensor) -> Tensor:
        for block in self:
            if self.recompute and self.training:
                x = checkpoint(self.call, block, x, use_reentrant=False)
            else:
                x = self.call(block, x)
        return x
