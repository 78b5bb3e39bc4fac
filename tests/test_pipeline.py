"""The scripts together."""

import re
import shutil

import pytest

import analyze
import create_data_probing
import prepare_data
import reproduce
import train
import train_probe
from models import ModelConfig
from models.runs import Run
from othello import generate_games, to_transcript
from tests.helpers import ARCHITECTURES, TINY, contents, flags, narrow, read_json, refusal

SMALL = TINY | {
    "eval_games": 20,
    "total_games": 20,
    "target": "mine_yours",
    "probe_steps": 5,
    "n_cases": 4,
    "n_calibration": 4,
}
AFTER_PROBES = ["interventions", "saliency", "report"]
STAGES = ["games", "training", "evaluation", "activations", "probes", *AFTER_PROBES]


def stages_run(capsys, **values):
    reproduce.main(flags(**SMALL | values))
    return re.findall(r"^== (\w+)$", capsys.readouterr().err, re.MULTILINE)


def test_the_scripts_find_each_others_output_by_default(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    prepare_data.main(flags(n_games=500))
    train.main(flags(**TINY))
    train.main(flags(**TINY, targets="legal_moves"))
    create_data_probing.main([])
    train_probe.main(flags(probe_steps=5))
    analyze.main(["evaluate"])
    (newest,) = (path.parent for path in tmp_path.glob("runs/*/results"))
    output = capsys.readouterr()
    assert output.err.count(f"Using the newest run, runs/{newest.name}\n") == 3
    assert output.out.count("trained on legal_moves targets") == 2


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_architecture_goes_through(tmp_path, capsys, architecture):
    form = {"architecture": architecture, "d_model": narrow(architecture)}
    assert stages_run(capsys, run_dir=tmp_path, **form) == STAGES
    rows = read_json(tmp_path / "results/probes.json")["probes"]
    assert {(row["architecture"], row["layer"]) for row in rows} == {
        (architecture, i) for i in range(ModelConfig(**form, n_layers=2).n_layers + 1)
    }

    def methods(name):
        return {row["method"] for row in read_json(tmp_path / f"results/{name}.json")["results"]}

    if architecture == "latch":
        assert methods("interventions") == {"regression", "add", "gradient"}
        assert methods("saliency") == {"regression"}
    else:
        assert methods("interventions") == {"add", "gradient"}
        assert methods("saliency") == {"gradient"}


def test_only_what_changed_is_redone(tmp_path, capsys):
    run = tmp_path / "run"
    assert stages_run(capsys, run_dir=run) == STAGES
    before = contents(run)
    assert stages_run(capsys, run_dir=run) == []
    assert "need a new --run_dir" in refusal(reproduce, run_dir=run, **SMALL | {"max_steps": 13})
    assert "Use a new --run_dir" in refusal(reproduce, run_dir=run, n_games=999, **SMALL)
    assert contents(run) == before
    run = shutil.move(run, tmp_path / "moved")
    assert stages_run(capsys, run_dir=run, probe_steps=6) == ["probes", *AFTER_PROBES]
    assert stages_run(capsys, run_dir=run, total_games=30) == STAGES[3:]
    analyze.main(["evaluate", *flags(load_dir=run, step=0)])
    assert stages_run(capsys, run_dir=run, total_games=30) == ["evaluation", "report"]


def test_recorded_games_and_a_change_in_them(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = tmp_path / "games.txt"
    source.write_text("\n".join(map(to_transcript, generate_games(200))))
    assert stages_run(capsys, source=source) == STAGES
    assert not {"games", "training", "probes", "report"} & {*stages_run(capsys, source=source)}
    source.write_text("f5d6")
    assert "other settings or records" in refusal(reproduce, source=source, **SMALL)


def test_early_stopping_studies_the_best_step(tmp_path, capsys):
    stages_run(
        capsys, run_dir=tmp_path, patience=1, n_games=60, val_fraction=0.8, max_steps=200, lr=0.1
    )
    step = read_json(tmp_path / "results/evaluation.json")["step"]
    assert step == Run(tmp_path).resolve_step("best") < Run(tmp_path).resolve_step("last") < 200


def test_default_data_feeds_the_default_preset_without_a_repeat():
    config = reproduce.ReproduceConfig()
    for n_games in (prepare_data.DEFAULT_GAMES, reproduce._n_games(config)):
        assert 0.99 * n_games * (1 - config.val_fraction) > config.max_steps * config.batch_size
        assert 0.9 * n_games * config.val_fraction > max(config.eval_games, config.total_games)


def test_mistakes_are_caught_before_any_work(tmp_path):
    assert "layers are 0 to 2" in refusal(reproduce, run_dir=tmp_path / "run", layer=9, **SMALL)
    assert not (tmp_path / "run").exists()
