"""Fits and scores the controls that need no model, on the same split as the probes."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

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


class _Sources(NamedTuple):
    """A control's features. They are one source, unless the control is moved to other games."""

    train: PositionSource
    test: PositionSource


_Fit = Callable[[_Sources, ProbeConfig, torch.device], dict[tuple[str, str], Scores]]
"""Fits a control on the train split, and gives its scores by target and kind of probe."""


def control_rows(
    split: PositionSource,
    config: ProbeConfig,
    device: torch.device,
    known: Iterable[Row] = (),
    moved_to: PositionSource | None = None,
) -> list[Row]:
    """The most common state, the transcript, the neighbourhood, and each of the user's controls.

    Each gets a linear probe, whatever other kinds `config` asks for. A built-in control is not
    fitted again if `known` has a row of it with the same inputs.

    With `moved_to`, the controls are scored on that source's test split.
    """
    by_inputs = {row["inputs"]: row for row in known if "inputs" in row}
    targets = list(dict.fromkeys(config.target))
    config = replace(config, probe=tuple(dict.fromkeys(("linear", *config.probe))))
    linear = replace(config, probe=("linear",))

    splits = [split] if moved_to is None else [split, moved_to]

    def source_of(kind: Callable[..., PositionSource], targets: list[str]) -> _Sources:
        sources = [
            kind(each.games, targets, each.n_fitting, each.seed, each.rules, each.selected)
            for each in splits
        ]
        return _Sources(sources[0], sources[-1])

    def built_in(
        name: str, kind: type[PositionSource], fit: _Fit, targets: list[str], config: ProbeConfig
    ) -> list[Row]:
        keys: list[tuple[str, str]] = [
            (target, probe) for target in targets for probe in config.probe
        ]
        inputs = {
            key: "".join(_inputs(each, config, name, *key) for each in splits) for key in keys
        }
        rows = {key: by_inputs[inputs[key]] for key in keys if inputs[key] in by_inputs}
        missing = list(dict.fromkeys(key[0] for key in keys if key not in rows))
        if missing:
            rows |= _rows(fit, source_of(kind, missing), config, device)
        return [rows[key] | control_row(name, *key) | {"inputs": inputs[key]} for key in keys]

    rows = []
    for target in targets:
        train, test = source_of(PositionSource, [target])
        rows.append(control_row("most_common", target) | score_baseline(train, target, test))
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
    fit: _Fit, sources: _Sources, config: ProbeConfig, device: torch.device
) -> dict[tuple[str, str], Row]:
    fitting = {"seed": sources.train.seed, "settings": fitting_settings_of(config)}
    return {key: scores | fitting for key, scores in fit(sources, config, device).items()}


def _as_layer(control: Control, games: np.ndarray) -> dict[int, torch.Tensor]:
    return {0: torch.from_numpy(control.features(games))}


def _probe_features(
    sources: _Sources, config: ProbeConfig, device: torch.device
) -> dict[tuple[str, str], Scores]:
    probes = fit_probes(sources.train, config, device)
    test = sources.test
    by_key = score_probes(probes, test.scoring(), test.seed, test.rules)
    return {key[1:]: scores | probes[key].convergence._asdict() for key, scores in by_key.items()}


def _probe_neighbourhood(
    sources: _Sources, config: ProbeConfig, device: torch.device
) -> dict[tuple[str, str], Scores]:
    probes = fit_neighbourhood(sources.train, config, device)
    test = sources.test
    tallies = {target: new_tally(target, test.rules) for target in probes}
    for batch in test.scoring():
        for target, tally in tallies.items():
            predicted = probes[target].predict(batch)
            tally.add(predicted, batch.labels[target], batch.rows, batch.occupied)
    return {
        (target, "linear"): tally.scores(test.seed)
        | tally.details(test.seed)
        | probes[target].convergence._asdict()
        for target, tally in tallies.items()
    }
