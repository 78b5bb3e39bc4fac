"""Training objectives.

Each returns the summed loss and the number of positions scored, rather than a mean, so that
batches of any sizes add up exactly.
"""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from othello.data.vocabulary import PAD_TOKEN


def next_move_loss(model: nn.Module, batch: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Cross-entropy against the move that was played, with padding masked.

    `batch` is the tokens (B, T) and the next tokens (B, T).
    """
    tokens, targets = batch
    logits = model(tokens).float().flatten(0, 1)
    total = F.cross_entropy(logits, targets.flatten(), ignore_index=PAD_TOKEN, reduction="sum")
    return total, (targets != PAD_TOKEN).sum()


def legal_moves_loss(model: nn.Module, batch: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Cross-entropy against the uniform distribution over the legal moves.

    `batch` is the tokens (B, T) and a mask (B, T, 64) of the legal squares. On random games this
    loss is the expectation of `next_move_loss` over the move to come.
    """
    tokens, legal = batch
    log_probabilities = model(tokens).float().log_softmax(dim=-1)[..., 1:]  # without the padding
    n_legal = legal.sum(dim=-1)
    mean_over_legal = (log_probabilities * legal).sum(dim=-1) / n_legal.clamp(min=1)
    total = -mean_over_legal.sum()
    return total, (n_legal > 0).sum()


LOSSES = {"next_move": next_move_loss, "legal_moves": legal_moves_loss}
