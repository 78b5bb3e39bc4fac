"""Studies each set of neurons in one layer of a checkpoint, for `neurons.json`."""

from models.neurons import Neurons, neuron_sets
from othello.support.errors import notice, require
from probing.analyses.neurons.config import NeuronsConfig
from probing.analyses.neurons.study import NeuronStudy, require_named
from probing.result_file import Row
from probing.subject import Subject

_N_PLOTTED = 4
"""How many of the best neurons are plotted, unless `--neuron` names others."""


def measure(subject: Subject, config: NeuronsConfig) -> list[Row]:
    """One row for each set of neurons in the layer. A latch has two sets, and an MLP has one."""
    games = subject.games(config.n_games).games
    sets = neuron_sets(subject.model, config.layer, config.hook)
    hook_choices = " or ".join(neurons.point for neurons in sets)
    require(len(sets) == 1 or not config.neuron, f"--neuron needs a --hook too: {hook_choices}")
    if config.neuron:
        require_named(sets[0], config.neuron, games)

    layer = sets[0].layer
    probe = subject.probe(layer) if layer in subject.probed_layers() else None
    if probe is None:
        notice(
            f"Layer {layer} has no probe, so weights are not shown in the probe's basis: "
            "see train_probe.py"
        )
    rows = []
    for neurons in sets:
        study = NeuronStudy(neurons, games, probe, config.seed, wanted=config.neuron)
        rows.append(_result_row(neurons, study, config))
    return rows


def _result_row(neurons: Neurons, study: NeuronStudy, config: NeuronsConfig) -> Row:
    plotted_names = config.neuron or [neuron["name"] for neuron in study.neurons[:_N_PLOTTED]]
    details = [study.details(name) for name in plotted_names]

    untrained = None
    if study.untrained is not None:
        untrained_scores = [neuron["r2"] for neuron in study.untrained.neurons]
        untrained = study.untrained.summary | {"r2": untrained_scores}

    return {
        "layer": neurons.layer,
        "point": neurons.point,
        "kind": neurons.title,
        **study.summary,
        "untrained": untrained,
        "ablation": study.ablation,
        "neurons": study.neurons,
        "details": details,
    }
