"""What a probe's fit minimises: cross-entropy for classes, and squared error for numbers."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from probing.targets import Target, target_named

_LEAST_ENTROPY = 1e-3
"""Constant labels have no entropy, but their fit must still end."""


class Objective(NamedTuple):
    """The loss for one target.

    Numbers are fitted at zero mean and unit variance, so that one learning rate suits any target.
    """

    target: Target
    mean: Tensor
    """(outputs,): the mean of each numeric output. It is 0 for classes."""
    scale: Tensor
    """(outputs,): the standard deviation of each numeric output. It is 1 for classes."""
    guessing_loss: float
    """The loss of the best guess that reads nothing: the scale on which a fit's gain is judged."""

    @classmethod
    def of(cls, name: str, sample: Tensor) -> "Objective":
        """The objective of a target, given a sample of its labels (n, outputs)."""
        target = target_named(name)
        if not target.is_numeric:
            zeros = torch.zeros(sample.shape[1], device=sample.device)
            classes = range(target.n_scores)
            shares = torch.stack([(sample == each).float().mean(dim=0) for each in classes])
            entropy = float(-torch.xlogy(shares, shares).sum(dim=0).mean())
            return cls(target, zeros, zeros + 1, max(entropy, _LEAST_ENTROPY))
        scale = sample.std(dim=0, correction=0)
        return cls(target, sample.mean(dim=0), torch.where(scale > 0, scale, 1), 0.5)

    def expected(self, labels: Tensor) -> Tensor:
        """Labels (n, outputs) as what the scores should give, (n, classes, outputs).

        Classes become one-hot. Numbers are standardised, and count as one class.
        """
        labels = labels.to(self.mean.device)
        if self.target.is_numeric:
            return ((labels - self.mean) / self.scale)[:, None]
        classes = torch.arange(self.target.n_scores, device=labels.device)
        return (labels[:, None] == classes[:, None]).float()

    def loss(self, batches: Iterable[tuple[Tensor, Tensor]]) -> float:
        """The mean loss of an output, over pairs of scores and what they should give."""
        total = 0.0
        n_cells = 0
        for scores, expected in batches:
            if self.target.is_numeric:
                total += float((scores - expected).square().sum()) / 2
            else:
                total -= float((scores.log_softmax(dim=1) * expected).sum())
            n_cells += expected[:, 0].numel()
        return total / n_cells

    def backward(self, scores: Tensor, expected: Tensor) -> None:
        """Backpropagate the loss of scores (n, classes, outputs), averaged over n.

        Its gradient is (prediction - expected) / n, which is written out because autograd would do
        twice the work. `probing.fit` adds the penalty's gradient.
        """
        if self.target.is_numeric:
            predicted = scores.detach().clone()
        else:
            predicted = F.softmax(scores.detach(), dim=1)
        scores.backward(predicted.sub_(expected).div_(len(scores)))
