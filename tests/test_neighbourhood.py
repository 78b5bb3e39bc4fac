"""The neighbourhood control, the choice of the strongest control, and the check of convergence."""

import numpy as np
import pytest
import torch

import train_probe
from models.runs import Run
from othello import generate_games
from othello.engine.rules import Rules
from probing import ProbeConfig, load_results
from probing.analyses.probes.compared import comparison_entries
from probing.analyses.probes.controls import control_rows
from probing.analyses.probes.curves import curves
from probing.analyses.probes.probed import ProbeCurves
from probing.analyses.probes.verdict import judge
from probing.neighbourhood import neighbourhood_features
from probing.positions import PositionSource
from probing.report.run_report import RunReport
from tests.helpers import flags, read_json

CPU = torch.device("cpu")


def features_by_hand(moves, rules):
    black, white = rules.start
    times = dict.fromkeys(black, -2) | dict.fromkeys(white, -1)
    times |= {square: time for time, square in enumerate(moves)}
    times = {divmod(square, 8): time for square, time in times.items()}
    directions = [(a, b) for a in (-1, 0, 1) for b in (-1, 0, 1) if a or b]

    def sign(time):
        return (-1) ** (len(moves) - 1 - time)

    features = np.zeros((8, 8, 33))
    for (row, column), own in times.items():
        active = {}
        for i, (a, b) in enumerate(directions):
            neighbour = times.get((row + a, column + b))
            opposite = times.get((row - a, column - b))
            if neighbour is None or neighbour <= own:
                continue
            features[row, column, i] = sign(neighbour)
            if opposite is not None and neighbour > opposite:
                active[i] = neighbour
                features[row, column, 8 + i] = sign(neighbour)
                features[row, column, 24 + i] = sign(opposite)
        for i, time in active.items():
            if time == max(active.values()):
                features[row, column, 16 + i] = sign(time)
        if not active:
            features[row, column, 32] = sign(own)
    return features.reshape(64, 33)


@pytest.mark.parametrize("rules", [Rules(), Rules(board_size=6), Rules("delete_flanked")])
def test_the_features_match_their_definition_and_see_no_later_move(rules):
    games = generate_games(30, seed=3, rules=rules)
    moves = np.random.default_rng(0).integers((games >= 0).sum(axis=1).clip(max=59))
    found = neighbourhood_features(games, moves, rules)
    for i, (game, move) in enumerate(zip(games, moves, strict=True)):
        expected = features_by_hand(game[: move + 1].tolist(), rules)
        np.testing.assert_array_equal(found[..., i], expected)


def verdict_on(controls, probe_score=0.99):
    sections = {"most_common": "baselines"}
    results = {
        sections.get(row["weights"], row["weights"]): {"mine_yours": row} for row in controls
    }
    return judge(curves(results | {"probes": [probe_row(probe_score)]})[0])


def probe_row(score, **keys):
    name = {"step": 1, "layer": 1, "target": "mine_yours", "probe": "linear", "weights": "trained"}
    return name | {"cell_accuracy": score, "seed": 0} | keys


def test_the_neighbourhood_reads_what_it_is_known_to_and_converges():
    split = PositionSource(generate_games(2000, seed=11), (), 1600, 0)
    rows = control_rows(split, ProbeConfig(target=("mine_yours",)), CPU)
    verdict = verdict_on(rows)
    assert verdict.lead.control == "neighbourhood"
    assert verdict.row["cell_accuracy"] == pytest.approx(0.910, abs=0.004)
    assert not verdict.unconverged


def test_an_mlp_probe_of_colours_is_judged_against_a_neighbourhood_that_knows_the_colours(dumped):
    targets = ["black_white", "parity"]
    settings = flags(load_dir=dumped, probe_steps=30, layer=1, target=targets)
    train_probe.main([*settings, "--probe", "linear", "mlp"])
    results = read_json(dumped / "results/probes.json")
    by_colour = results["neighbourhood_mlp"]["black_white"]["cell_accuracy"]
    assert by_colour == pytest.approx(results["neighbourhood"]["parity"]["cell_accuracy"])
    assert by_colour > results["neighbourhood"]["black_white"]["cell_accuracy"] + 0.05

    colours = {curve.probe: curve for curve in curves(results) if curve.target == "black_white"}
    assert colours["mlp"].neighbourhood["cell_accuracy"] == by_colour
    assert judge(colours["linear"]).row["cell_accuracy"] >= by_colour
    frame = load_results(dumped, "probes").query("target == 'black_white' and probe == 'mlp'")
    assert set(frame.filter(regex="neighbourhood.cell_accuracy").values.flat) == {by_colour}


def test_a_fit_that_probe_steps_cuts_short_is_named():
    config = ProbeConfig(target=("mine_yours",), probe_steps=20)
    split = PositionSource(generate_games(100, seed=11), (), 80, 0)
    verdict = verdict_on(control_rows(split, config, CPU))
    assert "the neighbourhood control" in verdict.unconverged
    assert not verdict.is_clear


@pytest.mark.parametrize(
    ("stronger", "name"),
    [
        ({"transcript": {"mine_yours": {"cell_accuracy": 0.9}}}, "transcript alone (linear probe)"),
        ({"neighbourhood": {"mine_yours": {"cell_accuracy": 0.9}}}, "neighbourhood control"),
        ({"controls": {"bag": {"mine_yours": {"cell_accuracy": 0.9}}}}, "bag (linear probe)"),
        ({"untrained": {"layer": 0, "probe": "mlp"}}, "untrained model (layer 0)"),
        ({"untrained": {"layer": 1}}, "untrained model (linear probe, layer 1)"),
    ],
)
def test_an_mlp_probe_is_judged_against_controls_of_any_kind_and_layer(stronger, name):
    probes = [probe_row(0.85, probe="mlp")]
    if "untrained" in stronger:
        probes.append(probe_row(0.9, weights="untrained", step=0, **stronger["untrained"]))
    results = {
        "probes": probes,
        "baselines": {"mine_yours": {"cell_accuracy": 0.6}},
        "transcript_mlp": {"mine_yours": {"cell_accuracy": 0.8}},
    }
    verdict = judge(curves(results | stronger)[0])
    assert verdict.lead.margin == pytest.approx(-0.05)
    assert verdict.control_name.endswith(name)


def test_every_target_gets_the_control_and_it_is_printed_and_tabulated(dumped, capsys):
    targets = ["mine_yours", "flipped", "to_play"]
    train_probe.main(flags(load_dir=dumped, probe_steps=2, layer=1, target=targets, probe="mlp"))
    saved = read_json(dumped / "results/probes.json")["neighbourhood"]
    assert sorted(saved) == sorted(targets)
    score = saved["mine_yours"]["cell_accuracy"]
    assert f"{100 * score:.2f}" in capsys.readouterr().out
    frame = load_results(dumped, "probes").query("target == 'mine_yours'")
    assert set(frame.filter(regex="neighbourhood.cell_accuracy").values.flat) == {score}


def test_a_comparison_names_each_way_in_which_the_layers_were_fitted(probed):
    def protocol():
        (entry,) = comparison_entries(ProbeCurves(RunReport(Run(probed))))
        return entry.text["protocol"]

    assert "20 steps of 1024 positions; layers 0 to 2;" in protocol()
    train_probe.main(flags(load_dir=probed, probe_steps=1, layer=1, target="mine_yours"))
    assert (
        "20 steps of 1024 positions; layers 0, 2; 1 steps of 1024 positions; layers 1;"
        in protocol()
    )
