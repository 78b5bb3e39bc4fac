"""Mixtures of rule sets: their games, their data folders, and the exact truth about them."""

import math
import shutil
from fractions import Fraction

import numpy as np
import pytest

import prepare_data
import reproduce
import train
from othello import (
    Board,
    IllegalMoveError,
    MixedRulesError,
    OthelloError,
    Rules,
    generate_data_folder,
    generate_games,
    generate_mixture,
    mixture_truth,
    replay,
    to_array,
)
from othello.data import writer
from othello.data.batches import GameBatches
from othello.data.folder import DataFolder
from othello.data.split import Split
from othello.engine.generate import MixedGames
from othello.engine.notation import to_squares
from othello.engine.replay import check_games
from othello.engine.symmetry import transform
from tests.helpers import TINY, contents, flags, refusal

NO_MIDDLE = Rules.mixture("no_middle_flip")
DELETING = Rules.mixture("delete_flanked")
MIXTURES = [NO_MIDDLE, DELETING, Rules.mixture("delete_flanked", board_size=6)]


@pytest.fixture(scope="module")
def mixed_dir(tmp_path_factory):
    path = tmp_path_factory.mktemp("mixed") / "data"
    prepare_data.main(flags(data_dir=path, n_games=601, mix_with="delete_flanked", seed=3))
    return path


def every_prefix(rules, length):
    """The exact probability of each sequence of up to `length` random moves."""
    probabilities = {}
    frontier = [((), Board(rules=rules), Fraction(1))]
    while frontier:
        prefix, board, probability = frontier.pop()
        moves = board.legal_moves()
        for move in moves:
            longer = (*prefix, move)
            probabilities[longer] = probability / len(moves)
            if len(longer) < length:
                frontier.append((longer, board.play(move), probabilities[longer]))
    return probabilities


def slow_truth(game, rules):
    """Yield the posterior and the next move's probabilities after each move but the 60th."""
    boards = [Board(rules=each) for each in rules.components]
    legal = [board.legal_moves() for board in boards]
    likelihoods = [Fraction(1), Fraction(1)]
    for move in to_squares(game)[:59]:
        joint = np.zeros(64)
        for k in range(2):
            if move not in legal[k]:
                likelihoods[k], legal[k] = 0, []
                continue
            likelihoods[k] /= len(legal[k])
            boards[k] = boards[k].play(move)
            legal[k] = boards[k].legal_moves()
            for square in legal[k]:
                joint[square] += likelihoods[k] / len(legal[k])
        yield [float(each / sum(likelihoods)) for each in likelihoods], joint / (joint.sum() or 1)


@pytest.mark.parametrize("rules", MIXTURES, ids=str)
def test_half_of_the_games_are_whole_random_games_of_each_rule_set(rules):
    games, indices = generate_mixture(9000, 1, rules=rules, threads=2)
    assert indices.sum() == 4500
    assert indices[::2].mean() == pytest.approx(0.5, abs=0.03)
    for index, each in enumerate(rules.components):
        own = games[indices == index]
        faults, to_play = check_games(own, rules=each)
        lengths = (own >= 0).sum(axis=1)
        assert (faults < 0).all()
        assert ((to_play[np.arange(4500), lengths] == 0) | (lengths == 60)).all()
    part = generate_mixture(300, 1, start=8191, rules=rules, threads=1)
    assert np.array_equal(part.games, games[8191:8491])
    assert np.array_equal(part.rule_indices, indices[8191:8491])
    assert np.array_equal(generate_games(5, 1, rules=rules), games[:5])

    # The posterior is calibrated on these games only if they are drawn as it assumes.
    truth = mixture_truth(games[:3000, :20], rules)
    for move in (0, 2, 12, 18):
        surprise = indices[:3000] - truth.posterior[:, move, 1]
        assert abs(surprise.mean()) < 0.03
        assert abs((surprise * truth.posterior[:, move, 1]).mean()) < 0.015


