"""`reproduce.py --sweep` and `--until`, the costs of training, and the scaling plots."""

import csv
import itertools
import statistics
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import reproduce
import train
from models.cost import flops_per_game
from models.runs import Run
from models.training import checkpoints
from othello import OthelloError
from othello.support.sweep import combinations
from probing import load_results, load_scores
from probing.report import scaling
from probing.report.groups import group_by_seed
from probing.report.run_report import RunReport
from tests.helpers import TINY, contents, flags, read_json, really_drawing, refusal, scrambled

TRAINING = {"n_layers": 1, "batch_size": 8, "max_steps": 4, "eval_interval": 2, "eval_iters": 1}
STUDY = {"eval_games": 10, "total_games": 10, "n_cases": 4, "n_calibration": 4, "probe_steps": 2}
SMALL = TRAINING | STUDY | {"n_games": 600, "target": "mine_yours", "device": "cpu"}
SWEEP = ["d_model=16,32", "seed=0,1"]
NAMES = [f"d_model-{width}_seed-{seed}" for width in (16, 32) for seed in (0, 1)]


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep") / "S"
    reproduce.main(flags(**SMALL, sweep=SWEEP, run_dir=folder, sweep_index=2, until="edits"))
    assert [path.name for path in folder.iterdir()] == [NAMES[2]]
    reproduce.main(flags(**SMALL, sweep=SWEEP, run_dir=folder, until="edits"))
    return folder


@pytest.mark.xdist_group("sweep")
def test_each_combination_gets_its_run_and_its_own_defaults(swept):
    settings = [read_json(swept / name / "config.json") for name in NAMES]
    assert [(each["d_model"], each["n_heads"], each["seed"]) for each in settings] == [
        (16, 1, 0),
        (16, 1, 1),
        (32, 2, 0),
        (32, 2, 1),
    ]
    assert all((swept / name / "results/interventions.json").is_file() for name in NAMES)
    assert not list(swept.glob("*/report.html"))


@pytest.mark.xdist_group("sweep")
def test_a_second_call_does_nothing_again_and_its_page_is_small(swept):
    before = [contents(swept / name) for name in NAMES]
    with really_drawing():
        reproduce.main(flags(**SMALL, sweep=SWEEP[::-1], run_dir=swept, until="edits"))
    assert [contents(swept / name) for name in NAMES] == before
    assert 300_000 < (swept / "comparison.html").stat().st_size < 1_500_000
    assert (swept / "comparison_tables/run_4_best_probes.csv").is_file()


@pytest.mark.xdist_group("sweep")
def test_the_scaling_plots_have_the_mean_and_spread_over_seeds(swept):
    runs = [swept / name for name in NAMES]
    losses = [read_json(run / "results/evaluation.json")["loss"] for run in runs]
    groups = group_by_seed([RunReport(Run(run)) for run in runs])
    by_width, by_flops = scaling.scaling_pictures(groups)
    assert {ax.get_xscale() for each in (by_width, by_flops) for ax in each.figure.axes} == {"log"}
    drawn = [row for row in by_width.rows if row["series"] == "the model"][:2]
    for row, width, of_seeds in zip(drawn, (16, 32), (losses[:2], losses[2:]), strict=True):
        expected = width, statistics.fmean(of_seeds), statistics.stdev(of_seeds)
        assert (row["x"], row["y"], row["sd"]) == pytest.approx(expected)
    assert any("strongest control" in row["series"] for row in by_width.rows)
    assert "n_heads" in by_width.caption

    frame = load_results(runs, "evaluation")
    assert sorted({row["x"] for row in by_flops.rows}) == sorted(set(frame.training_flops))
    (curves,) = scaling.loss_pictures(groups)
    logged = [(16, 32)[i] for _ in runs for i in (0, 1)]
    assert [row["x"] for row in curves.rows] == logged
    assert curves.rows[-1]["y"] == pytest.approx(Run(runs[-1]).metrics()[-1]["val_loss"])


@pytest.mark.xdist_group("sweep")
def test_results_have_the_costs_of_their_own_step(swept):
    run = swept / NAMES[0]
    per_game = flops_per_game(scrambled(d_model=16, n_layers=1, n_heads=1))
    for frame in (load_results(run), load_scores(run).dropna(subset="step")):
        assert (frame.games_seen == 8 * frame.step).all()
        assert (frame.training_flops == per_game * frame.games_seen).all()
        assert ((frame.training_seconds > 0) == (frame.step > 0)).all()
    (row, _) = table(swept / "comparison_tables/comparison_models.csv")
    assert float(row["training_flops"]) == 32 * per_game


@pytest.mark.parametrize(
    "form", [{}, {"activation": "swiglu", "d_head": 12}, {"architecture": "reformer"}]
)
def test_flops_are_those_that_torch_counts(form):
    model = scrambled(**form)
    with FlopCounterMode(display=False) as counter:
        model(torch.ones(1, 59, dtype=torch.long)).sum().backward()
    assert flops_per_game(model) == counter.get_total_flops()


def test_seconds_add_up_over_a_resume(data_dir, tmp_path, monkeypatch):
    monkeypatch.setattr(
        checkpoints, "time", SimpleNamespace(monotonic=itertools.count(0, 5).__next__)
    )
    train.main(flags(**TINY | {"max_steps": 8}, data_dir=data_dir, run_dir=tmp_path))
    train.main(flags(run_dir=tmp_path, resume=True, max_steps=12))
    assert [Run(tmp_path).training_seconds(step) for step in (0, 4, 8, 12, 13)] == [
        0,
        5,
        10,
        15,
        None,
    ]


