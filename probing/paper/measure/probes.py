"""The probes of the papers' figures and their controls, each with the squares that it got right."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from othello.engine.notation import CONTEXT
from othello.support.capacity import require_memory
from othello.support.errors import notice
from probing.activations import residuals
from probing.analyses.probes.controls import control_rows, fitting_settings_of
from probing.config import ProbeConfig, ProbeKind
from probing.controls import CONTROLS
from probing.fit import fit_probes
from probing.metrics import GameTally, score_probes
from probing.neighbourhood import NeighbourhoodPositions
from probing.neighbourhood_probe import NeighbourhoodProbe, fit_neighbourhood
from probing.paper.measure.kept import Kept
from probing.paper.measure.setting import Setting
from probing.positions import PositionSource, Reader
from probing.precision import LARGE_BYTES, halved, layers_to_halve
from probing.probe_results import PROBES, headline
from probing.probes import Probe
from probing.result_file import Row

_GAMES_AT_ONCE = 32
_LAYERS_AT_ONCE = 4
_WEIGHTS = "probe."
"""How the keys of a probe's weights begin, in its measurement."""


class Wanted(NamedTuple):
    """A probe to fit."""

    step: int
    layer: int
    hidden: int
    """The width of an MLP's hidden layer, or 0 for a linear probe."""
    repeat: int
    """Which of the probe's seeds, from 0."""
    target: str


class Fit(NamedTuple):
    """A fitted probe, or the neighbourhood control."""

    scores: Row
    """As in a row of `probes.json`, with `layer`."""
    probe: Probe | None = None

    @property
    def layer(self) -> int:
        return self.scores["layer"]

    @property
    def is_right(self) -> np.ndarray:
        """(test games, 59, 64) booleans. It is True wherever nothing was scored."""
        return np.unpackbits(self.scores["is_right"], axis=-1).view(bool)

    @property
    def weights(self) -> Probe:
        assert self.probe is not None
        return self.probe


