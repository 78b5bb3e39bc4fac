"""The clock of a run whose length is a time."""

import time

_MAX_SETUP_SHARE = 0.5
"""However slow the start is, this much of a run's time at most is charged to it."""


class Clock:
    """Counts a run's seconds against its limit, across interruptions.

    Setting up, which includes compiling, comes out of the limit. The learning rate's schedule is
    spread over the time that is left for training.
    """

    def __init__(self, limit_seconds: float) -> None:
        self.limit_seconds = limit_seconds
        self.setup_seconds = 0.0
        self.training_seconds = 0.0
        self._last_reading = time.monotonic()

    def count_setup(self) -> None:
        """Charge the time since the last count to setting up.

        A resumed run sets up for free. Otherwise that could use up the rest of its schedule.
        """
        seconds = self._lap()
        if self.training_seconds == 0:
            self.setup_seconds += seconds

    def count_training(self) -> None:
        """Charge the time since the last count to training."""
        self.training_seconds += self._lap()

    @property
    def seconds(self) -> float:
        return self.setup_seconds + self.training_seconds

    @property
    def progress(self) -> float:
        """The share of the time for training that has been used. The run ends at 1."""
        setup_seconds = min(self.setup_seconds, _MAX_SETUP_SHARE * self.limit_seconds)
        return self.training_seconds / (self.limit_seconds - setup_seconds)

    def state(self) -> dict[str, float]:
        """What a checkpoint keeps of the clock."""
        return {
            "limit_seconds": self.limit_seconds,
            "setup_seconds": self.setup_seconds,
            "training_seconds": self.training_seconds,
        }

    def carry_on(self, state: dict[str, float]) -> None:
        """Start from the time that a checkpoint had used."""
        self.setup_seconds = state["setup_seconds"]
        self.training_seconds = state["training_seconds"]

    def _lap(self) -> float:
        previous = self._last_reading
        self._last_reading = time.monotonic()
        return self._last_reading - previous
