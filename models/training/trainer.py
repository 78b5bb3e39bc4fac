"""A training loop for any torch model."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from models.device import choose_device, choose_dtype
from models.training import distributed
from models.training.clock import Clock
from models.training.config import TrainerConfig
from models.training.data import BatchSource, prefetch, to_device
from othello.engine.hashing import derive_key
from othello.support.errors import OthelloError, require

LossFn = Callable[[nn.Module, Sequence[Tensor]], tuple[Tensor, Tensor | int]]
"""`loss_fn(model, batch)` returns the sum of the batch's losses, and their count. A step's loss is
the total sum over the total count, however its batch is divided between processes and forward
passes."""
Metrics = dict[str, Any]
"""One evaluation: "step", "train_loss", "val_loss", "examples" and "lr", where measured. A run with
`max_minutes` also has "seconds": the time spent so far, apart from setting up."""

# After each step, every rank votes on what to do next, and the highest vote wins.
_CONTINUE = 0
_STOP = 1  # a rank that has received signal n votes `_STOP + n`
_FAIL = 1000


class NonFiniteError(OthelloError):
    """Training diverged."""


class Callback:
    """Code that a `Trainer` calls at events in a run.

    Override the events that you need. Any of them may call `trainer.stop()`.
    """

    on_every_rank = False
    """Whether every process runs this callback. By default only rank 0 does, so only it writes."""

    def on_start(self, trainer: Trainer) -> None:
        """Before the first step. On a resumed run, `trainer.step` is above 0."""

    def on_eval(self, trainer: Trainer, metrics: Metrics) -> None:
        """After an evaluation, and before that step's `on_step`."""

    def on_step(self, trainer: Trainer) -> None:
        """After each update."""

    def on_end(self, trainer: Trainer) -> None:
        """After the last step, a stop or an interruption, but not after an error."""

    def close(self) -> None:
        """After everything else, even after an error."""


def _in_training_mode(model: nn.Module) -> nn.Module:
    """A frozen part stays in eval mode, so that a BatchNorm keeps its statistics.

    In a model that is in training mode, that is any part that the user has put in eval mode. In one
    that is wholly in eval mode, as after loading, it is a part whose weights all need no gradient.
    """
    if model.training:
        return model
    frozen = []
    for module in model.modules():
        weights = list(module.parameters())
        if weights and not any(weight.requires_grad for weight in weights):
            frozen.append(module)
    model.train()
    for module in frozen:
        module.eval()
    return model


