import os

# Tests run side by side on few cores, and their models are too small to gain from threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import itertools
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
from hypothesis import settings
from matplotlib.figure import Figure

import create_data_probing
import prepare_data
import train
import train_probe
from models.kernels import launch
from models.training import clock
from probing import rounds
from probing.analysis import ANALYSES
from probing.controls import CONTROLS
from probing.targets import TARGETS
from tests.helpers import REAL_SAVEFIG, SHARED, TINY, really_drawing

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_registries():
    with patch.dict(TARGETS), patch.dict(CONTROLS), patch.dict(ANALYSES):
        yield


@pytest.fixture(scope="session", autouse=True)
def empty_figure_files():
    """Figures are built, but rendering them is slow, so their files are left empty."""

    def save(figure, path, **options):
        if isinstance(path, Path):
            path.write_bytes(b"")
        else:
            REAL_SAVEFIG(figure, path, **options)

    with patch.object(Figure, "savefig", save):
        yield


@pytest.fixture
def short_fits():
    """For tests that have no --probe_steps to set, and that do not judge a fit's score."""
    with patch.object(rounds, "_MOST_STEPS", 30):
        yield


@pytest.fixture
def drawing():
    """For a test that needs its figures rendered."""
    with really_drawing():
        yield


@pytest.fixture
def ticking(monkeypatch):
    """Each reading of a timed run's clock takes six seconds."""
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=itertools.count(0, 6).__next__))


@pytest.fixture(params=["one thread", "torch's threads", "plain threads"])
def threads(request, monkeypatch):
    before = torch.get_num_threads()
    torch.set_num_threads(1 if request.param == "one thread" else 3)
    if request.param == "plain threads":
        monkeypatch.setattr(launch, "_ON_TORCHS_THREADS", None)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    path = tmp_path_factory.mktemp("shared") / "data"
    prepare_data.run(prepare_data.PrepareConfig(data_dir=path, n_games=3000, val_fraction=0.1))
    return path


@pytest.fixture(scope="session")
def finished_run(data_dir, tmp_path_factory):
    path = tmp_path_factory.mktemp("shared") / "run"
    train.run(train.TrainConfig(data_dir=data_dir, run_dir=path, **TINY))
    return path


@pytest.fixture
def run_dir(finished_run, tmp_path):
    """A tiny finished run that a test may change."""
    return shutil.copytree(finished_run, tmp_path / "run")


@pytest.fixture
def dumped(run_dir):
    config = create_data_probing.DumpConfig(load_dir=run_dir, total_games=50, batch_size=16)
    create_data_probing.run(config)
    return run_dir


@pytest.fixture
def records():
    if not SHARED.is_dir():
        pytest.skip("the real game records, ../shared/records, are not here")
    return SHARED


@pytest.fixture(scope="session")
def probed_run(finished_run, tmp_path_factory):
    path = shutil.copytree(finished_run, tmp_path_factory.mktemp("shared") / "run")
    create_data_probing.run(create_data_probing.DumpConfig(load_dir=path, total_games=50))
    train_probe.run(train_probe.TrainProbeConfig(load_dir=path, probe_steps=20, checkpoints=2))
    return path


@pytest.fixture
def probed(probed_run, tmp_path):
    """The tiny run with its default probes, which a test may change."""
    return shutil.copytree(probed_run, tmp_path / "run")
