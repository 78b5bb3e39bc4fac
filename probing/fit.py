"""Fits probes by logistic or least-squares regression, for all layers and targets side by side."""

from collections.abc import Callable
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from probing.config import ProbeConfig, ProbeKind
from probing.convergence import EXACT
from probing.held import HeldPositions
from probing.least_squares import LeastSquares
from probing.objective import Objective
from probing.positions import Positions, PositionSource
from probing.probes import Probe
from probing.rounds import Pace, Trainee, train_in_rounds
from probing.whitening import Whitening

Key = tuple[int, str, ProbeKind]
"""A probe's layer, target and kind."""

PENALTY = 3e-4
"""The strength of the penalty on a probe's weights: see `_add_penalty_gradient`."""

_PACES = {
    "linear": Pace(learning_rate=0.08, decay=0.5),
    # An MLP may rest on a plateau before it finds a product of two features. On an untrained
    # model it never quite settles: each doubling takes another 1% off a high loss.
    "mlp": Pace(learning_rate=0.02, decay=0.85, fewest_steps=800, least_gain=0.015),
}

# The number of places by which a batch's labels are rolled against its activations.
_TRUE_LABELS = 0
_SHUFFLED_LABELS = 1


class _Fit(NamedTuple):
    """A probe that is being fitted, with what it is fitted on."""

    probe: Probe
    layer: int
    target: str
    kind: ProbeKind
    label_shift: int

    @property
    def is_exact(self) -> bool:
        return self.kind == "linear" and self.probe.is_numeric


class _Batch:
    """Whitened activations and expected scores. Each is computed once, if any probe asks for it."""

    def __init__(
        self,
        positions: Positions,
        whitened: Callable[[Positions, int], Tensor],
        objectives: dict[str, Objective],
    ) -> None:
        @cache
        def inputs(layer: int) -> Tensor:
            return whitened(positions, layer)

        @cache
        def expected(target: str, shift: int) -> Tensor:
            return objectives[target].expected(positions.labels[target].roll(shift, 0))

        self.inputs = inputs
        self.expected = expected


def fit_probes(
    source: PositionSource, config: ProbeConfig, device: torch.device | str = "cpu"
) -> dict[Key, Probe]:
    """Fit a probe for each layer and target of the source, and for each kind in `config`.

    The probes share only their batches, so each comes out as it would if it were fitted alone.
    They are returned on the CPU, and take raw activations.
    """
    return _fit(source, config, device, [_TRUE_LABELS])[_TRUE_LABELS]


def fit_with_control(
    source: PositionSource, config: ProbeConfig, device: torch.device | str = "cpu"
) -> tuple[dict[Key, Probe], dict[Key, Probe]]:
    """The probes of `fit_probes`, and as a control the same probes fitted on shuffled labels.

    In the control, each position gets the labels of its neighbour in the shuffled batch. In a batch
    of one position there is no neighbour, so the control is then empty.
    """
    if config.probe_batch_size == 1:
        return fit_probes(source, config, device), {}
    fitted = _fit(source, config, device, [_TRUE_LABELS, _SHUFFLED_LABELS])
    return fitted[_TRUE_LABELS], fitted[_SHUFFLED_LABELS]


def _fit(
    source: PositionSource, config: ProbeConfig, device: torch.device | str, label_shifts: list[int]
) -> dict[int, dict[Key, Probe]]:
    """Fit one set of probes for each label shift, and return the sets by shift."""
    sample = source.sample()
    whitenings = {layer: Whitening.of(x.to(device)) for layer, x in sample.activations.items()}
    objectives = {name: Objective.of(name, y.to(device)) for name, y in sample.labels.items()}
    del sample

    kinds = dict.fromkeys(config.probe)  # a kind that is named twice is fitted once
    fits = []
    for layer, target, kind, shift in product(whitenings, objectives, kinds, label_shifts):
        probe = _new_probe(
            width=len(whitenings[layer].mean),
            classes=objectives[target].target.n_scores,
            hidden=config.probe_hidden if kind == "mlp" else 0,
            outputs=len(objectives[target].mean),
            seed=source.seed,
        )
        fits.append(_Fit(probe.to(device), layer, target, kind, shift))

    def whiten(positions: Positions, layer: int) -> Tensor:
        return whitenings[layer](positions.activations[layer])

    prepare = partial(_Batch, whitened=whiten, objectives=objectives)
    exact = [fit for fit in fits if fit.is_exact]
    if exact:
        _solve(exact, source, prepare, whitenings)
    trainees = [
        _trainee(fit, objectives[fit.target], whitenings[fit.layer])
        for fit in fits
        if not fit.is_exact
    ]
    if trainees and HeldPositions.has_room_for(source, whitenings):
        source = HeldPositions(source, whitenings)
        prepare = partial(prepare, whitened=source.whitened)
    train_in_rounds(trainees, source, prepare, config.probe_batch_size, config.probe_steps)

    fitted: dict[int, dict[Key, Probe]] = {shift: {} for shift in label_shifts}
    for probe, layer, target, kind, shift in fits:
        probe.fold_in(whitenings[layer].mean, whitenings[layer].matrix)
        if probe.is_numeric:
            probe.fold_out(objectives[target].mean, objectives[target].scale)
        fitted[shift][layer, target, kind] = probe.cpu().eval().requires_grad_(False)
    return fitted


def _new_probe(width: int, classes: int, hidden: int, outputs: int, seed: int) -> Probe:
    """A probe whose initialisation depends on `seed` alone. torch's random state is left as is."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed % 2**64)
        return Probe(width, classes, hidden, outputs)


def _trainee(fit: _Fit, objective: Objective, whitening: Whitening) -> Trainee[_Batch]:
    def scores_and_expected(batch: _Batch) -> tuple[Tensor, Tensor]:
        scores = fit.probe.against_first_class(batch.inputs(fit.layer))
        return scores, batch.expected(fit.target, fit.label_shift)

    quietness = whitening.quietness()
    return Trainee(
        fit.probe,
        objective,
        _PACES[fit.kind],
        scores_and_expected,
        add_penalty_gradient=partial(_add_penalty_gradient, fit.probe, quietness),
        penalty=lambda: PENALTY / 2 * float(_sizes(fit.probe, quietness).log1p().sum()),
    )


@torch.no_grad()
def _solve(
    fits: list[_Fit],
    source: PositionSource,
    prepare: "partial[_Batch]",
    whitenings: dict[int, Whitening],
) -> None:
    """Set the weights of linear probes of numbers, by least squares on the whole train split."""
    problems = [LeastSquares() for _ in fits]
    for positions, is_for_choosing in source.in_two_parts():
        batch = prepare(positions)
        for fit, problem in zip(fits, problems, strict=True):
            labels = batch.expected(fit.target, fit.label_shift)[:, 0]
            problem.add(batch.inputs(fit.layer), labels, is_for_choosing)
    for fit, problem in zip(fits, problems, strict=True):
        weight, bias = problem.solve(whitenings[fit.layer].quietness())
        fit.probe.weight.copy_(weight[..., None])
        fit.probe.bias.copy_(bias[..., None])
        fit.probe.convergence = EXACT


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
    parameter = probe.first_weight
    assert parameter.grad is not None
    strength = PENALTY * quietness / (1 + _sizes(probe, quietness))
    probe.by_input(parameter.grad).addcmul_(probe.by_input(parameter), strength[:, None])


def _sizes(probe: Probe, quietness: Tensor) -> Tensor:
    """(D,): each principal direction's `size` in the penalty."""
    return quietness * probe.by_input(probe.first_weight).square().sum(dim=1) / len(probe.bias)
