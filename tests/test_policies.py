"""Games in other styles of play: the built-in policies, and a user's own function."""

from functools import partial

import numpy as np
import pytest

import prepare_data
import reproduce
import train
from othello import (
    Board,
    OthelloError,
    Rules,
    generate_data_folder,
    generate_games,
    parse_square,
    square_name,
    unpack,
)
from othello.data.folder import DataFolder
from othello.data.split import distinct
from othello.engine.board import other
from othello.engine.notation import to_squares
from othello.engine.policies import keep_best, style_of
from tests.helpers import TINY, contents, flags, read_json, refusal, shard_games

POLICIES = ["greedy", "corners", "mobility"]
RULES = [Rules(), Rules("no_middle_flip", 6), Rules("delete_flanked"), Rules("delete_flanked", 6)]
CORNERS = {8: ("a1", "h1", "a8", "h8"), 6: ("b2", "g2", "b7", "g7")}


def slow_score(policy, board, move):
    if policy == "greedy":
        return len(board.flips(move))
    if policy == "corners":
        return square_name(move) in CORNERS[board.rules.board_size]
    after = board.play(move)
    return -len(after.legal_moves()) if after.to_play == other(board.to_play) else 0


def fast_best(policy, board):
    cells = np.array(board.cells)
    me, opponent, legal = (
        np.array([sum(1 << int(square) for square in squares)], np.uint64)
        for squares in (
            np.flatnonzero(cells == board.to_play),
            np.flatnonzero(cells == other(board.to_play)),
            board.legal_moves(),
        )
    )
    scratch = np.empty((4, 64), np.uint64)
    keep_best(style_of(policy, board.rules), board.rules.masks, me, opponent, legal, scratch)
    return np.flatnonzero(unpack(legal)).tolist()


def uniform(board, moves):
    return np.ones(len(moves))


@pytest.mark.parametrize("rules", RULES, ids=str)
@pytest.mark.parametrize("policy", POLICIES)
def test_after_the_opening_a_policy_plays_one_of_the_slow_boards_best_moves(policy, rules):
    for game in generate_games(300, 1, rules=rules, policy=policy)[[0, -1]]:
        board = Board(rules=rules)
        for t, move in enumerate(to_squares(game)):
            if t >= 8:
                scores = {each: slow_score(policy, board, each) for each in board.legal_moves()}
                best = [each for each in scores if scores[each] == max(scores.values())]
                assert move in best
                assert fast_best(policy, board) == best
            board = board.play(move)
        assert board.is_over() or game[-1] >= 0


@pytest.mark.parametrize("policy", POLICIES)
def test_a_policys_games_are_varied_and_follow_from_the_seed_alone(policy):
    games = generate_games(5000, 1, policy=policy, threads=2)
    assert len(distinct(games)) > 4950
    assert np.array_equal(generate_games(300, 1, start=2400, policy=policy), games[2400:2700])
    for others in (generate_games(50, 2, policy=policy), generate_games(50, 1)):
        assert not (others[:, :8] == games[:50, :8]).all(axis=1).any()


@pytest.mark.parametrize("rules", RULES[:3], ids=str)
def test_a_function_sees_each_true_position_and_cannot_change_it(rules):
    seen = []

    def last_move(board, moves):
        seen.append((board, tuple(moves)))
        weights = [move == max(moves) for move in moves]
        moves.clear()
        return weights

    (game,) = generate_games(1, rules=rules, policy=last_move)
    board = Board(rules=rules)
    for move, shown in zip(to_squares(game), seen, strict=True):
        assert shown == (board, tuple(board.legal_moves()))
        assert move == board.legal_moves()[-1]
        board = board.play(move)
    assert board.is_over() or game[-1] >= 0


def test_a_functions_moves_are_drawn_in_proportion_to_its_weights():
    def opening(board, moves):
        return [1e308, 0, 0.25e308, 1.25e308] if board.count(0) == 60 else uniform(board, moves)

    make = partial(generate_games, rules=Rules(board_size=6), policy=opening)
    games = make(200, 1)
    shares = [(games[:, 0] == parse_square(name)).mean() for name in ("d3", "c4", "f5", "e6")]
    assert shares == pytest.approx([0.4, 0, 0.1, 0.5], abs=0.08)
    assert shares[1] == 0
    assert np.array_equal(make(4, 1, start=62), games[62:66])


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 1], "must give 4 numbers"),
        (None, "must give 4 numbers"),
        ({19: 1}, "must give 4 numbers"),
        ([[1, 1, 1, 1]], "must give 4 numbers"),
        ([1, -1, 1, 1], "negative"),
        ([1, np.nan, 1, 1], "NaN"),
        ([1, np.inf, 1, 1], "infinite"),
        ([0, 0, 0, 0], "all be zero"),
    ],
)
def test_bad_weights_get_a_message_that_names_the_function(weights, message):
    def mine(board, moves):
        return weights

    with pytest.raises(OthelloError, match=f"the policy mine gave .* at the start: .*{message}"):
        generate_games(1, policy=mine)


def test_an_unknown_policy_and_a_policy_in_a_mixture_are_refused():
    with pytest.raises(OthelloError, match="greedy, corners, mobility or a function"):
        generate_games(1, policy="best")
    with pytest.raises(OthelloError, match="leave out the policy"):
        generate_games(1, policy=uniform, rules=Rules.mixture("no_middle_flip"))


def test_a_folder_records_its_policy_and_is_not_taken_for_random_games(tmp_path):
    folder = tmp_path / "a"
    prepare_data.main(flags(data_dir=folder, n_games=300, policy="mobility", seed=2))
    generate_data_folder(tmp_path / "b", 300, 2, policy="mobility")
    assert contents(folder) == contents(tmp_path / "b")
    stored = [*shard_games(folder / "train"), *shard_games(folder / "val")]
    assert set(map(bytes, stored)) == set(map(bytes, generate_games(300, 2, policy="mobility")))
    assert DataFolder(folder).kind == "mobility"

    run = {"data_dir": folder, "run_dir": tmp_path / "run", "seed": 2, **TINY}
    assert "needs random games" in refusal(train, targets="legal_moves", **run)
    assert "(kind, policy)" in refusal(reproduce, policy="greedy", **run)
    assert "--policy random" in refusal(reproduce, policy="random", **run)
    assert "one or the other" in refusal(prepare_data, policy="greedy", source="x")


def test_a_folder_tells_two_functions_of_one_name_apart(tmp_path):
    one = generate_data_folder(tmp_path / "a", 3, policy=lambda board, moves: [1] * len(moves))
    two = generate_data_folder(tmp_path / "b", 3, policy=lambda board, moves: np.add(moves, 1))
    assert DataFolder(tmp_path / "a").kind == "custom"
    assert one["source"] != two["source"]


def test_settings_at_their_defaults_leave_a_runs_name_and_a_manifest_alone(tmp_path):
    plain = prepare_data.GamesConfig().to_name()
    assert not plain.keys() & {"policy", "mix_with", "mirror"}
    assert prepare_data.GamesConfig(policy="random").to_name() == plain
    for settings in ({"policy": "greedy"}, {"mix_with": "no_middle_flip"}):
        assert prepare_data.GamesConfig(**settings).to_name() != plain
    prepare_data.main(flags(data_dir=tmp_path, n_games=9, policy="random"))
    assert read_json(tmp_path / "manifest.json")["source"] == {"kind": "random", "n_games": 9}
