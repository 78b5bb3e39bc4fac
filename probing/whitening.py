"""Whitening, which every probe's inputs go through while it is fitted."""

from typing import NamedTuple

import torch
from torch import Tensor

from othello.support.errors import require

_MIN_RELATIVE_VARIANCE = 1e-7


class Whitening(NamedTuple):
    """A linear map after which activations x have unit covariance: `(x - mean) @ matrix`.

    On whitened inputs one learning rate suits every model and layer, and Adam converges in hundreds
    of steps, not tens of thousands.
    """

    mean: Tensor
    matrix: Tensor

    @classmethod
    def of(cls, sample: Tensor) -> "Whitening":
        """Estimate the whitening from a sample of activations (n, D)."""
        require(sample.isfinite().all(), "the activations are not finite")
        mean = sample.mean(dim=0)
        centred = (sample - mean).cpu().double()
        covariance = centred.T @ centred / len(sample)
        variances, directions = torch.linalg.eigh(covariance)
        # A direction with nothing but rounding error in it is dropped, not blown up.
        has_signal = variances > _MIN_RELATIVE_VARIANCE * variances.mean()
        scales = torch.where(has_signal, variances.rsqrt(), 0)
        return cls(mean, (directions * scales).to(sample))

    def __call__(self, activations: Tensor) -> Tensor:
        return (activations.to(self.mean.device) - self.mean) @ self.matrix

    def quietness(self) -> Tensor:
        """(D,): the median direction's variance over each direction's. It is 0 for a dropped one.

        The median is used because one huge direction can make up nearly all of a GPT's mean.
        """
        inverse_variances = self.matrix.square().sum(dim=0)
        kept = inverse_variances[inverse_variances > 0]
        if len(kept) == 0:
            return inverse_variances
        return inverse_variances / kept.median()
