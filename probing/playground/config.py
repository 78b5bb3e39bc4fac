"""The settings of the playground."""

from dataclasses import dataclass

from othello.support.errors import require
from probing.config import AnalysisConfig

_MAX_PORT = 65535


@dataclass(frozen=True, kw_only=True)
class PlayConfig(AnalysisConfig):
    """Play against a model in the browser, read its board, and flip a disc inside it."""

    port: int = 8060
    """The port to listen on, at 127.0.0.1. With 0, any free port."""
    browser: bool = True
    """Open the page in the default browser."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.port <= _MAX_PORT, f"--port must be 0 to {_MAX_PORT}, not {self.port}")
