"""The learning rate as a product of named factors."""

import math
from dataclasses import dataclass

from othello.support.config import suggestion
from othello.support.errors import OthelloError

FACTORS = ("constant", "linear_warmup", "linear_decay", "cosine_decay", "rsqrt_decay")


@dataclass(frozen=True)
class Schedule:
    """`schedule(step)` is the fraction of the peak learning rate to use after `step` updates.

    `TrainerConfig` describes the settings.
    """

    factors: str
    """Names from `FACTORS`, joined by "*". Each is a method of this class."""
    total_steps: int
    warmup_steps: int = 0
    steps_per_cycle: int | None = None
    decay_fraction: float = 1.0
    final_fraction: float = 0.0

    def __call__(self, step: int) -> float:
        factors = [getattr(self, name) for name in parse_factors(self.factors)]
        return math.prod(factor(step) for factor in factors)

    def constant(self, step: int) -> float:
        return 1.0

    def linear_warmup(self, step: int) -> float:
        """Rises to 1 over `warmup_steps`."""
        return min(1.0, (step + 1) / max(1, self.warmup_steps))

    def linear_decay(self, step: int) -> float:
        """Stays at 1, then falls to `final_fraction` over the last `decay_fraction` of the run."""
        steps_left = self.total_steps - step
        decay_steps = max(1.0, self.decay_fraction * self.total_steps)
        return self._down_to_final(min(1.0, steps_left / decay_steps))

    def cosine_decay(self, step: int) -> float:
        """After the warm-up, falls from 1 to `final_fraction` along half a cosine in each cycle."""
        cycle_length = self.steps_per_cycle or max(1, self.total_steps - self.warmup_steps)
        steps_since_warmup = max(0, step - self.warmup_steps)
        progress = (steps_since_warmup % cycle_length) / cycle_length
        return self._down_to_final((1 + math.cos(math.pi * progress)) / 2)

    def rsqrt_decay(self, step: int) -> float:
        """After the warm-up, falls from 1 in proportion to 1 / sqrt(step)."""
        return min(1.0, math.sqrt(max(1, self.warmup_steps) / (step + 1)))

    def _down_to_final(self, share: float) -> float:
        """Rescale a decay from 1 to 0 into a decay from 1 to `final_fraction`."""
        return self.final_fraction + (1 - self.final_fraction) * share


def parse_factors(text: str) -> list[str]:
    """The names in a product such as "constant * linear_warmup". An unknown name is an error."""
    names = [name.strip() for name in text.split("*")]
    for name in names:
        if name not in FACTORS:
            hint = suggestion(name, FACTORS)
            raise OthelloError(f"--schedule: {name!r} is not one of {', '.join(FACTORS)}.{hint}")
    return names
