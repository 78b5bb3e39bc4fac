"""The settings of the training loop and of the optimizers."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

from models.training.schedule import Schedule, parse_factors
from othello.support.config import Pairs, Settings
from othello.support.errors import require

DEFAULT_STEPS = 10_000
_DEFAULT_LR = {"muon": 0.011, "adamw": 0.002}


@dataclass(frozen=True, kw_only=True)
class TrainerConfig(Settings):
    """How long to train, in what batches, and on what schedule."""

    ALTERNATIVES: ClassVar[Pairs] = (("max_steps", "epochs"),)

    max_steps: int | None = None
    """The length of the run in optimizer steps. 10,000 if neither this nor --epochs is given."""
    epochs: float | None = None
    """The length of the run in passes over the training data, rounded up to a whole step."""
    batch_size: int = 48
    """Examples in a step, over all processes."""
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
    """The last share of the run, over which linear_decay falls."""
    final_lr_fraction: float = 0.0
    """Where linear_decay and cosine_decay end, as a share of the peak."""
    grad_clip: float = 0.0
    """The greatest norm of the whole gradient. 0 turns clipping off."""
    eval_interval: int = 1000
    """Steps between evaluations. There is also one before the first step and after the last."""
    eval_iters: int = 10
    """The fixed batches, of each split, that an evaluation averages over."""
    seed: int = 0
    """Decides the initial weights, the order of the data and dropout."""
    device: str = "auto"
    """auto, cpu, cuda, cuda:N or mps."""
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    """The format of matrix products. auto is bfloat16 where the hardware has it natively."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_steps is None and self.epochs is None:
            object.__setattr__(self, "max_steps", DEFAULT_STEPS)
        self.at_least(
            1, "batch_size", "micro_batch_size", "steps_per_cycle", "eval_interval", "eval_iters"
        )
        self.at_least(0, "max_steps", "epochs", "warmup_steps", "grad_clip")
        self.fractions("final_lr_fraction")
        require(0 < self.decay_fraction <= 1, "--decay_fraction must be above 0 and at most 1")
        parse_factors(self.schedule)

    def total_steps(self, n_examples: int) -> int:
        if self.max_steps is not None:
            return self.max_steps
        return math.ceil(round((self.epochs or 0) * n_examples / self.batch_size, 9))

    def make_schedule(self, total_steps: int) -> Schedule:
        return Schedule(
            self.schedule,
            total_steps,
            min(self.warmup_steps, total_steps // 2),
            self.steps_per_cycle,
            self.decay_fraction,
            self.final_lr_fraction,
        )


@dataclass(frozen=True, kw_only=True)
class OptimizerConfig(Settings):
    """How gradients become updates."""

    DEPENDENTS = (("optimizer", "lr"),)

    optimizer: Literal["muon", "adamw"] = "muon"
    """Muon on the blocks' matrices with AdamW on the rest, or AdamW on everything."""
    lr: float | None = None
    """The peak learning rate: by default 0.011 for muon and 0.002 for adamw."""
    embed_lr_scale: float = 1.3
    """With muon: AdamW's rate on the embeddings, as a multiple of --lr."""
    head_lr_scale: float = 0.3
    """With muon: AdamW's rate on the head and other small parameters, as a multiple of --lr."""
    momentum: float = 0.95
    """Muon's momentum."""
    beta1: float = 0.9
    """Adam's decay of the mean gradient."""
    beta2: float = 0.95
    """Adam's decay of the mean squared gradient."""
    eps: float = 1e-8
    """Adam's epsilon."""
    weight_decay: float = 0.04
    """Decoupled decay, on the matrices of the blocks and of the head."""
    l1_decay: float = 0.03
    """Latch: decoupled L1 decay on its detectors' weights, as a share of their learning rate."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lr is None:
            object.__setattr__(self, "lr", _DEFAULT_LR[self.optimizer])
        self.at_least(0, "lr", "embed_lr_scale", "head_lr_scale", "weight_decay", "l1_decay")
        self.fractions("momentum", "beta1", "beta2")
        require(self.eps > 0, f"--eps must be above 0, not {self.eps}")
