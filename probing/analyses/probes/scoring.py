"""Fits probes and their controls on the training games, and scores them on the test games."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from othello.engine.rules import Rules
from othello.support.storage import checksum
from probing.analyses.probes.result import ScoredProbe
from probing.config import ProbeConfig
from probing.fit import fit_probes, fit_with_control
from probing.metrics import Scorer, score_most_common, score_probes
from probing.positions import PositionSource, StreamedPositions
from probing.probe_results import control_row
from probing.store import Row
from probing.targets import target_named
from probing.transcript import TranscriptPositions


def fit_and_score(
    source: PositionSource,
    config: ProbeConfig,
    model: dict[str, Any],
    device: torch.device,
    in_full: bool = False,
) -> list[ScoredProbe]:
    """A probe for each layer, target and kind. `model` describes the model behind `source`.

    `in_full` adds the shuffled-label control, and tries each probe on the other layers.
    """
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

    targets = {target for _, target, _ in probes}
    fitting = {target: _describe_fitting(source, config, target) for target in targets}
    scored = []
    for key, scores in scorer.scores(seed).items():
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


def control_rows(
    games: np.ndarray, config: ProbeConfig, seed: int, device: torch.device, rules: Rules
) -> list[Row]:
    """The controls that need no model: each square's most common state, and probes of the
    transcript alone. A linear transcript probe is always among them."""
    n_fitting = config.n_fitting(len(games))
    rows = []
    for target in dict.fromkeys(config.target):
        scores = score_most_common(games[:n_fitting], games[n_fitting:], target, seed, rules)
        rows.append(control_row("most_common", target) | scores)

    source = TranscriptPositions(games, config.target, n_fitting, seed, rules)
    config = replace(config, probe=tuple(dict.fromkeys(("linear", *config.probe))))
    probes = fit_probes(source.fitting(config.probe_batch_size), config, seed, device)
    for (_, target, kind), scores in score_probes(probes, source.scoring(), seed, rules).items():
        name = control_row("transcript", target, kind)
        rows.append({**name, **scores, "seed": seed, "settings": _fitting_settings(config)})
    return rows


def _describe_fitting(source: PositionSource, config: ProbeConfig, name: str) -> dict[str, Any]:
    target = target_named(name)
    return {
        "seed": source.seed,
        "settings": _fitting_settings(config) | {"streamed": isinstance(source, StreamedPositions)},
        "games": checksum(source.games),
        "classes": target.classes,
        "outputs": target.outputs_under(source.rules),
        "labels": target.fingerprint_under(source.rules),
    }


def _fitting_settings(config: ProbeConfig) -> dict[str, int]:
    return {key: value for key, value in vars(config).items() if key.startswith("probe_")}
