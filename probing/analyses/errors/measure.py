"""Slices a checkpoint's errors on held-out games, and searches for more."""

from othello import replay
from othello.engine.notation import PAD
from othello.support.errors import OthelloError, require
from probing.analyses.errors import NO_FITTING_GAMES, NO_OTHER_GAMES, NO_PROBES
from probing.analyses.errors.config import ErrorsConfig
from probing.analyses.errors.examples import viewer_game
from probing.analyses.errors.positions import facts_of, scores_of
from probing.analyses.errors.probe_errors import (
    TARGET,
    probe_slices,
    read_by_control,
    read_by_probe,
)
from probing.analyses.errors.search import search_for_errors
from probing.analyses.errors.slices import illegal_move_slices, worst_slice
from probing.config import ProbeConfig
from probing.lead import strongest
from probing.probe_results import PROBES, best_of
from probing.probes import Probe
from probing.result_file import Row
from probing.subject import Subject


def measure(subject: Subject, config: ErrorsConfig) -> list[Row]:
    """One row of `errors.json`. Illegal moves are counted in the games that `evaluate` scores."""
    subject.model.rules.require_single()
    held_out = subject.games(config.n_games)
    games = held_out.games
    require((games[:, 1] != PAD).any(), "these games have no position with a next move to score")
    model = subject.model

    # The probe comes first, so that a damaged file of probes is refused before the long work.
    probes = _best_probe(subject)
    probe_part = _probe_part(subject, config, probes)

    states = replay(games, rules=model.rules)
    scores = scores_of(model, games, states)
    slices = illegal_move_slices(facts_of(games, states, held_out.unseen), scores, config.seed)
    own_games = None if held_out.description["kind"] == "random" else games
    search = search_for_errors(
        model, config.n_searches, config.beam_width, config.search_moves, config.seed, own_games
    )
    viewer_games = [viewer_game(model, example["moves"], probes) for example in search["examples"]]
    row = {
        "slices": slices,
        "worst_slice": worst_slice(slices, "share_of_positions"),
        **probe_part,
        "search": search,
        "viewer": {"layers": list(probes), "games": viewer_games},
        "data": held_out.description,
    }
    return [row]


def _saved_scores(subject: Subject) -> list[Row]:
    """The rows of `probes.json` that read mine and yours from a layer, or are controls for that."""
    rows = subject.probe_store.read_once(PROBES)
    return [row for row in rows if row["target"] == TARGET and not row.get("hook")]


def _own_scores(subject: Subject) -> dict[int, Row]:
    """The saved scores of this checkpoint's linear probes, by layer."""
    layers = subject.probed_layers(TARGET, "linear")
    wanted = ("trained", subject.step, "linear")
    return {
        row["layer"]: row
        for row in _saved_scores(subject)
        if (row["weights"], row["step"], row["probe"]) == wanted and row["layer"] in layers
    }


def _best_probe(subject: Subject) -> dict[int, Probe]:
    """The best saved probe, under its layer. Empty if there is none."""
    scores = _own_scores(subject)
    if not scores:
        return {}
    layer = best_of(scores.values())["layer"]
    return {layer: subject.probe(layer, TARGET, "linear")}


def _probe_part(subject: Subject, config: ErrorsConfig, probes: dict[int, Probe]) -> Row:
    """The result's key "probe". If that is None, "no_probe" says why."""
    if not probes:
        return {"probe": None, "no_probe": NO_PROBES}
    try:
        fitting, _ = subject.probed_games
    except OthelloError:
        return {"probe": None, "no_probe": NO_FITTING_GAMES}
    held_out = subject.games(min(config.n_games, config.n_probe_games), unprobed=True)
    games = held_out.games
    if not (games[:, 1] != PAD).any():
        return {"probe": None, "no_probe": NO_OTHER_GAMES}

    model = subject.model
    ((layer, probe),) = probes.items()
    saved = _own_scores(subject)[layer]
    seed = saved.get("seed", config.seed)
    probed = read_by_probe(model, layer, probe, games)
    control = read_by_control(fitting, games, _fitted_with(saved), seed, model.rules, model.device)
    slices = probe_slices(games, probed, control, model.rules, config.seed, held_out.unseen)
    found = {
        "layer": layer,
        "control": "neighbourhood",
        "slices": slices,
        "worst_slice": worst_slice(slices, "share_of_squares"),
        "strongest_saved_control": _strongest_saved_control(subject),
        "data": held_out.description,
    }
    return {"probe": found}


def _fitted_with(saved: Row) -> ProbeConfig:
    """The settings of a saved probe's fit, which its control gets too."""
    settings = saved.get("settings") or {}
    return ProbeConfig(
        probe_steps=None if saved.get("stale") else settings.get("probe_steps"),
        probe_batch_size=settings.get("probe_batch_size", ProbeConfig.probe_batch_size),
    )


def _strongest_saved_control(subject: Subject) -> Row | None:
    """The best control in `probes.json`, with its error on that file's own test games."""
    controls = [row for row in _saved_scores(subject) if row["weights"] != "trained"]
    if not controls:
        return None
    row = controls[strongest({index: row["cell_accuracy"] for index, row in enumerate(controls)})]
    return {"name": row["weights"], "error": 1 - row["cell_accuracy"]}
