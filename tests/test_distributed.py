"""Real processes, joined by gloo on the loopback interface."""

import os
import signal
import socket
import sys

import pytest
import torch
import torch.nn.functional as F

import train
from models import load_model
from models.runs import Run
from tests.gradient_worker import BATCH, gradient
from tests.helpers import ARCHITECTURES, TINY, flags, python, scrambled
from tests.test_clock import TIMED
from tests.test_train import reached, start

ON_LOOPBACK = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def torchrun(*arguments):
    address = ["--master_addr", "127.0.0.1", "--master_port", free_port()]
    return python(
        "-m", "torch.distributed.run", *address, "--nproc_per_node", 2, *arguments, env=ON_LOOPBACK
    )


def assert_one_large_batch(architecture, found):
    model, (x, y) = scrambled(architecture=architecture), BATCH
    loss = F.cross_entropy(model(x).transpose(1, 2), y, ignore_index=0)
    wanted = list(torch.autograd.grad(loss, list(model.parameters())))
    torch.testing.assert_close(found[0], wanted, atol=1e-5, rtol=0)
    assert found[1] == pytest.approx(loss.item(), abs=1e-5)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_accumulation_gives_one_large_batchs_gradient(architecture):
    assert_one_large_batch(architecture, gradient(architecture, micro_batch_size=2))


def test_two_ranks_give_one_large_batchs_gradient(tmp_path):
    result = torchrun("-m", "tests.gradient_worker", tmp_path)
    assert result.returncode == 0, result.stderr
    for rank in (0, 1):
        results = torch.load(tmp_path / f"rank_{rank}.pt")
        assert len(results) == 2 * len(ARCHITECTURES)
        for (architecture, _), found in results.items():
            assert_one_large_batch(architecture, found)


def test_a_run_moves_between_numbers_of_ranks(data_dir, tmp_path):
    settings = TINY | {"data_dir": data_dir, "schedule": "constant", "optimizer": "adamw"}
    train.main(flags(run_dir=tmp_path / "one", **settings))
    train.main(flags(run_dir=tmp_path / "moved", **settings | {"max_steps": 4}))
    result = torchrun("train.py", *flags(run_dir=tmp_path / "moved", resume=True, max_steps=8))
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Trained") == 1
    train.main(flags(run_dir=tmp_path / "moved", resume=True, max_steps=12))
    moved, one = (load_model(tmp_path / name).state_dict() for name in ("moved", "one"))
    torch.testing.assert_close(moved, one, atol=1e-4, rtol=0)
    moved, one = (Run(tmp_path / name).metrics() for name in ("moved", "one"))
    assert moved == [pytest.approx(row, abs=1e-4) for row in one]


def test_a_signal_to_one_rank_stops_them_all(data_dir, tmp_path):
    """Each rank is started as on a machine of its own."""
    group = {
        "WORLD_SIZE": "2",
        "LOCAL_RANK": "0",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": free_port(),
    }
    command = [
        "train.py",
        *flags(
            data_dir=data_dir, run_dir=tmp_path, **TINY | {"max_steps": 10**5, "compile": False}
        ),
    ]
    ranks = []
    try:
        for rank, until in enumerate((lambda: True, reached(tmp_path, 8))):
            ranks.append(start(command, until, env=ON_LOOPBACK | group | {"RANK": str(rank)}))
        ranks[1].terminate()
        errors = [process.communicate(timeout=120)[1] for process in ranks]
    finally:
        for process in ranks:
            process.kill()
    assert [process.returncode for process in ranks] == [128 + signal.SIGTERM] * 2
    assert f"Saved step {Run(tmp_path).resolve_step()}." in errors[0]
    assert "Saved" not in errors[1]


def test_two_ranks_end_a_timed_run_at_the_same_step(data_dir, tmp_path):
    settings = flags(data_dir=data_dir, run_dir=tmp_path, max_minutes=0.02, **TIMED)
    result = torchrun("train.py", *settings)
    assert result.returncode == 0, result.stderr
    assert Run(tmp_path).record()["clock"]["steps"] == Run(tmp_path).resolve_step() > 0