def test_failed_runs_leave_the_others_and_the_comparison(tmp_path, monkeypatch):
    real = train.run
    monkeypatch.setattr(
        train, "run", lambda config: 1 / 0 if config.d_model == 24 else real(config)
    )
    settings = SMALL | {"n_heads": 2, "until": "evaluation", "run_dir": tmp_path}
    message = refusal(reproduce, **settings, sweep="d_model=15,24,16,32")
    assert "2 of the 4 runs failed" in message
    assert "d_model-15: --d_model 15 must be a multiple" in message
    assert "d_model-24: division by zero" in message
    compared = table(tmp_path / "comparison_tables/comparison_models.csv")
    assert [row["runs"] for row in compared] == ["d_model-16", "d_model-32"]
    assert not list(tmp_path.glob("*/results/probes.json"))


def test_seeds_can_share_one_data_folder_and_timed_ones_are_averaged(tmp_path, ticking):
    settings = SMALL | {
        "data_dir": tmp_path / "data",
        "run_dir": tmp_path / "S",
        "max_minutes": 0.5,
    }
    del settings["max_steps"]
    runs = reproduce.sweep(**settings, d_model=16, sweep=["seed=3,4"], until="training")
    assert len({run.record()["data"]["fingerprint"] for run in runs}) == 1
    assert not (tmp_path / "S/comparison.html").exists()
    last = runs[1].steps()[-1]
    runs[1].weights(last).parent.rename(runs[1].weights(last + 1).parent)
    runs[1].update_record(clock={"steps": last + 1, "seconds": 30})
    assert len(group_by_seed([RunReport(run) for run in runs])) == 1


def test_values_can_be_added_to_a_sweep_with_its_default_folder_and_shared_data(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    settings = SMALL | {"d_model": 16, "until": "training"}
    first = reproduce.sweep(**settings, sweep=["data_dir=a,b", "seed=1,2"])
    before = [contents(run.path) for run in first]
    more = reproduce.sweep(**settings, sweep=["data_dir=a,b", "seed=0,1,2"])
    assert set(first) < set(more)
    assert [contents(run.path) for run in first] == before


def test_a_sweep_of_the_games_is_named_by_what_differs(tmp_path):
    settings = SMALL | {"d_model": 16, "until": "evaluation", "run_dir": tmp_path}
    runs = reproduce.sweep(**settings, sweep=["exclude_opening=none,f5"])
    groups = group_by_seed([RunReport(run) for run in runs])
    assert [group.label for group in groups] == ["exclude_opening None", "exclude_opening f5"]
    assert not list(scaling.scaling_pictures(groups))

    del settings["n_games"]
    runs = reproduce.sweep(**settings, sweep=["n_games=600,900"])
    (picture,) = scaling.scaling_pictures(group_by_seed([RunReport(run) for run in runs]))
    assert {row["x"] for row in picture.rows} == {run.training_games()["n_games"] for run in runs}
    assert any("beside a disc" in row["series"] for row in picture.rows)


def test_each_stage_can_be_the_last(tmp_path):
    made_by = {
        "data": "data/manifest.json",
        "training": "checkpoints/step_4",
        "evaluation": "results/evaluation.json",
        "probes": "results/probes.json",
        "edits": "results/interventions.json",
        "report": "report.html",
    }
    for number, stage in enumerate(made_by, start=1):
        reproduce.main(flags(**SMALL, d_model=16, run_dir=tmp_path, until=stage))
        assert [(tmp_path / name).exists() for name in made_by.values()] == [True] * number + [
            False
        ] * (6 - number)


@pytest.mark.parametrize(
    "words",
    [
        ["d_model=32,64", "lr=0.01", "augment=true"],
        ["d-model=32,", "64,", "lr", "=", "1e-2", "augment=True"],
        ["d_model=32, 64 lr=.010 augment=TRUE"],
    ],
)
def test_a_sweep_as_people_type_it(words):
    found = combinations(words, reproduce.ReproduceConfig)
    assert [each.values for each in found] == [
        {"d_model": n, "lr": 0.01, "augment": True} for n in (32, 64)
    ]
    assert found[0].name == "augment-True_d_model-32_lr-0.01"


def test_one_run_does_not_stand_in_for_a_sweep():
    with pytest.raises(OthelloError, match="many runs"):
        reproduce.run(reproduce.SweepConfig(sweep=("seed=0,1",)))


def test_a_value_cannot_lead_out_of_the_folder():
    (found,) = combinations(["data_dir=../../a"], reproduce.ReproduceConfig)
    assert len(Path(found.name).parts) == 1


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"sweep": "width=1,2"}, "unknown setting"),
        ({"sweep": "d_model=32,big"}, "whole number"),
        ({"sweep": "d_model"}, "such as d_model=32,64"),
        ({"sweep": []}, "such as d_model=32,64"),
        ({"sweep": "lr=0.01,0.010"}, "repeats"),
        ({"sweep": "preset=smoke,qiuck"}, "Did you mean 'quick'"),
        ({"sweep": "run_dir=a,b"}, "cannot be swept"),
        ({"sweep": "seed=0,1", "seed": 2}, "leave out --seed"),
        ({"sweep": "seed=0,1", "sweep_index": 2}, "0 to 1"),
        ({"sweep": "n_games=900,999", "data_dir": "d"}, "leave out --data_dir"),
        ({"sweep": "d_model=15,17", "n_heads": 2}, "multiple of"),
        ({"sweep_index": 0}, "goes with --sweep"),
    ],
)
def test_a_wrong_sweep_is_refused_before_any_work(more, words, tmp_path):
    assert words in refusal(reproduce, run_dir=tmp_path / "S", **more)
    assert not list(tmp_path.glob("S/*"))
