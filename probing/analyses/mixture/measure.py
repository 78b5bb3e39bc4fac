"""Runs every part of the mixture analysis on one checkpoint, for `mixture.json`."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from models.base import SequenceModel, in_eval_mode
from othello import Rules
from probing.analyses.mixture import boards, cosines
from probing.analyses.mixture.alpha import score_alpha
from probing.analyses.mixture.config import MixtureConfig
from probing.analyses.mixture.edits import score_edits
from probing.analyses.mixture.inputs import Inputs, control_inputs, layer_inputs
from probing.analyses.mixture.prober import Fitted, Prober
from probing.analyses.mixture.rule_probe import rule_accuracy, score_rule_probe
from probing.analyses.mixture.saved import MODEL, UNTRAINED
from probing.analyses.mixture.split import split_games
from probing.config import choose_layers
from probing.probes import Probe
from probing.result_file import Row
from probing.subject import Subject


class MixtureResult(NamedTuple):
    row: Row
    probes: dict[Rules, dict[int, Probe]]
    """Linear `mine_yours` probes, by rule set and then by layer."""


@dataclass
class _Readings:
    """What probes read in the N test games, by their inputs: the model's layer, or a control."""

    boards: dict[str, np.ndarray] = field(default_factory=dict)
    """(2, N, 59, 64): the classes that each rule set's board probe reads."""
    converged: dict[str, list[bool]] = field(default_factory=dict)
    """Whether each rule set's board probe has converged."""
    rules: dict[str, np.ndarray] = field(default_factory=dict)
    """(N, 59): the rule probe's probability of the variant."""


class _Layer(NamedTuple):
    """One of the trained model's layers."""

    probes: list[Probe]
    boards: np.ndarray
    rules: np.ndarray
    """These two are as in `_Readings`."""
    board_accuracy: float
    rule_accuracy: float
    """These two are on the calibration games, and choose the layers to report."""


def measure(subject: Subject, config: MixtureConfig) -> list[Row]:
    """The row alone, without its probes."""
    return [study_mixture(subject, config).row]


def study_mixture(subject: Subject, config: MixtureConfig) -> MixtureResult:
    """Every score is on the test games, which nothing is fitted on or chosen by."""
    after_the_embeddings = [layer for layer in subject.model.layers if layer != 0]
    layer_numbers = choose_layers(config.layer or after_the_embeddings, subject.model.layers)
    held_out = subject.games(config.n_games)
    rules = held_out.rules
    model = subject.model
    untrained = model.untrained()
    seed = config.seed
    split = split_games(held_out.with_rules(), rules)
    test = split.test
    prober = Prober(split, config.fitting, seed, model.device)

    # These come first, so that a fault in a user's model or control shows before the long work.
    alpha = score_alpha(model, untrained, test, seed)
    readings = _Readings()
    for name, inputs in control_inputs(split.all_moves):
        _add_boards(readings, name, prober, inputs)
        readings.rules[name] = prober.read_rules(prober.rule_probe(inputs), test)

    layers, board_layer, best_inputs = _probe_layers(model, layer_numbers, prober)
    rule_layer = max(layers, key=lambda layer: layers[layer].rule_accuracy)
    readings.boards[MODEL] = layers[board_layer].boards
    readings.converged[MODEL] = [each.convergence.converged for each in layers[board_layer].probes]
    readings.rules[MODEL] = layers[rule_layer].rules
    pairs = {
        MODEL: layers[board_layer].probes,
        "same_rules": _linear(prober.half_probes(best_inputs)),
    }
    if untrained is not None:
        pairs[UNTRAINED] = _add_untrained(readings, untrained, board_layer, rule_layer, prober)

    probes = {
        each: {number: layer.probes[index] for number, layer in layers.items()}
        for index, each in enumerate(rules.components)
    }
    boards_by_layer = {number: layer.boards for number, layer in layers.items()}
    row = {
        **alpha,
        "n_fitting": len(split.fitting),
        "n_calibration": len(split.calibration),
        "n_scored": len(test),
        "layer": board_layer,
        "board_probes": boards.score_boards(readings.boards, readings.converged, test, seed),
        "boards_by_move": boards.score_by_move(readings.boards, test, seed),
        "boards_by_layer": boards.score_layers(boards_by_layer, test, seed),
        "differing_squares": boards.score_differing(readings.boards, test, seed),
        "cosines": cosines.score_cosines(pairs, rules, seed),
        "edits": score_edits(model, list(probes.values()), split, config),
        "rule_probe": {"layer": rule_layer, **score_rule_probe(readings.rules, test, seed)},
    }
    return MixtureResult(row, probes)


def _probe_layers(
    model: SequenceModel, numbers: list[int], prober: Prober
) -> tuple[dict[int, _Layer], int, Inputs]:
    """Every layer's probes, then the layer that reads the boards best, and its activations."""
    layers: dict[int, _Layer] = {}
    best: tuple[int, Inputs] | None = None
    all_inputs = layer_inputs(model, prober.split.all_moves, numbers)
    for number, inputs in tqdm(all_inputs, "layers", len(numbers), leave=False, disable=None):
        layers[number] = _probe_layer(inputs, prober)
        if best is None or layers[number].board_accuracy > layers[best[0]].board_accuracy:
            best = number, inputs
    assert best is not None
    return layers, *best


def _probe_layer(inputs: Inputs, prober: Prober) -> _Layer:
    calibration = prober.split.calibration
    test = prober.split.test
    board_probes = prober.board_probes(inputs)
    rule_probe = prober.rule_probe(inputs)
    calibration_boards = prober.read_boards(board_probes, calibration)
    return _Layer(
        probes=_linear(board_probes),
        boards=prober.read_boards(board_probes, test),
        rules=prober.read_rules(rule_probe, test),
        board_accuracy=boards.own_accuracy(calibration_boards, calibration),
        rule_accuracy=rule_accuracy(prober.read_rules(rule_probe, calibration), calibration),
    )


def _add_boards(readings: _Readings, name: str, prober: Prober, inputs: Inputs) -> list[Fitted]:
    """Fit a control's board probes, add what they read, and return them."""
    test = prober.split.test
    probes = prober.board_probes(inputs)
    readings.boards[name] = prober.read_boards(probes, test)
    readings.converged[name] = [each.probe.convergence.converged for each in probes]
    return probes


def _add_untrained(
    readings: _Readings, model: SequenceModel, board_layer: int, rule_layer: int, prober: Prober
) -> list[Probe]:
    """Probe the untrained model at the trained one's chosen layers. Returns its board probes."""
    with in_eval_mode(model):
        inputs = dict(layer_inputs(model, prober.split.all_moves, [*{board_layer, rule_layer}]))
    rule_probe = prober.rule_probe(inputs[rule_layer])
    readings.rules[UNTRAINED] = prober.read_rules(rule_probe, prober.split.test)
    return _linear(_add_boards(readings, UNTRAINED, prober, inputs[board_layer]))


def _linear(probes: list[Fitted]) -> list[Probe]:
    """The probes of a layer, without its activations."""
    return [fitted.probe for fitted in probes if isinstance(fitted.probe, Probe)]
