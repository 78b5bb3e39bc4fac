"""The general Trainer, on a toy regression."""

import errno
import math
import threading

import pytest
import torch
from torch import nn

from models import Callback, Trainer, TrainerConfig
from models.runs import saved_steps
from models.training import callbacks, checkpoints
from models.training.callbacks import EarlyStopping, Throttled
from models.training.checkpoints import Checkpointer, restore
from models.training.data import ShuffledTensors
from models.training.schedule import Schedule
from othello import OthelloError

X = torch.randn(200, 3, generator=torch.Generator().manual_seed(0))
Y = X @ torch.tensor([[2.0], [-1.0], [0.5]]) + 1


def squared_error(model, batch):
    x, y = batch
    return (model(x) - y).square().sum(), len(x)


def toy(*chosen, dropout=0.0, loss=squared_error, val_y=Y, optimizer=torch.optim.Adam, **settings):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Dropout(dropout), nn.Linear(3, 1))
    config = TrainerConfig(
        **{
            "max_steps": 10,
            "batch_size": 16,
            "warmup_steps": 0,
            "device": "cpu",
            "dtype": "float32",
        }
        | settings
    )
    data = ShuffledTensors(X[:150], Y[:150]), ShuffledTensors(X[150:], val_y[150:])
    return Trainer(
        model, optimizer(model.parameters(), 0.1), loss, *data, config=config, callbacks=chosen
    )


class Recorder(Callback):
    def __init__(self, stop_at=None):
        self.steps, self.stop_at, self.closed = [], stop_at, False

    def on_step(self, trainer):
        self.steps.append(trainer.step)
        if trainer.step == self.stop_at:
            trainer.stop()

    def close(self):
        self.closed = True


def weights(trainer):
    trainer.fit()
    return trainer.model[1].weight


def test_it_fits_a_regression():
    assert weights(toy(max_steps=200))[0].tolist() == pytest.approx([2, -1, 0.5], abs=1e-3)


def test_evaluations_come_first_at_intervals_and_last_on_fixed_batches():
    trainer = toy(eval_interval=4, eval_iters=100, dropout=0.5)
    history = trainer.fit()
    assert [row["step"] for row in history] == [0, 4, 8, 10]
    errors = (trainer.model.eval()(X) - Y).square()
    assert history[-1]["train_loss"] == pytest.approx(errors[:150].mean().item())
    assert history[-1]["val_loss"] == pytest.approx(errors[150:].mean().item())


def test_evaluation_disturbs_neither_the_order_nor_dropout():
    assert torch.equal(
        weights(toy(dropout=0.3, eval_interval=1)), weights(toy(dropout=0.3, eval_interval=99))
    )


def test_epochs_set_the_length():
    assert toy(max_steps=None, epochs=2).total_steps == math.ceil(300 / 16)


def test_a_callback_stops_the_run():
    recorder = Recorder(stop_at=3)
    assert [row["step"] for row in toy(recorder).fit()] == [0, 3]
    assert (recorder.steps, recorder.closed) == ([1, 2, 3], True)
    assert not any(thread.name.startswith("prefetch") for thread in threading.enumerate())


def test_throttling(monkeypatch):
    recorder = Recorder()
    trainer = toy(Throttled(recorder, seconds=4))
    monkeypatch.setattr(callbacks.time, "monotonic", lambda: trainer.step)  # a second a step
    trainer.fit()
    assert recorder.steps == [1, 5, 9]


def test_early_stopping_keeps_the_best_and_survives_a_resume(tmp_path):
    def overfitting():
        saver = Checkpointer(tmp_path, 1000, keep_best=True)
        return toy(EarlyStopping(2), saver, val_y=0.4 * Y, max_steps=100, eval_interval=2)

    history = overfitting().fit()
    assert history[-1]["step"] < 100
    assert min(history, key=lambda row: row["val_loss"]) == history[-3]
    assert history[-3]["step"] in saved_steps(tmp_path)
    again = overfitting()
    restore(again, tmp_path)
    assert again.fit() == history


def test_clipping_bounds_the_update():
    trainer = toy(optimizer=torch.optim.SGD, grad_clip=0.5, max_steps=1, schedule="constant")
    before = nn.utils.parameters_to_vector(trainer.model.parameters())
    trainer.fit()
    update = nn.utils.parameters_to_vector(trainer.model.parameters()) - before
    assert update.norm().item() == pytest.approx(0.1 * 0.5)


def test_a_resume_is_exact_and_old_optimizer_states_are_pruned(tmp_path):
    toy(Recorder(stop_at=5), Checkpointer(tmp_path, 2), dropout=0.3).fit()
    resumed = toy(Checkpointer(tmp_path, 2), dropout=0.3)
    restore(resumed, tmp_path)
    assert torch.equal(weights(resumed), weights(toy(dropout=0.3)))
    assert saved_steps(tmp_path) == [0, 2, 4, 5, 6, 8, 10]
    assert len(list(tmp_path.glob("*/model.safetensors"))) == 7
    assert [path.parent.name for path in tmp_path.glob("*/trainer.safetensors")] == ["step_10"]


def test_a_non_finite_loss_stops_before_it_reaches_the_weights(tmp_path):
    def diverging(model, batch):
        total, count = squared_error(model, batch)
        return total * (math.nan if trainer.step == 5 else 1), count

    trainer = toy(Checkpointer(tmp_path, 2), loss=diverging)
    with pytest.raises(OthelloError, match=r"not finite .* at step 5"):
        trainer.fit()
    assert saved_steps(tmp_path) == [0, 2, 4]
    assert trainer.model[1].weight.isfinite().all()


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    def filling(path, *arguments):
        if trainer.step == 6 and path.name == checkpoints.STATE:
            raise OSError(errno.ENOSPC, "No space left on device")
        save(path, *arguments)

    save, trainer = checkpoints.save_tensors, toy(Checkpointer(tmp_path, 2))
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "save_tensors", filling)
        with pytest.raises(OSError, match=r"No space.*step_6"):
            trainer.fit()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["step_0", "step_2", "step_4"]
    resumed = toy()
    restore(resumed, tmp_path)
    assert torch.equal(weights(resumed), weights(toy()))


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (Schedule("constant", 100), {0: 1, 99: 1}),
        (Schedule("constant * linear_warmup", 100, 10), {0: 0.1, 4: 0.5, 9: 1, 50: 1}),
        (Schedule("linear_warmup*cosine_decay", 110, 10), {4: 0.5, 10: 1, 60: 0.5}),
        (Schedule("cosine_decay", 100, 10, 20, final_fraction=0.1), {20: 0.55, 30: 1, 40: 0.55}),
        (Schedule("linear_decay", 100, decay_fraction=0.5), {0: 1, 50: 1, 75: 0.5, 99: 0.02}),
        (Schedule("linear_warmup * rsqrt_decay", 1000, 100), {49: 0.5, 99: 1, 399: 0.5}),
    ],
)
def test_schedules(schedule, expected):
    assert {step: schedule(step) for step in expected} == pytest.approx(expected)


def test_warm_up_shrinks_to_fit():
    assert toy(warmup_steps=1000).schedule.warmup_steps == 5
