"""`Probe`: a linear or one-hidden-layer classifier of a model's activations."""

import torch
from torch import Tensor, nn

from probing.convergence import Fitted


class Probe(Fitted):
    """Maps raw activations (..., D) to class scores (..., outputs, classes).

    Most targets have 64 outputs, one for each square. A linear probe's `weight` is
    (D, outputs, classes), in the basis of the raw activations. An MLP probe has a `hidden` ReLU
    layer first, and its `weight` is (hidden, outputs, classes).
    """

    origin: object = None
    """How it was fitted, for `score_probe`: an `Origin` or a `SavedAt` of `probe_files`."""

    def __init__(self, d_model: int, classes: int, hidden: int = 0, outputs: int = 64) -> None:
        super().__init__()
        self.hidden = nn.Linear(d_model, hidden) if hidden else None
        self.weight = nn.Parameter(torch.zeros(hidden or d_model, outputs, classes))
        self.bias = nn.Parameter(torch.zeros(outputs, classes))

    @property
    def width(self) -> int:
        """D, the width of the activations that the probe reads."""
        if self.hidden is None:
            return len(self.weight)
        return self.hidden.in_features

    @property
    def is_numeric(self) -> bool:
        """Whether it predicts numbers. It then has one "class", whose score is the number."""
        return self.bias.shape[1] == 1

    def forward(self, activations: Tensor) -> Tensor:
        return self.by_class(activations).mT.contiguous()

    def by_class(self, activations: Tensor) -> Tensor:
        """The scores as (..., classes, outputs), over which a CPU's softmax is much faster."""
        return self._scores(activations, self.weight, self.bias)

    def against_first_class(self, activations: Tensor) -> Tensor:
        """`by_class`, less the first class's score. That gives the same probabilities and the same
        gradients, for one class's work less."""
        if self.is_numeric:
            return self.by_class(activations)
        weight, bias = (each[..., 1:] - each[..., :1] for each in (self.weight, self.bias))
        return nn.functional.pad(self._scores(activations, weight, bias), (0, 0, 1, 0))

    def _scores(self, activations: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        features = activations
        if self.hidden is not None:
            features = self.hidden(activations).relu()
        weight = weight.mT.flatten(1).T  # (classes * outputs, features)
        scores = nn.functional.linear(features, weight, bias.T.flatten())
        return scores.unflatten(-1, (-1, len(bias)))

    def predict(self, activations: Tensor) -> Tensor:
        """The likeliest class of each output, (..., outputs): `argmax`, but many times faster.

        A probe of a numeric target gives its predicted numbers.
        """
        best_scores, *other_classes = self.by_class(activations).unbind(dim=-2)
        if self.is_numeric:
            return best_scores
        predicted = torch.zeros_like(best_scores, dtype=torch.long)
        for class_index, scores in enumerate(other_classes, start=1):
            # Indices only grow, so the maximum takes this class wherever it beats the best so far.
            predicted = torch.maximum(predicted, (scores > best_scores) * class_index)
            best_scores = torch.maximum(best_scores, scores)
        return predicted

    @property
    def first_weight(self) -> Tensor:
        """The weight of the layer that reads the activations."""
        return self.weight if self.hidden is None else self.hidden.weight

    def by_input(self, first_layer: Tensor) -> Tensor:
        """A view (D, units) of the first layer's weight, or of its gradient."""
        if self.hidden is None:
            return first_layer.view(self.width, -1)
        return first_layer.T

    @torch.no_grad()
    def fold_in(self, mean: Tensor, matrix: Tensor) -> None:
        """Fold a whitening into the first layer, in place.

        A probe that was fitted on `(x - mean) @ matrix` then takes the raw activations x.
        """
        # These are views, so writing to them changes the parameters.
        if self.hidden is None:
            weight = self.weight.flatten(1)
            bias = self.bias.flatten()
        else:
            weight = self.hidden.weight.T
            bias = self.hidden.bias
        weight.copy_(matrix @ weight)
        bias.sub_(mean @ weight)

    @torch.no_grad()
    def fold_out(self, mean: Tensor, scale: Tensor) -> None:
        """Make a probe of standardised numbers give them in their own units, in place.

        `mean` and `scale` are (outputs,).
        """
        self.weight.mul_(scale[:, None])
        self.bias.mul_(scale[:, None]).add_(mean[:, None])