class Trainer:
    """Trains `model`, in several processes if a process group has been joined.

    A step's batch, learning rate and random numbers follow from the seed and the step alone. So the
    weights, the optimizers' states and `step` are all that an exact resume needs. With
    `max_minutes` the learning rate follows the clock, and no two runs are exactly alike.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizers: Optimizer | Sequence[Optimizer],
        loss_fn: LossFn,
        train_data: BatchSource,
        val_data: BatchSource | None = None,
        *,
        config: TrainerConfig | None = None,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        config = config or TrainerConfig()
        self.config = config
        self.clock = Clock(60 * config.max_minutes) if config.max_minutes else None
        """The clock of a run with `max_minutes`. It starts here."""
        self.device = choose_device(config.device)
        self.dtype = choose_dtype(config.dtype, self.device)
        self.model = model.to(self.device)
        self.loss_fn = loss_fn
        self.optimizers = [optimizers] if isinstance(optimizers, Optimizer) else list(optimizers)
        self.train_data = train_data
        self.val_data = val_data
        self.rank = distributed.rank()
        self.world_size = distributed.world_size()
        require(
            config.batch_size >= self.world_size, "--batch_size is less than one for each process"
        )
        self.callbacks = [
            callback for callback in callbacks if self.rank == 0 or callback.on_every_rank
        ]
        self.total_steps = config.total_steps(len(train_data))
        """The length of the run. With `max_minutes`, it is an estimate until the run ends."""
        self.schedule = config.make_schedule(self.total_steps)

        self.step = 0
        """The number of updates made."""
        self.history: list[Metrics] = []
        """Every evaluation so far."""
        self.loss = math.nan
        """The loss of the latest batch."""
        self.stop_reason: str | None = None
        """The reason given to `stop`, if it was called."""
        self.signal = 0
        """The number of the signal that interrupted training, or 0 if none did."""

        for group in self._parameter_groups:
            group.setdefault("initial_lr", group["lr"])
        self._failure: Exception | None = None
        self._interrupted = False
        self._latest_lr: float | None = None

    @property
    def _parameter_groups(self) -> list[dict[str, Any]]:
        groups: list[dict[str, Any]] = []
        for optimizer in self.optimizers:
            groups.extend(optimizer.param_groups)
        return groups

    @property
    def is_finished(self) -> bool:
        """Whether the run has reached its planned length."""
        if self.clock:
            return self.clock.progress >= 1
        return self.step >= self.total_steps

    def fit(self) -> list[Metrics]:
        """Train until the last step, a stop or an interruption, and return the evaluations."""
        self.stop_reason = None
        self.signal = 0
        self._failure = None
        model = _in_training_mode(self.model)
        if self.world_size > 1:
            model = DistributedDataParallel(model)
        with ExitStack() as stack:
            for callback in self.callbacks:
                stack.callback(callback.close)
            stack.enter_context(torch.random.fork_rng(devices=[]))
            steps = itertools.count(self.step) if self.clock else range(self.step, self.total_steps)
            batches = stack.enter_context(closing(prefetch(self._load_step, steps)))
            self._run_callbacks("on_start")
            self._evaluate_if_due()
            if self.clock:
                self.clock.count_setup()
                self._follow_clock(self.clock)
            while not self._agree_to_stop() and self.step < self.total_steps:
                self._train_step(model, next(batches))
                if self.clock:
                    self.clock.count_training()
                    self._follow_clock(self.clock)
                self._evaluate_if_due()
                self._run_callbacks("on_step")
            # An interrupted run has to save quickly, and must leave no trace in `history`.
            if not self._interrupted:
                self._evaluate_if_due(is_last=True)
            self._run_callbacks("on_end")
            self._agree_to_stop()  # raises if a callback has failed since the last vote
        return self.history

    def stop(self, reason: str = "a callback asked") -> None:
        """End the run after this step, in every process."""
        self.stop_reason = reason

    def interrupt(self, signal: int) -> None:
        """Pause the run after this step, in every process, with no last evaluation."""
        self.signal = signal

    def evaluate(self) -> dict[str, float]:
        """Return "train_loss" and "val_loss": the mean loss on each split that has examples.

        Each is measured on the split's first `eval_iters` batches, with no example used twice.
        """
        losses = {}
        with self._evaluating():
            for name, data in (("train_loss", self.train_data), ("val_loss", self.val_data)):
                if data is None:
                    continue
                self._seed(name)
                total, count = self._total_loss(data)
                if count:
                    losses[name] = self._require_finite(total / count, name.replace("_", " "))
        return losses

    def _total_loss(self, data: BatchSource) -> tuple[float, float]:
        """The sum and the count of the losses on a split's evaluation batches, over all ranks."""
        batch_size = self.config.batch_size
        n_examples = min(self.config.eval_iters * batch_size, len(data))
        sums = torch.zeros(2, device=self.device)
        for first in range(0, n_examples, batch_size):
            end = min(first + batch_size, n_examples)
            for batch in self._load(data, first, end):
                loss, count = self._loss(self.model, batch)
                sums += self._loss_and_count(loss, count)
        total_loss, total_count = distributed.sum_over_ranks(sums).tolist()
        return total_loss, total_count

    def require_sound(self) -> None:
        """Raise `NonFiniteError` if the last update broke the model. Needs no other rank."""
        weights = self.model.state_dict().values()
        if not all(weight.isfinite().all() for weight in weights):
            self._require_finite(math.nan, "value of a weight")
        with self._evaluating():
            batch = self._load(self.train_data, 0, self.config.batch_size)[0]
            loss, _ = self._loss(self.model, batch)
            self._require_finite(loss.item(), "loss")

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        modes = {module: module.training for module in self.model.modules()}
        self.model.eval()
        try:
            # Compiling a second graph, for these few batches, would cost more than it saves.
            with torch.no_grad(), torch.compiler.set_stance("force_eager"):
                yield
        finally:
            # `train` also sets a module's children, but they come later and get their own modes.
            for module, was_training in modes.items():
                if module.training != was_training:
                    module.train(was_training)

    def autocast(self) -> torch.autocast:
        """A context in which matrix products use the trainer's `dtype`."""
        return torch.autocast(
            self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16
        )

    def _train_step(self, model: nn.Module, micro_batches: list[list[Tensor]]) -> None:
        self._seed(f"step {self.step}")
        self.model.zero_grad()
        sums = self._accumulate_gradients(model, micro_batches)
        grads = [weight.grad for weight in self.model.parameters() if weight.grad is not None]
        grad_norm = nn.utils.get_total_norm(grads).to(sums).view(1)
        # Reading all three numbers together makes this the step's only wait for the device.
        total, count, norm = torch.cat([distributed.sum_over_ranks(sums), grad_norm]).tolist()
        if count == 0:  # nothing in the batch had a loss
            count = 1
        self.loss = self._require_finite(total / count, "loss")

        # DistributedDataParallel has averaged the ranks' gradients, each of a summed loss. Dividing
        # here, by the whole batch's count, gives the gradient of one large batch, even if the ranks
        # or micro-batches have different amounts of padding.
        scale = self.world_size / count
        norm = self._require_finite(scale * norm, "gradient")
        if 0 < self.config.grad_clip < norm:
            scale *= self.config.grad_clip / norm
        if grads:
            torch._foreach_mul_(grads, scale)

        lr_factor = self.schedule(self.step)
        for group in self._parameter_groups:
            group["lr"] = group["initial_lr"] * lr_factor
        self._latest_lr = self._parameter_groups[0]["lr"]
        for optimizer in self.optimizers:
            optimizer.step()
        self.step += 1

    def _accumulate_gradients(self, model: nn.Module, micro_batches: list[list[Tensor]]) -> Tensor:
        """Backpropagate each micro-batch. Returns this rank's (sum of losses, count of losses)."""
        sums = torch.zeros(2, device=self.device)
        for batch in micro_batches:
            with ExitStack() as stack:
                # The ranks exchange their gradients once, on the last micro-batch.
                if isinstance(model, DistributedDataParallel) and batch is not micro_batches[-1]:
                    stack.enter_context(model.no_sync())
                loss, count = self._loss(model, batch)
                loss.backward()
            sums += self._loss_and_count(loss, count)
        return sums

    def _follow_clock(self, clock: Clock) -> None:
        """Plan as many steps as will fill `max_minutes`, at the pace so far.

        The share of the steps that are done is then the share of the time that has passed.
        """
        progress = clock.progress
        if progress >= 1:
            total_steps = self.step
        elif progress > 0:
            total_steps = math.ceil(self.step / progress)
        else:  # there is no pace to go by yet
            total_steps = self.step + self.config.total_steps(len(self.train_data))
        self.total_steps = distributed.max_over_ranks(total_steps, self.device)
        self.schedule = self.config.make_schedule(self.total_steps)

    def _evaluate_if_due(self, is_last: bool = False) -> None:
        is_at_interval = self.step % self.config.eval_interval == 0
        if not (is_last or is_at_interval or self.step == self.total_steps):
            return
        if self.history and self.history[-1]["step"] == self.step:  # already evaluated
            return
        metrics: Metrics = {"step": self.step, **self.evaluate()}
        metrics["examples"] = self.step * self.config.batch_size
        if self._latest_lr is not None:
            metrics["lr"] = self._latest_lr
        if self.clock:
            metrics["seconds"] = round(self.clock.training_seconds, 3)
        self.history.append(metrics)
        self._run_callbacks("on_eval", metrics)

    def _load_step(self, step: int) -> list[list[Tensor]]:
        """This rank's micro-batches for a training step."""
        batch_size = self.config.batch_size
        return self._load(self.train_data, step * batch_size, (step + 1) * batch_size)

    def _load(self, data: BatchSource, first: int, end: int) -> list[list[Tensor]]:
        """This rank's share of stream indices `first` to `end`, as one batch per forward pass."""
        indices = np.arange(first + self.rank, end, self.world_size)
        size = self.config.micro_batch_size or self.config.batch_size
        pieces = (indices[i : i + size] for i in range(0, len(indices), size))
        # MPS is not safe to use from the prefetching thread, so `_loss` makes that copy.
        device = torch.device("cpu") if self.device.type == "mps" else self.device
        return [to_device(data.batch(piece), device) for piece in pieces]

    def _loss(self, model: nn.Module, batch: list[Tensor]) -> tuple[Tensor, Tensor | int]:
        with self.autocast():
            return self.loss_fn(model, [tensor.to(self.device) for tensor in batch])

    def _seed(self, purpose: str) -> None:
        """Seed torch's generators from the run's seed, the purpose and the rank."""
        seed = int(derive_key(self.config.seed, f"{purpose} on rank {self.rank}"))
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            with torch.cuda.device(self.device):
                torch.cuda.manual_seed(seed)
        elif self.device.type == "mps":
            torch.mps.manual_seed(seed)

    def _loss_and_count(self, loss: Tensor, count: Tensor | int) -> Tensor:
        """The two results of `loss_fn`, as one float32 tensor (2,) on the device."""
        if torch.is_tensor(count):
            count_tensor = count.to(self.device)
        else:
            # Filling a tensor does not wait for the device, as copying a number to it would.
            count_tensor = loss.new_full((), count, dtype=torch.float32)
        return torch.stack([loss.detach().float(), count_tensor.float()])

    def _require_finite(self, value: float, name: str) -> float:
        """Return the value, or raise `NonFiniteError` if it is infinite or NaN."""
        if not math.isfinite(value):
            raise NonFiniteError(
                f"the {name} is not finite ({value}) at step {self.step}, so training has stopped. "
                "Earlier checkpoints are intact. Try a new run with a lower --lr or a --grad_clip."
            )
        return value

    def _run_callbacks(self, event: str, *arguments: Metrics) -> None:
        """Call the method named `event` on each callback, unless one has failed.

        A failure, such as a full disk, is held until `_agree_to_stop` can tell the other ranks.
        """
        for callback in self.callbacks:
            try:
                if self._failure is None:
                    getattr(callback, event)(self, *arguments)
            except Exception as failure:
                self._failure = failure

    def _agree_to_stop(self) -> bool:
        """Return whether any rank votes to stop. Raise if a callback has failed on any rank."""
        decision = distributed.max_over_ranks(self._vote(), self.device)
        if decision == _FAIL:
            if self._failure:
                raise self._failure
            raise SystemExit(1)  # the rank that failed prints the message
        # The ranks agree on `_interrupted`, whereas `signal` can change on one rank at any moment.
        self._interrupted = decision > _STOP
        if self._interrupted:
            self.signal = decision - _STOP
        if decision == _STOP and not self.stop_reason:
            self.stop_reason = "another process asked"
        return decision > _CONTINUE

    def _vote(self) -> int:
        if self._failure:
            return _FAIL
        if self.signal:
            return _STOP + self.signal
        if self.stop_reason:
            return _STOP
        return _CONTINUE
