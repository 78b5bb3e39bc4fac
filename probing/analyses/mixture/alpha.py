"""MetaOthello's alpha: how much of the way from a uniform guess to the exact truth a model goes.

At one position, alpha = 1 - KL(truth || model) / KL(truth || uniform). The uniform guess is over
the squares that either rule set ever plays, without the padding token. Our models mask all other
squares, so a guess over all 65 tokens would credit even an untrained model.
"""

import numpy as np
import torch

from models.base import SequenceModel, in_eval_mode
from othello import Rules, mixture_truth, to_xy
from othello.data.vocabulary import IMPOSSIBLE
from othello.intervals import estimate, with_intervals
from othello.support.errors import require
from probing.analyses.mixture.saved import ALL_GAMES
from probing.analyses.mixture.split import Games
from probing.result_file import Row

_GAMES_AT_ONCE = 128


def alpha_by_position(model: SequenceModel, games: np.ndarray, rules: Rules) -> np.ndarray:
    """Alpha (N, 59) after each move of the games (N, 60), and 0 where there is no next move."""
    batches = np.split(games, range(_GAMES_AT_ONCE, len(games), _GAMES_AT_ONCE))
    with in_eval_mode(model):
        alpha = np.concatenate([_alpha(model, batch, rules) for batch in batches])
    require(np.isfinite(alpha).all(), "the model's logits are not finite")
    return alpha


@torch.no_grad()
def _alpha(model: SequenceModel, games: np.ndarray, rules: Rules) -> np.ndarray:
    truth = mixture_truth(games, rules)
    best = torch.from_numpy(truth.prediction)
    logits = model(torch.from_numpy(to_xy(games)[0]).to(model.device)).cpu().double()
    # A user's model may mask squares with minus infinity, and 0 times that is not a number.
    log_probabilities = logits.clamp(min=IMPOSSIBLE).log_softmax(dim=-1)[..., 1:]

    entropy = torch.special.entr(best).sum(dim=-1)
    kl_of_model = -(best * log_probabilities).sum(dim=-1) - entropy
    kl_of_uniform = np.log(len(rules.possible_moves)) - entropy
    return np.where(truth.has_next_move, (1 - kl_of_model / kl_of_uniform).numpy(), 0)


def score_alpha(
    model: SequenceModel, untrained: SequenceModel | None, games: Games, seed: int
) -> Row:
    """The mean alpha of both models: overall, by move, and on some slices of the positions."""
    alphas = {"alpha": alpha_by_position(model, games.moves, games.rules)}
    if untrained is not None:
        alphas["untrained_alpha"] = alpha_by_position(untrained, games.moves, games.rules)
    has_next_move = games.truth.has_next_move

    slices = {}
    for name, mask in (games.groups | games.stages).items():
        scored = mask & has_next_move
        if scored.any():
            means = {
                key: estimate((alpha * scored).sum(axis=1), scored.sum(axis=1), seed)
                for key, alpha in alphas.items()
            }
            slices[name] = {"n_positions": int(scored.sum()), **with_intervals(means)}
    by_move = {key: estimate(alpha, has_next_move, seed).series() for key, alpha in alphas.items()}
    return {
        **slices.pop(ALL_GAMES),
        "n_uniform_squares": len(games.rules.possible_moves),
        "alpha_by_slice": slices,
        "alpha_by_move": by_move,
    }
