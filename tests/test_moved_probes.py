"""`score_probe`, `train_probe.py --no_refit`, and the map of layer by step."""

import copy
import json
import pickle

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure

import analyze
import prepare_data
import train_probe
from models import load_model
from models.runs import Run
from othello import Board, OthelloError, Rules, generate_games, replay, to_xy
from probing import (
    define_control,
    define_target,
    load_probe,
    load_results,
    load_scores,
    probe_model,
    score_probe,
)
from probing.analyses.probes.layer_by_step import plot_accuracy_by_layer_and_step
from probing.probes import Probe
from probing.report.run_report import RunReport
from tests.helpers import contents, findings, flags, read_json, refusal, scrambled, shard_games

GAMES = generate_games(40, seed=5)
GREEDY = generate_games(30, seed=6, policy="greedy")


@torch.no_grad()
def accuracy(probe, model, games, layer):
    _, cache = model.run_with_cache(torch.from_numpy(to_xy(games)[0]))
    states = replay(games, rules=model.rules)
    is_right = probe(cache[model.point(layer)]).argmax(dim=-1).numpy() == states.boards
    return is_right[states.mover > 0].mean()


def test_on_its_own_test_split_a_probe_and_its_controls_score_as_they_did(probed):
    saved = read_json(probed / "results/probes.json")
    (row,) = (
        each
        for each in saved["probes"]
        if (each["step"], each["layer"], each["target"]) == (12, 1, "black_white")
    )
    games = np.load(probed / "probes/games.npy")  # the train split is left out
    moved = score_probe(load_probe(probed, 1, "black_white"), load_model(probed), games)
    assert moved.cell_accuracy == row["cell_accuracy"]
    untrained = [each for each in saved["probes"] if each["step"] == 0]
    expected = {
        "neighbourhood": saved["neighbourhood"]["black_white"]["cell_accuracy"],
        "transcript": saved["transcript"]["black_white"]["cell_accuracy"],
        "untrained": max(x["cell_accuracy"] for x in untrained if x["target"] == "black_white"),
        "most_common": saved["baselines"]["black_white"]["cell_accuracy"],
    }
    assert {name: each["cell_accuracy"] for name, each in moved.controls.items()} == expected


def test_a_probe_moves_to_other_weights_layers_and_rules(probed):
    probe, control = load_probe(probed, 1), load_probe(probed, 1, step=0, weights="untrained")
    earlier = load_model(probed, step=4)
    moved = score_probe(probe, earlier, GAMES, layer=2)
    assert (moved.layer, moved.cell_accuracy) == (
        2,
        pytest.approx(accuracy(probe, earlier, GAMES, 2)),
    )
    untrained = accuracy(control, load_model(probed, step=0), GAMES, 2)
    assert moved.controls["untrained"]["cell_accuracy"] == pytest.approx(untrained)
    assert "layer 2, from 1" in repr(moved)

    rules = Rules("no_middle_flip")
    model, games = earlier.under(rules), generate_games(20, seed=5, rules=rules)
    assert score_probe(probe, model, games).cell_accuracy == pytest.approx(
        accuracy(probe, model, games, 1)
    )


def test_controls_are_fitted_on_the_probes_games_and_not_on_the_new_ones():
    """The label is the same in all the probe's games, and the other one in all the new games."""
    is_f5 = define_target(
        "is_f5", ("no", "yes", "never"), lambda x: 0 * x.moves + (x.moves[:, :1] == 37)
    )
    define_control("first_move", lambda games: np.tile(games[:, :1, None] == 37, (1, 59, 1)))
    games = generate_games(80, seed=7)
    model = scrambled()
    study = probe_model(model, games[games[:, 0] != 37], is_f5, layer=1, probe_steps=60)
    moved = score_probe(study.probe, model, games[games[:, 0] == 37])
    assert study.controls["most_common"]["cell_accuracy"] == 1
    assert "first_move" in moved.controls
    assert max(row["cell_accuracy"] for row in moved.controls.values()) < 0.05


def test_nothing_that_was_trained_or_fitted_on_is_scored(probed, data_dir):
    model = load_model(probed)
    with pytest.raises(OthelloError, match="training games"):
        score_probe(load_probe(probed, 1), model, shard_games(data_dir / "train")[:30])
    study = probe_model(model, GREEDY[:20], layer=1, probe_steps=2)
    with pytest.raises(OthelloError, match="fitted on all"):
        score_probe(study.probe, model, GREEDY[:16, :30])

    shared = GREEDY[:16].copy()  # these part from the fitted games only near their ends
    for game in shared:
        board = Board.from_moves(game[:50])
        game[50:] = -1
        game[50] = board.legal_moves()[-1] if board.legal_moves() else -1
    moved = score_probe(study.probe, model, np.concatenate([shared, GREEDY[20:]]))
    assert moved.results["data"]["seen_share"] > 0.3


