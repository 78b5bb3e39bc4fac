"""--max_minutes, on a clock that the tests move."""

from types import SimpleNamespace

import pytest

import reproduce
import train
from models import Callback
from models.recipe import was_replanned
from models.runs import Run
from models.training import clock
from models.training.checkpoints import Checkpointer, restore
from tests.helpers import TINY, flags, refusal
from tests.test_trainer import toy

TIMED = {name: value for name, value in TINY.items() if name != "max_steps"}


class Machine(Callback):
    """Takes `setup` seconds to start, and `pace(step)` for each step. Notes each step's rate."""

    def __init__(self, monkeypatch, pace, setup=0.0, stop_at=None):
        self.now, self.pace, self.setup, self.stop_at, self.rates = 0.0, pace, setup, stop_at, {}
        monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: self.now))

    def trainer(self, *callbacks, **settings):
        trainer = toy(self, *callbacks, **{"max_steps": None, "max_minutes": 1} | settings)
        trainer.optimizers[0].register_step_post_hook(self.take_time)
        return trainer

    def take_time(self, optimizer, *_):
        self.rates[self.now] = optimizer.param_groups[0]["lr"] / 0.1
        self.now += self.pace(len(self.rates))

    def on_start(self, trainer):
        self.now += self.setup

    def on_step(self, trainer):
        if trainer.step == self.stop_at:
            trainer.stop()


@pytest.mark.parametrize(
    ("pace", "steps"),
    [(lambda _: 0.25, 200), (lambda _: 1, 50), (lambda step: 0.25 if step <= 80 else 1, 110)],
)
def test_the_rate_follows_the_clock_at_any_pace(pace, steps, monkeypatch):
    machine = Machine(monkeypatch, pace, setup=10)
    trainer = machine.trainer(decay_fraction=0.5)
    history = trainer.fit()
    assert (trainer.step, machine.now) == (steps, 60)
    assert (history[-1]["step"], history[-1]["seconds"]) == (steps, 50)
    # It is constant for the first half of the 50 seconds of training, and then falls to 0.
    wanted = {second: min(1, (60 - second) / 25) for second in machine.rates}
    assert machine.rates == pytest.approx(wanted, abs=0.02)


def test_the_warm_up_is_counted_in_steps(monkeypatch):
    machine = Machine(monkeypatch, lambda _: 0.25)
    machine.trainer(warmup_steps=4).fit()
    assert list(machine.rates.values())[:5] == pytest.approx([0.25, 0.5, 0.75, 1, 1])


def test_a_slow_start_leaves_half_of_the_time_for_training(monkeypatch):
    trainer = Machine(monkeypatch, lambda _: 1, setup=500).trainer()
    trainer.fit()
    assert trainer.step == 30


def test_a_resumed_run_uses_only_the_time_that_was_left(tmp_path, monkeypatch, capsys):
    first = Machine(monkeypatch, lambda _: 1, setup=5, stop_at=20)
    first.trainer(Checkpointer(tmp_path, 100)).fit()

    second = Machine(monkeypatch, lambda _: 0.5, setup=50)
    trainer = second.trainer(Checkpointer(tmp_path, 100), decay_fraction=1)
    restore(trainer, tmp_path)
    trainer.fit()
    assert (trainer.step, second.now) == (90, 85)
    assert second.rates[50] == pytest.approx(35 / 55, abs=0.02)
    assert capsys.readouterr().err == ""


def test_a_timed_run_records_its_steps_and_can_be_extended(data_dir, tmp_path, ticking, capsys):
    run = Run(tmp_path)
    train.main(flags(data_dir=data_dir, run_dir=tmp_path, max_minutes=1, **TIMED))
    assert run.record()["clock"] == {"steps": 9, "seconds": 60}
    train.main(flags(run_dir=tmp_path, resume=True))
    assert (run.resolve_step(), was_replanned(run)) == (9, False)
    assert "already past the 0.5 minutes" in refusal(
        train, run_dir=tmp_path, resume=True, max_minutes=0.5
    )

    train.main(flags(run_dir=tmp_path, resume=True, max_minutes=2))
    assert "planned for 1 minutes" in capsys.readouterr().err
    assert (run.record()["clock"], was_replanned(run)) == ({"steps": 19, "seconds": 120}, True)
    train.main(flags(run_dir=tmp_path, resume=True, max_steps=20))
    assert (run.resolve_step(), run.record()["clock"]) == (20, None)


def test_reproduce_trains_a_timed_run_once(data_dir, tmp_path, ticking, monkeypatch, capsys):
    monkeypatch.setattr(reproduce, "ANALYSES", {})
    command = flags(preset="smoke", data_dir=data_dir, run_dir=tmp_path, max_minutes=1)
    for _ in range(2):
        reproduce.main(command)
    assert capsys.readouterr().err.count("== training: skipped") == 1
    assert Run(tmp_path).resolve_step() == 9


def test_a_run_has_one_length():
    assert "--max_steps or --max_minutes" in refusal(train, max_steps=5, max_minutes=1)
    assert "must be above 0" in refusal(train, max_minutes=0)
