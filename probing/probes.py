"""Probes, and their files."""

import torch
from torch import Tensor, nn


class Probe(nn.Module):
    """Raw activations (..., D) to scores (..., outputs, classes). Most targets have 64 outputs.

    A linear probe's `weight` is (D, outputs, classes), in the activations' own basis. An MLP
    probe has a `hidden` ReLU layer first, and its `weight` reads that.
    """

    def __init__(self, d_model: int, classes: int, hidden: int = 0, outputs: int = 64) -> None:
        super().__init__()
        self.hidden = nn.Linear(d_model, hidden) if hidden else None
        self.weight = nn.Parameter(torch.zeros(hidden or d_model, outputs, classes))
        self.bias = nn.Parameter(torch.zeros(outputs, classes))

    @property
    def width(self) -> int:
        """That of the activations that it reads."""
        return len(self.weight) if self.hidden is None else self.hidden.in_features

    def forward(self, activations: Tensor) -> Tensor:
        return self.by_class(activations).mT.contiguous()

    def by_class(self, activations: Tensor) -> Tensor:
        """The scores as (..., classes, outputs), over which a CPU's softmax is much faster."""
        features = activations if self.hidden is None else self.hidden(activations).relu()
        scores = nn.functional.linear(features, self.weight.mT.flatten(1).T, self.bias.T.flatten())
        return scores.unflatten(-1, (-1, len(self.bias)))

    def predict(self, activations: Tensor) -> Tensor:
        """The likeliest class of each output, (..., outputs): `argmax`, but many times faster."""
        best, *others = self.by_class(activations).unbind(dim=-2)
        predicted = torch.zeros_like(best, dtype=torch.long)
        for index, scores in enumerate(others, start=1):
            predicted = torch.maximum(predicted, (scores > best) * index)
            best = torch.maximum(best, scores)
        return predicted

    @torch.no_grad()
    def fold_in(self, mean: Tensor, matrix: Tensor) -> None:
        """Make a probe that was fitted on `(x - mean) @ matrix` take x itself."""
        first = self.weight.flatten(1) if self.hidden is None else self.hidden.weight.T
        bias = self.bias.flatten() if self.hidden is None else self.hidden.bias
        first.copy_(matrix @ first)
        bias.sub_(mean @ first)
