"""The learning rate as a product of named factors."""

import math
from dataclasses import dataclass

from othello.support.config import suggestion
from othello.support.errors import OthelloError

FACTORS = ("constant", "linear_warmup", "linear_decay", "cosine_decay", "rsqrt_decay")


@dataclass(frozen=True)
class Schedule:
    """Gives the share of the peak rate for the update that follows `step` finished ones."""

    factors: str
    total_steps: int
    warmup_steps: int = 0
    steps_per_cycle: int | None = None
    decay_fraction: float = 1.0
    final_fraction: float = 0.0

    def __call__(self, step: int) -> float:
        return math.prod(getattr(self, name)(step) for name in parse_factors(self.factors))

    def constant(self, step: int) -> float:
        return 1.0

    def linear_warmup(self, step: int) -> float:
        return min(1.0, (step + 1) / max(1, self.warmup_steps))

    def linear_decay(self, step: int) -> float:
        left = (self.total_steps - step) / max(1.0, self.decay_fraction * self.total_steps)
        return self._down_to_final(min(1.0, left))

    def cosine_decay(self, step: int) -> float:
        cycle = self.steps_per_cycle or max(1, self.total_steps - self.warmup_steps)
        progress = max(0, step - self.warmup_steps) % cycle / cycle
        return self._down_to_final((1 + math.cos(math.pi * progress)) / 2)

    def rsqrt_decay(self, step: int) -> float:
        return min(1.0, math.sqrt(max(1, self.warmup_steps) / (step + 1)))

    def _down_to_final(self, share: float) -> float:
        return self.final_fraction + (1 - self.final_fraction) * share


def parse_factors(text: str) -> list[str]:
    names = [name.strip() for name in text.split("*")]
    for name in names:
        if name not in FACTORS:
            hint = suggestion(name, FACTORS)
            raise OthelloError(f"--schedule: {name!r} is not one of {', '.join(FACTORS)}.{hint}")
    return names
