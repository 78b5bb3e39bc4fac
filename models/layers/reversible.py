"""The Reformer's reversible blocks (Kitaev et al., 2020).

The two streams are the two halves of the residual stream, so a layer is the whole state.
"""

from typing import Any

import torch
from torch import Tensor, nn

from models.config import ModelConfig
from models.hooks import HookPoint, is_hooked
from models.layers.attention import SharedQKAttention
from models.layers.block import Stack
from models.layers.layer import Layer
from models.layers.mlp import MLP
from models.layers.norm import make_norm
from models.layers.parts import Parts, repeated


class ReversibleBlock(Layer):
    """y1 = x1 + attention(x2), then y2 = x2 + MLP(y1). The outputs give back the inputs."""

    compiles = False  # torch.compile cannot trace its backward pass

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        half, self.chunks = config.d_model // 2, config.ff_chunks
        self.hook_resid_pre = HookPoint()
        self.ln1, self.attn = make_norm(config, half), SharedQKAttention(config, half)
        self.hook_attn_out = HookPoint()
        self.ln2, self.mlp = make_norm(config, half), MLP(config, half)
        self.hook_mlp_out = HookPoint()
        self.hook_resid_post = HookPoint()

    def forward(self, x: Tensor) -> Tensor:
        x1, x2 = self.hook_resid_pre(x).chunk(2, dim=-1)
        y1 = x1 + self.hook_attn_out(self.attn(self.ln1(x2)))
        parts = y1.chunk(1 if is_hooked(self.mlp) else self.chunks, dim=1)  # a hook sees all moves
        y2 = x2 + self.hook_mlp_out(torch.cat([self.mlp(self.ln2(part)) for part in parts], dim=1))
        return self.hook_resid_post(torch.cat([y1, y2], dim=-1))

    def additions(self) -> dict[str, slice]:
        half = self.mlp.out.out_features
        return {"hook_attn_out": slice(half), "hook_mlp_out": slice(half, None)}

    def reverse(self, y: Tensor, dy: Tensor, grads: dict[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        """The block's input and its gradient, from its output and that one's gradient."""
        (y1, y2), (dy1, dy2) = y.chunk(2, dim=-1), dy.chunk(2, dim=-1)
        pairs = zip(y1.chunk(self.chunks, dim=1), dy2.chunk(self.chunks, dim=1), strict=True)
        parts = [_rerun(self.ln2, self.mlp, part, dpart, grads) for part, dpart in pairs]
        mlp_out, through_mlp = (torch.cat(each, dim=1) for each in zip(*parts, strict=True))
        x2, dx1 = y2 - mlp_out, dy1 + through_mlp
        attn_out, through_attn = _rerun(self.ln1, self.attn, x2, dx1, grads)
        return torch.cat([y1 - attn_out, x2], dim=-1), torch.cat([dx1, dy2 + through_attn], dim=-1)


class ReversibleStack(Stack):
    """In training it keeps only its last output, so activation memory does not grow with depth."""

    def forward(self, x: Tensor, tokens: Tensor | None = None) -> Tensor:
        if not self.training or is_hooked(self):  # an edit by a hook cannot be undone
            return super().forward(x)
        return _Reversible.apply(x, self, *self.parameters())


class _Reversible(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, blocks: ReversibleStack, *parameters: Tensor) -> Tensor:
        device = x.device.type
        ctx.blocks = blocks
        ctx.autocast = device, torch.get_autocast_dtype(device), torch.is_autocast_enabled(device)
        for block in blocks:
            x = block(x)
        ctx.save_for_backward(x)
        return x

    @staticmethod
    def backward(ctx: Any, *output_grads: Tensor) -> tuple[Tensor | None, ...]:
        (y,), (dy,) = ctx.saved_tensors, output_grads
        grads: dict[Tensor, Tensor] = {}
        device, dtype, enabled = ctx.autocast
        with torch.autocast(device, dtype, enabled, cache_enabled=False):
            for block in reversed(ctx.blocks):
                y, dy = block.reverse(y, dy, grads)
        return dy, None, *map(grads.get, ctx.blocks.parameters())


def _rerun(
    norm: nn.Module, part: nn.Module, x: Tensor, doutput: Tensor, grads: dict[Tensor, Tensor]
) -> tuple[Tensor, Tensor]:
    """Run part(norm(x)) again. Returns it and x's gradient, and adds the weights' to `grads`."""
    weights = [each for each in (*norm.parameters(), *part.parameters()) if each.requires_grad]
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        output = part(norm(x))
    dx, *dweights = torch.autograd.grad(output, [x, *weights], doutput.to(output.dtype))
    for weight, dweight in zip(weights, dweights, strict=True):
        grads[weight] = grads[weight] + dweight if weight in grads else dweight
    return output.detach(), dx


PARTS = Parts(repeated(ReversibleBlock, ReversibleStack))
