"""The settings of the training loop and of the optimizers."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

from models.training.schedule import Schedule, parse_factors
from othello.support.config import Groups, Pairs, Settings
from othello.support.errors import require

DEFAULT_STEPS = 10_000
_DEFAULT_LR = {"muon": 0.011, "adamw": 0.002}


@dataclass(frozen=True, kw_only=True)
class TrainerConfig(Settings):
    """How long to train, in what batches, and on what schedule."""

    ALTERNATIVES: ClassVar[Pairs] = (
        ("max_steps", "epochs"),
        ("max_steps", "max_minutes"),
        ("epochs", "max_minutes"),
    )

    GROUPS: ClassVar[Groups] = {
        "training": ("max_steps", "epochs", "max_minutes", "batch_size"),
        "learning rate": (
            *("schedule", "warmup_steps", "steps_per_cycle", "decay_fraction", "final_lr_fraction"),
        ),
        "optimizer": ("grad_clip",),
        "speed and memory": ("micro_batch_size", "dtype"),
        "logging": ("eval_interval", "eval_iters"),
    }

    max_steps: int | None = None
    """The length of the run in optimizer steps. 10,000 if no length is given."""
    epochs: float | None = None
    """The length of the run in passes over the training data, rounded up to a whole step."""
    max_minutes: float | None = None
    """The length of the run by the clock, compiling included. The learning rate's schedule follows
    the clock too, so the number of steps depends on the machine."""
    batch_size: int = 48
    """The number of examples in a step, over all processes."""
    micro_batch_size: int | None = None
    """The most examples in one forward pass. Gradients are accumulated to make up the batch."""
    schedule: str = "constant * linear_warmup * linear_decay"
    """The learning rate's factors: a product of constant, linear_warmup, linear_decay,
    cosine_decay and rsqrt_decay."""
    warmup_steps: int = 100
    """The length of linear_warmup. It shrinks to half of a run that is too short for it."""
    steps_per_cycle: int | None = None
    """cosine_decay starts again after this many steps. By default one cycle fills the run."""
    decay_fraction: float = 0.7
    """The fraction of the run, at its end, over which linear_decay falls."""
    final_lr_fraction: float = 0.0
    """The learning rate at which linear_decay and cosine_decay end, as a fraction of the peak."""
    grad_clip: float = 0.0
    """Clip the norm of the whole gradient to this value. 0 turns clipping off."""
    eval_interval: int = 1000
    """Steps between evaluations. There is also one before the first step and after the last."""
    eval_iters: int = 10
    """The number of batches of each split in an evaluation. They are the same every time."""
    seed: int = 0
    """Decides the initial weights, the order of the data and dropout."""
    device: str = "auto"
    """auto, cpu, cuda, cuda:N or mps."""
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    """The format of matrix products. auto is bfloat16 where the hardware has it natively."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_steps is None and self.epochs is None and self.max_minutes is None:
            object.__setattr__(self, "max_steps", DEFAULT_STEPS)
        self.at_least(
            1, "batch_size", "micro_batch_size", "steps_per_cycle", "eval_interval", "eval_iters"
        )
        self.at_least(0, "max_steps", "epochs", "warmup_steps", "grad_clip")
        require(
            self.max_minutes is None or self.max_minutes > 0,
            f"--max_minutes must be above 0, not {self.max_minutes}",
        )
        self.fractions("final_lr_fraction")
        require(0 < self.decay_fraction <= 1, "--decay_fraction must be above 0 and at most 1")
        parse_factors(self.schedule)

    def total_steps(self, n_examples: int) -> int:
        """The length of the run in steps, for a training split of `n_examples`.

        With `max_minutes` it is a first guess, which a `Trainer` corrects after every step.
        """
        if self.max_minutes is not None:
            return max(DEFAULT_STEPS, 2 * self.warmup_steps)
        if self.max_steps is not None:
            return self.max_steps
        epochs = self.epochs or 0
        steps = epochs * n_examples / self.batch_size
        return math.ceil(round(steps, 9))  # rounded first, so that float error cannot add a step

    def make_schedule(self, total_steps: int) -> Schedule:
        """The learning rate's schedule, with a warm-up of at most half of the run."""
        return Schedule(
            factors=self.schedule,
            total_steps=total_steps,
            warmup_steps=min(self.warmup_steps, total_steps // 2),
            steps_per_cycle=self.steps_per_cycle,
            decay_fraction=self.decay_fraction,
            final_fraction=self.final_lr_fraction,
        )


@dataclass(frozen=True, kw_only=True)
class OptimizerConfig(Settings):
    """The optimizer, its learning rates and its weight decay."""

    DEPENDENTS = (("optimizer", "lr"),)
    GROUPS: ClassVar[Groups] = {
        "learning rate": ("lr", "embed_lr_scale", "head_lr_scale"),
        "optimizer": ("optimizer", "momentum", "beta1", "beta2", "eps", "weight_decay", "l1_decay"),
    }

    optimizer: Literal["muon", "adamw"] = "muon"
    """Muon on the blocks' matrices with AdamW on the rest, or AdamW on everything."""
    lr: float | None = None
    """The peak learning rate: by default 0.011 for muon and 0.002 for adamw."""
    embed_lr_scale: float = 1.3
    """With muon: AdamW's learning rate for the embeddings, as a multiple of --lr."""
    head_lr_scale: float = 0.3
    """With muon: AdamW's learning rate for the head and other small parameters, as a multiple of
    --lr."""
    momentum: float = 0.95
    """Muon's momentum."""
    beta1: float = 0.9
    """Adam's decay rate for its running mean of the gradient."""
    beta2: float = 0.95
    """Adam's decay rate for its running mean of the squared gradient."""
    eps: float = 1e-8
    """Adam's epsilon."""
    weight_decay: float = 0.04
    """Decoupled weight decay, on the matrices of the blocks and of the head."""
    l1_decay: float = 0.03
    """Latch: decoupled L1 decay on the detectors' weights, as a fraction of their learning rate."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lr is None:
            object.__setattr__(self, "lr", _DEFAULT_LR[self.optimizer])
        self.at_least(0, "lr", "embed_lr_scale", "head_lr_scale", "weight_decay", "l1_decay")
        self.fractions("momentum", "beta1", "beta2")
        require(self.eps > 0, f"--eps must be above 0, not {self.eps}")
