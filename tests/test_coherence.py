"""Compression and distinction, on the engine and on engines with known flaws."""

import numpy as np
import pytest
import torch

from models import wrap_model
from othello import Board, generate_games
from probing import score_coherence
from probing.analyses.coherence.pairs import different_boards, same_boards
from probing.analyses.coherence.walks import accepts, by_the_model, play_out, walk
from tests.helpers import ARCHITECTURES, Knowing, scrambled

GAMES = generate_games(60, seed=2)
KEYS = "compression_precision", "distinction_precision", "distinction_recall"


def scores(*flaw):
    return score_coherence(wrap_model(Knowing(*flaw), ["board"]), GAMES, n_suffixes=3)


def test_pairs_have_the_same_side_to_play_and_come_from_the_whole_game():
    for pairs, are_alike in ((same_boards(GAMES), True), (different_boards(GAMES), False)):
        for one, other in zip(*pairs, strict=True):
            first, second = Board.from_moves(one), Board.from_moves(other)
            assert (first.cells == second.cells, first.to_play) == (are_alike, second.to_play)
            assert (one >= 0).sum() == (other >= 0).sum() >= 4
            assert (one != other).any()
        assert np.histogram(pairs.lengths, [4, 21, 41, 60])[0].min() >= len(pairs.first) // 6


def test_the_engine_scores_one():
    found = scores()
    for row in (found, *found["by_phase"].values()):
        assert [row[key] for key in KEYS] == [1, 1, 1]
    assert found["intervals"]["compression_precision"][0] < 0.9  # thirty trials prove no more


def test_a_model_that_remembers_the_order_of_the_moves_fails_to_compress():
    def by_order(legal, tokens):
        order = (tokens * torch.arange(tokens.shape[1])).cumsum(dim=1)[..., None]
        return legal & ((order + torch.arange(64)) % 61 > 12)

    found = scores(by_order)
    assert found["compression_precision"] < 0.3
    assert found["distinction_precision"] < 1 > found["distinction_recall"]


def test_a_model_that_accepts_everything_has_empty_sets_and_not_a_perfect_precision():
    found = scores(lambda legal, tokens: torch.ones_like(legal))
    assert [found[key] for key in KEYS] == [1, None, 0]
    assert found["n_empty"]["distinction_precision"] == 30


def test_a_model_that_sees_only_empty_squares_recalls_only_taken_ones():
    def empty(legal, tokens):
        return torch.nn.functional.one_hot(tokens.long(), 65).cumsum(dim=1)[..., 1:] == 0

    found = scores(empty)
    assert found["compression_precision"] == 1
    assert 0.2 < found["distinction_recall"] < 0.9


@pytest.mark.parametrize("architecture", ["transformer", "latch"])
def test_a_walk_ends_at_the_first_move_that_only_the_first_game_accepts(architecture):
    model, pairs = scrambled(architecture=architecture), different_boards(GAMES[:12])
    draws = np.random.default_rng(0).random((6, 4, 60))
    trials, ended = walk(pairs, by_the_model(model, 0.016), draws)
    starts, shorter = pairs.lengths[trials], ended.second.copy()
    shorter[np.arange(len(trials)), ended.lengths - 1] = -1
    assert len(trials) > 6
    assert (
        accepts(model, 0.016, ended.first, starts) & accepts(model, 0.016, shorter, starts)
    ).all()
    assert not accepts(model, 0.016, ended.second, starts).any()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_games_are_played_out_as_by_whole_forward_passes(architecture):
    model, games = scrambled(architecture=architecture), GAMES[[0, 0, 1]].copy()
    games[:2, 48:], games[2, 51:] = -1, -1
    draws = np.random.default_rng(0).random((3, 60))
    played = play_out(model, 0.016, games, draws)
    with model.hooks([("hook_embed", lambda x, hook: None)]):
        assert np.array_equal(play_out(model, 0.016, games, draws), played)
    assert np.array_equal(played[games >= 0], games[games >= 0])
    assert (played >= 0).all()
    assert (played[0] != played[1]).any()
    assert accepts(model, 0.016, played, np.array([48, 48, 51])).all()
