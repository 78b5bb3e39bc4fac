"""Fits a rule to every neuron of a set, tests the rules on other games, and runs the controls.

A neuron's number is `width * owner + channel`. `sample.py` explains owners.
"""

import math
from collections.abc import Collection, Iterable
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
from probing.analyses.neurons.rules import FLIPPED, NeuronRule, fit_rules
from probing.analyses.neurons.sample import Sample, sample_neurons
from probing.analyses.neurons.weights import ProbeBasis, weights_as_boards
from probing.config import ProbeConfig
from probing.games import games_to_study
from probing.probes import Probe
from probing.result_file import Row
from probing.seen import unseen_test_positions

_MIN_RELATIVE_STD = 0.01
"""A neuron is left out unless its standard deviation is above this share of the largest."""
_MIN_TEST_POSITIONS = 20
"""An owner's neurons are left out if they are read at fewer test positions than this."""
_NEURONS_AT_ONCE = 128
_N_UNTRAINED_NEURONS = 320
_N_ABLATION_GAMES = 100
_N_RANDOM_ABLATIONS = 5
_N_BASIS_GAMES = 100
"""How many games estimate the layer's covariance, for the weights in the probe's basis."""
_MIN_TOP_POSITIONS = 20
"""The mean board is of the top 1% of the test positions, or of this many if that is more."""
_N_LISTED_POSITIONS = 5
_N_PRINTED_NEURONS = 10


def study_neurons(
    model: SequenceModel,
    games: Iterable[Moves] | np.ndarray,
    layer: int | None = None,
    *,
    probe: Probe | None = None,
    hook: str | None = None,
    seed: int = 0,
) -> "NeuronStudy":
    """Fit a rule to each neuron of a layer on the first 80% of the games, and test it on the rest.

    `probe` is that layer's linear `mine_yours` probe, which is needed to show weights as boards.
    `hook` selects other neurons: the latch's `latch.hook_detectors`, or any hook point's channels.
    """
    neurons = neuron_sets(model, layer, hook)[0]
    return NeuronStudy(neurons, games_to_study(model, games), probe, seed)


@torch.no_grad()
def require_named(neurons: Neurons, names: Iterable[str], games: np.ndarray) -> None:
    """Refuse a name that none of the neurons has. It runs the model on the first game only."""
    tokens = torch.from_numpy(to_xy(games[:1])[0]).to(neurons.model.device)
    with in_eval_mode(neurons.model):
        activations, _, _ = neurons.read(tokens)
    known = [neurons.name(number) for number in range(neurons.owners * activations.shape[-1])]
    for name in names:
        require(
            name.lower() in known,
            f"none of the {neurons.title} is named {name!r}: they are {known[0]} to {known[-1]}",
        )


