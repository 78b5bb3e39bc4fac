"""Fits and scores the controls that need no model, on the same split as the probes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from othello.engine.rules import Rules
from probing.analyses.probes.convergence import DIVISOR, with_fewer_steps
from probing.config import ProbeConfig
from probing.controls import CONTROLS, Control
from probing.fit import PENALTY, fit_probes
from probing.metrics import Scores, new_tally, score_baseline, score_probes
from probing.neighbourhood import NeighbourhoodPositions, fit_neighbourhood
from probing.positions import ComputedPositions, PositionSource
from probing.probe_results import control_row, headline
from probing.store import Row
from probing.transcript import TranscriptPositions

_Fit = Callable[[PositionSource, ProbeConfig], dict[tuple[str, str], Scores]]
"""Fits a control on a source's train split, and gives its scores by target and kind of probe."""


def control_rows(
    games: np.ndarray,
    config: ProbeConfig,
    seed: int,
    device: torch.device,
    rules: Rules,
    selected: np.ndarray | None = None,
) -> list[Row]:
    """The most common state, the transcript, the neighbourhood, and each of the user's controls.

    Each gets a linear probe, whatever other kinds `config` asks for. `selected`, booleans (N, 59),
    limits the positions.
    """
    split = games, config.target, config.n_fitting(len(games)), seed, rules, selected
    rows = []
    for target in dict.fromkeys(config.target):
        scores = score_baseline(PositionSource(games, [target], *split[2:]), target)
        rows.append(control_row("most_common", target) | scores)

    config = replace(config, probe=tuple(dict.fromkeys(("linear", *config.probe))))
    probe_features = partial(_probe_features, device=device)
    for control in CONTROLS.values():
        source = ComputedPositions(partial(_features_as_layer, control), *split)
        rows += _rows(control.name, probe_features, source, config)
    rows += _rows("transcript", probe_features, TranscriptPositions(*split), config)
    probe_neighbourhood = partial(_probe_neighbourhood, device=device)
    rows += _rows("neighbourhood", probe_neighbourhood, NeighbourhoodPositions(*split), config)
    if "black_white" in config.target and "mlp" in config.probe:
        # An MLP can turn mine and yours into colours by the move number, so its control may too.
        # The `parity` labels are the colours, swapped at every other move. So a control that reads
        # `parity` gets exactly the same squares right, and it is saved as the MLP's control.
        by_parity = NeighbourhoodPositions(games, ["parity"], *split[2:])
        (row,) = _rows("neighbourhood", probe_neighbourhood, by_parity, config)
        rows.append(row | control_row("neighbourhood", "black_white", "mlp"))
    return rows


def fitting_settings_of(config: ProbeConfig) -> dict[str, float]:
    """The settings that a fit's score depends on, as its row records them."""
    settings = {key: value for key, value in vars(config).items() if key.startswith("probe_")}
    return settings | {"penalty": PENALTY}


def _rows(name: str, fit: _Fit, source: PositionSource, config: ProbeConfig) -> list[Row]:
    quarter_fits = fit(source.with_fewer_games(DIVISOR), with_fewer_steps(config))
    rows = []
    for (target, kind), scores in fit(source, config).items():
        fitting = {
            "quarter_fit": headline(quarter_fits[target, kind]),
            "seed": source.seed,
            "settings": fitting_settings_of(config),
        }
        rows.append(control_row(name, target, kind) | scores | fitting)
    return rows


def _features_as_layer(control: Control, games: np.ndarray) -> dict[int, torch.Tensor]:
    return {0: torch.from_numpy(control.features(games))}


def _probe_features(
    source: PositionSource, config: ProbeConfig, device: torch.device
) -> dict[tuple[str, str], Scores]:
    probes = fit_probes(source.fitting(config.probe_batch_size), config, source.seed, device)
    by_key = score_probes(probes, source.scoring(), source.seed, source.rules)
    return {(target, kind): scores for (_, target, kind), scores in by_key.items()}


def _probe_neighbourhood(
    source: PositionSource, config: ProbeConfig, device: torch.device
) -> dict[tuple[str, str], Scores]:
    probes = fit_neighbourhood(source.fitting, config, device)
    tallies = {target: new_tally(target, source.rules) for target in probes}
    for batch in source.scoring():
        for target, tally in tallies.items():
            predicted = probes[target].predict(batch)
            tally.add(predicted, batch.labels[target], batch.rows, batch.occupied)
    return {
        (target, "linear"): tally.scores(source.seed) | tally.details(source.seed)
        for target, tally in tallies.items()
    }
