"""Games that a model plays by itself."""

import numpy as np
import pytest
import scipy.stats
import torch

import analyze
from models import sample_games
from models.sampling import score_whole_games
from othello import Board, generate_games, replay, to_array, unpack
from tests.helpers import ARCHITECTURES, flags, read_json, scrambled


def with_head(logits_of):
    """A model whose logits after each game's last move are a function of its squares."""
    model = scrambled(n_layers=1)
    model.forward = lambda tokens: logits_of((tokens - 1).numpy())[:, None]
    model.hook_embed.functions.append(None)  # so that the sampler calls the whole model
    return model


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_shortcut_plays_the_games_of_whole_forward_passes(architecture):
    model = scrambled(architecture=architecture)
    games = sample_games(model, 3, seed=1)
    with model.hooks([("hook_embed", lambda x, hook: None)]):
        assert np.array_equal(sample_games(model, 3, seed=1), games)
    assert (games.shape, games.dtype, games.min() >= 0) == ((3, 60), np.int8, True)


def test_moves_follow_the_probabilities_the_seed_and_no_batch_size():
    p = torch.zeros(65).index_put_(
        (torch.tensor([0, 1, 20, 64]),), torch.tensor([9, 0.2, 0.3, 0.5])
    )
    model = with_head(lambda games: p.clamp(min=1e-30).log().expand(len(games), -1))
    games = sample_games(model, 60)
    squares, counts = np.unique(games[:, 1:], return_counts=True)
    assert squares.tolist() == [0, 19, 63]
    assert scipy.stats.chisquare(counts, counts.sum() * np.array([0.2, 0.3, 0.5])).pvalue > 0.01
    assert set(games[:, 0]) == set(Board().legal_moves())
    assert np.array_equal(sample_games(model, 20, batch_size=7), games[:20])
    assert not np.array_equal(sample_games(model, 20, seed=1), games[:20])
    assert set(sample_games(model, 9, openings=[37])[:, 0]) == {37}


def test_the_engine_plays_every_game_to_its_end():
    def legal(games):
        faults = [len(game) for game in games]
        for i in np.flatnonzero((games == 27).any(axis=1)):  # it plays d4 once the game is over
            faults[i] = games[i].tolist().index(27)
        states = replay([game[:end] for game, end in zip(games, faults, strict=True)])
        moves = unpack(states.legal[np.arange(len(games)), np.array(faults) - 1])
        moves[:, 27] = ~moves.any(axis=1)
        return torch.from_numpy(np.pad(moves, ((0, 0), (1, 0))) * 100.0)

    games = sample_games(with_head(legal), 600, seed=1, batch_size=600)
    short = games[games[:, -1] < 0]
    assert len(short)
    assert all(Board.from_moves(game).is_over() for game in short)
    assert score_whole_games(games)["whole_games_legal"] == 1


def test_first_illegal_moves_are_counted_from_one():
    found = score_whole_games(to_array([*generate_games(1), "f5a1", "f5d6d6", "f5d6c3a1a1"]))
    assert found["whole_games_legal"] == 0.25
    assert found["first_illegal_move"] == {"median": 3, "counts": [0, 1, 1, 1] + [0] * 56}


def test_evaluate_reports_them(run_dir, capsys):
    analyze.main(["evaluate", *flags(load_dir=run_dir, n_games=20)])
    result = read_json(run_dir / "results/evaluation.json")
    assert (result["whole_games_legal"], sum(result["first_illegal_move"]["counts"])) == (0, 20)
    assert result["intervals"]["whole_games_legal"][1] > 0.1  # none of 20 is not never
    assert "whole games legal  0.0%  (of 20 sampled" in capsys.readouterr().out
