"""Fits a model's probes on the training games, and scores them on the test games."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from othello.support.storage import checksum
from probing.analyses.probes.controls import fitting_settings_of
from probing.analyses.probes.convergence import DIVISOR, with_fewer_steps
from probing.analyses.probes.result import ScoredProbe
from probing.config import ProbeConfig
from probing.fit import Key, fit_probes, fit_with_control
from probing.metrics import Scorer, Scores, score_probes
from probing.positions import Positions, PositionSource, StreamedPositions
from probing.probe_results import headline
from probing.targets import target_named


class Activations(NamedTuple):
    """One model's activations, with their labels."""

    positions: PositionSource
    model: dict[str, Any]
    """What a result records of the model."""


def fit_and_score(
    activations: Activations, config: ProbeConfig, device: torch.device, in_full: bool = False
) -> list[ScoredProbe]:
    """A probe for each layer, target and kind.

    `in_full` adds the shuffled-label control, tries each probe on the other layers, and checks
    that the best layer's fit has converged.
    """
    source, model = activations
    seed = source.seed
    batches = source.fitting(config.probe_batch_size)
    if in_full:
        probes, shuffled_probes = fit_with_control(batches, config, seed, device)
        transfer_layers = sorted({layer for layer, _, _ in probes})
    else:
        probes = fit_probes(batches, config, seed, device)
        shuffled_probes = {}
        transfer_layers = []

    scorer = Scorer(probes, transfer_layers, source.rules)
    shuffled_scorer = Scorer(shuffled_probes, rules=source.rules)
    for batch in source.scoring():
        scorer.add(batch)
        shuffled_scorer.add(batch)
    shuffled_scores = shuffled_scorer.scores(seed, breakdown=False)

    scores_by_key = scorer.scores(seed)
    if in_full:
        for key, score in _quarter_fits(source, config, scores_by_key, device).items():
            scores_by_key[key]["quarter_fit"] = score
    source.free_cache()

    targets = {target for _, target, _ in probes}
    fitting = {target: _describe_fitting(source, config, target) for target in targets}
    scored = []
    for key, scores in scores_by_key.items():
        layer, target, kind = key
        transfer = {
            other: scorer.tallies[key, other].scores(seed, breakdown=False)
            for other in transfer_layers
            if (key, other) in scorer.tallies  # a layer of another width has no tally
        }
        scored.append(
            ScoredProbe(
                layer=layer,
                target=target,
                kind=kind,
                probe=probes[key],
                scores=scores,
                shuffled=shuffled_scores.get(key),
                transfer=transfer,
                model=model,
                fitting=fitting[target],
            )
        )
    return scored


def _quarter_fits(
    source: PositionSource, config: ProbeConfig, scores: dict[Key, Scores], device: torch.device
) -> dict[Key, float]:
    """The best layers' scores after a quarter of the fitting: see `convergence`."""
    best_layers = {}
    for layer, target, kind in sorted(scores, key=lambda key: headline(scores[key])):
        best_layers[target, kind] = layer
    layers = sorted(set(best_layers.values()))

    batches = source.with_fewer_games(DIVISOR).fitting(config.probe_batch_size)
    probes = fit_probes(_of_layers(batches, layers), with_fewer_steps(config), source.seed, device)
    quarter_scores = score_probes(probes, source.scoring(), source.seed, source.rules)
    return {key: headline(row) for key, row in quarter_scores.items()}


def _of_layers(batches: Iterator[Positions], layers: list[int]) -> Iterator[Positions]:
    for batch in batches:
        yield batch._replace(activations={layer: batch.activations[layer] for layer in layers})


def _describe_fitting(source: PositionSource, config: ProbeConfig, name: str) -> dict[str, Any]:
    target = target_named(name)
    is_streamed = isinstance(source, StreamedPositions)
    return {
        "seed": source.seed,
        "settings": fitting_settings_of(config) | {"streamed": is_streamed},
        "games": checksum(source.games),
        "classes": target.classes,
        "outputs": target.outputs_under(source.rules),
        "labels": target.fingerprint_under(source.rules),
    }
