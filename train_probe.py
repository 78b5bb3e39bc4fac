"""Fit probes on a model's activations, and write their accuracy as a table and a plot."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from othello.support.cli import clean_exit, parse_flags
from probing.analyses.probes import ANALYSIS
from probing.analyses.probes.config import TrainProbeConfig
from probing.probe_results import PROBES

if TYPE_CHECKING:
    from models.base import SequenceModel

__all__ = ["TrainProbeConfig", "main", "run"]


def run(config: TrainProbeConfig, model: "SequenceModel | None" = None) -> dict[str, Any]:
    """Fit, save and print the probes. Returns all that `probes.json` then holds."""
    saved = ANALYSIS.fit(config, model)
    return PROBES.content(saved.all_rows)


def main(argv: Sequence[str] | None = None, model: "SequenceModel | None" = None) -> None:
    with clean_exit():
        run(TrainProbeConfig.load(**parse_flags(TrainProbeConfig, argv)), model)


if __name__ == "__main__":
    main()
