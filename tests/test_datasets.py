import pickle
import shutil
from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare
from torch.utils.data import DataLoader

from othello import OthelloDataset, OthelloError, generate_games, replay, to_xy
from othello.data.batches import GameBatches
from othello.data.sampler import Sampler
from othello.data.shards import Shards
from othello.engine.symmetry import canonical
from probing import ProbingDataset

GAMES = generate_games(300, seed=4)


@pytest.fixture
def shards(tmp_path):
    for number, part in zip((1, 2, 10), np.split(GAMES, [100, 130]), strict=True):
        part.tofile(tmp_path / f"part_{number}.bin")
    return tmp_path


@pytest.fixture
def pairs(tmp_path):
    """Files from another tool, in which each activation says which position it is."""
    boards = replay([GAMES[0], GAMES[1][:20], GAMES[2], GAMES[3][:5], GAMES[4]]).boards
    numbers = np.arange(5 * 59, dtype=np.float32).reshape(5, 59, 1).repeat(3, axis=2)
    (tmp_path / "layer").mkdir()
    for i, rows in enumerate((slice(0, 3), slice(3, 5))):
        np.save(tmp_path / f"batch_{i}_boards.npy", boards[rows])
        np.save(tmp_path / f"layer/batch_{i}_activations.npy", numbers[rows])
    return tmp_path / "layer", tmp_path, boards.reshape(-1, 64)


def order(examples, count):
    number = {bytes(x): i for i, x in enumerate(to_xy(GAMES)[0])}
    return [number[bytes(x.numpy())] for x, _ in islice(examples, count)]


@given(st.integers(1, 3000), st.integers(-5, 2**70), st.integers(0, 10**9))
def test_every_epoch_is_a_permutation(size, seed, epoch):
    assert sorted(Sampler(size, seed)(epoch * size + np.arange(size))) == list(range(size))


def test_the_shuffle_is_uniform():
    epochs = Sampler(4, seed=0)(np.arange(4 * 6000)).reshape(-1, 4)
    counts = Counter(map(tuple, epochs))
    assert len(counts) == 24
    assert chisquare(list(counts.values())).pvalue > 1e-3
    files = Sampler(20_000_000, seed=0)(np.arange(20_000)) // 100_000
    assert chisquare(np.bincount(files, minlength=200)).pvalue > 1e-3


def test_examples_are_shifted_tokens(tmp_path):
    np.array([[37, 43, 18] + [-1] * 57], np.int8).tofile(tmp_path / "a.bin")
    x, y = next(iter(OthelloDataset(tmp_path)))
    assert (x.dtype, y.dtype) == (torch.int32, torch.int64)
    assert (x.tolist(), y.tolist()) == ([38, 44, 19] + [0] * 56, [44, 19] + [0] * 57)


def test_epochs_cover_all_files_once_and_follow_the_seed(shards):
    seen = order(OthelloDataset(shards, seed=0), 600)
    assert sorted(seen[:300]) == sorted(seen[300:]) == list(range(300))
    assert seen[:300] != seen[300:]
    assert (
        seen
        == order(OthelloDataset(shards, seed=0), 600)
        != order(OthelloDataset(shards, seed=1), 600)
    )
    assert order(OthelloDataset(shards), 50) != order(OthelloDataset(shards), 50)


def test_files_are_in_name_order_with_numbers_by_value(shards):
    assert np.array_equal(Shards(shards).take(np.arange(300)), GAMES)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("seed", [None, 0])
def test_forked_workers_share_the_epoch(shards, seed):
    generate_games(20_000, threads=2)  # threaded kernels have run before the fork
    loader = DataLoader(OthelloDataset(shards, seed), None, num_workers=3, timeout=60)
    seen = order(loader, 600)
    assert sorted(seen[:300]) == sorted(seen[300:]) == list(range(300))


def test_datasets_pickle_without_their_files(shards, pairs):
    for dataset in (OthelloDataset(shards), ProbingDataset(*pairs[:2])):
        sent = pickle.dumps(dataset)
        assert len(sent) < 5000
        assert torch.equal(next(iter(pickle.loads(sent)))[0], next(iter(dataset))[0])


