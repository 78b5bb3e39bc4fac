"""A user's own questions: selected positions, numeric targets and controls."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

import analyze
from othello import OthelloError, generate_games, replay, unpack
from probing import define_control, define_target, load_probe, load_results, probe_model
from probing.activations import residuals
from probing.positions import PositionSource
from tests.helpers import flags, read_json, scrambled

GAMES = generate_games(60, seed=5)
STATES = replay(GAMES)
N_FITTING = 48
FAST = {"layer": 1, "probe_steps": 10, "probe_batch_size": 128}


def lead(states):
    return 10.0 * unpack(states.yours).sum(axis=-1) - 3.0 * unpack(states.mine).sum(axis=-1)


def black_has_moved(states):
    return states.mover == states.mover[:, :1]


def test_a_function_that_writes_to_its_arrays_changes_no_other_labels():
    def edge_discs(states):
        mine = states.mine
        mine &= np.uint64(0xFF818181818181FF)
        return unpack(mine)

    define_target("edge", ("no", "yes"), edge_discs)
    (batch,) = PositionSource(GAMES, ["edge", "mine_yours"], N_FITTING, 0).scoring()
    is_real = STATES.mover[N_FITTING:] > 0
    np.testing.assert_array_equal(batch.labels["mine_yours"], STATES.boards[N_FITTING:][is_real])


def test_where_limits_the_probe_and_every_control_to_the_same_positions():
    model = scrambled()
    found = probe_model(model, GAMES, "black_white", where=black_has_moved, **FAST)
    chosen = black_has_moved(STATES)[N_FITTING:]
    for row in (found.scores, *found.controls.values()):
        assert row["by_game"]["counts"] == (64 * chosen.sum(axis=1)).tolist()

    # After Black's move, black is yours: the labels are those of mine_yours, swapped.
    predicted = found.probe.predict(residuals(model, GAMES[N_FITTING:], [1])[1]).numpy()
    labels = np.array([0, 2, 1])[STATES.boards[N_FITTING:][chosen]]
    assert found.cell_accuracy == pytest.approx((predicted[chosen] == labels).mean(), abs=1e-3)


def test_a_saved_selection_is_never_taken_for_a_probe_of_all_positions(tmp_path):
    model = scrambled()
    whole = probe_model(model, GAMES, **FAST)
    whole.save(tmp_path / "run")
    probe_model(model, GAMES, where=black_has_moved, **FAST).save(tmp_path / "run")
    assert torch.equal(load_probe(tmp_path / "run", 1).weight, whole.probe.weight)
    assert len(read_json(tmp_path / "run/results/probes.json")["neighbourhood"]) == 2
    analyze.main(["report", *flags(load_dir=tmp_path / "run")])
    assert "mine / yours where black_has_moved" in (tmp_path / "run/report.html").read_text()


def test_a_numeric_target_is_scored_as_scikit_learn_scores_it(tmp_path):
    model = scrambled()
    target = define_target("lead", None, lead)
    found = probe_model(model, GAMES, target, 1, probe_steps=200, probe_batch_size=256)
    x = residuals(model, GAMES, [1])[1]
    is_real = STATES.mover > 0
    is_scored = is_real & (np.arange(len(GAMES)) >= N_FITTING)[:, None]
    y = lead(STATES)

    predicted = found.probe.predict(x[is_scored])
    assert found.r2 == pytest.approx(r2_score(y[is_scored], predicted), abs=1e-4)
    peer = LinearRegression().fit(x[is_real & ~is_scored], y[is_real & ~is_scored])
    assert found.r2 == pytest.approx(peer.score(x[is_scored], y[is_scored]), abs=0.01)
    assert found.controls["neighbourhood"]["r2"] > 0.3 > found.controls["shuffled"]["r2"]
    assert "R²" in repr(found)

    run = found.save(tmp_path / "run")
    analyze.main(["report", *flags(load_dir=run)])
    assert f"R² is {found.r2:.1%}" in (run / "report.html").read_text()


@pytest.mark.parametrize("kind", ["linear", "mlp"])
def test_a_users_control_counts_in_the_verdict_and_is_saved(kind, tmp_path):
    def true_board(games):
        boards = replay(games).boards
        games[:] = 0  # its own copy
        return np.concatenate([boards == 1, boards == 2], axis=-1)

    define_control("oracle", true_board)
    found = probe_model(scrambled(), GAMES, probe=kind, **FAST | {"probe_steps": 40})
    assert found.controls["oracle"]["cell_accuracy"] > 0.8
    assert "below the control oracle" in found.verdict
    run = found.save(tmp_path / "run")
    analyze.main(["report", *flags(load_dir=run)])
    assert "below the control oracle" in (run / "report.html").read_text()
    assert load_results(run, "probes").filter(like="control_oracle").notna().any(axis=None)


def faulty(result):
    def my_function(given):
        return result(len(getattr(given, "mover", given)))

    return my_function


@pytest.mark.parametrize(
    ("role", "result", "words"),
    [
        ("where", lambda n: np.ones((n, 60), bool), "booleans of shape"),
        ("where", lambda n: np.full((n, 59), np.nan), "booleans of shape"),
        ("where", lambda n: np.zeros((n, 59), bool), "selects no position of"),
        ("where", lambda n: np.eye(n, 59, 50, dtype=bool), "test split"),
        ("target", lambda n: np.zeros(n), "numbers of shape"),
        ("target", lambda n: np.full((n, 59), np.nan), "NaN"),
        ("target", lambda n: np.ones((n, 59)), "constant"),
        ("control", lambda n: np.zeros((n, 60, 3)), "numbers of shape"),
        ("control", lambda n: np.full((n, 59, 3), np.inf), "NaN or infinity"),
        ("control", lambda n: None, "returned None"),
    ],
)
def test_a_faulty_function_is_named(role, result, words):
    options = {}
    if role == "where":
        options["where"] = faulty(result)
    elif role == "target":
        options["target"] = define_target("mine", None, faulty(result))
    else:
        define_control("mine", faulty(result))
    with pytest.raises(OthelloError, match=f"my_function.*{words}"):
        probe_model(scrambled(), GAMES, **options, **FAST)
