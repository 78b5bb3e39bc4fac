"""`make gpt`, rehearsed on a CPU with a tiny model."""

import pytest

import prepare_data
import train
from benchmarks import make_gpt
from models.pretrained import WEIGHTS
from models.tensor_files import read_tensors
from models.training import trainer
from othello import OthelloError
from othello.support.storage import checksum
from tests.helpers import TINY, flags

TRAIN_FLAGS = flags(**{name: value for name, value in TINY.items() if name != "max_steps"})


def rehearse(tmp_path, monkeypatch, crashes):
    """Run it in this process. `crashes(flags, step)` says where training's process would die."""
    real_step = trainer.Trainer._train_step
    commands = []

    def step(self, *arguments):
        if crashes(commands[-1], self.step):
            raise SystemExit(1)
        real_step(self, *arguments)

    def script(name, *words):
        commands.append(words)
        try:
            {"prepare_data.py": prepare_data, "train.py": train}[name].main(words)
        except SystemExit:
            return False
        return True

    monkeypatch.setattr(trainer.Trainer, "_train_step", step)
    monkeypatch.setattr(make_gpt, "_script", script)
    config = make_gpt.Config(minutes=1.5, folder=tmp_path, n_games=200, device="cpu")
    make_gpt.main(config, TRAIN_FLAGS)


@pytest.mark.usefixtures("ticking")
def test_a_crash_loses_no_run_and_a_worse_model_replaces_nothing(tmp_path, monkeypatch):
    before = checksum(WEIGHTS)
    rehearse(tmp_path, monkeypatch, lambda words, step: step == 5 and "--no_compile" not in words)
    tensors, record = read_tensors(tmp_path / "othello_gpt.safetensors")
    assert record["step"] > 5
    assert record["settings"]["targets"] == "next_move"
    assert {str(tensor.dtype) for tensor in tensors.values()} == {"torch.float16"}
    assert checksum(WEIGHTS) == before


@pytest.mark.usefixtures("ticking")
def test_an_untrained_model_is_never_bundled(tmp_path, monkeypatch):
    with pytest.raises(OthelloError, match="no trained checkpoint"):
        rehearse(tmp_path, monkeypatch, lambda words, step: True)
    assert not (tmp_path / "othello_gpt.safetensors").exists()
