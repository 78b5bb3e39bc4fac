"""`score_probe`: a fitted probe and its controls, on other games, weights or layers."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from models.base import SequenceModel, require_model
from othello.engine.notation import Moves
from othello.engine.rules import Rules
from othello.support.errors import notice, require
from probing.activations import residuals
from probing.analyses.probes.controls import control_rows
from probing.analyses.probes.in_memory import RECENT_CONTROLS, describe_in_memory, given_to
from probing.analyses.probes.result import ProbeResult, ScoredProbe
from probing.analyses.probes.selection import chosen_positions
from probing.analyses.probes.study_scores import StudyScores
from probing.config import ProbeConfig
from probing.dump import Weights
from probing.games import HeldOut, apart_from_fitted, games_to_study
from probing.metrics import score_probes
from probing.positions import PositionSource, StreamedPositions
from probing.probe_files import Described, Origin, SavedAt
from probing.probe_results import headline
from probing.probes import Probe
from probing.result_file import OLD_METHOD, Row
from probing.scores import labels_of
from probing.seen import seen_share, unseen_positions
from probing.targets import target_named

_OF_THE_FIT = (
    *("seed", "settings", "classes", "outputs", "labels"),
    *("n_fitted_positions", "n_steps", "converged", "check_score"),
)
"""The keys of a row that stay true of its probe, wherever that is scored."""


class Destination(NamedTuple):
    """A model, and the probes that are to read it."""

    model: SequenceModel
    facts: Row
    """What a row records of the model."""
    probes: Mapping[int, Described]
    """By the layer that each is scored on."""


def score_probe(
    probe: Probe,
    model: SequenceModel,
    games: Iterable[Moves] | np.ndarray,
    layer: int | None = None,
) -> StudyScores:
    """Score a fitted probe, unchanged, on these games in this model. `layer` is by default its own.

    The probe is from `load_probe` or a study. Its controls move with it: each is fitted on the
    probe's own train split, and scored on these games. Any of them that the probe was fitted on,
    or the model trained on, is left out.
    """
    origin = _origin_of(probe)
    require_model(model)
    own_layer = origin.row["layer"]
    layer = own_layer if layer is None else layer
    require(isinstance(layer, int | np.integer), f"layer is one number, not {layer!r}")
    layer = int(layer)
    model.point(layer, origin.row.get("hook"))  # refuses a layer that the model lacks
    games = apart_from_fitted(games_to_study(model, games), origin.games)
    given = given_to(model, games, origin.row["seed"], origin.games)

    def destination(
        probed: SequenceModel, weights: Weights, probes: dict[int, Described]
    ) -> Destination:
        facts = describe_in_memory(model.form()["architecture"], weights, origin.row.get("hook"))
        return Destination(probed, facts, probes)

    controls = {each.row["layer"]: each for each in origin.untrained}
    if layer != own_layer:
        controls = {layer: controls[own_layer]} if own_layer in controls else {}
    controls = {place: each for place, each in controls.items() if place in model.layers}
    on_the_cpu = probe if probe.weight.is_cpu else deepcopy(probe).cpu()
    destinations = [destination(model, "trained", {layer: Described(on_the_cpu, origin.row)})]
    untrained = model.untrained()
    if untrained is None or not controls:
        notice("There is no untrained model, or no probe of one, so that control is absent")
    else:
        destinations.append(destination(untrained, "untrained", controls))
    return StudyScores(move_probes(origin, destinations, given))


def move_probes(
    origin: Origin, destinations: Sequence[Destination], held_out: HeldOut
) -> ProbeResult:
    """Score probes of one target and kind on held-out games, with the model-free controls.

    The first destination is the trained model.
    """
    row = origin.row
    _require_same_target(origin)
    model = destinations[0].model
    games = held_out.games
    selected = _positions(origin, games, held_out.seen, model.rules)
    selected[:, model.n_positions :] = False
    test = PositionSource(games, (), 0, row["seed"], model.rules, selected)
    probes = [scored for each in destinations for scored in _scored(each, origin, test)]

    rules = Rules.of(row["data"])
    n_fitting = len(origin.games)
    fitted = _positions(origin, origin.games, np.zeros(n_fitting), rules)
    fitted[:, model.n_positions :] = False
    train = PositionSource(origin.games, (), n_fitting, row["seed"], rules, fitted)
    controls = control_rows(train, _config_of(row), model.device, deepcopy(RECENT_CONTROLS), test)
    RECENT_CONTROLS.extend(deepcopy(controls))

    data = held_out.description | {
        "n_fitting": n_fitting,
        "n_scored": len(games),
        "seen_share": seen_share(games, held_out.seen),
        "fitted_on": row["data"],
    }
    return ProbeResult(games=games, selected=selected, data=data, probes=probes, controls=controls)


def _origin_of(probe: Probe) -> Origin:
    require(
        isinstance(probe, Probe),
        f"expected a probe, not {type(probe).__name__}: use load_probe, or a study's .probe",
    )
    origin = probe.origin.origin() if isinstance(probe.origin, SavedAt) else probe.origin
    require(
        isinstance(origin, Origin),
        "this probe does not know its games, which its controls need: take it from load_probe, or "
        "from a study's .probes",
    )
    assert isinstance(origin, Origin)
    return origin


def _require_same_target(origin: Origin) -> None:
    row = origin.row
    require(
        origin.where or "where" not in row,
        "this probe is of selected positions, and no file holds the function that chose them: move "
        "the study's own .probe",
    )
    labels = target_named(row["target"]).fingerprint_under(Rules.of(row["data"]))
    require(
        row.get("labels", labels) == labels,
        f"the target {row['target']} has been defined in another way since this probe was fitted",
    )


def _positions(origin: Origin, games: np.ndarray, seen: np.ndarray, rules: Rules) -> np.ndarray:
    """(N, 59) booleans: the unseen positions that are of the probe's kind."""
    unseen = unseen_positions(games, seen)
    if origin.where is None:
        return unseen
    return chosen_positions(origin.where, games, unseen, rules)


