"""Fits probes by logistic or least-squares regression, for all layers and targets side by side."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, product
from typing import Any, NamedTuple

import torch
from torch import Tensor
from tqdm import tqdm

from othello.support.errors import require
from probing.config import ProbeConfig, ProbeKind
from probing.objective import Objective
from probing.positions import Positions
from probing.probes import Probe

Key = tuple[int, str, ProbeKind]
"""A probe's layer, target and kind."""

PENALTY = 3e-4
"""The strength of the penalty on a probe's weights: see `_add_penalty_gradient`."""

_LEARNING_RATES = {"linear": 0.1, "mlp": 0.02}
_ADAM_BETAS = (0.9, 0.95)
_WHITENING_POSITIONS = 16_384
_MIN_RELATIVE_VARIANCE = 1e-7

# The number of places by which a batch's labels are rolled against its activations.
_TRUE_LABELS = 0
_SHUFFLED_LABELS = 1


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

    def quietness(self) -> Tensor:
        """(D,): the median direction's variance over each direction's. It is 0 for a dropped one.

        The median is used because one huge direction can make up nearly all of a GPT's mean.
        """
        inverse_variances = self.matrix.square().sum(dim=0)
        kept = inverse_variances[inverse_variances > 0]
        if len(kept) == 0:
            return inverse_variances
        return inverse_variances / kept.median()


class _Trainee(NamedTuple):
    """A probe that is being fitted, with what it is fitted on."""

    probe: Probe
    layer: int
    target: str
    kind: ProbeKind
    label_shift: int


def fit_probes(
    batches: Iterator[Positions],
    config: ProbeConfig,
    seed: int = 0,
    device: torch.device | str = "cpu",
) -> dict[Key, Probe]:
    """Fit a probe for each layer and target in `batches`, and for each kind in `config`.

    The probes share only their batches, so each comes out as it would if it were fitted alone.
    They are returned on the CPU, and take raw activations.
    """
    return _fit(batches, config, seed, device, [_TRUE_LABELS])[_TRUE_LABELS]


def fit_with_control(
    batches: Iterator[Positions],
    config: ProbeConfig,
    seed: int = 0,
    device: torch.device | str = "cpu",
) -> tuple[dict[Key, Probe], dict[Key, Probe]]:
    """The probes of `fit_probes`, and as a control the same probes fitted on shuffled labels.

    In the control, each position gets the labels of its neighbour in the shuffled batch. In a batch
    of one position there is no neighbour, so the control is then empty.
    """
    if config.probe_batch_size == 1:
        return fit_probes(batches, config, seed, device), {}
    fitted = _fit(batches, config, seed, device, [_TRUE_LABELS, _SHUFFLED_LABELS])
    return fitted[_TRUE_LABELS], fitted[_SHUFFLED_LABELS]