class Probes:
    """Fits probes when they are asked for. Asking for many at once, with `fit`, saves running the
    model again."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.step = setting.subject.step
        self._config = ProbeConfig(probe_steps=setting.config.probe_steps)
        self.fitting = {"fitting": fitting_settings_of(self._config), "fitter": PROBES.version}
        """The inputs of whatever is measured through these probes."""
        self._fits: dict[Wanted, Fit] = {}
        self._known_controls: list[Row] = []
        self._held_step: int | None = None
        self._held: dict[int, Tensor] = {}

    def by_layer(self, target: str, hidden: int = 0, step: int | None = None) -> list[Fit]:
        step = self.step if step is None else step
        return self.fit(Wanted(step, layer, hidden, 0, target) for layer in self.setting.layers)

    def untrained(self, target: str, hidden: int = 0) -> list[Fit]:
        """By layer. It is empty if there is no untrained model."""
        return self.by_layer(target, hidden, 0) if self.setting.untrained else []

    def best(self, target: str, hidden: int = 0) -> Fit:
        """The layer that does best on the check games, so that the test games choose nothing."""
        return max(self.by_layer(target, hidden), key=lambda fit: fit.scores["check_score"])

    def repeats(self, target: str, layer: int, hidden: int = 0) -> list[Fit]:
        """One layer's probe with each of the seeds, which decide its start and its batches."""
        repeats = range(self.setting.config.probe_seeds)
        return self.fit(Wanted(self.step, layer, hidden, repeat, target) for repeat in repeats)

    def fit(self, wanted: Iterable[Wanted]) -> list[Fit]:
        """These probes. Each is kept as soon as it is fitted."""
        wanted = list(wanted)
        missing = [each for each in set(wanted) if not self._load(each)]
        groups = _fitted_together(missing)
        for group in tqdm(groups, "probes", leave=False, disable=None if groups else True):
            step = group[0].step
            self._hold(step, sorted({each.layer for each in missing if each.step == step}))
            notice(f"Fitting {_describe(group)}")
            self._fit_together(group)
        return [self._fits[each] for each in wanted]

    def free_activations(self) -> None:
        self._held = {}

    def controls(self, target: str, hidden: int = 0) -> dict[str, Row]:
        """The scores of each control, by its name, for a linear probe or for an MLP.

        Each is its stronger form, if both kinds were fitted. The untrained model's is its best
        layer's.
        """
        kind: ProbeKind = "mlp" if hidden else "linear"
        rows = self.fit_controls([target], kind)
        for width in {0, hidden}:
            rows += [fit.scores | {"weights": "untrained"} for fit in self.untrained(target, width)]
        return {row["weights"].replace("_", " "): row for row in sorted(rows, key=headline)}

    def fit_controls(self, targets: Iterable[str], kind: ProbeKind = "linear") -> list[Row]:
        """The rows of the controls that need no model. Several targets are fitted together."""
        kept = self.setting.kept.given(**self.fitting, own_controls=self.own_controls)
        names = {target: f"controls_{target}_{kind}" for target in sorted(targets)}
        missing = tuple(target for target, name in names.items() if kept.find(name) is None)
        if missing:
            notice(f"Fitting the {kind} controls of {', '.join(missing)}")
            config = replace(self._config, target=missing, probe=(kind,))
            source = self._source(PositionSource, missing)
            rows = control_rows(source, config, self.setting.model.device, self._known_controls)
            self._known_controls += rows
            for target in missing:
                kept.save(names[target], {"rows": [row for row in rows if row["target"] == target]})
        return [row for name in names.values() for row in (kept.find(name) or {})["rows"]]

    def neighbourhood(self, target: str) -> Fit:
        """That control, with the squares that it got right.

        It reads `black_white` as an MLP could: as `parity`, with the colours swapped at every other
        move. Both get the same squares right.
        """
        target = "parity" if target == "black_white" else target

        def measure() -> Row:
            source = self._source(NeighbourhoodPositions, [target])
            device = self.setting.model.device
            probe = fit_neighbourhood(source, self._config, device)[target]
            return self._score(probe, source, target)

        return Fit(self.setting.kept.given(**self.fitting).get(f"neighbourhood_{target}", measure))

    @cached_property
    def own_controls(self) -> dict[str, str]:
        """A fingerprint of each control from `define_control`."""
        return {name: each.fingerprint_on(self.setting.games) for name, each in CONTROLS.items()}

    @cached_property
    def n_fitted_positions(self) -> int:
        return int(self.setting.selected[: self.setting.n_fitting].sum())

    def _kept(self, wanted: Wanted) -> tuple[Kept, str]:
        name = "probe_{step}_{layer}_{target}_{hidden}_{repeat}".format(**wanted._asdict())
        return self.setting.kept_at(wanted.step).given(**self.fitting), name

    def _load(self, wanted: Wanted) -> bool:
        """Whether the probe is at hand, or could be read from its file."""
        if wanted in self._fits:
            return True
        kept, name = self._kept(wanted)
        scores = kept.find(name)
        if scores is None:
            return False
        keys = [key for key in scores if key.startswith(_WEIGHTS)]
        weights = {key.removeprefix(_WEIGHTS): torch.from_numpy(scores.pop(key)) for key in keys}
        probe = Probe(scores["width"], weights["bias"].shape[1], wanted.hidden)
        probe.load_state_dict(weights)
        self._fits[wanted] = Fit(scores, probe.eval().requires_grad_(False))
        return True

    def _hold(self, step: int, layers: list[int]) -> None:
        """Run a checkpoint on all the games, and hold these layers in place of any other's."""
        if step == self._held_step and self._held.keys() >= set(layers):
            return
        self._held_step, self._held = None, {}
        notice(f"Running step {step} on {len(self.setting.games):,} games")
        model = self.setting.model_at(step)
        games = self.setting.games
        one_game = residuals(model, games[:1], layers)
        n_bytes = len(games) * sum(x.nbytes for x in one_game.values())
        in_half = layers_to_halve(model, games, layers) if n_bytes > LARGE_BYTES else []
        require_memory(n_bytes, f"probing {len(games):,} games", "Lower --total_games.")
        held = {
            layer: x.new_empty(len(games), *x.shape[1:], device="cpu")
            for layer, x in one_game.items()
        }
        held |= {layer: torch.empty_like(held[layer], dtype=torch.half) for layer in in_half}
        starts = range(0, len(games), _GAMES_AT_ONCE)
        for start in tqdm(starts, "activations", leave=False, disable=None):
            part = slice(start, start + _GAMES_AT_ONCE)
            for layer, x in residuals(model, games[part], layers).items():
                if held[layer].dtype == torch.half:
                    held[layer] = held[layer].to(halved(x).dtype)
                held[layer][part] = x
        self._held_step = step
        self._held = {layer: x.flatten(0, 1) for layer, x in held.items()}

    def _fit_together(self, group: list[Wanted]) -> None:
        _, _, hidden, repeat, _ = group[0]
        source = self._source(_HeldLayers, sorted({each.target for each in group}), repeat)
        assert isinstance(source, _HeldLayers)
        source.activations = {each.layer: self._held[each.layer] for each in group}
        config = self._config
        if hidden:
            config = replace(config, probe=("mlp",), probe_hidden=hidden)
        probes = fit_probes(source, config, self.setting.model.device)
        checks = score_probes(probes, source.checking(), source.seed, source.rules)
        for wanted in group:
            key = wanted.layer, wanted.target, config.probe[0]
            probe = probes[key]
            source.activations = {wanted.layer: self._held[wanted.layer]}
            measured = self._score(probe, source, wanted.target)
            measured |= {"layer": wanted.layer, "width": probe.width}
            measured["check_score"] = headline(checks[key])
            measured |= {_WEIGHTS + name: x.numpy() for name, x in probe.state_dict().items()}
            kept, name = self._kept(wanted)
            kept.save(name, measured)
            self._load(wanted)

    def _source(
        self, kind: type[PositionSource], targets: Sequence[str], repeat: int = 0
    ) -> PositionSource:
        setting = self.setting
        seed = setting.config.seed + repeat
        return kind(
            setting.games, targets, setting.n_fitting, seed, setting.rules, setting.selected
        )

    def _score(self, probe: Probe | NeighbourhoodProbe, source: PositionSource, target: str) -> Row:
        tally = GameTally(target, source.rules)
        is_right = np.ones((self.setting.is_scored.size, 64), bool)
        for batch in source.scoring():
            if isinstance(probe, NeighbourhoodProbe):
                predicted = probe.predict(batch)
            else:
                predicted = probe.predict(*batch.activations.values())
            tally.add(predicted, batch.labels[target], batch.rows, batch.occupied)
            is_right[batch.rows] = (predicted == batch.labels[target]).numpy()
        is_right |= ~source.rules.on_board
        return {
            **tally.scores(self.setting.config.seed, breakdown=False),
            "by_game": tally.details()["by_game"],
            **probe.convergence._asdict(),
            "is_right": np.packbits(is_right.reshape(-1, CONTEXT, 64), axis=-1),
        }