class NeuronStudy:
    """The rules of one set of neurons, with their test scores. Print it to see the best rules.

    The controls `untrained` and `ablation` are measured on first use. With `most`, only a random
    sample of at most that many neurons is studied. If any neuron that `wanted` names is left out,
    that is an error before the rules are fitted.
    """

    def __init__(
        self,
        neurons: Neurons,
        games: np.ndarray,
        probe: Probe | None,
        seed: int,
        most: int | None = None,
        wanted: Iterable[str] = (),
    ) -> None:
        require(
            probe is None or (probe.hidden is None and probe.weight.shape[1:] == (64, 3)),
            "the weights are read through a linear mine_yours probe",
        )
        self._set = neurons
        self._games = games
        self._probe = probe
        self._seed = seed

        n_fitting = ProbeConfig().n_fitting(len(games))
        self._test_games = games[n_fitting:]
        unseen = unseen_test_positions(neurons.model, games[:n_fitting], self._test_games)
        with in_eval_mode(neurons.model):
            fitting_samples = sample_neurons(neurons, games[:n_fitting], seed)
            self._test_samples = sample_neurons(neurons, self._test_games, seed, unseen)

        any_sample = next(iter(fitting_samples.values()))
        self._width = any_sample.activations.shape[1]
        self._means = np.zeros((neurons.owners, self._width))
        for owner, sample in fitting_samples.items():
            self._means[owner] = sample.means

        testable_owners = self._testable_owners(fitting_samples, warn=most is None)
        varying = self._varying_neurons(fitting_samples, testable_owners)
        self._n_left_out = self._means.size - len(varying)
        random = np.random.default_rng(derive_key(seed, "neurons to study"))
        studied = np.sort(random.permutation(varying)[:most])
        studied_names = {neurons.name(number) for number in studied.tolist()}
        for name in wanted:
            self._require_studied(name.lower(), studied_names)

        self._rules: dict[int, NeuronRule] = {}
        self._lines: dict[int, Line] = {}
        self._fit(fitting_samples, studied)

        best_first = sorted(self._rules, key=lambda number: -self._rules[number].fitting_r2)
        self._numbers_by_name = {neurons.name(number): number for number in best_first}
        self.neurons: list[Row] = [self._row(number) for number in best_first]
        """A row for each neuron that varies, with its scores on the test games. The rows are sorted
        by R² on the fitting games, best first."""

    @property
    def summary(self) -> Row:
        """The median test R², and the numbers of neurons that are studied, left out, explained by
        a tree, and matched to a flanking line."""
        scores = [neuron["r2"] for neuron in self.neurons]
        return {
            "n_neurons": len(scores),
            "n_left_out": self._n_left_out,
            "median_r2": float(np.median(scores)) if scores else None,
            "n_explained": sum(score > GOOD_R2 for score in scores),
            "n_lines": sum(bool(neuron["line"]) for neuron in self.neurons),
        }

    @cached_property
    def untrained(self) -> "NeuronStudy | None":
        """The same study of up to 320 random neurons of the untrained model, if there is one."""
        untrained_model = self._set.model.untrained()
        if untrained_model is None:
            return None
        untrained_model.run = self._set.model.run  # so that the same positions are scored
        neurons = type(self._set)(untrained_model, self._set.layer, self._set.point)
        return NeuronStudy(neurons, self._games, None, self._seed, most=_N_UNTRAINED_NEURONS)

    @cached_property
    def ablation(self) -> Row:
        """The loss and legal-move rate after mean-ablating the 10% of neurons with the highest R².

        The baselines are the intact model, and five random sets of that size.
        """
        best_first = list(self._numbers_by_name.values())
        n_ablated = math.ceil(len(best_first) / 10)
        games = self._test_games[:_N_ABLATION_GAMES]
        random = np.random.default_rng(derive_key(self._seed, "ablation"))
        random_sets = [
            random.choice(best_first, n_ablated, replace=False).tolist()
            for _ in range(_N_RANDOM_ABLATIONS)
        ]
        return {
            "n_neurons": n_ablated,
            "n_games": len(games),
            "intact": self._play_without([], games),
            "best": self._play_without(best_first[:n_ablated], games),
            "random": [self._play_without(numbers, games) for numbers in random_sets],
        }

    def details(self, name: int | str) -> Row:
        """One neuron's row, with its top test positions and its weights as boards.

        `mean_board` (3, 64) has the shares of empty, mine and yours on each square, over the top 1%
        of the positions, or the top 20 if that is more.
        """
        name = str(name).lower()
        self._require_studied(name, self._numbers_by_name)
        number = self._numbers_by_name[name]
        top_positions = self._top_positions(number)
        weights = weights_as_boards(self._set, number, self._basis)
        return {**self._row(number), **top_positions, **weights}

    def show(self, name: int | str) -> Figure:
        """Plot one neuron's `details`."""
        return show_neuron(self.details(name))

    def __repr__(self) -> str:
        cells = [
            [neuron["name"], neuron["r2"], neuron["rule_r2"], neuron["rule"]]
            for neuron in self.neurons[:_N_PRINTED_NEURONS]
        ]
        table = tabulate(cells, ["neuron", "tree R2", "rule R2", "rule"], "plain", "z.2f")
        counts = "{n_explained} of {n_neurons} ({n_left_out} left out)".format(**self.summary)
        return f"{self._set.point}: {counts} have a held-out R2 above {GOOD_R2}\n{table}"

    @cached_property
    def _basis(self) -> ProbeBasis | None:
        if self._probe is None:
            return None
        return ProbeBasis.of(self._probe, self._set, self._games[:_N_BASIS_GAMES])

    def _require_studied(self, name: str, known: Collection[str]) -> None:
        require(
            name in known,
            f"none of the {self._set.title} that vary is named {name!r}.{suggestion(name, known)}",
        )

    def _testable_owners(self, fitting_samples: dict[int, Sample], warn: bool) -> set[int]:
        """The owners with enough test positions. At least one must have fitting positions too."""
        testable = {
            owner
            for owner, sample in self._test_samples.items()
            if len(sample.rows) >= _MIN_TEST_POSITIONS
        }
        too_few = f"have under {_MIN_TEST_POSITIONS} scored positions: give more games"
        require(testable & fitting_samples.keys(), f"the {self._set.title} {too_few}")
        if warn and fitting_samples.keys() - testable:
            notice(f"Some of the {self._set.title} are left out, since they {too_few}")
        return testable

    def _varying_neurons(self, fitting_samples: dict[int, Sample], owners: set[int]) -> np.ndarray:
        """The numbers of these owners' neurons that vary enough to be studied."""
        stds = np.zeros_like(self._means)
        for owner, sample in fitting_samples.items():
            if owner in owners:
                stds[owner] = sample.activations.std(axis=0)
        return np.flatnonzero(stds > _MIN_RELATIVE_STD * stds.max())

    def _fit(self, fitting_samples: dict[int, Sample], studied: np.ndarray) -> None:
        """Find the nearest flanking line and fit a rule, for each neuron number in `studied`."""
        batches = []
        for owner in fitting_samples:
            channels = studied[studied // self._width == owner] % self._width
            for start in range(0, len(channels), _NEURONS_AT_ONCE):
                batches.append((owner, channels[start : start + _NEURONS_AT_ONCE]))

        for owner, channels in tqdm(batches, self._set.title, leave=False, disable=None):
            features = fitting_samples[owner].features
            activations = fitting_samples[owner].activations[:, channels]
            numbers = (self._width * owner + channels).tolist()
            moves = [self._set.square(number) for number in numbers]
            lines = nearest_lines(features, activations, moves)
            rules = fit_rules(features, activations, self._seed)
            self._lines.update(zip(numbers, lines, strict=True))
            self._rules.update(zip(numbers, rules, strict=True))

    def _row(self, number: int) -> Row:
        """One neuron's rule and flanking line, with their scores on the test games."""
        owner, channel = divmod(number, self._width)
        sample = self._test_samples[owner]
        activations = sample.activations[:, channel].astype(float)
        rule = self._rules[number]
        line = self._lines[number]
        line_score = line_r2(line, sample.features, activations)
        return {
            "name": self._set.name(number),
            "rule": rule.in_words(),
            **rule.scores(sample.features, activations),
            "line": line.name if line_score > GOOD_R2 else None,
            "line_r2": line_score,
        }

    def _top_positions(self, number: int) -> Row:
        """The test positions at which one neuron is highest, and their mean board."""
        owner, channel = divmod(number, self._width)
        sample = self._test_samples[owner]
        activations = sample.activations[:, channel]
        n_top = max(_MIN_TOP_POSITIONS, len(activations) // 100)
        top = np.argsort(-activations)[:n_top]

        listed = []
        for i in top[:_N_LISTED_POSITIONS]:
            game, move = divmod(sample.rows[i], CONTEXT)
            moves = to_transcript(self._test_games[game, : move + 1])
            listed.append({"moves": moves, "activation": float(activations[i])})

        states = sample.features[top, : 64 * FLIPPED]  # empty, mine and yours come before FLIPPED
        mean_board = states.mean(axis=0).round(4).reshape(3, 64)
        return {"top": listed, "n_top": len(top), "mean_board": mean_board.tolist()}

    def _play_without(self, neurons: list[int], games: np.ndarray) -> Row:
        """The model's loss and legal-move rate on the games, with these neurons mean-ablated."""
        model = self._set.model
        replacements = np.full(self._means.size, np.nan)  # NaN leaves a neuron as it is
        replacements[neurons] = self._means.flat[neurons]
        tokens = torch.from_numpy(to_xy(games)[0]).to(model.device)

        def ablate(x: torch.Tensor, hook: object) -> torch.Tensor:
            ablated = self._set.replaced(x, tokens, torch.from_numpy(replacements).float())
            return but_the_first(x, ablated)

        with in_eval_mode(model), model.hooks([(self._set.point, ablate)]):
            scores = evaluate_model(model, games, batch_size=len(games))
        return {"loss": scores.loss, "legal_top1": scores.legal_top1}
