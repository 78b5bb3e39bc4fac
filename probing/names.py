"""What tells one of a run's probes from the others, and where each is kept."""

from typing import Any, NamedTuple
from urllib.parse import quote

PROBES = "probes"
PROBED_GAMES = f"{PROBES}/games.npy"


class ProbeName(NamedTuple):
    step: int
    layer: int
    target: str
    probe: str
    weights: str = "trained"
    hook: str | None = None

    @classmethod
    def of(cls, row: dict[str, Any]) -> "ProbeName":
        return cls(**{name: row[name] for name in cls._fields if name in row})

    @property
    def file(self) -> str:
        folder = f"step_{self.step}" if self.weights == "trained" else "untrained"
        inside = f"@{quote(self.hook, safe='')}" if self.hook else ""
        return (
            f"{PROBES}/{folder}/layer_{self.layer}{inside}_{self.target}_{self.probe}.safetensors"
        )