def _fitted_together(wanted: Iterable[Wanted]) -> list[list[Wanted]]:
    """Groups that can share their batches: the same targets in a few layers of one checkpoint."""
    groups: dict[tuple[Any, ...], list[list[Wanted]]] = {}
    for (step, _, hidden, repeat), of_layer in groupby(sorted(wanted), lambda each: each[:-1]):
        probes = list(of_layer)
        targets = tuple(each.target for each in probes)
        groups.setdefault((step, hidden, repeat, targets), []).append(probes)
    return [
        list(chain.from_iterable(layers[first : first + _LAYERS_AT_ONCE]))
        for layers in groups.values()
        for first in range(0, len(layers), _LAYERS_AT_ONCE)
    ]


def _describe(group: list[Wanted]) -> str:
    kind = f"MLP probes of width {group[0].hidden}" if group[0].hidden else "linear probes"
    layers = ", ".join(dict.fromkeys(str(each.layer) for each in group))
    seed = ", with another seed" if group[0].repeat else ""
    return f"{kind} in layer {layers}{seed}"


class _HeldLayers(PositionSource):
    """Positions whose activations are in memory, in a table (59 * games, D) for each layer."""

    activations: dict[int, Tensor]

    def _reader(self, indices: np.ndarray) -> Reader:
        rows = torch.from_numpy(indices)
        return lambda part: {
            layer: table.index_select(0, rows[part]).float()
            for layer, table in self.activations.items()
        }
