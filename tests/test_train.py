"""train.py: runs that repeat, resume and refuse."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
import types

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import prepare_data
import train
from models import load_model
from models.runs import Run
from othello import OthelloError
from tests.helpers import ROOT, TINY, contents, flags, python, read_json, refusal

LONG = TINY | {
    "max_steps": 150,
    "dropout": 0.1,
    "augment": True,
    "checkpoint_interval": 3,
    "eval_iters": 1,
}


def last_weights(run_dir):
    run = Run(run_dir)
    return run.weights(run.resolve_step()).read_bytes()


def start(arguments, until, **options):
    """Start a process, and return it once `until()` holds."""
    process = subprocess.Popen(
        [sys.executable, *arguments], cwd=ROOT, stderr=subprocess.PIPE, text=True, **options
    )
    deadline = time.monotonic() + 300
    while not until():
        if process.poll() is not None or time.monotonic() > deadline:
            process.kill()
            pytest.fail(process.communicate()[1])
        time.sleep(0.002)
    return process


def reached(run_dir, step):
    return lambda: max(Run(run_dir).steps(), default=-1) >= step


def test_a_run_folder(finished_run):
    run = Run.open(finished_run)
    assert run.steps() == [row["step"] for row in run.metrics()] == [0, 4, 8, 12]
    assert run.record()["versions"]["torch"] == torch.__version__
    model = load_model(finished_run)
    assert (model.training, model.head.weight.dtype) == (False, torch.float32)
    assert not torch.equal(model.embed.weight, load_model(finished_run, step=0).embed.weight)
    assert run.resolve_step("best") == min(run.metrics(), key=lambda row: row["val_loss"])["step"]
    with pytest.raises(OthelloError, match="no checkpoint at step 5"):
        load_model(finished_run, step=5)


def test_config_json_repeats_the_run_and_another_seed_does_not(finished_run, tmp_path):
    train.main(flags(config=finished_run / "config.json", run_dir=tmp_path / "same"))
    train.main(flags(config=finished_run / "config.json", run_dir=tmp_path / "other", seed=1))
    assert (
        last_weights(tmp_path / "same")
        == last_weights(finished_run)
        != last_weights(tmp_path / "other")
    )


def test_kills_and_signals_change_nothing(data_dir, tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "it's broken"
    unbroken = python("train.py", *flags(data_dir=data_dir, run_dir=whole, **LONG))
    assert unbroken.returncode == 0, unbroken.stderr

    def is_saving():
        return reached(broken, 9)() and any(broken.glob("checkpoints/.step_*"))

    process = start(["train.py", *flags(data_dir=data_dir, run_dir=broken, **LONG)], is_saving)
    process.send_signal(signal.SIGSTOP)
    assert "another process is writing" in refusal(train, run_dir=broken, resume=True)
    process.kill()
    process.communicate()
    with (broken / "metrics.jsonl").open("a") as metrics:
        metrics.write('{"step": 99, "val_l')

    command = ["train.py", *flags(run_dir=broken, resume=True)]
    for number, step in ((signal.SIGINT, 40), (signal.SIGTERM, 80)):
        process = start(command, reached(broken, step))
        process.send_signal(number)
        errors = process.communicate()[1]
        assert process.returncode == 128 + number
        assert f"Saved step {Run(broken).resolve_step()}." in errors
        assert "Traceback" not in errors
        _, *command = shlex.split(errors.splitlines()[-1])
    assert python(*command).returncode == 0
    assert last_weights(broken) == last_weights(whole)
    assert Run(broken).metrics() == Run(whole).metrics()
    assert not list(broken.rglob(".*partial"))


def test_a_run_killed_before_its_first_checkpoint_resumes(run_dir, finished_run):
    shutil.rmtree(run_dir / "checkpoints")
    train.main(flags(run_dir=run_dir, resume=True))
    assert last_weights(run_dir) == last_weights(finished_run)


def test_more_steps_extend_a_run_with_a_notice(run_dir, capsys):
    train.main(flags(run_dir=run_dir, resume=True, max_steps=18))
    assert "planned for 12 steps" in capsys.readouterr().err
    assert [row["step"] for row in Run(run_dir).metrics()] == [0, 4, 8, 12, 16, 18]
    assert read_json(run_dir / "config.json")["max_steps"] == 18


def test_refusals_leave_the_run_as_it_was(run_dir, data_dir, tmp_path):
    prepare_data.main(flags(data_dir=tmp_path / "other", n_games=100, seed=1))
    before = contents(run_dir)
    for values, message in [
        ({"data_dir": data_dir}, "Pass --resume"),
        ({"resume": True, "data_dir": tmp_path / "other"}, "other data"),
        ({"resume": True, "d_model": 96}, "d_model 16 -> 96"),
        ({"resume": True, "lr": 0.5}, "lr"),
        ({"resume": True, "max_steps": 5}, "already past"),
    ]:
        assert message in refusal(train, run_dir=run_dir, **values)
    assert contents(run_dir) == before
    assert "no such run" in refusal(train, run_dir=tmp_path / "nothing", resume=True)


def test_an_edited_config_json_cannot_change_a_run(run_dir):
    text = (run_dir / "config.json").read_text()
    (run_dir / "config.json").write_text(text.replace('"n_heads": 2', '"n_heads": 1'))
    assert "n_heads 2 -> 1" in refusal(train, run_dir=run_dir, resume=True, max_steps=14)


def test_the_whole_command_with_resume_starts_a_run_that_left_nothing(
    data_dir, finished_run, tmp_path
):
    train.main(flags(data_dir=data_dir, run_dir=tmp_path / "run", resume=True, **TINY))
    assert last_weights(tmp_path / "run") == last_weights(finished_run)


def test_a_resume_that_rounds_differently_says_so(run_dir, capsys):
    train.main(flags(run_dir=run_dir, resume=True, max_steps=13, dtype="bfloat16"))
    assert "dtype float32 -> bfloat16" in capsys.readouterr().err


def test_data_that_does_not_suit_the_settings(tmp_path):
    prepare_data.main(
        flags(data_dir=tmp_path / "skewed", n_games=100, exclude_opening="f5", val_fraction=0)
    )
    (tmp_path / "a.txt").write_text("f5d6\nf5f6\nf5f4\n")
    prepare_data.main(flags(data_dir=tmp_path / "recorded", source=tmp_path / "a.txt"))
    for folder, values, message in [
        ("skewed", {"augment": True}, "would bring back f5"),
        ("skewed", {"patience": 2}, "needs validation games"),
        ("recorded", {"targets": "legal_moves"}, "needs random games"),
        ("missing", {}, "no such data folder"),
        ("skewed", {"device": "tpu"}, "--device must be"),
    ]:
        assert message in refusal(
            train, data_dir=tmp_path / folder, run_dir=tmp_path / "run", **values
        )
    assert not (tmp_path / "run").exists()


def test_divergence_is_a_clean_error(data_dir, tmp_path):
    assert "not finite" in refusal(
        train, data_dir=data_dir, run_dir=tmp_path, **TINY | {"lr": 1e12, "checkpoint_interval": 1}
    )
    assert load_model(tmp_path)(torch.arange(1, 20)[None]).isfinite().all()


def test_an_unused_model_flag_is_ignored_with_a_notice(data_dir, tmp_path, capsys):
    train.main(
        flags(data_dir=data_dir, run_dir=tmp_path, **TINY | {"architecture": "lstm", "n_heads": 7})
    )
    notices = [line for line in capsys.readouterr().err.splitlines() if "Ignoring" in line]
    assert notices == ["Ignoring --n_heads: the lstm architecture has no use for it"]


def test_optional_loggers(data_dir, tmp_path, monkeypatch):
    logged = []
    session = types.SimpleNamespace(
        log=lambda row, step, commit: commit and logged.append(row),
        finish=lambda: logged.append("end"),
    )
    monkeypatch.setitem(sys.modules, "wandb", types.SimpleNamespace(init=lambda **_: session))
    train.main(flags(data_dir=data_dir, run_dir=tmp_path, tensorboard=True, wandb=True, **TINY))
    metrics = Run(tmp_path).metrics()
    assert logged == [*metrics, "end"]
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("val_loss")
    assert [event.value for event in events] == pytest.approx([row["val_loss"] for row in metrics])
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert "pip install wandb" in refusal(
        train, data_dir=data_dir, run_dir=tmp_path / "b", wandb=True
    )


def test_with_no_compiler_training_is_eager_with_a_notice(data_dir, finished_run, tmp_path):
    broken = {
        "CXX": str(tmp_path / "no-compiler"),
        "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache"),
    }
    arguments = flags(data_dir=data_dir, run_dir=tmp_path / "run", compile=True, **TINY)
    result = python("train.py", *arguments, env=os.environ | broken)
    assert (result.returncode, "eager mode" in result.stderr, "Traceback" in result.stderr) == (
        0,
        True,
        False,
    )
    torch.testing.assert_close(
        load_model(tmp_path / "run").state_dict(), load_model(finished_run).state_dict()
    )


@pytest.mark.skipif(not shutil.which("c++"), reason="torch.compile needs a C++ compiler")
def test_compiled_runs_resume_exactly_and_interchange_with_eager_ones(data_dir, tmp_path, capsys):
    settings = TINY | {"architecture": "jamba", "schedule": "constant", "data_dir": data_dir}
    for name, first, second in [
        ("compiled", True, True),
        ("mixed", True, False),
        ("eager", False, False),
    ]:
        train.main(flags(run_dir=tmp_path / name, **settings | {"max_steps": 3, "compile": first}))
        train.main(flags(run_dir=tmp_path / name, resume=True, max_steps=6, compile=second))
    train.main(flags(run_dir=tmp_path / "whole", **settings | {"max_steps": 6, "compile": True}))
    assert "eager mode" not in capsys.readouterr().err
    assert last_weights(tmp_path / "compiled") == last_weights(tmp_path / "whole")
    for name in ("compiled", "mixed"):
        found, wanted = (load_model(tmp_path / each).state_dict() for each in (name, "eager"))
        torch.testing.assert_close(found, wanted, atol=2e-3, rtol=0)
