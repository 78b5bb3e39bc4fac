"""Dumps, probes and their results."""

import itertools
import shutil
import types

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import analyze
import create_data_probing
import prepare_data
import train
import train_probe
from models import load_model
from othello import (
    Board,
    OthelloError,
    generate_games,
    replay,
    to_array,
    to_transcript,
    to_xy,
    unpack,
)
from othello.engine.notation import to_squares
from othello.engine.symmetry import transform
from probing import ProbeConfig, ProbingDataset, held, load_probe, positions
from probing.activations import residuals
from probing.dump import Dump
from probing.fit import fit_probes
from probing.metrics import GameTally, score_baseline
from probing.positions import DumpedPositions, PositionSource, StreamedPositions
from probing.targets import BUILT_IN
from tests.helpers import TINY, Given, contents, flags, read_json, refusal, scrambled, shard_games

FAST = {"probe_steps": 20, "probe_batch_size": 128}


def load(folder, pattern):
    return np.concatenate([np.load(path) for path in sorted(folder.glob(pattern))])


def probe_rows(folder, **values):
    train_probe.main(flags(load_dir=folder, **FAST | values))
    return read_json(
        folder / ("analyses/" + values["tag"] if "tag" in values else "") / "results/probes.json"
    )["probes"]


def test_labels_against_the_board_across_a_pass():
    moves = "d3c3b3b2f5a3a1c1e3"
    game = to_squares(moves)
    labels = next(PositionSource(to_array([moves]), BUILT_IN, 0, 0).scoring()).labels
    board, movers = Board(), []
    for t, move in enumerate(game):
        movers.append(board.to_play)
        turned, board = board.flips(move), board.play(move)
        for target, yours in (
            ("mine_yours", movers[-1]),
            ("parity", 1 + t % 2),
            ("black_white", 2),
        ):
            assert labels[target][t].tolist() == [
                cell and 1 + (cell == yours) for cell in board.cells
            ]
        assert labels["flipped"][t].nonzero().flatten().tolist() == turned
        assert labels["legal"][t].nonzero().flatten().tolist() == board.legal_moves()
        assert labels["to_play"][t].tolist() == [board.to_play]
    assert movers[-2:] == [2, 2]


def test_the_most_common_state_scores_as_published():
    games = generate_games(4000, seed=8)
    fitting, scoring = np.split(replay(games).boards, [3000])
    guesses = np.stack([(fitting == state).sum(axis=0) for state in range(3)]).argmax(axis=0)
    source = PositionSource(games, ["mine_yours"], 3000, 0)
    found = score_baseline(source, "mine_yours")["cell_accuracy"]
    assert found == pytest.approx((scoring == guesses)[scoring != -100].mean())
    assert found == pytest.approx(0.618, abs=0.005)  # Nanda et al.


def test_the_reported_scores_match_scikit_learn():
    random = torch.Generator().manual_seed(0)
    predicted, labels = (torch.rand(2, 30, 64, generator=random) < 0.2).long()
    predicted[:6] = labels[:6]
    rows = 7 * np.arange(30)  # four games
    tally = GameTally("flipped")
    tally.add(predicted[:7], labels[:7], rows[:7])
    tally.add(predicted[7:], labels[7:], rows[7:])
    expected = {
        "cell_accuracy": (predicted == labels).double().mean().item(),
        "board_accuracy": 0.2,
        "f1": f1_score(labels.flatten(), predicted.flatten()),
    }
    reported = tally.scores()
    assert "intervals" in reported
    assert {name: reported[name] for name in expected} == pytest.approx(expected)
    assert tally.total.scores() == pytest.approx(expected)


def fit(x, labels, **settings):
    config = ProbeConfig(probe_batch_size=500, **settings)
    return next(iter(fit_probes(Given(x, mine_yours=labels), config).values()))