def test_training_batches_are_the_datasets_stream(shards):
    x, _ = GameBatches(Shards(shards), seed=3).batch(np.arange(280, 330))
    assert (
        order(((row, None) for row in torch.from_numpy(x)), 50)
        == order(OthelloDataset(shards, 3), 330)[280:]
    )


def test_reading_ahead_does_not_change_the_stream(shards):
    batches, positions = GameBatches(Shards(shards), seed=3), np.arange(40_000)
    in_pieces = [batches.games(piece) for piece in np.array_split(positions, 777)]
    assert np.array_equal(np.concatenate(in_pieces), GAMES[Sampler(300, 3)(positions)])
    assert np.array_equal(batches.games(positions[:9]), in_pieces[0][:9])


def test_augmentation_gives_every_symmetry_and_repeats(tmp_path):
    canonical(GAMES).tofile(tmp_path / "a.bin")
    positions = np.arange(600)
    plain, turned = (
        GameBatches(Shards(tmp_path), 0, augment=on).games(positions) for on in (False, True)
    )
    assert np.array_equal(canonical(turned), plain)
    assert min(Counter(turned[:, 0])[opening] for opening in (19, 26, 37, 44)) > 100
    assert np.array_equal(
        GameBatches(Shards(tmp_path), 0, augment=True).games(positions[1::2]), turned[1::2]
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "holds no .bin shards"),
        (b"", "a.bin is empty"),
        (bytes(119), "a.bin is cut short"),
        (bytes(62) + b"\x40" + bytes(57), "a.bin, game 2, move 3: the value 64 is out of range"),
        (b"\xfe" + bytes(59), "the value -2 is out of range"),
    ],
)
def test_bad_shards(tmp_path, content, message):
    if content is not None:
        (tmp_path / "a.bin").write_bytes(content)
    with pytest.raises(OthelloError, match=message):
        OthelloDataset(tmp_path)


def test_a_shard_cut_between_games_is_caught_by_the_manifest(data_dir, tmp_path):
    (shard,) = shutil.copytree(data_dir, tmp_path / "data").glob("train/*.bin")
    shard.write_bytes(shard.read_bytes()[:600])
    with pytest.raises(OthelloError, match="cut short"):
        OthelloDataset(shard.parent)


@pytest.mark.parametrize("workers", [0, 2])
def test_probing_epochs_pair_every_real_position_once(pairs, workers):
    activations, boards, expected = pairs
    real = np.flatnonzero(expected[:, 0] != -100).tolist()
    loader = DataLoader(ProbingDataset(activations, boards, seed=0), None, num_workers=workers)
    examples = list(islice(loader, 2 * len(real)))
    seen = [int(activation[0]) for activation, _ in examples]
    assert sorted(seen[: len(real)]) == sorted(seen[len(real) :]) == real
    assert seen[: len(real)] != seen[len(real) :]
    assert np.array_equal(torch.stack([board for _, board in examples]), expected[seen])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "batch_1_boards.npy").unlink(), "has no boards"),
        (lambda folder: (folder / "layer/batch_0_activations.npy").unlink(), "has no activations"),
        (
            lambda folder: shutil.copy(
                folder / "batch_0_boards.npy", folder / "batch_1_boards.npy"
            ),
            "not belong",
        ),
        (
            lambda folder: np.save(folder / "batch_1_boards.npy", np.full((2, 59, 64), 3)),
            "out of range",
        ),
        (lambda folder: (folder / "batch_1_boards.npy").write_bytes(b"\x93NUM"), "cut short"),
        (lambda folder: np.save(folder / "batch_1_boards.npy", np.array([{}])), "not a .npy array"),
    ],
)
def test_bad_pairs(pairs, damage, message):
    damage(pairs[1])
    with pytest.raises(OthelloError, match=message):
        ProbingDataset(*pairs[:2])