def test_a_probe_of_a_hook_or_of_some_positions_keeps_them():
    model = scrambled()
    settings = {"hook": "mlp.hook_post", "where": lambda states: states.mover == 1}
    study = probe_model(model, GAMES, layer=2, probe_steps=5, **settings)
    moved = score_probe(copy.deepcopy(study.probe), model, GAMES[32:])
    assert moved.cell_accuracy == study.cell_accuracy
    assert torch.equal(pickle.loads(pickle.dumps(study.probe)).weight, study.probe.weight)
    assert moved.controls["transcript"]["by_game"] == study.controls["transcript"]["by_game"]


def test_mistakes_are_named(probed):
    model, probe = load_model(probed), load_probe(probed, 1)
    for arguments, words in (
        ((Probe(16, 3), model, GAMES), "does not know its games"),
        ((model, model, GAMES), "expected a probe"),
        ((probe, scrambled(d_model=32), GAMES), "reads 16 channels"),
        ((probe, model, GAMES, 7), "layers are 0 to 2"),
    ):
        with pytest.raises(OthelloError, match=words):
            score_probe(*arguments)
    train_probe.main(flags(load_dir=probed, probe_steps=3, layer=1))
    with pytest.raises(OthelloError, match="load it again"):
        score_probe(probe, model, GAMES)


def test_the_command_scores_the_saved_probes_and_leaves_them_alone(probed, tmp_path):
    other = tmp_path / "other"
    prepare_data.main(flags(data_dir=other, n_games=60, val_fraction=0.5, seed=9))
    before = contents(probed)
    train_probe.main(flags(load_dir=probed, data_dir=other, refit=False))
    after = contents(probed)
    assert after.pop("results/transfer.json")
    assert after == before

    scores = load_scores(probed).query("analysis == 'transfer' and target == 'mine_yours'")
    accuracies = scores.query("metric == 'cell_accuracy'").set_index(["weights", "layer"]).value
    games = shard_games(other / "val")
    for layer in (0, 1, 2):
        expected = accuracy(load_probe(probed, layer), load_model(probed), games, layer)
        assert accuracies["trained", layer] == pytest.approx(expected)
    assert scores.query("metric == 'lead'").control.tolist() == ["neighbourhood"]
    assert len(load_results(probed, "transfer").query("weights == 'trained'")) == 6
    assert any(
        "moved from 40 other random games" in each for each in findings(RunReport(Run(probed)))
    )

    analyze.main(["transfer", *flags(load_dir=probed, step=0, from_step=12, layer=2, n_games=9)])
    assert len(read_json(probed / "results/transfer.json")["results"]) == 4
    assert sum("probes of step 12" in each for each in findings(RunReport(Run(probed)))) == 2
    train_probe.main(flags(load_dir=probed, probe_steps=3))
    assert load_scores(probed).query("analysis == 'transfer'").stale.all()


def test_the_new_games_do_not_choose_the_layer(probed):
    file = probed / "results/probes.json"
    saved = read_json(file)
    for best in (0, 1, 2):
        for row in saved["probes"]:
            row["cell_accuracy"] = float(row["layer"] == best)
        file.write_text(json.dumps(saved))
        train_probe.main(flags(load_dir=probed, refit=False, target="mine_yours", total_games=10))
        leads = load_scores(probed).query("analysis == 'transfer' and metric == 'lead'")
        assert leads.layer.tolist() == [best]


def test_the_command_refuses_what_it_cannot_do(probed, finished_run):
    assert "no saved probes" in refusal(train_probe, load_dir=finished_run, refit=False)
    assert "--target legal" in refusal(train_probe, load_dir=probed, refit=False, target="legal")
    assert "leave out --probe_steps" in refusal(
        train_probe, load_dir=probed, refit=False, probe_steps=9
    )


def test_every_layer_at_every_checkpoint(dumped):
    quick = {"load_dir": dumped, "probe_steps": 10, "target": "mine_yours"}
    train_probe.main(flags(**quick, layer_by_step=True))
    results = read_json(dumped / "results/probes.json")
    ax = plot_accuracy_by_layer_and_step(Figure().subplots(), results)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "4", "8", "12"]
    assert (dumped / "figures/accuracy_by_layer_and_step.csv").is_file()

    train_probe.main(flags(**quick, stream=True, total_games=50, step=4, tag="alone"))
    alone = read_json(dumped / "analyses/alone/results/probes.json")["probes"]
    expected = [100 * row["cell_accuracy"] for row in alone if row["step"] == 4]
    assert ax.images[0].get_array()[:, 1].tolist() == pytest.approx(expected)
