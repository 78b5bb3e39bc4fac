"""Fused CPU operations, each beside the plain PyTorch form that it is tested against.

`NAME.py` has an operation's interface on tensors, and `NAME_loops.py` has its numba kernels. A name
such as `dx` is the gradient of the loss with respect to x.
"""