def test_the_truth_is_that_of_enumerating_every_short_game():
    standard, variant = (every_prefix(each, 3) for each in DELETING.components)
    joint = {key: standard.get(key, 0) + variant.get(key, 0) for key in standard | variant}
    prefixes = [prefix for prefix in joint if len(prefix) < 3]
    truth = mixture_truth(prefixes, DELETING)
    prediction = truth.prediction
    for i, prefix in enumerate(prefixes):
        expected = [float(joint.get((*prefix, move), 0) / joint[prefix]) for move in range(64)]
        assert np.allclose(prediction[i, len(prefix) - 1], expected, rtol=0, atol=1e-12)
        posterior = float(standard.get(prefix, 0) / joint[prefix])
        assert truth.posterior[i, len(prefix) - 1] == pytest.approx([posterior, 1 - posterior])
    assert mixture_truth(["f5"], DELETING).posterior[0, 0] == pytest.approx([0.8, 0.2])

    longest = [prefix for prefix in joint if len(prefix) == 3]
    losses = [math.log(joint[prefix[:1]] / joint[prefix]) for prefix in longest]
    assert mixture_truth(longest, DELETING).loss_floor == pytest.approx(np.mean(losses) / 2)


@pytest.mark.parametrize("rules", MIXTURES, ids=str)
def test_the_truth_through_whole_games_is_that_of_the_slow_board(rules):
    games = generate_games(6, rules=rules)
    truth = mixture_truth(games, rules)
    prediction, loss = truth.prediction, truth.loss
    losses = []
    for i, game in enumerate(games):
        for t, (posterior, probabilities) in enumerate(slow_truth(game, rules)):
            assert np.allclose(truth.posterior[i, t], posterior)
            assert np.allclose(prediction[i, t], probabilities)
            if game[t + 1] >= 0:
                losses.append(-math.log(probabilities[game[t + 1]]))
    assert np.allclose(loss[truth.has_next_move], losses)
    assert truth.loss_floor == pytest.approx(np.mean(losses))
    assert not truth.posterior[games[:, :59] < 0].any()


def test_a_rule_set_whose_game_is_over_has_no_say_in_the_next_move():
    wipeout = "d3c3b3d2e1d6d7e3f4"
    standard, variant = (Board.from_moves(wipeout, each) for each in NO_MIDDLE.components)
    assert standard.is_over()
    moves = variant.legal_moves()
    truth = mixture_truth([wipeout], NO_MIDDLE)
    assert truth.posterior[0, 8].min() > 0
    assert truth.prediction[0, 8, moves] == pytest.approx(1 / len(moves))


def test_one_rule_set_has_the_usual_floor_and_a_game_of_neither_is_refused():
    games = generate_games(20)
    n_legal = np.bitwise_count(replay(games).legal)[games[:, 1:] >= 0].astype(float)
    assert mixture_truth(games, Rules()).loss_floor == pytest.approx(np.log(n_legal).mean())
    with pytest.raises(IllegalMoveError, match=r"game 2: under standard.*move 1.*delete_flanked"):
        mixture_truth(["f5", "a1"], DELETING)


def test_nothing_that_needs_a_board_takes_a_mixture():
    for attempt in (
        lambda: replay(["f5"], rules=NO_MIDDLE),
        lambda: check_games(to_array(["f5"]), rules=NO_MIDDLE),
        lambda: Board(rules=NO_MIDDLE),
        lambda: Board(Board().cells, rules=NO_MIDDLE),
    ):
        with pytest.raises(MixedRulesError, match=r"analyze\.py mixture"):
            attempt()
    assert Rules.of(DELETING.to_json()) == DELETING
    assert not NO_MIDDLE.is_standard
    assert NO_MIDDLE.name not in ("standard", "no_middle_flip")


