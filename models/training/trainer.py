"""A training loop for any torch model."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from models.device import choose_device, choose_dtype
from models.training import distributed
from models.training.config import TrainerConfig
from models.training.data import BatchSource, prefetch, to_device
from othello.engine.hashing import derive_key
from othello.support.errors import OthelloError, require

LossFn = Callable[[nn.Module, Sequence[Tensor]], tuple[Tensor, Tensor | int]]
"""Gives the sum of a batch's losses and their number. The loss of a step is the sum of the sums
over the sum of the numbers, however the batch is divided between processes and forward passes."""
Metrics = dict[str, Any]
"""One evaluation: "step", "train_loss", "val_loss", "examples" and "lr", where measured."""


class NonFiniteError(OthelloError):
    """Training diverged."""


class Callback:
    """Override the events that you need. Any of them may call `trainer.stop()`."""

    on_every_rank = False
    """By default only the first process runs a callback, so that only one writes."""

    def on_start(self, trainer: Trainer) -> None:
        """Before the first step. On a resumed run, `trainer.step` is above 0."""

    def on_eval(self, trainer: Trainer, metrics: Metrics) -> None:
        """After an evaluation, and before that step's `on_step`."""

    def on_step(self, trainer: Trainer) -> None:
        """After each update."""

    def on_end(self, trainer: Trainer) -> None:
        """After the last step, a stop or an interruption, but not after an error."""

    def close(self) -> None:
        """Always, last of all."""


