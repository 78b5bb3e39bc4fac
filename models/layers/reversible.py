"""The Reformer's reversible blocks (Kitaev et al., 2020).

The Reformer has two streams. Here they are the two halves of the residual stream, so a layer's
activations hold the whole state. A name such as `dy` is the gradient of the loss with respect to y.
"""

from typing import Any

import torch
from torch import Tensor, nn

from models.config import ModelConfig
from models.hooks import HookPoint, is_hooked
from models.kernels import derivatives
from models.layers.attention import SharedQKAttention
from models.layers.block import Stack
from models.layers.layer import Layer
from models.layers.mlp import MLP
from models.layers.norm import make_norm
from models.layers.parts import Parts, repeated
from othello.support.errors import require


class ReversibleBlock(Layer):
    """y1 = x1 + attention(x2), then y2 = x2 + MLP(y1).

    The inputs can be recomputed from the outputs, so the backward pass need not store them.
    """

    compiles = False  # torch.compile cannot trace the custom backward pass

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        half = config.d_model // 2
        self.chunks = config.ff_chunks
        """The number of pieces into which the moves are split for the MLP, to save memory."""
        self.hook_resid_pre = HookPoint()
        self.ln1 = make_norm(config, half)
        self.attn = SharedQKAttention(config, half)
        self.hook_attn_out = HookPoint()
        self.ln2 = make_norm(config, half)
        self.mlp = MLP(config, half)
        self.hook_mlp_out = HookPoint()
        self.hook_resid_post = HookPoint()

    def forward(self, x: Tensor) -> Tensor:
        x1, x2 = self.hook_resid_pre(x).chunk(2, dim=-1)
        y1 = x1 + self.hook_attn_out(self.attn(self.ln1(x2)))
        y2 = x2 + self.hook_mlp_out(self._mlp_in_chunks(y1))
        return self.hook_resid_post(torch.cat([y1, y2], dim=-1))

    def _mlp_in_chunks(self, y1: Tensor) -> Tensor:
        n_chunks = self.chunks
        if is_hooked(self.mlp) or is_hooked(self.ln2):  # a hook must see all moves at once
            n_chunks = 1
        outputs = [self.mlp(self.ln2(chunk)) for chunk in y1.chunk(n_chunks, dim=1)]
        return torch.cat(outputs, dim=1)

    def additions(self) -> dict[str, slice]:
        half = self.mlp.out.out_features
        return {"hook_attn_out": slice(half), "hook_mlp_out": slice(half, None)}

    def reverse(self, y: Tensor, dy: Tensor, grads: dict[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        """Undo the block: return its input x and dx, given its output y and dy. All are (B, T, D).

        The weights' gradients are added to `grads`, which maps each weight to its gradient.
        """
        y1, y2 = y.chunk(2, dim=-1)
        dy1, dy2 = dy.chunk(2, dim=-1)

        mlp_out, gradient_through_mlp = self._rerun_mlp_in_chunks(y1, dy2, grads)
        x2 = y2 - mlp_out
        dx1 = dy1 + gradient_through_mlp

        attn_out, gradient_through_attn = _rerun(self.ln1, self.attn, x2, dx1, grads)
        x1 = y1 - attn_out
        dx2 = dy2 + gradient_through_attn
        return torch.cat([x1, x2], dim=-1), torch.cat([dx1, dx2], dim=-1)

    def _rerun_mlp_in_chunks(
        self, y1: Tensor, dy2: Tensor, grads: dict[Tensor, Tensor]
    ) -> tuple[Tensor, Tensor]:
        """`_rerun` for the MLP, on one chunk of the moves at a time."""
        y1_chunks = y1.chunk(self.chunks, dim=1)
        dy2_chunks = dy2.chunk(self.chunks, dim=1)
        outputs = []
        gradients = []
        for y1_chunk, dy2_chunk in zip(y1_chunks, dy2_chunks, strict=True):
            output, gradient = _rerun(self.ln2, self.mlp, y1_chunk, dy2_chunk, grads)
            outputs.append(output)
            gradients.append(gradient)
        return torch.cat(outputs, dim=1), torch.cat(gradients, dim=1)


class ReversibleStack(Stack):
    """Stores only the last block's output in training, so that the memory for activations does not
    grow with depth."""

    def forward(self, x: Tensor, tokens: Tensor | None = None) -> Tensor:
        # An edit by a hook cannot be undone, and `torch.func` cannot follow the undoing.
        if not self.training or is_hooked(self) or derivatives.is_transformed():
            return super().forward(x)
        return _Reversible.apply(x, self, *self.parameters())


class _Reversible(torch.autograd.Function):
    """Runs the blocks with a backward pass that recomputes each block's input from its output.

    The parameters are inputs only so that autograd asks `backward` for their gradients.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, blocks: ReversibleStack, *parameters: Tensor) -> Tensor:
        ctx.blocks = blocks
        # The backward pass must recompute the activations at the same precision.
        ctx.device_type = x.device.type
        ctx.autocast_dtype = torch.get_autocast_dtype(ctx.device_type)
        ctx.autocast_enabled = torch.is_autocast_enabled(ctx.device_type)
        for block in blocks:
            x = block(x)
        ctx.save_for_backward(x)
        return x

    @staticmethod
    def backward(ctx: Any, *output_grads: Tensor) -> tuple[Tensor | None, ...]:
        require(
            not derivatives.needs_plain_backward(),
            "in training mode a reformer has first derivatives only: call model.eval()",
        )
        (y,) = ctx.saved_tensors
        (dy,) = output_grads
        grads: dict[Tensor, Tensor] = {}
        with torch.autocast(
            ctx.device_type, ctx.autocast_dtype, ctx.autocast_enabled, cache_enabled=False
        ):
            for block in reversed(ctx.blocks):
                y, dy = block.reverse(y, dy, grads)
        dparameters = [grads.get(parameter) for parameter in ctx.blocks.parameters()]
        return dy, None, *dparameters


def _rerun(
    norm: nn.Module, module: nn.Module, x: Tensor, doutput: Tensor, grads: dict[Tensor, Tensor]
) -> tuple[Tensor, Tensor]:
    """Compute `module(norm(x))` again, and backpropagate `doutput` through it.

    Returns the output and x's gradient, and adds the weights' gradients to `grads`.
    """
    parameters = [*norm.parameters(), *module.parameters()]
    weights = [parameter for parameter in parameters if parameter.requires_grad]
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        output = module(norm(x))
    dx, *dweights = torch.autograd.grad(output, [x, *weights], doutput.to(output.dtype))
    for weight, dweight in zip(weights, dweights, strict=True):
        if weight in grads:
            grads[weight] = grads[weight] + dweight
        else:
            grads[weight] = dweight
    return output.detach(), dx


PARTS = Parts(repeated(ReversibleBlock, ReversibleStack))
