"""No score counts a position that the model or the probe was trained on."""

import shutil

import numpy as np
import pytest

import analyze
import create_data_probing
import prepare_data
import train
import train_probe
from models import evaluate_model, load_model
from models.runs import Run
from othello import OthelloError, generate_games, to_transcript
from othello.engine.rules import STANDARD
from othello.engine.symmetry import canonical, shared_moves, transform
from othello.engine.twins import cut
from probing import load_probe, probe_model, score_positions, study_neurons
from probing.games import held_out_games
from probing.seen import seen_moves
from tests.helpers import TINY, flags, read_json, refusal, scrambled, shard_games


def prefixes(games):
    return {bytes(game[:length]) for game in canonical(games) for length in range(1, 61)}


def by_hand(games, others):
    """(N, 59): whether each position's moves so far begin none of the other games."""
    known = prefixes(others)
    return np.array(
        [[bytes(game[:n]) not in known for n in range(1, 60)] for game in canonical(games)]
    )


@pytest.fixture(scope="module")
def greedy_run(tmp_path_factory):
    """Games of a policy share long openings, as recorded games do."""
    folder = tmp_path_factory.mktemp("greedy")
    prepare_data.main(flags(data_dir=folder / "data", n_games=2000, policy="mobility"))
    return train.run(
        train.TrainConfig(data_dir=folder / "data", run_dir=folder / "run", **TINY)
    ).path


@pytest.fixture
def run(greedy_run, tmp_path):
    return shutil.copytree(greedy_run, tmp_path / "run")


@pytest.fixture
def training(greedy_run):
    return shard_games(greedy_run.with_name("data") / "train")


def test_shared_moves_against_a_set_of_prefixes():
    games, others = np.split(generate_games(600, policy="mobility"), 2)
    games = cut(transform(games, np.arange(300) % 4), np.arange(300) % 60 + 1)
    expected = (~by_hand(games, others) & (games[:, :59] >= 0)).sum(axis=1)
    np.testing.assert_array_equal(shared_moves(games, others).clip(max=59), expected)


@pytest.mark.parametrize("n_games", [20, 200, 3000])
def test_a_users_random_games_keep_every_position(n_games):
    for seed in range(1, 6):
        fitted, scored = np.split(generate_games(n_games, seed), 2)
        assert not seen_moves(scored, STANDARD, None, fitted).any()


def test_evaluation_and_errors_score_unseen_positions_and_random_games(run, training):
    analyze.main(["evaluate", *flags(load_dir=run, n_games=40, n_sampled=2)])
    analyze.main(["errors", *flags(load_dir=run, n_games=40, n_searches=2, search_moves=9)])
    games = held_out_games(Run(run), 40).games
    is_unseen = by_hand(games, training)
    frame = score_positions(load_model(run), games).query("next_move >= 0")
    frame = frame[is_unseen[frame.game, frame.move - 1]]

    saved = read_json(run / "results/evaluation.json")
    assert saved["n_positions"] == len(frame)
    assert saved["loss"] == pytest.approx(frame.loss.mean())
    assert saved["data"]["seen_share"] == pytest.approx(1 - is_unseen.mean(), abs=0.005)
    assert saved["data"]["seen_share"] > 0.1
    assert saved["random_games"]["n_positions"] > 58 * 40
    (errors,) = read_json(run / "results/errors.json")["results"]
    assert errors["slices"]["all"]["n_positions"] == len(frame)
    openings = {to_transcript(game[:6]) for game in games}
    assert {example["moves"][:12] for example in errors["search"]["examples"]} <= openings


@pytest.mark.parametrize("how", ["dump", "stream", "python"])
def test_probes_score_what_neither_the_model_nor_the_probe_was_fitted_on(run, training, how):
    games = held_out_games(Run(run), 50).games
    settings = {"layer": 1, "probe_steps": 1, "target": "mine_yours"}
    if how == "dump":
        create_data_probing.main(flags(load_dir=run, total_games=50))
        train_probe.main(flags(load_dir=run, **settings))
    elif how == "stream":
        train_probe.main(flags(load_dir=run, stream=True, total_games=50, **settings))
    else:
        probe_model(load_model(run), games, **settings).save(run)
    is_unseen = by_hand(games[40:], np.concatenate([training, games[:40]]))
    expected = 64 * (is_unseen & (games[40:, :59] >= 0)).sum(axis=1)
    saved = read_json(run / "results/probes.json")
    for row in (*saved["probes"], saved["neighbourhood"]["mine_yours"]):
        assert row["by_game"]["counts"] == expected.tolist()