class Trainer:
    """Trains `model`, in several processes if a process group has been joined.

    A step's batch, learning rate and random numbers follow from the seed and the step alone. So the
    weights, the optimizers' states and `step` are all that an exact resume needs.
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
        self.config = config = config or TrainerConfig()
        self.device = choose_device(config.device)
        self.dtype = choose_dtype(config.dtype, self.device)
        self.model, self.loss_fn = model.to(self.device), loss_fn
        self.optimizers = [optimizers] if isinstance(optimizers, Optimizer) else list(optimizers)
        self.train_data, self.val_data = train_data, val_data
        self.rank, self.world_size = distributed.rank(), distributed.world_size()
        require(
            config.batch_size >= self.world_size, "--batch_size is less than one for each process"
        )
        self.callbacks = [each for each in callbacks if self.rank == 0 or each.on_every_rank]
        self.total_steps = config.total_steps(len(train_data))
        self.schedule = config.make_schedule(self.total_steps)

        self.step = 0
        """The number of updates made."""
        self.history: list[Metrics] = []
        """Every evaluation so far."""
        self.loss = math.nan
        """The loss of the latest batch."""
        self.stop_reason: str | None = None
        self.signal = 0
        """The signal that interrupted training, if one did."""

        for group in self._groups:
            group.setdefault("initial_lr", group["lr"])
        self._failure: Exception | None = None
        self._interrupted = False

    @property
    def _groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.optimizers for group in optimizer.param_groups]

    def fit(self) -> list[Metrics]:
        """Train until the last step, a stop or an interruption, and return the evaluations."""
        self.stop_reason, self.signal, self._failure = None, 0, None
        model: nn.Module = self.model.train()
        if self.world_size > 1:
            model = DistributedDataParallel(model)
        with ExitStack() as stack:
            for callback in self.callbacks:
                stack.callback(callback.close)
            stack.enter_context(torch.random.fork_rng(devices=[]))
            steps = range(self.step, self.total_steps)
            batches = stack.enter_context(closing(prefetch(self._load_step, steps)))
            self._tell("on_start")
            self._evaluate_if_due()
            while not self._agree_to_stop() and self.step < self.total_steps:
                self._train_step(model, next(batches))
                self._evaluate_if_due()
                self._tell("on_step")
            if not self._interrupted:  # that has to save quickly, and leaves no trace in `history`
                self._evaluate_if_due(is_last=True)
            self._tell("on_end")
            self._agree_to_stop()
        return self.history

    def stop(self, reason: str = "a callback asked") -> None:
        """End the run after this step. It reaches every process."""
        self.stop_reason = reason

    def interrupt(self, signal: int) -> None:
        """Pause the run after this step, with no last evaluation. It reaches every process."""
        self.signal = signal

    def evaluate(self) -> dict[str, float]:
        """The losses on the first `eval_iters` batches of each split, with no example twice."""
        losses, size = {}, self.config.batch_size
        with self._evaluating():
            for name, data in (("train_loss", self.train_data), ("val_loss", self.val_data)):
                if data is None:
                    continue
                self._seed(name)
                end, sums = (
                    min(self.config.eval_iters * size, len(data)),
                    torch.zeros(2, device=self.device),
                )
                for first in range(0, end, size):
                    for batch in self._load(data, first, min(first + size, end)):
                        sums += self._as_sums(*self._loss(self.model, batch))
                total, count = distributed.sum_over_ranks(sums).tolist()
                if count:
                    losses[name] = self._finite(total / count, name.replace("_", " "))
        return losses

    def require_sound(self) -> None:
        """Raise `NonFiniteError` if the last update broke the model. Needs no other rank."""
        if not all(each.isfinite().all() for each in self.model.state_dict().values()):
            self._finite(math.nan, "value of a weight")
        with self._evaluating():
            batch = self._load(self.train_data, 0, self.config.batch_size)[0]
            self._finite(self._loss(self.model, batch)[0].item(), "loss")

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        was_training = self.model.training
        self.model.eval()
        # Compiling a second graph, for these few batches, would cost more than it saves.
        with torch.no_grad(), torch.compiler.set_stance("force_eager"):
            yield
        self.model.train(was_training)

    def autocast(self) -> torch.autocast:
        return torch.autocast(
            self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16
        )

    def _train_step(self, model: nn.Module, micro_batches: list[list[Tensor]]) -> None:
        self._seed(f"step {self.step}")
        self.model.zero_grad()
        sums = torch.zeros(2, device=self.device)
        for batch in micro_batches:
            waits = isinstance(model, DistributedDataParallel) and batch is not micro_batches[-1]
            with model.no_sync() if waits else nullcontext():  # type: ignore[operator]
                loss, count = self._loss(model, batch)
                loss.backward()
            sums += self._as_sums(loss, count)
        grads = [each.grad for each in self.model.parameters() if each.grad is not None]
        norms = nn.utils.get_total_norm(grads).to(sums).view(1)
        # This is the step's one wait for the device.
        total, number, norm = torch.cat([distributed.sum_over_ranks(sums), norms]).tolist()
        self.loss = self._finite(total / (number or 1), "loss")

        # DDP has averaged the ranks' summed gradients. Dividing only now, by the whole batch's
        # count, gives one large batch's gradient also where padding differs between the parts.
        scale = self.world_size / (number or 1)
        norm = self._finite(scale * norm, "gradient")
        if 0 < self.config.grad_clip < norm:
            scale *= self.config.grad_clip / norm
        if grads:
            torch._foreach_mul_(grads, scale)

        factor = self.schedule(self.step)
        for group in self._groups:
            group["lr"] = group["initial_lr"] * factor
        for optimizer in self.optimizers:
            optimizer.step()
        self.step += 1

    def _evaluate_if_due(self, is_last: bool = False) -> None:
        is_due = (
            is_last or self.step % self.config.eval_interval == 0 or self.step == self.total_steps
        )
        if is_due and not (self.history and self.history[-1]["step"] == self.step):
            metrics: Metrics = {"step": self.step, **self.evaluate()}
            metrics["examples"] = self.step * self.config.batch_size
            if self.step:
                metrics["lr"] = self._groups[0]["initial_lr"] * self.schedule(self.step - 1)
            self.history.append(metrics)
            self._tell("on_eval", metrics)

    def _load_step(self, step: int) -> list[list[Tensor]]:
        size = self.config.batch_size
        return self._load(self.train_data, step * size, (step + 1) * size)

    def _load(self, data: BatchSource, first: int, end: int) -> list[list[Tensor]]:
        """This rank's share of a range of positions, in pieces for one forward pass each."""
        positions = np.arange(first + self.rank, end, self.world_size)
        size = self.config.micro_batch_size or self.config.batch_size
        pieces = (positions[i : i + size] for i in range(0, len(positions), size))
        # MPS is not safe to use from the prefetching thread, so `_loss` makes that copy.
        device = torch.device("cpu") if self.device.type == "mps" else self.device
        return [to_device(data.batch(piece), device) for piece in pieces]

    def _loss(self, model: nn.Module, batch: list[Tensor]) -> tuple[Tensor, Tensor | int]:
        with self.autocast():
            return self.loss_fn(model, [each.to(self.device) for each in batch])

    def _seed(self, purpose: str) -> None:
        seed = int(derive_key(self.config.seed, f"{purpose} on rank {self.rank}"))
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            with torch.cuda.device(self.device):
                torch.cuda.manual_seed(seed)
        elif self.device.type == "mps":
            torch.mps.manual_seed(seed)

    def _as_sums(self, loss: Tensor, count: Tensor | int) -> Tensor:
        # Copying a plain number to the device would wait for it.
        number = (
            count.to(self.device)
            if torch.is_tensor(count)
            else loss.new_full((), count, dtype=torch.float32)
        )
        return torch.stack([loss.detach().float(), number.float()])

    def _finite(self, value: float, name: str) -> float:
        if not math.isfinite(value):
            raise NonFiniteError(
                f"the {name} is not finite ({value}) at step {self.step}, so training has stopped. "
                "Earlier checkpoints are intact. Try a new run with a lower --lr or a --grad_clip."
            )
        return value

    def _tell(self, event: str, *arguments: Metrics) -> None:
        """A failure, such as a full disk, is held until the other ranks can be told of it."""
        for callback in self.callbacks:
            try:
                if self._failure is None:
                    getattr(callback, event)(self, *arguments)
            except Exception as failure:
                self._failure = failure

    def _agree_to_stop(self) -> bool:
        """The weightiest wish of any rank wins: 0 go on, 1 stop, 1 + n signal n, 1000 fail."""
        wish = 1000 if self._failure else 1 + self.signal if self.signal else bool(self.stop_reason)
        wish = distributed.max_over_ranks(int(wish), self.device)
        if wish == 1000:
            raise self._failure or SystemExit(1)
        self._interrupted = wish > 1  # `signal` itself can change on one rank at any moment
        if self._interrupted:
            self.signal = wish - 1
        if wish == 1:
            self.stop_reason = self.stop_reason or "another process asked"
        return wish > 0
