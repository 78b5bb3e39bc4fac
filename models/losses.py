"""Training objectives. Each returns a sum and a count, so that any batches add up exactly."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from othello.data.vocabulary import PAD_TOKEN


def next_move_loss(model: nn.Module, batch: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Cross-entropy against the move that was played, padding masked."""
    x, y = batch
    logits = model(x).float().flatten(0, 1)
    total = F.cross_entropy(logits, y.flatten(), ignore_index=PAD_TOKEN, reduction="sum")
    return total, (y != PAD_TOKEN).sum()


def legal_moves_loss(model: nn.Module, batch: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Cross-entropy against the uniform distribution over the legal moves.

    On random games this is the expectation of `next_move_loss` over the move to come.
    """
    x, legal = batch
    log_probabilities = model(x).float().log_softmax(dim=-1)[..., 1:]
    n_legal = legal.sum(dim=-1)
    total = -((log_probabilities * legal).sum(dim=-1) / n_legal.clamp(min=1)).sum()
    return total, (n_legal > 0).sum()


LOSSES = {"next_move": next_move_loss, "legal_moves": legal_moves_loss}
