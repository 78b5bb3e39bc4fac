"""How well a model predicts moves."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from models.lm import LanguageModel
from othello import replay, to_array, to_xy, unpack
from othello.data.vocabulary import PAD_TOKEN
from othello.errors import require


class Evaluation(NamedTuple):
    """Means over every position that has a next move."""

    n_games: int
    n_positions: int
    loss: float
    """Cross-entropy of the move that was played, in nats."""
    loss_floor: float
    """The mean log of the number of legal moves: the best loss possible on random games."""
    legal_top1: float
    """How often the likeliest of the 65 tokens is a legal move for the side that is to play."""
    legal_mass: float
    """The probability that the model gives to legal moves."""


@torch.no_grad()
def evaluate_model(model: LanguageModel, games: np.ndarray, batch_size: int = 128) -> Evaluation:
    games = to_array(games)
    sums, n_positions = torch.zeros(4, dtype=torch.float64), 0
    for first in range(0, len(games), batch_size):
        batch = games[first : first + batch_size]
        x, y = map(torch.from_numpy, to_xy(batch))
        scored = y != PAD_TOKEN
        log_p = model(x.to(model.device)).float().cpu()[scored].log_softmax(dim=-1)
        legal = F.pad(torch.from_numpy(unpack(replay(batch).legal))[scored], (1, 0))  # by token
        by_position = (
            F.nll_loss(log_p, y[scored], reduction="none"),
            legal.sum(dim=-1).log(),
            legal.gather(-1, log_p.argmax(dim=-1, keepdim=True)),
            log_p.exp() * legal,
        )
        sums += torch.stack([values.sum(dtype=torch.float64) for values in by_position])
        n_positions += len(log_p)
    require(n_positions, "these games have no position with a next move to score")
    require(sums.isfinite().all(), "the model's logits are not finite")
    return Evaluation(len(games), n_positions, *(sums / n_positions).tolist())
