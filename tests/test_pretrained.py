"""The bundled model, and what its card says of it."""

import re

import pytest
import torch

import prepare_data
import reproduce
import train
from models import evaluate_model, load_model, load_pretrained
from models.pretrained import WEIGHTS, bundle, pretrained_run
from othello import generate_games
from othello.runs import Run
from tests.helpers import contents, flags, read_json, refusal

SMALL = {"eval_games": 9, "total_games": 9, "probe_steps": 2, "n_cases": 3, "n_calibration": 3}


def test_the_card_is_true_on_games_of_another_seed():
    card = WEIGHTS.with_name("README.md").read_text()
    legal = float(re.search(r"Top move is legal \| ([\d.]+)%", card)[1]) / 100
    model = load_pretrained()
    assert evaluate_model(model, generate_games(300, seed=77)).legal_top1 == pytest.approx(
        legal, abs=0.005
    )
    assert f"{model.n_parameters():,} parameters" in card
    assert WEIGHTS.stat().st_size < 10_000_000


def test_a_bundled_run_comes_back_with_its_own_start(finished_run, tmp_path, monkeypatch):
    bundle(finished_run, tmp_path / "tiny.safetensors")
    monkeypatch.setattr("models.pretrained.WEIGHTS", tmp_path / "tiny.safetensors")
    run = pretrained_run(tmp_path / "run")
    for step in (0, 12):
        torch.testing.assert_close(
            *(load_model(each, step).state_dict() for each in (run.path, finished_run)),
            atol=0,
            rtol=0,
        )
    assert run.metrics() == Run(finished_run).metrics()


def test_reproduce_studies_it_without_training(tmp_path, capsys):
    run = tmp_path / "run"
    reproduce.main(flags(pretrained=True, run_dir=run, layer=3, **SMALL))
    assert "== training" not in capsys.readouterr().err
    assert "to predict the next move" in (run / "report.html").read_text()
    assert read_json(run / "results/evaluation.json")["data"]["dir"] is None
    assert "holds the bundled model" in refusal(reproduce, run_dir=run)
    assert "no training to resume" in refusal(train, run_dir=run, resume=True)

    prepare_data.main(flags(data_dir=tmp_path / "data", n_games=30, val_fraction=1))
    reproduce.main(
        flags(pretrained=True, run_dir=run, layer=0, data_dir=tmp_path / "data", **SMALL)
    )
    assert read_json(run / "results/evaluation.json")["data"]["dir"] == str(tmp_path / "data")


def test_it_replaces_no_run_and_takes_no_training_flags(run_dir):
    before = contents(run_dir)
    assert "holds another model" in refusal(reproduce, pretrained=True, run_dir=run_dir)
    assert "leave out --architecture" in refusal(reproduce, pretrained=True, architecture="mamba")
    assert contents(run_dir) == before
