"""pairs -> probes, accuracy table and plot"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from models.runs import Run
from othello.support.cli import clean_exit, parse_flags
from probing.analyses.probes import ANALYSIS
from probing.analyses.probes.config import TrainProbeConfig
from probing.store import Store

if TYPE_CHECKING:
    from models.base import SequenceModel

__all__ = ["TrainProbeConfig", "main", "run"]


def run(config: TrainProbeConfig, model: "SequenceModel | None" = None) -> dict[str, Any]:
    """Returns all that `probes.json` then holds."""
    config = replace(config, load_dir=(trained := Run.open(config.load_dir)).path)
    ANALYSIS.run(config, model)
    return ANALYSIS.file.content(Store(trained, config.tag).read(ANALYSIS.file))


def main(argv: Sequence[str] | None = None, model: "SequenceModel | None" = None) -> None:
    with clean_exit():
        run(TrainProbeConfig.load(**parse_flags(TrainProbeConfig, argv)), model)


if __name__ == "__main__":
    main()
