"""Installing, choosing a device, and refusing what a machine cannot hold."""

import errno
import fcntl
import shutil
from types import SimpleNamespace

import numba
import numpy as np
import pytest
import torch
from torch import nn

import create_data_probing
import train
from models import Trainer, TrainerConfig, device
from models.recipe import Recipe
from models.training import compiler, memory
from models.training.data import ShuffledTensors
from models.training.muon import Muon
from othello import OthelloError
from othello.support import jit
from othello.support.storage import exclusive
from tests.helpers import ROOT, TINY, flags, refusal
from tools import install

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("has_torch", "has_gpu", "is_reachable", "installs", "says"),
    [
        (False, False, True, ["cpu", "unpinned"], "CPU build"),
        (False, False, False, ["cpu", "pinned"], "3 GB"),
        (False, True, True, ["pinned"], "3 GB"),
        (True, False, True, ["unpinned"], ""),
    ],
)
def test_make_takes_the_torch_that_suits_the_machine(
    has_torch, has_gpu, is_reachable, installs, says, monkeypatch, capsys
):
    done = []

    def pip_install(*arguments):
        assert "--quiet" not in arguments
        if install.CPU_INDEX in arguments:
            done.append("cpu")
            return is_reachable
        done.append("pinned" if "\ntorch==" in arguments[1].read_text() else "unpinned")
        return True

    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(install.sys, "platform", "linux")
    monkeypatch.setattr(install, "pip_install", pip_install)
    monkeypatch.setattr(
        install, "has_fitting_torch", lambda _: has_torch or (done and is_reachable)
    )
    monkeypatch.setattr(shutil, "which", lambda _: has_gpu)
    install.install(".")
    printed = capsys.readouterr().out
    assert (done, says in printed, "3 GB" in printed) == (installs, True, says == "3 GB")


def test_make_refuses_a_python_that_is_too_new():
    install.require_python((3, 14))
    with pytest.raises(SystemExit, match=r"3\.11 to 3\.14"):
        install.require_python((3, 15))


def test_auto_keeps_the_latch_on_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert device.choose_device("auto", "latch") == CPU
    assert device.choose_device("auto", "transformer").type == "mps"


@pytest.mark.parametrize(("visible", "is_told"), [("0", True), ("GPU-1f", True), ("", False)])
def test_a_job_that_was_given_a_gpu_is_told_if_torch_cannot_use_it(visible, is_told, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(device, "_listed_gpu", lambda: "Tesla V100")
    assert bool(device._why_no_cuda()) == is_told


@pytest.mark.parametrize("preset", ["gpu", "gpt", "paper"])
def test_a_presets_heads_are_not_given_to_stick_gpt(preset):
    assert Recipe.load(preset, architecture="stick_gpt").n_heads == 64
    assert Recipe.load(preset, architecture="stick_gpt", n_heads=16).n_heads == 16


@pytest.mark.parametrize("size", [{"n_layers": 10**6}, {"d_model": 2**20, "n_layers": 1}])
def test_a_model_that_cannot_fit_is_refused_before_it_is_built(size, data_dir, tmp_path):
    message = refusal(train, data_dir=data_dir, run_dir=tmp_path / "run", **size)
    assert f"--{next(iter(size))}" in message
    assert not (tmp_path / "run").exists()


def test_a_batch_that_cannot_fit_is_refused_with_a_size_that_does(monkeypatch):
    monkeypatch.setattr(memory, "total_memory", lambda: 10**9)
    with pytest.raises(OthelloError, match="--micro_batch_size") as refused:
        memory.require_room_to_train(Recipe(batch_size=4096), CPU)
    size = int(str(refused.value).split("--micro_batch_size ")[1].split(",")[0])
    assert 64 <= size <= 512  # a game keeps about 1 MB
    memory.require_room_to_train(Recipe(batch_size=4096, micro_batch_size=size), CPU)


def test_running_out_of_memory_is_not_taken_for_a_failed_compile(data_dir, tmp_path, monkeypatch):
    def compiled(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(compiler.torch, "compile", lambda *_, **__: compiled)
    message = refusal(train, data_dir=data_dir, run_dir=tmp_path, compile=True, **TINY)
    assert "--micro_batch_size" in message


def test_kernels_compile_with_nowhere_to_cache_them(monkeypatch):
    monkeypatch.setattr(numba.core.caching.CompileResultCacheImpl, "_locator_classes", [])
    with pytest.raises(RuntimeError, match="no locator"):
        numba.njit(cache=True)(lambda x: x + 1)
    assert jit.cached_njit()(lambda x: x + 1)(1) == 2


def test_a_killed_dump_gives_its_space_back_before_the_disk_is_measured(run_dir, monkeypatch):
    left = run_dir / ".data_probing.partial/new"
    left.mkdir(parents=True)
    free = lambda _: SimpleNamespace(free=0 if left.exists() else 10**9)  # noqa: E731
    monkeypatch.setattr(shutil, "disk_usage", free)
    create_data_probing.main(flags(load_dir=run_dir, total_games=4))
    assert (run_dir / "data_probing/dump.json").exists()


def test_a_dump_that_cannot_be_written_is_named(run_dir, monkeypatch):
    def save(*_):
        raise OSError("45312 requested and 19872 written")

    monkeypatch.setattr(np, "save", save)
    assert str(run_dir / "data_probing") in refusal(create_data_probing, load_dir=run_dir)


@pytest.mark.filterwarnings("ignore:.*flock")
def test_a_lock_that_another_node_left_is_named(tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "not implemented")

    monkeypatch.setattr(fcntl, "flock", flock)
    lock = tmp_path / ".lock"
    with exclusive(lock, "busy"), pytest.raises(OthelloError) as refused, exclusive(lock, "busy"):
        pass
    assert str(lock) in str(refused.value)


def test_muon_calls_its_closure():
    weight = nn.Parameter(torch.eye(2))

    def closure():
        loss = weight.square().sum()
        loss.backward()
        return loss

    assert Muon([weight], lr=0.1).step(closure) == 2
    assert weight.trace() < 2


@pytest.mark.parametrize("how", ["in eval mode", "with no gradient"])
def test_a_frozen_batch_norm_keeps_its_statistics(how):
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.BatchNorm1d(3))
    if how == "in eval mode":
        model[1].eval()
    else:
        model.eval()[1].requires_grad_(False)
    Trainer(
        model,
        torch.optim.SGD(model.parameters(), 0.1),
        lambda model, batch: (model(batch[0]).square().sum(), 1),
        ShuffledTensors(torch.randn(16, 3)),
        config=TrainerConfig(max_steps=2, batch_size=8, device="cpu", dtype="float32"),
    ).fit()
    assert [int(norm.num_batches_tracked) for norm in model[1:]] == [0, 2]
