"""Fits and scores probes and their controls, as the rows that a study is made of."""

from dataclasses import replace

import numpy as np
import torch

from othello.engine.rules import Rules
from othello.support.storage import checksum
from probing.config import ProbeConfig
from probing.fit import fit_probes, fit_with_control
from probing.metrics import Scorer, score_most_common, score_probes
from probing.positions import PositionSource, StreamedPositions
from probing.probe_results import control_row
from probing.store import Row
from probing.targets import target_named
from probing.transcript import TranscriptPositions


def probe_rows(
    source: PositionSource,
    config: ProbeConfig,
    facts: Row,
    device: torch.device,
    in_full: bool = False,
) -> list[Row]:
    """A row for each probe, with `facts`, and with the probe itself under "fitted". `in_full`
    adds the shuffled-label control, and tries each probe on the other layers."""
    seed, batches = source.seed, source.fitting(config.probe_batch_size)
    if in_full:
        probes, shuffled = fit_with_control(batches, config, seed, device)
    else:
        probes, shuffled = fit_probes(batches, config, seed, device), {}
    scorer = Scorer(probes, [key[0] for key in probes] * in_full, source.rules)
    control = Scorer(shuffled, rules=source.rules)
    for batch in source.scoring():
        scorer.add(batch)
        control.add(batch)
    settings = _fitting_settings(config) | {"streamed": isinstance(source, StreamedPositions)}
    shared = {"seed": seed, "settings": settings, "games": checksum(source.games)}
    meanings = {target: _meaning(target, source.rules) for target in {key[1] for key in probes}}
    rows, controls = [], control.scores(seed, breakdown=False)
    for key, scores in scorer.scores(seed).items():
        name = dict(zip(("layer", "target", "probe"), key, strict=True)) | {"weights": "trained"}
        name |= {each: facts[each] for each in ("step", "weights", "hook") if each in facts}
        row = name | scores | facts | shared | meanings[key[1]] | {"fitted": probes[key]}
        row["transfer"] = [
            name | {"on_layer": layer} | tally.scores(seed, breakdown=False)
            for (tried, layer), tally in scorer.tallies.items()
            if in_full and tried == key
        ]
        rows.append(row | ({"shuffled": controls[key]} if key in controls else {}))
    return rows


def control_rows(
    games: np.ndarray, config: ProbeConfig, seed: int, device: torch.device, rules: Rules
) -> list[Row]:
    """Those that need no model: the most common state, and the transcript alone."""
    n_fitting = config.n_fitting(len(games))
    rows = [
        control_row("most_common", target)
        | score_most_common(games[:n_fitting], games[n_fitting:], target, seed, rules)
        for target in dict.fromkeys(config.target)
    ]
    source = TranscriptPositions(games, config.target, n_fitting, seed, rules)
    config = replace(config, probe=tuple(dict.fromkeys(("linear", *config.probe))))
    probes = fit_probes(source.fitting(config.probe_batch_size), config, seed, device)
    facts = {"seed": seed, "settings": _fitting_settings(config)}
    return rows + [
        control_row("transcript", target, kind) | scores | facts
        for (_, target, kind), scores in score_probes(probes, source.scoring(), seed, rules).items()
    ]


def _meaning(name: str, rules: Rules) -> Row:
    target = target_named(name)
    outputs, labels = target.outputs_under(rules), target.fingerprint_under(rules)
    return {"classes": target.classes, "outputs": outputs, "labels": labels}


def _fitting_settings(config: ProbeConfig) -> dict[str, int]:
    return {key: value for key, value in vars(config).items() if key.startswith("probe_")}
