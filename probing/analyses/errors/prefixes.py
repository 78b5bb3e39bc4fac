"""Runs a model on the continuations of some games by one move, as a beam search needs.

`Prefixes` is the slow, simple version, which runs each continuation from its first move.
`CachedPrefixes` gives the same logits, and computes only the new move where a block allows it.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from models.base import SequenceModel
from models.hooks import is_hooked
from models.last_move import block_at_last_move
from models.lm import LanguageModel
from othello.data.vocabulary import VOCAB_SIZE

_TOKENS_AT_ONCE = 4096
_PREFIXES_AT_ONCE = 128


def prefixes_for(model: SequenceModel, games: np.ndarray) -> "Prefixes":
    """The fastest kind that suits the model. Running only the last move would skip any hooks."""
    if isinstance(model, LanguageModel) and not is_hooked(model):
        return CachedPrefixes(model, games)
    return Prefixes(model, games)


class Prefixes:
    """Games (B, t) of equal length. Call `logits_after` and `keep` in turn, with no gradients."""

    def __init__(self, model: SequenceModel, games: np.ndarray) -> None:
        self._model = model
        self._tokens = self._as_indices(games) + 1
        self._continued = self._tokens
        """The tokens (n, t + 1) of the latest continuations."""

    def logits_after(self, parents: np.ndarray, moves: np.ndarray) -> Tensor:
        """The logits (n, 65) after playing each move in the game of that index in `parents`.

        `parents` must be in ascending order.
        """
        new_tokens = self._as_indices(moves)[:, None] + 1
        self._continued = torch.cat([self._tokens[self._as_indices(parents)], new_tokens], dim=1)
        return self._run(parents).float().cpu()

    def keep(self, chosen: np.ndarray) -> None:
        """Replace the games by the latest continuations of these indices."""
        self._tokens = self._continued[self._as_indices(chosen)]

    def _run(self, parents: np.ndarray) -> Tensor:
        batch_size = _TOKENS_AT_ONCE // self._continued.shape[1]
        batches = self._continued.split(batch_size)
        return torch.cat([self._model(tokens)[:, -1].clone() for tokens in batches])

    def _as_indices(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(np.int64)).to(self._model.device)


class CachedPrefixes(Prefixes):
    """Keeps each block's inputs at the moves so far."""

    _model: LanguageModel

    def __init__(self, model: LanguageModel, games: np.ndarray) -> None:
        super().__init__(model, games)
        points = [model.point(layer) for layer in model.layers[:-1]]
        _, cache = model.run_with_cache(self._tokens, points)
        self._inputs = [cache[point] for point in points]
        """For each block, (B, t, D)."""
        self._new_inputs: list[Tensor] = []
        """For each block, (n, D): its input at the last move of the latest continuations."""
        self._parents = np.zeros(0, int)

    def keep(self, chosen: np.ndarray) -> None:
        super().keep(chosen)
        parents = self._as_indices(self._parents[chosen])
        rows = self._as_indices(chosen)
        for block, new in enumerate(self._new_inputs):
            self._inputs[block] = torch.cat([self._inputs[block][parents], new[rows, None]], dim=1)

    def _run(self, parents: np.ndarray) -> Tensor:
        self._parents = parents
        self._new_inputs = [old.new_empty(len(parents), old.shape[-1]) for old in self._inputs]
        logits = torch.empty(len(parents), VOCAB_SIZE, device=self._model.device)
        games, first_rows, n_rows = np.unique(parents, return_index=True, return_counts=True)
        # A batch runs once for each continuation of its busiest game, so like goes with like.
        order = np.argsort(n_rows, kind="stable")
        for start in range(0, len(order), _PREFIXES_AT_ONCE):
            batch = order[start : start + _PREFIXES_AT_ONCE]
            self._run_batch(games[batch], first_rows[batch], n_rows[batch], logits)
        return logits

    def _run_batch(
        self, games: np.ndarray, first_rows: np.ndarray, n_rows: np.ndarray, logits: Tensor
    ) -> None:
        """Fill in the `logits` of these games' continuations, which are consecutive rows."""
        model = self._model
        index = self._as_indices(games)
        tokens = F.pad(self._tokens[index], (0, 1))
        in_batch = torch.arange(len(games), device=model.device)
        last = (in_batch, torch.full_like(in_batch, tokens.shape[1] - 1))
        blocks = [
            block_at_last_move(block, F.pad(inputs[index], (0, 0, 0, 1)), last, tokens)
            for block, inputs in zip(model.blocks, self._inputs, strict=True)
        ]
        for turn in range(n_rows.max()):
            # A game that has no more continuations repeats its last.
            rows = self._as_indices(first_rows + np.minimum(turn, n_rows - 1))
            tokens.copy_(self._continued[rows])  # in place, since the blocks hold this tensor
            residual = model.embeddings(tokens)[:, -1]
            for block, new_inputs in zip(blocks, self._new_inputs, strict=True):
                new_inputs[rows] = residual
                residual = block(residual)
            logits[rows] = model.unembed(residual).float()