def test_edits_and_neurons_leave_out_seen_positions(run, training):
    train_probe.main(flags(load_dir=run, stream=True, total_games=10, layer=1, probe_steps=1))
    edits = {"n_cases": 60, "n_calibration": 5, "edit": "erase", "method": "add", "scale": 1}
    analyze.main(["intervene", *flags(load_dir=run, **edits)])
    (row,) = read_json(run / "results/interventions.json")["results"]
    held_out = held_out_games(Run(run), 100)
    assert row["moves"][0] > held_out.seen.min()

    study = study_neurons(load_model(run), held_out.games[:30], layer=1)
    is_unseen = by_hand(held_out.games[24:30], training)
    assert is_unseen.flat[study._test_samples[0].rows].all()


def test_training_games_are_left_out_and_too_few_others_are_refused(run_dir, data_dir, tmp_path):
    shutil.copytree(data_dir / "train", tmp_path / "seen/val")
    message = refusal(analyze, "evaluate", load_dir=run_dir, data_dir=tmp_path / "seen")
    assert "are training games, which are never scored" in message

    model, trained_on = load_model(run_dir), shard_games(data_dir / "train")[:30]
    with pytest.raises(OthelloError, match="never scored"):
        probe_model(model, trained_on)
    fresh = generate_games(25, seed=1)
    found = probe_model(model, np.concatenate([fresh, trained_on]), layer=1, probe_steps=1)
    np.testing.assert_array_equal(found.games, fresh)


def test_an_untrained_model_whose_moves_all_tie_is_legal_by_chance():
    games = generate_games(5)
    frame = score_positions(scrambled().untrained(), games).query("next_move >= 0")
    found = evaluate_model(scrambled().untrained(), games).legal_top1
    assert found == pytest.approx(frame.n_legal.mean() / 60)


def test_probes_of_other_games_leave_the_main_set_where_it_is(probed):
    before = (probed / "results/probes.json").read_bytes()
    games = generate_games(20, seed=1)
    found = probe_model(load_model(probed), games, layer=1, probe_steps=1)
    found.save(probed)
    assert (probed / "results/probes.json").read_bytes() == before
    (beside,) = (folder.name for folder in (probed / "analyses").iterdir())
    assert load_probe(probed, 1, tag=beside).weight.equal(found.probe.weight)
    assert not load_probe(probed, 1).weight.equal(found.probe.weight)


def test_a_training_folder_that_has_moved_or_gone_never_flatters(greedy_run, tmp_path):
    folder = shutil.copytree(greedy_run.parent, tmp_path / "copy")
    run = Run(folder / "run")
    expected = held_out_games(run, 40).seen
    moved = (folder / "data").rename(folder / "moved")
    run.update_record(data=run.record()["data"] | {"dir": str(folder / "data")})
    found = held_out_games(run, 40, data_dir=moved)
    assert (found.seen.tolist(), found.description["overlap_with_training"]) == ([*expected], 0)

    prepare_data.main(flags(data_dir=folder / "other", n_games=500, policy="mobility", seed=1))
    assert "Put that folder back" in refusal(
        analyze, "evaluate", load_dir=run.path, data_dir=folder / "other"
    )
    run.update_record(data=None)  # as for an imported model
    found = held_out_games(run, 40, data_dir=moved)
    assert (found.seen.tolist(), found.description["overlap_with_training"]) == ([*expected], None)


def test_scored_positions_say_whether_they_were_seen(run, training):
    games = np.concatenate([training[:3], held_out_games(Run(run), 5).games])
    frame = score_positions(load_model(run), games)
    assert frame.is_seen[frame.game < 3].all()
    np.testing.assert_array_equal(
        ~frame.is_seen, by_hand(games, training)[frame.game, frame.move - 1]
    )
