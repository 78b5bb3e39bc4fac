"""Fits a model's probes on the training games, and scores them on the test games."""

from typing import Any, NamedTuple

import torch

from othello.support.storage import checksum
from probing.analyses.probes.controls import fitting_settings_of
from probing.analyses.probes.result import ScoredProbe
from probing.config import FEWEST_POSITIONS, ProbeConfig
from probing.fit import fit_probes, fit_with_control
from probing.metrics import Scorer, score_probes
from probing.positions import PositionSource, StreamedPositions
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

    `in_full` adds the shuffled-label control, and tries each probe on the other layers. A trained
    model's probes are also scored on the check games, which choose the best layer.
    """
    source, model = activations
    seed = source.seed
    if in_full:
        probes, shuffled_probes = fit_with_control(source, config, device)
        transfer_layers = sorted({layer for layer, _, _ in probes})
    else:
        probes = fit_probes(source, config, device)
        shuffled_probes = {}
        transfer_layers = []

    scorer = Scorer(probes, transfer_layers, source.rules)
    shuffled_scorer = Scorer(shuffled_probes, rules=source.rules)
    for batch in source.scoring():
        scorer.add(batch)
        shuffled_scorer.add(batch)
    shuffled_scores = shuffled_scorer.scores(seed, breakdown=False)

    scores_by_key = scorer.scores(seed)
    if model.get("weights") != "untrained" and source.n_fitted_positions >= FEWEST_POSITIONS:
        for key, scores in score_probes(probes, source.checking(), seed, source.rules).items():
            scores_by_key[key]["check_score"] = headline(scores)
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
                fitting=fitting[target] | probes[key].convergence._asdict(),
            )
        )
    return scored


def _describe_fitting(source: PositionSource, config: ProbeConfig, name: str) -> dict[str, Any]:
    target = target_named(name)
    is_streamed = isinstance(source, StreamedPositions)
    return {
        "seed": source.seed,
        "settings": fitting_settings_of(config) | {"streamed": is_streamed},
        "games": checksum(source.games),
        "n_fitted_positions": source.n_fitted_positions,
        "classes": target.classes,
        "outputs": target.outputs_under(source.rules),
        "labels": target.fingerprint_under(source.rules),
    }
