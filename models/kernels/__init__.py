"""Fused CPU operations, each beside the plain PyTorch form that it is tested against."""
