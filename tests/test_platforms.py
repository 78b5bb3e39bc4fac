"""What GPUs, macOS and Windows need, as far as it can be tried on a Linux CPU."""

import errno
import ntpath
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from filelock import FileLock

from benchmarks.device import Operations, count_operations
from models import ModelConfig, Trainer, TrainerConfig, device
from models.layers.attention import Attention, SharedQKAttention
from models.losses import next_move_loss
from models.recipe import Recipe
from models.runs import Run
from models.training import session
from models.training.data import ShuffledTensors
from models.training.optimizers import make_optimizers
from othello import OthelloError
from othello.data.folder import DataFolder
from othello.support import cli, storage
from tests.helpers import ROOT, scrambled


@pytest.mark.parametrize("kind", [Attention, SharedQKAttention])
def test_attention_in_one_call_is_the_plain_one(kind):
    torch.manual_seed(0)
    layer, inputs = kind(ModelConfig(), 96), torch.randn(3, 2, 17, 6, 16, requires_grad=True)
    one, plain = layer.attend_in_one_call(*inputs), layer.attend(*inputs)
    torch.testing.assert_close(
        *((x, torch.autograd.grad(x.sin().sum(), inputs)) for x in (one, plain))
    )


def test_off_the_cpu_only_a_hook_gets_the_pattern_made(monkeypatch):
    calls, model = [], scrambled().to("meta")
    monkeypatch.setattr(Attention, "attend_in_one_call", lambda _, q, k, v: calls.append(1) or v)
    x = torch.ones(2, 9, dtype=torch.long, device="meta")
    _, cache = model.run_with_cache(x, ["blocks.0.attn.hook_pattern"])
    assert (len(calls), cache["blocks.0.attn.hook_pattern"].shape) == (1, (2, 2, 9, 9))


def test_a_step_is_few_operations_and_waits_for_the_device_once(monkeypatch):
    (transformer, muon), (mamba, _) = map(count_operations, ("transformer", "mamba"))
    assert mamba < 3 * transformer
    assert muon < 100
    model, x, reads = scrambled(), torch.ones(8, 59, dtype=torch.long), []
    config = TrainerConfig(batch_size=8, micro_batch_size=2, grad_clip=1e-3, device="cpu")
    optimizers = make_optimizers(model, Recipe())
    trainer = Trainer(model, optimizers, next_move_loss, ShuffledTensors(x, x), config=config)
    monkeypatch.setattr(torch.Tensor, "tolist", lambda x: reads.append(x) or x.numpy().tolist())
    with Operations() as step:
        trainer._train_step(model, trainer._load_step(0))
    assert len(reads) + sum("local_scalar" in name for name in step.names) == 1


@pytest.mark.parametrize(
    ("build", "is_available", "remedy"),
    [(None, False, "a CPU build"), ("13.0", False, "driver"), ("13.0", True, "no kernels for")],
)
def test_a_gpu_that_torch_cannot_use_gets_a_remedy(
    build, is_available, remedy, monkeypatch, capsys
):
    monkeypatch.setattr(device, "_listed_gpu", lambda: "Tesla V100")
    monkeypatch.setattr(torch.version, "cuda", build)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: is_available)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (7, 0))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "compute_120"])
    device._notice_once.cache_clear()
    assert device.choose_device().type == "cpu"
    assert remedy in capsys.readouterr().err
    with pytest.raises(OthelloError, match=remedy):
        device.choose_device("cuda")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (9, 0))
    assert bool(device._why_no_cuda()) != is_available


def test_the_latch_says_when_a_device_takes_it_off_its_kernels(data_dir, monkeypatch, capsys):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(session, "_require_trainable", lambda *_: 1 / 0)  # before MPS is used
    device._notice_once.cache_clear()
    for architecture, name in (("latch", "auto"), ("transformer", "auto"), ("latch", "mps")):
        assert "--device cpu" not in capsys.readouterr().err
        with pytest.raises(ZeroDivisionError):
            session.train_run(Recipe(architecture=architecture, device=name, data_dir=data_dir))
    assert "On mps it runs move by move" in capsys.readouterr().err


def test_data_on_another_drive(run_dir, data_dir, monkeypatch):
    monkeypatch.setattr(os.path, "relpath", lambda *_: ntpath.relpath("D:\\data", "C:\\runs\\a"))
    Run(run_dir).update_record(data=Run(run_dir).describe_data(DataFolder(data_dir)))
    assert Run(run_dir).training_data().path == data_dir


def test_commands_are_quoted_for_powershell_on_windows(monkeypatch):
    words = [r"C:\Program Files\python.exe", "train.py", "--run_dir", "Al's $run & co"]
    monkeypatch.setattr(sys, "platform", "win32")
    expected = r"& 'C:\Program Files\python.exe' train.py --run_dir 'Al''s $run & co'"
    assert cli.shell_command(words) == expected


def test_saving_needs_no_fsync_and_deletes_no_open_lock(tmp_path, monkeypatch):
    def fsync(_):
        raise OSError(errno.EINVAL, "Invalid argument")

    def release(lock, force=False, original=FileLock.release):
        assert not lock.is_locked or Path(lock.lock_file).exists()
        original(lock, force)

    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr(FileLock, "release", release)
    with storage.atomic_folder(tmp_path / "a") as folder:
        storage.write_bytes(folder / "b", b"whole")
    assert [path.name for path in tmp_path.rglob("*")] == ["a", "b"]


def test_make_tries_again_after_a_failed_environment(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "tools", tmp_path / "tools")
    (tmp_path / "venv.py").write_text("import os; os.makedirs('.venv/bin', 0o777, True); exit(1)")
    for _ in range(2):
        command = ["make", "reproduce", f"PYTHON={sys.executable}"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode
        assert "could not make .venv" in result.stderr
