"""Intervals, and the scores by move, square, layer and checkpoint, against direct computation."""

import numpy as np
import pytest
import scipy.stats
import torch
from sklearn.decomposition import PCA

import train_probe
from models import evaluate_model, load_model
from models.evaluate import evaluate_in_depth
from models.hooks import residual_name
from othello import Board, generate_games, replay, to_array, to_xy
from othello.engine.notation import to_squares
from othello.intervals import estimate
from probing import ProbeConfig, load_probe
from probing.activations import residuals
from probing.dump import Dump
from probing.fit import fit_with_control
from tests.helpers import Given, flags, read_json, scrambled


def test_an_interval_is_a_little_wider_than_scipys_percentiles():
    random = np.random.default_rng(0)
    counts = random.integers(1, 60, 200)
    sums = random.binomial(counts, random.beta(2, 1, 200))
    peer = scipy.stats.bootstrap(
        (sums, counts), lambda a, b: a.sum() / b.sum(), paired=True, method="percentile", rng=0
    )
    low, high = estimate(sums, counts).interval
    assert 0 < peer.confidence_interval.low - low < 0.01
    assert 0 < high - peer.confidence_interval.high < 0.01


def test_too_few_games_give_no_interval():
    found = estimate(np.array([[1, 1, 0], [0, 0, 0]]), np.array([[1, 1, 0], [1, 0, 0]])).series()
    assert (found["mean"], found["low"][1:], found["high"][1:]) == (
        [0.5, 1, None],
        *[[None] * 2] * 2,
    )
    assert found["low"][0] < 0.03 < 0.97 < found["high"][0]
    assert estimate(np.arange(9.0)).interval is None
    assert estimate(np.arange(10.0)).interval


def rare_bursts(random, n_games):
    """Errors in 1% of the games, and then at a third of their positions."""
    return 20 * (random.random(n_games) < 0.01), np.full(n_games, 59)


def heavy_few(random, n_games):
    """Like the squares after a pass: most games have a few, and the rare long ones differ."""
    is_long = random.random(n_games) < 0.01
    counts = np.where(is_long, 50, random.integers(0, 4, n_games))
    return random.binomial(counts, np.where(is_long, 0.6, 0.3)), counts


@pytest.mark.parametrize("population", [rare_bursts, heavy_few])
def test_intervals_cover_where_a_plain_bootstrap_does_not(population):
    random = np.random.default_rng(0)
    sums, counts = population(random, 10**6)
    truth = sums.sum() / counts.sum()
    found = estimate(sums[:100_000].reshape(100, -1), counts[:100_000].reshape(100, -1))
    assert np.mean((found.low <= truth) & (truth <= found.high)) > 0.93


def test_evaluation_position_by_position():
    model = scrambled()
    games = to_array([*generate_games(3), "f5d6c5f6e7f4g5e6e3", "d3c3b3b2f5a3a1c1e3"])
    found = evaluate_in_depth(model, games, batch_size=2)
    assert evaluate_model(model, games)._asdict().items() <= found.items()
    _, cache = model.run_with_cache(torch.from_numpy(to_xy(games)[0]))
    for layer, row in enumerate(found["logit_lens"]):
        p = model.unembed(cache[residual_name(layer)]).detach().double().softmax(dim=-1)
        divergences, by_move = [], [[] for _ in range(59)]
        for g, moves in enumerate(map(to_squares, games)):
            board = Board()
            for t, move in enumerate(moves[:-1]):
                board = board.play(move)
                legal = np.isin(np.arange(-1, 64), board.legal_moves())
                divergences.append(scipy.stats.entropy(legal, p[g, t]))
                by_move[t].append(legal[p[g, t].argmax()])
        assert row["kl_from_uniform"] == pytest.approx(np.mean(divergences), abs=1e-5)
        assert row["legal_top1"] == pytest.approx(np.concatenate(by_move).mean())
    assert found["legal_by_move"]["mean"] == pytest.approx(list(map(np.mean, by_move)), abs=1e-6)


@pytest.mark.parametrize("stream", [{}, {"stream": True, "total_games": 50}])
def test_breakdowns_transfer_and_checkpoints_are_those_of_the_saved_probes(
    dumped, stream, monkeypatch
):
    monkeypatch.setattr("probing.positions._SCORING_BATCH", 100)  # games span batches
    monkeypatch.setattr("probing.positions._GAMES_AT_ONCE", 4)
    settings = {"probe_steps": 20, "probe_batch_size": 32, "target": "mine_yours", "checkpoints": 9}
    train_probe.main(flags(load_dir=dumped, **settings | stream))
    results = read_json(dumped / "results/probes.json")
    games = Dump(dumped / "data_probing").games()[40:]
    boards = replay(games).boards
    assert [row["step"] for row in results["probes"]] == [0, 0, 0, 4, 8, 12, 12, 12]
    assert len(results["transfer"]) == 9
    for row in results["probes"][3:] + results["transfer"]:
        layer, probe = (
            row.get("on_layer", row["layer"]),
            load_probe(dumped, row["layer"], step=row["step"]),
        )
        x = residuals(load_model(dumped, row["step"]), games, [layer])[layer]
        right = np.ma.array(probe(x).argmax(dim=-1).numpy() == boards, mask=boards < 0)
        by_game = estimate(right.sum(axis=(1, 2)), right.count(axis=(1, 2)))
        assert row["cell_accuracy"] == pytest.approx(right.mean(), abs=1e-4)
        assert row["intervals"]["cell_accuracy"] == pytest.approx(by_game.interval, abs=1e-4)
        if "on_layer" not in row:
            assert np.allclose(row["by_move"]["mean"], right.mean(axis=(0, 2)), atol=2e-3)
            assert np.allclose(row["by_square"]["mean"], right.mean(axis=(0, 1)), atol=2e-3)


def test_shuffled_labels_leave_nothing_to_read():
    torch.manual_seed(0)
    x = torch.randn(20_000, 3)
    labels = (x[:, :1] > 0).long().expand(-1, 64)
    source = Given(x, mine_yours=labels)
    real, shuffled = (
        (probes[0, "mine_yours", "linear"].predict(x) == labels).float().mean()
        for probes in fit_with_control(source, ProbeConfig(probe_steps=80, probe_batch_size=256))
    )
    assert shuffled < 0.7 < 0.97 < real


def test_examples_show_the_real_boards_and_the_probes_readings(probed):
    (row,) = read_json(probed / "results/examples.json")["results"]
    game, probe = row["games"][0], load_probe(probed, 1)
    assert game["moves"] == to_squares(Dump(probed / "data_probing").games()[40])
    x = residuals(load_model(probed), to_array([game["moves"]]), [1])[1][0]
    board = Board()
    for t, position in enumerate(game["positions"]):
        mover, board = board.to_play, board.play(game["moves"][t])
        assert Board.from_diagram(position["board"]).cells == board.cells
        assert position["legal"] == board.legal_moves()
        read = [(0, 3 - mover, mover)[label] for label in probe(x[t]).argmax(dim=-1)]
        assert list(Board.from_diagram(position["probed"]["1"]).cells) == read
    directions = (probe.weight[..., 1] - probe.weight[..., 2]).T.numpy()
    peer = PCA(2)
    points = peer.fit_transform(directions / np.linalg.norm(directions, axis=1, keepdims=True))
    assert np.allclose(np.abs(row["directions"]["1"]["points"]), np.abs(points), atol=1e-3)
    assert np.allclose(row["directions"]["1"]["explained"], peer.explained_variance_ratio_, 1e-3)