def test_each_games_rules_are_stored_beside_it_across_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SHARD_GAMES", 70)
    monkeypatch.setattr("othello.data.split.SHARD_GAMES", 101)
    generate_data_folder(tmp_path, 401, 2, rules=NO_MIDDLE, val_fraction=0.3)
    data = DataFolder(tmp_path)
    games, indices = generate_mixture(401, 2, rules=NO_MIDDLE)
    is_val = Split(2, 0.3).is_val(games)
    assert (data.rules, data.kind) == (NO_MIDDLE, "mixture")
    assert len(data.val.paths) > 1
    for split, is_in in (("train", ~is_val), ("val", is_val)):
        assert np.array_equal(data.mixed_games(split).games, games[is_in])
        assert np.array_equal(data.mixed_games(split).rule_indices, indices[is_in])
    some = np.arange(100, 0, -3)
    assert np.array_equal(data.mixed_games("val", some).rule_indices, indices[is_val][some])
    assert np.array_equal(data.with_rules(games[is_val][some]).rule_indices, indices[is_val][some])
    with pytest.raises(OthelloError, match="are not in"):
        data.with_rules(games)


def test_the_same_moves_under_both_rules_share_a_split_and_rules_count_in_the_fingerprint(tmp_path):
    openings = to_array(generate_games(200)[:, :4])
    games = np.concatenate([openings, transform(openings, 2)])
    indices = np.repeat([0, 1], 200)
    fingerprints = set()
    for name, labels in (("a", indices), ("b", 1 - indices)):
        chunks, source = [MixedGames(games, labels)], {"kind": "mixture"}
        writer.write_data_folder(tmp_path / name, chunks, Split(0, 0.5), source, rules=NO_MIDDLE)
        data = DataFolder(tmp_path / name)
        assert not data.is_in_training(data.mixed_games("val").games).any()
        fingerprints.add(data.fingerprint)
    assert len(fingerprints) == 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("val/games_00000.rules", b"\0", "cut short or altered"),
        ("val/games_00000.rules", None, "is missing"),
        ("manifest.json", None, "belongs to a mixture"),
    ],
)
def test_a_damaged_folder_is_refused(mixed_dir, tmp_path, name, content, message):
    folder = shutil.copytree(mixed_dir, tmp_path / "data")
    (folder / name).unlink()
    if content:
        (folder / name).write_bytes(content)
    with pytest.raises(OthelloError, match=message):
        DataFolder(folder)
    prepare_data.main(flags(data_dir=folder, n_games=50, overwrite=True))
    assert not list(folder.rglob("*.rules"))


def test_augmenting_keeps_each_game_legal_under_its_own_rules(mixed_dir):
    data = DataFolder(mixed_dir)
    batches = GameBatches(data.train, 0, augment=True, rules=data.rules)
    indices = data.mixed_games("train", batches.sampler(np.arange(200))).rule_indices
    games = batches.games(np.arange(200))
    for index, rules in enumerate(data.rules.components):
        replay(games[indices == index], rules=rules)


@pytest.mark.parametrize(
    "other",
    [{"source": "x"}, {"policy": "greedy"}, {"rules": "delete_flanked"}, {"exclude_opening": "f5"}],
)
def test_flags_that_cannot_go_with_a_mixture(tmp_path, other):
    message = refusal(prepare_data, data_dir=tmp_path / "d", mix_with="no_middle_flip", **other)
    assert "--mix_with" in message
    assert f"--{next(iter(other))}" in message


def test_what_assumes_one_rule_set_is_refused_before_any_work(mixed_dir, tmp_path):
    run = {"run_dir": tmp_path / "run", **TINY}
    assert "one rule set" in refusal(train, data_dir=mixed_dir, targets="legal_moves", **run)
    assert "one rule set" in refusal(
        reproduce, mix_with="no_middle_flip", targets="legal_moves", **run
    )
    assert "mixture" in refusal(prepare_data, data_dir=mixed_dir, export=tmp_path / "a.txt")
    for other in ({"rules": "standard"}, {"mix_with": "no_middle_flip"}):
        assert str(DELETING) in refusal(reproduce, data_dir=mixed_dir, **other, **run)
    assert not contents(tmp_path)
