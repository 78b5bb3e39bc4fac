import json
from pathlib import Path

import pytest

import analyze
import prepare_data
import train
from othello import OthelloError
from othello.support.cli import parse_flags
from tests.helpers import flags, refusal, shard_games


def configure(*words):
    return train.configure(**parse_flags(train.TrainConfig, list(map(str, words))))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.toml", "n_layers = 5\r\nn-heads = 8\r\nlr = 1"),
        ("a.json", '{"n_layers": 5, "n_heads": 8, "lr": 1}'),
    ],
)
def test_defaults_then_preset_then_file_then_flags(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    default = train.TrainConfig()
    config = configure("--n-heads", 0, f"--config={tmp_path / name}", "--preset", "smoke")
    assert (config.beta1, config.d_model) == (default.beta1, 32)
    assert (config.n_layers, config.lr, config.n_heads) == (5, 1.0, 2)


def test_a_later_layers_length_replaces_an_earlier_one(tmp_path):
    (tmp_path / "a.toml").write_text('preset = "smoke"\nepochs = 2')
    by_file, by_flag = (
        configure("--config", tmp_path / "a.toml"),
        configure("--config", tmp_path / "a.toml", "--max_steps", 9),
    )
    assert (by_file.d_model, by_file.max_steps, by_file.epochs) == (32, None, 2)
    assert (by_flag.max_steps, by_flag.epochs) == (9, None)
    assert "not both" in refusal(train, max_steps=1, epochs=1)


def test_a_repeated_list_flag_adds_up():
    words = ["--source", "a", "b", "--seed=1", "--source=c", "--exclude-opening"]
    expected = {"source": tuple(map(Path, "abc")), "seed": 1, "exclude_opening": "f5"}
    assert parse_flags(prepare_data.PrepareConfig, words) == expected


def test_another_optimizer_does_not_inherit_a_rate():
    assert configure("--preset", "paper", "--optimizer", "muon").lr == train.TrainConfig().lr
    assert configure("--preset", "paper", "--optimizer", "adamw").lr == 5e-4


def test_switches():
    assert [
        configure(*words).compile
        for words in ([], ["--compile"], ["--no-compile"], ["--no_compile"])
    ] == [None, True, False, False]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"n_layer": 2}, "unknown setting 'n_layer'. Did you mean 'n_layers'?"),
        ({"learning_rate": 2}, "Did you mean 'lr'?"),
        ({"n_layers": "2"}, "n_layers must be a whole number, not '2'"),
        ({"n_layers": True}, "n_layers must be a whole number"),
        ({"n_layers": 2.5}, "n_layers must be a whole number"),
        ({"lr": float("nan")}, "lr must be a finite number"),
        ({"augment": "no"}, "augment must be true or false"),
        ({"architecture": "mambo"}, "Did you mean 'mamba'?"),
        ({"preset": "smok"}, "Did you mean 'smoke'?"),
        ({"schedule": "constant * cosine"}, "Did you mean 'cosine_decay'?"),
        ({"d_model": 30, "n_heads": 4}, "must be a multiple"),
        ({"batch_size": 0}, "--batch_size must be at least 1"),
        ([1], "must hold an object"),
    ],
)
def test_mistakes_in_a_file(tmp_path, values, message):
    (tmp_path / "a.json").write_text(json.dumps(values))
    assert message in refusal(train, config=tmp_path / "a.json")


def test_other_scripts_take_files_too(tmp_path):
    (tmp_path / "a.toml").write_text("n_games = 7\nval_fraction = 0")
    prepare_data.main(flags(config=tmp_path / "a.toml", data_dir=tmp_path / "d"))
    assert len(shard_games(tmp_path / "d/train")) == 7
    assert "a.toml: unknown setting 'val_fraction'" in refusal(
        analyze, "evaluate", config=tmp_path / "a.toml"
    )


def test_python_callers_get_the_same_checks():
    with pytest.raises(OthelloError, match="d_model must be a whole number"):
        train.TrainConfig(d_model="wide")


def test_the_paper_preset_is_lis_recipe():
    paper = train.configure(preset="paper")
    assert (paper.batch_size, paper.lr, paper.weight_decay, paper.beta2, paper.dropout) == (
        4096,
        5e-4,
        0.1,
        0.95,
        0.1,
    )
    schedule = paper.make_schedule(paper.max_steps)
    assert [
        schedule(int(share * paper.max_steps)) for share in (0.01, 0.02, 0.9999)
    ] == pytest.approx([0.5, 1, 0.1], abs=1e-3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_an_accented_path_is_read_as_it_was_typed(tmp_path, encoding):
    (tmp_path / "a.toml").write_bytes('run_dir = "résultats"\n'.encode(encoding))
    assert configure("--config", tmp_path / "a.toml").run_dir == Path("résultats")
