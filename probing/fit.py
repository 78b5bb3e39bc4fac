"""Fits probes by multinomial logistic regression, for all layers and targets side by side."""

from collections.abc import Iterator
from itertools import chain, islice, product
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from othello.support.errors import require
from probing.config import ProbeConfig, ProbeKind
from probing.positions import Positions
from probing.probes import Probe
from probing.targets import target_named

Key = tuple[int, str, ProbeKind]
"""Layer, target and kind."""

_LEARNING_RATES = {"linear": 0.1, "mlp": 0.02}
_WHITENING_POSITIONS = 16_384


class Whitening(NamedTuple):
    """`(x - mean) @ matrix` has unit covariance. On such inputs one learning rate suits every
    model and layer, and Adam converges in hundreds of steps, not tens of thousands."""

    mean: Tensor
    matrix: Tensor

    @classmethod
    def of(cls, sample: Tensor) -> "Whitening":
        require(sample.isfinite().all(), "the activations are not finite")
        mean = sample.mean(dim=0)
        centred = (sample - mean).cpu().double()
        variances, directions = torch.linalg.eigh(centred.T @ centred / len(sample))
        # A direction with nothing but rounding error in it is dropped, not blown up.
        is_real = variances > 1e-7 * variances.mean()
        return cls(mean, (directions * torch.where(is_real, variances.rsqrt(), 0)).to(sample))


def fit_probes(
    batches: Iterator[Positions],
    config: ProbeConfig,
    seed: int = 0,
    device: torch.device | str = "cpu",
) -> dict[Key, Probe]:
    """A probe for each layer and target in `batches`, and each kind in `config`.

    The probes share only their batches, so each comes out as it would if it were fitted alone.
    """
    return _fit(batches, config, seed, device, shifts=[0])[0]


def fit_with_control(
    batches: Iterator[Positions],
    config: ProbeConfig,
    seed: int = 0,
    device: torch.device | str = "cpu",
) -> tuple[dict[Key, Probe], dict[Key, Probe]]:
    """`fit_probes`, and the same probes fitted on shuffled labels: each position gets the board of
    its neighbour in the shuffled batch. A batch of one has no neighbour, and so no control."""
    fitted = _fit(batches, config, seed, device, [0, 1][: config.probe_batch_size])
    return fitted[0], fitted.get(1, {})


def _fit(
    batches: Iterator[Positions],
    config: ProbeConfig,
    seed: int,
    device: torch.device | str,
    shifts: list[int],
) -> dict[int, dict[Key, Probe]]:
    """A set of probes for each number of places by which the labels are shifted."""
    first = list(islice(batches, max(1, _WHITENING_POSITIONS // config.probe_batch_size)))
    whitenings = {
        layer: Whitening.of(torch.cat([batch.activations[layer] for batch in first]).to(device))
        for layer in first[0].activations
    }
    probes: dict[tuple[int, str, ProbeKind, int], Probe] = {}
    for layer, target, kind, shift in product(whitenings, first[0].labels, config.probe, shifts):
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed % 2**64)
            hidden = config.probe_hidden if kind == "mlp" else 0
            classes, outputs = len(target_named(target).classes), first[0].labels[target].shape[1]
            probe = Probe(len(whitenings[layer].mean), classes, hidden, outputs)
        probes[layer, target, kind, shift] = probe.to(device)

    groups = [
        {"params": probe.parameters(), "lr": _LEARNING_RATES[key[2]]}
        for key, probe in probes.items()
    ]
    optimizer = torch.optim.Adam(groups, betas=(0.9, 0.95), fused=True)
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, config.probe_steps)
    steps = islice(chain(first, batches), config.probe_steps)
    for batch in tqdm(steps, "probes", config.probe_steps, leave=False, disable=None):
        inputs = {
            layer: (batch.activations[layer].to(device) - mean) @ matrix
            for layer, (mean, matrix) in whitenings.items()
        }
        answers = {
            (target, shift): _one_hot(labels.to(device).roll(shift, 0), target)
            for target, labels in batch.labels.items()
            for shift in shifts
        }
        for (layer, target, _, shift), probe in probes.items():
            scores = probe.by_class(inputs[layer])
            # The gradient of the cross-entropy, written out: autograd's own is twice the work.
            scores.backward(
                F.softmax(scores.detach(), dim=1).sub_(answers[target, shift]).div_(len(scores))
            )
        optimizer.step()
        optimizer.zero_grad()
        decay.step()

    fitted: dict[int, dict[Key, Probe]] = {shift: {} for shift in shifts}
    for (layer, target, kind, shift), probe in probes.items():
        probe.fold_in(*whitenings[layer])
        fitted[shift][layer, target, kind] = probe.cpu().eval().requires_grad_(False)
    return fitted


def _one_hot(labels: Tensor, target: str) -> Tensor:
    classes = torch.arange(len(target_named(target).classes), device=labels.device)
    return (labels[:, None] == classes[:, None]).float()