def test_the_fitter_matches_scikit_learn_on_badly_scaled_inputs():
    torch.manual_seed(0)
    causes = torch.randn(3000, 6)
    labels = torch.distributions.Categorical(
        logits=(causes @ torch.randn(6, 192)).view(-1, 64, 3)
    ).sample()
    x = (
        causes * torch.logspace(-1, 1.5, 6) @ torch.linalg.qr(torch.randn(8, 6))[0].T + 5
    )  # rank 6 of 8
    probe = fit(x, labels)
    assert probe.weight.shape == (8, 64, 3)
    torch.testing.assert_close(
        probe(x), torch.einsum("nd,dsc->nsc", x, probe.weight) + probe.bias, atol=1e-3, rtol=0
    )
    for square in (0, 37, 63):
        peer = LogisticRegression(C=1e6, tol=1e-8, max_iter=1000).fit(causes, labels[:, square])
        gaps = np.abs(probe(x)[:, square].softmax(dim=-1).numpy() - peer.predict_proba(causes))
        assert gaps.mean() < 0.005
        assert gaps.max() < 0.05  # the peer also fits the check games


def test_only_an_mlp_probe_reads_a_product():
    torch.manual_seed(0)
    x = torch.randn(2000, 2)
    labels = (x.prod(dim=1, keepdim=True) > 0).long().expand(-1, 64)
    linear, mlp = (
        fit(3 * x + 1, labels, probe=kind, probe_steps=100, probe_hidden=16)
        for kind in ("linear", "mlp")
    )
    accuracy = [
        (probe(3 * x + 1).argmax(dim=-1) == labels).float().mean() for probe in (linear, mlp)
    ]
    assert accuracy[0] < 0.65 < 0.95 < accuracy[1]


def test_a_dump_holds_the_models_activations_on_distinct_validation_games(dumped, data_dir):
    folder = dumped / "data_probing"
    games = load(folder, "games/*.npy")
    assert len(set(map(bytes, games)) & set(map(bytes, shard_games(data_dir / "val")))) == 50
    assert np.array_equal(load(folder, "batch_*_boards.npy"), replay(games).boards)
    for step, place in (("last", folder), (0, folder / "untrained")):
        _, cache = load_model(dumped, step).run_with_cache(torch.from_numpy(to_xy(games)[0]))
        for layer, name in enumerate(
            ["0.hook_resid_pre", "0.hook_resid_post", "1.hook_resid_post"]
        ):
            assert np.allclose(
                load(place, f"layer_{layer}/*.npy"), cache[f"blocks.{name}"], atol=1e-5
            )


def test_a_seed_gives_the_same_bytes_and_stale_files_go(dumped):
    folder, before = dumped / "data_probing", contents(dumped / "data_probing")
    create_data_probing.main(flags(load_dir=dumped, total_games=50, batch_size=16, layer=1))
    assert contents(folder) == before  # the other layers are of the same games, so they stay
    create_data_probing.main(flags(load_dir=dumped, total_games=16, batch_size=16, layer=2, seed=1))
    assert {path.name for path in folder.iterdir()} == {
        "batch_0000_boards.npy",
        "dump.json",
        "games",
        "layer_2",
        "untrained",
    }
    assert contents(folder)["batch_0000_boards.npy"] != before["batch_0000_boards.npy"]


def test_files_of_another_dump_are_caught(dumped):
    create_data_probing.main(
        flags(load_dir=dumped, total_games=50, batch_size=16, seed=1, tag="games")
    )
    create_data_probing.main(
        flags(load_dir=dumped, total_games=50, batch_size=16, step=4, tag="step")
    )
    with pytest.raises(OthelloError, match="another dump"):
        ProbingDataset(dumped / "analyses/games/data_probing/layer_1", dumped / "data_probing")
    assert "is of step 4, not of step 12" in refusal(train_probe, load_dir=dumped, tag="step")
    shutil.copytree(
        dumped / "analyses/step/data_probing/layer_1",
        dumped / "data_probing/layer_1",
        dirs_exist_ok=True,
    )
    assert "another layer or checkpoint" in refusal(train_probe, load_dir=dumped)


def test_too_little_disk_is_refused_first(dumped, monkeypatch):
    before = contents(dumped)
    needed = sum(len(data) for name, data in before.items() if name.endswith(".npy"))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=needed - 1))
    assert f"would need {needed / 1e6:.1f} MB" in refusal(
        create_data_probing, load_dir=dumped, total_games=50
    )
    assert contents(dumped) == before


