"""Studies each set of neurons in a layer."""

from models.neurons import Neurons, neuron_sets
from othello.support.errors import notice, require
from probing.analyses.neurons.config import NeuronsConfig
from probing.analyses.neurons.study import NeuronStudy
from probing.store import Row
from probing.subject import Subject

_DRAWN = 4


def measure(subject: Subject, config: NeuronsConfig) -> list[Row]:
    sets = neuron_sets(subject.model, config.layer, config.hook)
    require(
        len(sets) == 1 or not config.neuron,
        f"--neuron needs a --hook too: {' or '.join(each.point for each in sets)}",
    )
    games, layer = subject.games(config.n_games).games, sets[0].layer
    probe = subject.probe(layer) if layer in subject.probed_layers() else None
    if probe is None:
        notice(
            f"Layer {layer} has no probe, so weights are not shown in its basis: see train_probe.py"
        )
    return [_row(each, NeuronStudy(each, games, probe, config.seed), config) for each in sets]


def _row(neurons: Neurons, study: NeuronStudy, config: NeuronsConfig) -> Row:
    drawn = config.neuron or [each["name"] for each in study.neurons[:_DRAWN]]
    details, twin = list(map(study.details, drawn)), study.untrained
    return {
        "layer": neurons.layer,
        "point": neurons.point,
        "kind": neurons.title,
        **study.summary,
        "untrained": twin and twin.summary | {"r2": [each["r2"] for each in twin.neurons]},
        "ablation": study.ablation,
        "neurons": study.neurons,
        "details": details,
    }
