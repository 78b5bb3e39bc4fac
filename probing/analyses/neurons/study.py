"""Every neuron of a set: its rule, scored on other games, beside the controls."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import torch
from matplotlib.figure import Figure
from tabulate import tabulate
from tqdm import tqdm

from models.base import SequenceModel, in_eval_mode
from models.evaluate import evaluate_model
from models.neurons import Neurons, neuron_sets
from othello import to_transcript, to_xy
from othello.engine.hashing import derive_key
from othello.engine.notation import CONTEXT, Moves
from othello.support.config import suggestion
from othello.support.errors import notice, require
from probing.activations import but_the_first
from probing.analyses.neurons.config import GOOD_R2
from probing.analyses.neurons.figures import show_neuron
from probing.analyses.neurons.lines import Line, line_r2, nearest_lines
from probing.analyses.neurons.rules import FLIPPED, Rule, fit_rules
from probing.analyses.neurons.sample import Sample, sample_neurons
from probing.analyses.neurons.weights import ProbeBasis, weights_as_boards
from probing.config import ProbeConfig
from probing.games import distinct_games
from probing.probes import Probe
from probing.store import Row

_FAINT = 0.01
"""A neuron that varies by less than this share of what the liveliest does is left out."""
_ABLATED_GAMES, _DRAWS, _LEAST_POSITIONS, _UNTRAINED_NEURONS = 100, 5, 20, 320


def study_neurons(
    model: SequenceModel,
    games: Iterable[Moves] | np.ndarray,
    layer: int | None = None,
    *,
    probe: Probe | None = None,
    hook: str | None = None,
    seed: int = 0,
) -> "NeuronStudy":
    """Fit a rule to each neuron of a layer on the first 80% of the games, and score it on the rest.

    `probe` is that layer's linear `mine_yours` probe, for the weights as boards. `hook` names other
    neurons: the latch's `latch.hook_detectors`, or the channels of any hook point.
    """
    return NeuronStudy(
        neuron_sets(model, layer, hook)[0], distinct_games(games, model.rules), probe, seed
    )


class NeuronStudy:
    """`print` shows the best rules. `untrained` and `ablation` are measured on first use."""

    def __init__(
        self,
        neurons: Neurons,
        games: np.ndarray,
        probe: Probe | None,
        seed: int,
        most: int | None = None,
    ) -> None:
        require(
            probe is None or (probe.hidden is None and probe.weight.shape[1:] == (64, 3)),
            "the weights are read through a linear mine_yours probe",
        )
        self._set, self._games, self._probe, self._seed = neurons, games, probe, seed
        fitting, self._scored_games = np.split(games, [ProbeConfig().n_fitting(len(games))])
        with in_eval_mode(neurons.model):
            samples = sample_neurons(neurons, fitting, seed)
            self._scored = sample_neurons(neurons, self._scored_games, seed)
        self._width = width = next(iter(samples.values())).activations.shape[1]
        self._means, self._rules = np.zeros((neurons.owners, width)), dict[int, Rule]()
        self._lines: dict[int, Line] = {}
        self._fit(samples, most)
        order = sorted(self._rules, key=lambda i: -self._rules[i].fitting_r2)
        self._numbers = {neurons.name(i): i for i in order}
        self.neurons: list[Row] = list(map(self._row, order))
        """Those that vary. The best on the fitting games lead; the scores are of the others."""

    @property
    def summary(self) -> Row:
        scores = [each["r2"] for each in self.neurons]
        return {
            "n_neurons": len(scores),
            "n_left_out": self._n_left_out,
            "median_r2": float(np.median(scores)) if scores else None,
            "n_explained": sum(score > GOOD_R2 for score in scores),
            "n_lines": sum(bool(each["line"]) for each in self.neurons),
        }

    @cached_property
    def untrained(self) -> "NeuronStudy | None":
        """The same study of the untrained model, on up to 320 neurons that are drawn at random."""
        own, twin = self._set, self._set.model.untrained()
        if twin is None:
            return None
        neurons = type(own)(twin, own.layer, own.point)
        return NeuronStudy(neurons, self._games, None, self._seed, _UNTRAINED_NEURONS)

    @cached_property
    def ablation(self) -> Row:
        """The play with the best explained tenth held at their means, and with as many others."""
        live, games = list(self._numbers.values()), self._scored_games[:_ABLATED_GAMES]
        random = np.random.default_rng(derive_key(self._seed, "ablation"))
        count = -(-len(live) // 10)
        draws = [random.choice(live, count, replace=False).tolist() for _ in range(_DRAWS)]
        return {
            "n_neurons": count,
            "n_games": len(games),
            "intact": self._play_without([], games),
            "best": self._play_without(live[:count], games),
            "random": [self._play_without(each, games) for each in draws],
        }

    def details(self, name: int | str) -> Row:
        """A neuron's row, with its weights as boards, its top positions, and the mean board of the
        top 1%, or of 20: the shares of empty, mine and yours on each square."""
        known, name = self._numbers, str(name).lower()
        require(
            name in known,
            f"none of the {self._set.title} that vary is named {name!r}.{suggestion(name, known)}",
        )
        owner, channel = divmod(known[name], self._width)
        rows, features, activations, _ = self._scored[owner]
        top = np.argsort(-activations[:, channel])[: max(_LEAST_POSITIONS, len(rows) // 100)]
        positions = [
            {
                "moves": to_transcript(
                    self._scored_games[rows[i] // CONTEXT, : rows[i] % CONTEXT + 1]
                ),
                "activation": float(activations[i, channel]),
            }
            for i in top[:5]
        ]
        board = features[top, : 64 * FLIPPED].mean(axis=0).round(4).reshape(3, 64)
        found = {"top": positions, "n_top": len(top), "mean_board": board.tolist()}
        weights = weights_as_boards(self._set, known[name], self._basis)
        return self._row(known[name]) | found | weights

    def show(self, name: int | str) -> Figure:
        return show_neuron(self.details(name))

    def __repr__(self) -> str:
        rows = [[each[key] for key in ("name", "r2", "rule_r2", "rule")] for each in self.neurons]
        table = tabulate(rows[:10], ["neuron", "tree R2", "rule R2", "rule"], "plain", ".2f")
        counts = "{n_explained} of {n_neurons} ({n_left_out} left out)".format(**self.summary)
        return f"{self._set.point}: {counts} have a held-out R2 above {GOOD_R2}\n{table}"

    @cached_property
    def _basis(self) -> ProbeBasis | None:
        probe, games = self._probe, self._games[:_ABLATED_GAMES]
        return None if probe is None else ProbeBasis.of(probe, self._set, games)

    def _fit(self, samples: dict[int, Sample], most: int | None) -> None:
        spreads = np.zeros_like(self._means)
        seen = {owner for owner, x in self._scored.items() if len(x.rows) >= _LEAST_POSITIONS}
        too_few = f"have under {_LEAST_POSITIONS} scored positions: give more games"
        require(seen & samples.keys(), f"the {self._set.title} {too_few}")
        if samples.keys() - seen and most is None:
            notice(f"Some of the {self._set.title} are left out, since they {too_few}")
        for owner, sample in samples.items():
            self._means[owner] = sample.means
            spreads[owner] = sample.activations.std(axis=0) * (owner in seen)
        varying = np.flatnonzero(spreads > _FAINT * spreads.max())
        self._n_left_out = spreads.size - len(varying)
        random = np.random.default_rng(derive_key(self._seed, "neurons to study"))
        live = np.sort(random.permutation(varying)[:most])
        own = {owner: live[live // self._width == owner] % self._width for owner in samples}
        work = [(i, x[at : at + 128]) for i, x in own.items() for at in range(0, len(x), 128)]
        for owner, channels in tqdm(work, self._set.title, leave=False, disable=None):
            given = samples[owner].features, samples[owner].activations[:, channels]
            numbers = (self._width * owner + channels).tolist()
            lines = nearest_lines(*given, list(map(self._set.square, numbers)))
            self._lines |= dict(zip(numbers, lines, strict=True))
            self._rules |= dict(zip(numbers, fit_rules(*given, self._seed), strict=True))

    def _row(self, neuron: int) -> Row:
        rule, (owner, channel) = self._rules[neuron], divmod(neuron, self._width)
        _, features, activations, _ = self._scored[owner]
        scored, line = (features, activations[:, channel].astype(float)), self._lines[neuron]
        row = {"name": self._set.name(neuron), "rule": rule.in_words(), **rule.scores(*scored)}
        fit = line_r2(line, *scored)
        return row | {"line": line.name if fit > GOOD_R2 else None, "line_r2": fit}

    def _play_without(self, neurons: list[int], games: np.ndarray) -> Row:
        model, values = self._set.model, np.full(self._means.size, np.nan)
        values[neurons] = self._means.flat[neurons]
        tokens = torch.from_numpy(to_xy(games)[0]).to(model.device)

        def hold(x: torch.Tensor, hook: object) -> torch.Tensor:
            return but_the_first(x, self._set.replaced(x, tokens, torch.from_numpy(values).float()))

        with in_eval_mode(model), model.hooks([(self._set.point, hold)]):
            found = evaluate_model(model, games, batch_size=len(games))
        return {"loss": found.loss, "legal_top1": found.legal_top1}