def test_reported_accuracy_is_the_saved_probes_on_held_out_games(dumped, capsys, drawing):
    rows = probe_rows(dumped)
    assert len(rows) == 3 * 2 * 2
    assert "most common state" in capsys.readouterr().out
    assert (dumped / "figures/accuracy_by_layer.png").read_bytes().startswith(b"\x89PNG")
    boards = torch.from_numpy(load(dumped / "data_probing", "batch_*_boards.npy")[40:])
    real = boards[..., 0] != -100
    for row in (row for row in rows if row["target"] == "mine_yours"):
        place = dumped / "data_probing" / ("untrained" if row["weights"] == "untrained" else "")
        activations = torch.from_numpy(load(place, f"layer_{row['layer']}/*.npy")[40:])
        right = (
            load_probe(dumped, row["layer"], weights=row["weights"])(activations).argmax(dim=-1)
            == boards
        )[real]
        assert row["cell_accuracy"] == pytest.approx(right.double().mean().item(), abs=1e-4)
        assert row["board_accuracy"] == pytest.approx(right.all(dim=-1).double().mean().item())


@pytest.mark.parametrize("how", ["dump", "cached", "buffered"])
def test_fitting_never_sees_a_scored_game(dumped, how, monkeypatch):
    fitted_games = {}

    def spy_on(kind):
        batches = kind._batches

        def spy(source, indices, batch_size):
            if batch_size != positions._SCORING_BATCH:
                fitted = getattr(source, "_source", source)
                fitted_games.setdefault(type(fitted), set()).update(indices // 59)
            return batches(source, indices, batch_size)

        monkeypatch.setattr(kind, "_batches", spy)

    spy_on(PositionSource)
    spy_on(held.HeldPositions)
    if how == "buffered":
        monkeypatch.setattr(positions, "_CACHE_BYTES", 10_000)
        monkeypatch.setattr(held, "_MOST_BYTES", 10_000)
    stream = {} if how == "dump" else {"stream": True, "total_games": 50}
    probe_rows(dumped, layer=1, **stream)
    assert list(fitted_games.values()) == [set(range(40))] * 3  # the model and two controls


def test_the_script_fits_on_the_datasets_own_order_and_boards(dumped):
    dump = Dump(dumped / "data_probing")
    source = DumpedPositions(dump, "trained", [1], ["legal", "mine_yours"], 40, seed=3)
    batch = next(source.fitting(500))
    train_split = ProbingDataset(dump.activations(1), dump.path, seed=3).of_games(np.arange(38))
    activations, boards = map(np.stack, zip(*itertools.islice(train_split, 500), strict=True))
    np.testing.assert_array_equal(batch.activations[1], activations)
    np.testing.assert_array_equal(batch.labels["mine_yours"], boards)
    states = replay(dump.games())
    np.testing.assert_array_equal(boards, states.boards.reshape(-1, 64)[batch.rows])
    legal = unpack(states.legal).reshape(-1, 64)
    np.testing.assert_array_equal(batch.labels["legal"], legal[batch.rows])


def test_activations_too_large_to_cache_are_streamed_with_their_own_labels(monkeypatch):
    monkeypatch.setattr(positions, "_CACHE_BYTES", 10_000)
    model, games = scrambled(), generate_games(300, seed=1)
    source = StreamedPositions(model, games, [1], ["mine_yours"], 280, 0)
    activations = residuals(model, games, [1])[1].flatten(0, 1)
    boards = replay(games).boards.reshape(-1, 64)
    seen = set()
    for batch in itertools.islice(source.fitting(2048), 15):
        torch.testing.assert_close(batch.activations[1], activations[batch.rows])
        np.testing.assert_array_equal(batch.labels["mine_yours"], boards[batch.rows])
        seen.update(batch.rows // 59)
    assert seen == set(range(266))  # the other 14 are the check games
    assert "_cache" not in vars(source)


def test_a_rerun_replaces_only_its_own_rows(dumped):
    first = probe_rows(dumped)
    assert (
        probe_rows(dumped, layer=1, target="black_white") == first
    )  # alone, it comes out the same
    second = probe_rows(dumped, layer=1, target=["mine_yours", "flipped"], seed=5)
    assert [row for row in second if row["seed"] == 0] == [
        row for row in first if (row["layer"], row["target"]) != (1, "mine_yours")
    ]
    assert len(second) == len(first) + 2


def test_results_on_other_games_are_set_aside_whole(dumped):
    first = probe_rows(dumped, layer=1)
    assert {row["layer"] for row in probe_rows(dumped, layer=2, stream=True, total_games=30)} == {2}
    (aside,) = (dumped / "analyses").iterdir()
    assert read_json(aside / "results/probes.json")["probes"] == first
    assert load_probe(dumped, 1, tag=aside.name).weight.shape == (16, 64, 3)
    with pytest.raises(OthelloError, match=r"Fit it with train_probe\.py --layer 0"):
        load_probe(dumped, 0)


def test_streaming_agrees_with_a_dump(dumped):
    settings = {"layer": 2, "probe_steps": 150}
    from_dump, streamed = (
        probe_rows(dumped, **settings),
        probe_rows(dumped, stream=True, total_games=50, tag="s", **settings),
    )
    assert not (dumped / "analyses/s/data_probing").exists()
    for one, other in zip(from_dump, streamed, strict=True):
        assert (one["games"], one["cell_accuracy"]) == (
            other["games"],
            pytest.approx(other["cell_accuracy"], abs=0.01),
        )


def test_scoring_on_another_folder_takes_no_training_game_and_no_game_twice(
    run_dir, data_dir, tmp_path, capsys
):
    seen, fresh = shard_games(data_dir / "train")[:7], generate_games(8, seed=99)
    games = [*transform(seen, 1), *fresh, *transform(fresh, 3)]
    (tmp_path / "a.txt").write_text("\n".join(map(to_transcript, games)))
    prepare_data.main(
        flags(
            data_dir=tmp_path / "d", source=tmp_path / "a.txt", val_fraction=1, keep_duplicates=True
        )
    )
    analyze.main(
        ["evaluate", *flags(load_dir=run_dir, data_dir=tmp_path / "d", tag="other", step="best")]
    )
    results = read_json(run_dir / "analyses/other/results/evaluation.json")
    assert (results["n_games"], results["data"]["overlap_with_training"]) == (8, 0)
    assert "7 of these 15 games are training games" in capsys.readouterr().err


def test_scoring_refuses_without_its_own_validation_games(tmp_path):
    prepare_data.main(flags(data_dir=tmp_path / "d", n_games=50, val_fraction=0))
    train.main(flags(data_dir=tmp_path / "d", run_dir=tmp_path / "r", **TINY))
    assert "no validation games" in refusal(analyze, "evaluate", load_dir=tmp_path / "r")
    prepare_data.main(flags(data_dir=tmp_path / "d", n_games=50, val_fraction=0.5, overwrite=True))
    assert "has changed" in refusal(create_data_probing, load_dir=tmp_path / "r")


def test_evaluations_of_other_steps_are_kept(run_dir):
    for step in (12, 0, 4, 0):
        analyze.main(["evaluate", *flags(load_dir=run_dir, step=step, n_games=5)])
    results = read_json(run_dir / "results/evaluation.json")
    assert [each["step"] for each in [*results["earlier"], results]] == [12, 4, 0]


def test_a_curve_of_unlike_probes_says_so(dumped, capsys):
    probe_rows(dumped)
    assert "same settings" not in capsys.readouterr().out
    probe_rows(dumped, layer=1, probe_steps=1)
    assert "not all fitted with the same settings" in capsys.readouterr().out


def test_another_tools_dump_is_not_replaced(dumped):
    (dumped / "data_probing/dump.json").unlink()
    assert "did not write" in refusal(create_data_probing, load_dir=dumped)


def test_bad_flags(run_dir):
    assert "layers are 0 to 2" in refusal(create_data_probing, load_dir=run_dir, layer=3)
    assert "plain folder name" in refusal(create_data_probing, load_dir=run_dir, tag="../x")
    assert "Run create_data_probing.py first" in refusal(train_probe, load_dir=run_dir)