def _scored(destination: Destination, origin: Origin, test: PositionSource) -> list[ScoredProbe]:
    model, facts, probes = destination
    target, kind, hook = origin.row["target"], origin.row["probe"], origin.row.get("hook")
    for layer, activations in residuals(model, test.games[:1], list(probes), hook).items():
        width = probes[layer].probe.width
        require(
            activations.shape[-1] == width,
            f"the probe reads {width} channels, and layer {layer} has {activations.shape[-1]}",
        )
    source = StreamedPositions(
        model, test.games, list(probes), [target], 0, test.seed, hook, test.selected
    )
    by_key = {(layer, target, kind): each.probe for layer, each in probes.items()}
    scores = score_probes(by_key, source.scoring(), test.seed, test.rules)

    scored = []
    for layer, (probe, row) in probes.items():
        fitting = labels_of(row, *_OF_THE_FIT) | {"fitted_layer": row["layer"]}
        fitting.setdefault("check_score", headline(row))  # the new games must not choose the layer
        if "where" in row:
            fitting["where"] = row["where"] | {"n_scored": int(test.selected.sum())}
        scored.append(
            ScoredProbe(
                layer=layer,
                target=target,
                kind=kind,
                probe=probe,
                scores=scores[layer, target, kind],
                shuffled=None,
                transfer={},
                model=facts,
                fitting=fitting,
            )
        )
    return scored


def _config_of(row: Row) -> ProbeConfig:
    """The settings of a probe's fit. Controls of an old method's few steps would be too weak."""
    settings = {name: value for name, value in row["settings"].items() if name.startswith("probe_")}
    if row.get("stale") == OLD_METHOD:
        settings["probe_steps"] = None
    return ProbeConfig.load(target=row["target"], probe=row["probe"], **settings)
