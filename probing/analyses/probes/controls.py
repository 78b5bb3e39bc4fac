"""Fits and scores the controls that need no model, on the same split as the probes."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from othello.support.storage import checksum
from probing.config import ProbeConfig
from probing.controls import CONTROLS, Control
from probing.fit import PENALTY, fit_probes
from probing.metrics import Scores, new_tally, score_baseline, score_probes
from probing.neighbourhood import NeighbourhoodPositions
from probing.neighbourhood_probe import fit_neighbourhood
from probing.positions import ComputedPositions, PositionSource
from probing.probe_results import control_row
from probing.result_file import Row
from probing.targets import target_named
from probing.transcript import TranscriptPositions

_Fit = Callable[[PositionSource, ProbeConfig, torch.device], dict[tuple[str, str], Scores]]
"""Fits a control on a source's train split, and gives its scores by target and kind of probe."""


def control_rows(
    split: PositionSource, config: ProbeConfig, device: torch.device, known: Iterable[Row] = ()
) -> list[Row]:
    """The most common state, the transcript, the neighbourhood, and each of the user's controls.

    Each gets a linear probe, whatever other kinds `config` asks for. A built-in control is not
    fitted again if `known` has a row of it with the same inputs.
    """
    by_inputs = {row["inputs"]: row for row in known if "inputs" in row}
    targets = list(dict.fromkeys(config.target))
    config = replace(config, probe=tuple(dict.fromkeys(("linear", *config.probe))))
    linear = replace(config, probe=("linear",))

    def source_of(kind: Callable[..., PositionSource], targets: list[str]) -> PositionSource:
        return kind(split.games, targets, split.n_fitting, split.seed, split.rules, split.selected)

    def built_in(
        name: str, kind: type[PositionSource], fit: _Fit, targets: list[str], config: ProbeConfig
    ) -> list[Row]:
        keys: list[tuple[str, str]] = [
            (target, probe) for target in targets for probe in config.probe
        ]
        inputs = {key: _inputs(split, config, name, *key) for key in keys}
        rows = {key: by_inputs[inputs[key]] for key in keys if inputs[key] in by_inputs}
        missing = list(dict.fromkeys(key[0] for key in keys if key not in rows))
        if missing:
            rows |= _rows(fit, source_of(kind, missing), config, device)
        return [rows[key] | control_row(name, *key) | {"inputs": inputs[key]} for key in keys]

    rows = []
    for target in targets:
        scores = score_baseline(source_of(PositionSource, [target]), target)
        rows.append(control_row("most_common", target) | scores)
    for control in CONTROLS.values():
        source = source_of(partial(ComputedPositions, partial(_as_layer, control)), targets)
        features = {"features": control.fingerprint_on(split.games)}
        for key, row in _rows(_probe_features, source, config, device).items():
            rows.append(control_row(control.name, *key) | row | features)
    rows += built_in("transcript", TranscriptPositions, _probe_features, targets, config)
    neighbourhood = partial(built_in, "neighbourhood", NeighbourhoodPositions, _probe_neighbourhood)
    rows += neighbourhood(targets, linear)

    if "black_white" in targets and "mlp" in config.probe:
        # An MLP can turn mine and yours into colours by the move number, so its control may too.
        # The `parity` labels are the colours, swapped at every other move. So a control that reads
        # `parity` gets exactly the same squares right, and it is saved as the MLP's control.
        (row,) = neighbourhood(["parity"], linear)
        rows.append(row | control_row("neighbourhood", "black_white", "mlp"))
    return rows


def fitting_settings_of(config: ProbeConfig) -> Row:
    """The settings that a fit's score depends on, as its row records them."""
    settings = {key: value for key, value in vars(config).items() if key.startswith("probe_")}
    return settings | {"penalty": PENALTY}


def _inputs(split: PositionSource, config: ProbeConfig, name: str, target: str, probe: str) -> str:
    """A checksum of everything that a built-in control's scores depend on."""
    positions = checksum(split.games), checksum(split.selected), split.n_fitting, str(split.rules)
    labels = target_named(target).fingerprint_on(split.games, split.rules)
    fitting = name, probe, split.seed, fitting_settings_of(config)
    return checksum(json.dumps([positions, labels, fitting]).encode())


def _rows(
    fit: _Fit, source: PositionSource, config: ProbeConfig, device: torch.device
) -> dict[tuple[str, str], Row]:
    fitting = {"seed": source.seed, "settings": fitting_settings_of(config)}
    return {key: scores | fitting for key, scores in fit(source, config, device).items()}


def _as_layer(control: Control, games: np.ndarray) -> dict[int, torch.Tensor]:
    return {0: torch.from_numpy(control.features(games))}


def _probe_features(
    source: PositionSource, config: ProbeConfig, device: torch.device
) -> dict[tuple[str, str], Scores]:
    probes = fit_probes(source, config, device)
    by_key = score_probes(probes, source.scoring(), source.seed, source.rules)
    return {key[1:]: scores | probes[key].convergence._asdict() for key, scores in by_key.items()}


def _probe_neighbourhood(
    source: PositionSource, config: ProbeConfig, device: torch.device
) -> dict[tuple[str, str], Scores]:
    probes = fit_neighbourhood(source, config, device)
    tallies = {target: new_tally(target, source.rules) for target in probes}
    for batch in source.scoring():
        for target, tally in tallies.items():
            predicted = probes[target].predict(batch)
            tally.add(predicted, batch.labels[target], batch.rows, batch.occupied)
    return {
        (target, "linear"): tally.scores(source.seed)
        | tally.details(source.seed)
        | probes[target].convergence._asdict()
        for target, tally in tallies.items()
    }