def _fit(
    batches: Iterator[Positions],
    config: ProbeConfig,
    seed: int,
    device: torch.device | str,
    label_shifts: list[int],
) -> dict[int, dict[Key, Probe]]:
    """Fit one set of probes for each label shift, and return the sets by shift."""
    n_whitening_batches = max(1, _WHITENING_POSITIONS // config.probe_batch_size)
    first_batches = list(islice(batches, n_whitening_batches))
    first = first_batches[0]
    whitenings = {layer: _whitening(first_batches, layer, device) for layer in first.activations}
    objectives = {target: _objective(first_batches, target, device) for target in first.labels}

    kinds = dict.fromkeys(config.probe)  # a kind that is named twice is fitted once
    trainees = []
    for layer, target, kind, shift in product(whitenings, first.labels, kinds, label_shifts):
        probe = _new_probe(
            width=len(whitenings[layer].mean),
            classes=objectives[target].target.n_scores,
            hidden=config.probe_hidden if kind == "mlp" else 0,
            outputs=first.labels[target].shape[1],
            seed=seed,
        )
        trainees.append(_Trainee(probe.to(device), layer, target, kind, shift))

    all_batches = chain(first_batches, batches)
    _train(trainees, all_batches, whitenings, objectives, label_shifts, config.probe_steps, device)

    fitted: dict[int, dict[Key, Probe]] = {shift: {} for shift in label_shifts}
    for probe, layer, target, kind, shift in trainees:
        probe.fold_in(whitenings[layer].mean, whitenings[layer].matrix)
        if probe.is_numeric:
            probe.fold_out(objectives[target].mean, objectives[target].scale)
        fitted[shift][layer, target, kind] = probe.cpu().eval().requires_grad_(False)
    return fitted


def _whitening(batches: list[Positions], layer: int, device: torch.device | str) -> Whitening:
    sample = torch.cat([batch.activations[layer] for batch in batches]).to(device)
    return Whitening.of(sample)


def _objective(batches: list[Positions], target: str, device: torch.device | str) -> Objective:
    sample = torch.cat([batch.labels[target] for batch in batches]).to(device)
    return Objective.of(target, sample)


def _new_probe(width: int, classes: int, hidden: int, outputs: int, seed: int) -> Probe:
    """A probe whose initialisation depends on `seed` alone. torch's random state is left as is."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed % 2**64)
        return Probe(width, classes, hidden, outputs)


def _train(
    trainees: list[_Trainee],
    batches: Iterable[Positions],
    whitenings: dict[int, Whitening],
    objectives: dict[str, Objective],
    label_shifts: list[int],
    n_steps: int,
    device: torch.device | str,
) -> None:
    """Train the probes in place on whitened activations. The loss is in `Objective.backward`."""
    parameter_groups = [
        {"params": trainee.probe.parameters(), "lr": _LEARNING_RATES[trainee.kind]}
        for trainee in trainees
    ]
    quietness = {layer: whitening.quietness() for layer, whitening in whitenings.items()}
    for batch in adam_steps(parameter_groups, batches, n_steps, "probes"):
        inputs = {
            layer: (batch.activations[layer].to(device) - mean) @ matrix
            for layer, (mean, matrix) in whitenings.items()
        }
        expected = {}
        for target, labels in batch.labels.items():
            for shift in label_shifts:
                shifted = labels.to(device).roll(shift, 0)
                expected[target, shift] = objectives[target].expected(shifted)

        for trainee in trainees:
            scores = trainee.probe.by_class(inputs[trainee.layer])
            objective = objectives[trainee.target]
            objective.backward(scores, expected[trainee.target, trainee.label_shift])
            _add_penalty_gradient(trainee.probe, quietness[trainee.layer])


def adam_steps(
    parameter_groups: list[dict[str, Any]], batches: Iterable[Positions], n_steps: int, name: str
) -> Iterator[Positions]:
    """Yield each step's batch, and then take an Adam step on the gradients that the caller left.

    The learning rates fall linearly to zero. `name` labels the progress bar.
    """
    optimizer = torch.optim.Adam(parameter_groups, betas=_ADAM_BETAS, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(
        optimizer, start_factor=1.0, end_factor=0.0, total_iters=n_steps
    )
    for batch in tqdm(islice(batches, n_steps), name, n_steps, leave=False, disable=None):
        yield batch
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()


@torch.no_grad()
def _add_penalty_gradient(probe: Probe, quietness: Tensor) -> None:
    """Add the penalty's gradient to that of the probe's first layer, which takes whitened inputs.

    With no penalty, most of the raw weight ends up on directions in which the activations hardly
    vary. The probe reads as well, but the model ignores an edit along it.

    Each output's loss gains `PENALTY / 2 * log(1 + size)` for each principal direction. `size` is
    the squared raw weight on that direction, averaged over the outputs, times the median variance,
    so the activations' scale does not matter. For small weights this is a ridge penalty. For large
    ones it levels off, so that a quiet direction is still used if the labels need it: a plain ridge
    would weaken the probes of untrained models, which are controls.
    """
    parameter = probe.weight if probe.hidden is None else probe.hidden.weight
    assert parameter.grad is not None
    weight = probe.by_input(parameter)
    n_outputs = len(probe.bias)
    size = quietness * weight.square().sum(dim=1) / n_outputs
    strength = PENALTY * quietness / (1 + size)
    probe.by_input(parameter.grad).addcmul_(weight, strength[:, None])
