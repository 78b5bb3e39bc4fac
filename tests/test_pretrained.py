"""The bundled models, and what their card says of them."""

import re

import pytest
import torch

import analyze
import prepare_data
import reproduce
import train
from models import evaluate_model, load_model, load_pretrained
from models.pretrained import WEIGHTS, bundle, pretrained_run, weights_file
from models.runs import Run
from othello import OthelloError, generate_games
from othello.support.cli import parse_flags
from tests.helpers import ROOT, contents, flags, read_json, refusal

SMALL = {"eval_games": 9, "total_games": 9, "probe_steps": 2, "n_cases": 3, "n_calibration": 3}


@pytest.mark.parametrize(
    ("name", "column", "slack"), [("gpt", 0, 0.003), ("stick_gpt", 1, 0.003), ("latch", 2, 0.002)]
)
def test_the_manual_is_true_on_games_of_another_seed(name, column, slack):
    card = WEIGHTS.with_name("README.md").read_text()
    (legal,) = {
        re.findall(r"\| ([\d.]+)%", re.search(r"\| Top move is legal.*", page.read_text())[0])[
            column
        ]
        for page in (ROOT / "README.md", ROOT / "docs/results.md")
    }
    model = load_pretrained(name=name)
    found = evaluate_model(model, generate_games(300, seed=77)).legal_top1
    assert found == pytest.approx(float(legal) / 100, abs=slack)
    assert f"{model.n_parameters():,} parameters" in card
    assert weights_file(name).stat().st_size < 15_000_000


def test_names_choose_the_model_and_none_gives_the_gpt():
    assert load_pretrained("cpu").config.architecture == "transformer"
    for arguments, message in (
        (["cpu", "lach"], "Did you mean 'latch'"),
        (["latch"], "name='latch'"),
    ):
        with pytest.raises(OthelloError, match=message):
            load_pretrained(*arguments)
    for words, chosen, folder in (
        ("--pretrained --seed 0", True, "pretrained_gpt_games_661552"),
        ("--pretrained gpt", "gpt", "pretrained_gpt_games_661552"),
        ("--pretrained=latch", "latch", "pretrained_latch_games_661552"),
        ("--pretrained stick_gpt", "stick_gpt", "pretrained_stick_gpt_games_661552"),
        ("--no_pretrained", False, "transformer_games_661552"),
    ):
        config = reproduce.ReproduceConfig.load(
            **parse_flags(reproduce.ReproduceConfig, words.split())
        )
        assert (config.pretrained, reproduce._default_run_dir(config).name) == (chosen, folder)
    assert "The bundled models are gpt, " in refusal(reproduce, pretrained=True, preset="latch")


def test_the_latch_is_studied_through_training_and_its_edits_last(tmp_path, drawing):
    sizes = SMALL | {"total_games": 450, "probe_steps": None, "n_cases": 4, "n_calibration": 20}
    reproduce.main(
        flags(pretrained="latch", run_dir=tmp_path, target="mine_yours", checkpoints=1, **sizes)
    )
    drawn = {path.stem for path in (tmp_path / "figures").glob("*.png")}
    assert {"accuracy_through_training", "error_by_method"} <= drawn
    assert not {"error_by_layer", "probe_transfer", "logit_lens"} & drawn
    page = (tmp_path / "report.html").read_text()
    assert all(
        words in page for words in ("clearly ahead, with", "regression at layer 1", "not a GPT")
    )
    assert "--preset gpt" not in page  # only a probe that is not ahead gets that advice
    assert "holds another model" in refusal(reproduce, pretrained=True, run_dir=tmp_path)
    edits = {"edit": "flip", "method": "regression", "n_cases": 40, "n_calibration": 20}
    analyze.main(["intervene", *flags(load_dir=tmp_path, play_on=3, **edits)])
    row = read_json(tmp_path / "results/interventions.json")["results"][-1]
    assert row["error"] < 0.5 * min(row["null_error"], row["random_error"])


@pytest.mark.parametrize(("name", "targets"), [("gpt", "legal_moves"), ("stick_gpt", "next_move")])
def test_a_transformer_comes_with_earlier_checkpoints_that_play_worse(tmp_path, name, targets):
    run, games = pretrained_run(tmp_path, name), generate_games(100, seed=77)
    losses = [evaluate_model(load_model(run.path, step), games).loss for step in run.steps()]
    assert len(losses) == 5
    assert losses == sorted(losses, reverse=True)
    assert run.record()["targets"] == targets


def test_a_bundled_run_comes_back_with_its_own_start(finished_run, tmp_path, monkeypatch):
    bundle(finished_run, tmp_path / "tiny.safetensors", earlier=[4])
    monkeypatch.setattr("models.pretrained.WEIGHTS", tmp_path / "tiny.safetensors")
    run = pretrained_run(tmp_path / "run")
    for step in (0, 12):
        torch.testing.assert_close(
            *(load_model(each, step).state_dict() for each in (run.path, finished_run)),
            atol=0,
            rtol=0,
        )
    assert run.steps() == [0, 4, 12]
    early = (load_model(each, 4).state_dict() for each in (run.path, finished_run))
    torch.testing.assert_close(*early, atol=1e-6, rtol=1e-3)
    assert run.metrics() == Run(finished_run).metrics()


def test_a_run_of_earlier_bundled_weights_keeps_them(finished_run, tmp_path, monkeypatch, capsys):
    bundle(finished_run, tmp_path / "earlier.safetensors")
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("models.pretrained.WEIGHTS", tmp_path / "earlier.safetensors")
        run = pretrained_run(tmp_path / "run")
    weights = contents(run.path / "checkpoints")

    reproduce.main(flags(pretrained="gpt", run_dir=run.path, target="mine_yours", **SMALL))
    assert "use a new run folder" in capsys.readouterr().err
    assert contents(run.path / "checkpoints") == weights
    evaluation = read_json(run.path / "results/evaluation.json")
    assert (evaluation["step"], evaluation["trained_on"]) == (12, "next_move")


def test_reproduce_studies_it_without_training(tmp_path, capsys):
    run = tmp_path / "run"
    reproduce.main(flags(pretrained=True, run_dir=run, layer=3, **SMALL))
    assert "== training" not in capsys.readouterr().err
    captions = re.findall(
        r"<figcaption>\s*<b>.*?</figcaption>", (run / "report.html").read_text(), re.S
    )
    assert len(captions) > 10
    assert all("legal_moves targets" in caption for caption in captions)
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
