"""The two controls that are real edits: of another disc, and of the output logits alone."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from othello.engine.hashing import derive_key
from othello.engine.notation import PAD
from othello.engine.replay import MINE, YOURS
from probing.analyses.interventions.cases import Cases
from probing.analyses.interventions.edits import add_difference
from probing.analyses.interventions.regression import Regression


def wrong_discs(cases: Cases, seed: int = 0) -> Cases:
    """The same positions, each with another of its discs, drawn at random.

    As in the cases themselves, the disc is on a square that can be played, if there is such a disc.
    """
    random = np.random.default_rng(derive_key(seed, "wrong discs"))
    is_other_disc = cases.positions.boards > 0
    is_other_disc[np.arange(len(cases)), cases.squares] = False
    is_playable = np.isin(np.arange(64), cases.rules.possible_moves)
    # Each draw is below 1, so it only chooses among the squares that rank highest.
    rank = np.where(is_other_disc, 1 + is_playable, 0)
    squares = (rank + random.random(rank.shape)).argmax(axis=1)
    return Cases(cases.games, squares, cases.edit, cases.rules)


class LogitEdit(NamedTuple):
    """An edit that never enters the model: it adds a disc's average effect to the logits.

    That effect is the same in every position. An edit inside the model has to beat it to show that
    the model works out its moves from the edited board.
    """

    regression: Regression
    """From `fit_logit_regression`."""
    scale: float

    def apply(self, logits: Tensor, cases: Cases, games: np.ndarray) -> Tensor:
        """Edit the logits (n, 65) that were read at the ends of `games`, (n, 60).

        These are the cases' games, or the same games with further moves.
        """
        n_further_moves = (games != PAD).sum(axis=1) - cases.lengths
        sides_have_swapped = n_further_moves % 2 == 1

        def as_seen_at_the_end(labels: np.ndarray) -> Tensor:
            labels = np.where(sides_have_swapped & (labels > 0), MINE + YOURS - labels, labels)
            return torch.from_numpy(labels).to(logits.device)

        squares = torch.from_numpy(cases.squares).long().to(logits.device)
        present = as_seen_at_the_end(cases.present)
        wanted = as_seen_at_the_end(cases.wanted)
        return add_difference(logits, self.regression, squares, present, wanted, self.scale)
