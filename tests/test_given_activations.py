"""`probe_activations`: activations from anywhere."""

import numpy as np
import pytest

from othello import OthelloError, generate_games, replay, to_transcript
from othello.engine.twins import cut
from probing import given_activations, positions, probe_activations, probe_model
from probing.activations import residuals
from tests.helpers import scrambled

GAMES = cut(generate_games(40, seed=5), np.where(np.arange(40) % 7, 60, 30))
MODEL = scrambled()
LAYERS = residuals(MODEL, GAMES, [1, 2])
X = LAYERS[1].numpy()
QUICK = {"probe_steps": 5}


def test_it_gives_what_probe_model_gives():
    expected = probe_model(MODEL, GAMES, layer=[1, 2], **QUICK)
    untrained = residuals(MODEL.untrained(), GAMES, [1, 2])
    found = probe_activations(LAYERS, GAMES, untrained=untrained, **QUICK)
    assert (found.layer, found.verdict) == (expected.layer, expected.verdict)
    assert found.cell_accuracy == expected.cell_accuracy
    assert list(found.controls) == list(expected.controls)
    for name, row in expected.controls.items():
        assert found.controls[name]["cell_accuracy"] == row["cell_accuracy"]


def test_every_form_of_one_array_gives_one_result(tmp_path):
    expected = probe_activations(X, GAMES, **QUICK)
    assert "untrained control is absent" in expected.verdict
    np.save(tmp_path / "x.npy", X)
    with_nan = np.where(GAMES[:, :59, None] < 0, np.nan, X)
    repeated = np.concatenate([GAMES[:3], GAMES[:1], GAMES[3:]])
    for activations, games in (
        (tmp_path / "x.npy", GAMES),
        (np.load(tmp_path / "x.npy", mmap_mode="r"), GAMES),
        (LAYERS[1].clone().requires_grad_(), list(map(to_transcript, GAMES))),
        (np.asfortranarray(with_nan, np.float64), GAMES),
        (np.concatenate([X[:3], X[:1], X[3:]]), repeated),
    ):
        assert (
            probe_activations(activations, games, **QUICK).scores["by_game"]
            == expected.scores["by_game"]
        )
    rounded = probe_activations(LAYERS[1].bfloat16(), GAMES, **QUICK)
    assert rounded.cell_accuracy == pytest.approx(expected.cell_accuracy, abs=0.01)


def test_the_true_board_is_read_and_noise_is_not():
    games = generate_games(60, seed=8)[:, :20]
    boards = np.eye(3)[replay(games).boards[:, :20]].reshape(60, 20, 192)
    assert probe_activations(boards, games, probe_steps=100).cell_accuracy > 0.99
    noise = np.random.default_rng(0).normal(size=(60, 20, 8))
    found = probe_activations(noise, games, probe_steps=100)
    assert found.cell_accuracy < found.controls["transcript"]["cell_accuracy"] - 0.1


def test_a_memory_map_is_read_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(given_activations, "_NUMBERS_CHECKED_AT_ONCE", 10_000)
    monkeypatch.setattr(positions, "_SAMPLE_POSITIONS", 500)
    monkeypatch.setattr(positions, "_SCORING_BATCH", 500)
    np.save(tmp_path / "x.npy", np.tile(X, 20))
    sizes = []
    convert = given_activations._as_floats
    monkeypatch.setattr(
        given_activations, "_as_floats", lambda part: sizes.append(part.size) or convert(part)
    )
    mapped = given_activations.checked_layers(tmp_path / "x.npy", GAMES, "x")[1]
    assert isinstance(mapped, np.memmap)
    probe_activations(mapped, GAMES, **QUICK)
    assert max(sizes) < mapped.size / 4


def with_a_start_token(x):
    return np.concatenate([np.ones_like(x[:, :1]), x[:, :-1]], axis=1)


def padded_on_the_left(x, state=0):
    moved = x.copy()
    moved[::7] = np.concatenate([np.full_like(x[::7, 30:], state), x[::7, :30]], axis=1)
    return moved


def with_infinity(x):
    x = x.copy()
    x[3, 17, 0] = np.inf
    return x


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (X[:39], r"\(40, 59, D\), not \(39, 59, 16\)"),
        (X.swapaxes(0, 1), "must be"),
        (X[:, :30], "Cut the games"),
        (np.repeat(X, 2, axis=1), "last token"),
        (np.pad(X, [(0, 0), (1, 0), (0, 0)]), r"\[:, 1:\]"),
        ([X, X], "enumerate"),
        ({"mlp": X}, "layer numbers"),
        ({}, "no layers"),
        ({2: with_infinity(X)}, r"activations\[2\] has NaN or infinity, first at \[3, 17\]"),
        (with_a_start_token(X), "start token"),
        (padded_on_the_left(X), "padded before"),
        (padded_on_the_left(X, 0.7), "padded before"),
        (padded_on_the_left(X, np.nan), "padded before"),
        ("absent.npy", "no such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_are_named(given, words):
    with pytest.raises(OthelloError, match=words):
        probe_activations(given, GAMES, **QUICK)


def test_one_short_game_is_judged_by_the_whole_games_of_its_first_move():
    games, x = np.delete(GAMES, [7, 14, 21, 28, 35], 0), np.delete(X, [7, 14, 21, 28, 35], 0)
    assert probe_activations(x, games, layer=4, **QUICK).layer == 4
    x[0] = padded_on_the_left(X, 0.7)[0]
    with pytest.raises(OthelloError, match="padded before"):
        probe_activations(x, games, **QUICK)


def test_games_in_another_order_are_noticed(capsys):
    probe_activations(X, GAMES, **QUICK)
    assert "same order" not in capsys.readouterr().err
    probe_activations(X[::-1], GAMES, **QUICK)
    assert "same order" in capsys.readouterr().err
    with pytest.raises(OthelloError, match="untrained activations have"):
        probe_activations(LAYERS, GAMES, untrained=X, **QUICK)
