"""Hands to an operation's plain form the derivatives that its kernels cannot give.

The kernels have a first backward pass and no more. Asked for another derivative, torch often
treats a kernel's result as a constant, and returns zeros with no error.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad


def is_transformed() -> bool:
    """Whether this code runs under forward-mode differentiation or a `torch.func` transform."""
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def needs_plain_backward() -> bool:
    """In a backward pass: whether its result may itself be differentiated or transformed."""
    return torch.is_grad_enabled() or is_transformed()


def plain_backward(
    plain: Callable[..., Tensor], inputs: tuple[Tensor, ...], doutput: Tensor
) -> tuple[Tensor, ...]:
    """The gradient of each input of `plain`, which torch can differentiate any number of times."""
    pull_back = torch.func.vjp(plain, *inputs)[1]
    return pull_back(doutput)


def fused_or_plain(
    fused: Callable[..., Tensor], plain: Callable[..., Tensor]
) -> Callable[..., Tensor]:
    """A function that calls `fused`, or under a transform `plain`, with the same arguments."""

    def operation(*args: Any, **kwargs: Any) -> Tensor:
        if is_transformed():
            return plain(*args, **kwargs)
        return fused(*args, **kwargs)

    return operation
