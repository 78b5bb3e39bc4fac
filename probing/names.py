"""`ProbeName`, which identifies one of a run's probes, and the paths of the probes' files."""

from typing import Any, NamedTuple
from urllib.parse import quote

PROBES = "probes"
"""The folder of probe files, inside a run's analysis folder."""
PROBED_GAMES = f"{PROBES}/games.npy"
"""The file of the games that the probes were fitted and scored on."""


class ProbeName(NamedTuple):
    """Everything that distinguishes one probe of a run from the others."""

    step: int
    layer: int
    target: str
    probe: str
    """The kind of probe: "linear" or "mlp"."""
    weights: str = "trained"
    """Whose activations the probe reads: the "trained" or the "untrained" model's."""
    hook: str | None = None
    """A hook point inside the layer. None means the residual stream after the layer."""

    @classmethod
    def of(cls, row: dict[str, Any]) -> "ProbeName":
        """The name of the probe that a saved result is about."""
        return cls(**{name: row[name] for name in cls._fields if name in row})

    @property
    def file(self) -> str:
        """The path of the probe's file, relative to the run's analysis folder."""
        folder = f"step_{self.step}" if self.weights == "trained" else "untrained"
        site = f"layer_{self.layer}"
        if self.hook:
            site += "@" + quote(self.hook, safe="")
        return f"{PROBES}/{folder}/{site}_{self.target}_{self.probe}.safetensors"
