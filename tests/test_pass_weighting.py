"""Training with more games that have passes."""

import numpy as np
import pytest
import torch

import train
from models.losses import next_move_loss
from othello import Board
from othello.data.folder import DataFolder
from othello.data.pass_weighting import PassWeightedBatches
from tests.helpers import TINY, flags, read_json, refusal, scrambled


def first_pass_by_hand(game):
    board = Board()
    for i, move in enumerate(game[game >= 0][:59]):
        before, board = board, board.play(int(move))
        if not board.is_over() and board.to_play == before.to_play:
            return i
    return 59


def test_an_epoch_weighs_each_position_by_what_its_own_prefix_shows(data_dir):
    shards = DataFolder(data_dir).val
    batches = PassWeightedBatches(shards, 0, 2.0)
    epoch = np.arange(batches.sampler.size)
    games, slots = np.unique(batches.games(epoch), axis=0, return_inverse=True)
    totals = np.zeros((len(games), 59))
    np.add.at(totals, slots, batches.batch(epoch)[2])

    assert len(games) == len(shards) < len(epoch)
    for game, total in zip(games, totals, strict=True):
        first = first_pass_by_hand(game)
        assert total[:first] == pytest.approx(1, abs=1e-5)  # whatever comes later in the game
        assert total[first:] == pytest.approx(1 + 2 * (59 - first))


def test_a_weight_of_two_counts_as_two_copies():
    model = scrambled()
    tokens = torch.tensor([[38, 44, 19], [20, 19, 0]])
    targets = torch.tensor([[44, 19, 20], [19, 0, 0]])
    weights = torch.tensor([[1.0] * 3, [2.0] * 3])
    copies = [0, 1, 1]
    total, count = next_move_loss(model, (tokens, targets, weights))
    expected_total, expected_count = next_move_loss(model, (tokens[copies], targets[copies]))
    assert total.item() == pytest.approx(expected_total.item())
    assert count == expected_count


def test_the_setting_changes_training_and_is_saved_only_when_it_is_used(
    run_dir, data_dir, tmp_path
):
    run = tmp_path / "weighted"
    train.main(flags(data_dir=data_dir, run_dir=run, pass_weight=1, **TINY))
    assert read_json(run / "config.json")["pass_weight"] == 1
    assert "pass_weight" not in read_json(run_dir / "config.json")
    assert (run / "metrics.jsonl").read_text() != (run_dir / "metrics.jsonl").read_text()
    assert "next-move" in refusal(train, data_dir=data_dir, pass_weight=1, targets="legal_moves")
