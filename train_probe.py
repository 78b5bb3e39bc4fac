"""Fit probes on a model's activations, and write their accuracy as a table and a plot."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from othello.support.cli import clean_exit, parse_flags
from probing.analyses.probes import ANALYSIS, TRANSFER
from probing.analyses.probes.config import TrainProbeConfig

if TYPE_CHECKING:
    from models.base import SequenceModel

__all__ = ["TrainProbeConfig", "main", "run"]


def run(config: TrainProbeConfig, model: "SequenceModel | None" = None) -> dict[str, Any]:
    """Fit, save and print the probes. Returns all that `probes.json` then holds.

    With `refit` off, it only scores the saved probes, and returns the new rows of `transfer.json`.
    """
    if not config.refit:
        return {"results": TRANSFER.run(config.to_transfer(), model)}

    # These load torch, which --help has no need of.
    from models.device import choose_device
    from probing.analyses.probes.measure import open_inputs, with_earlier_checkpoints
    from probing.analyses.probes.method import fit_study

    subject = ANALYSIS.open(config, model)

    # A ProbingDataset for each layer of the dump: pairs of an activation and the true board.
    inputs = open_inputs(subject, config)

    # Fit probes and their controls on some games, and score them all on the others.
    result = fit_study(inputs, config, choose_device(config.device))
    result = with_earlier_checkpoints(result, subject, config)

    # The table sets each probe beside its strongest control.
    return ANALYSIS.save_and_print(subject, result).content


def main(argv: Sequence[str] | None = None, model: "SequenceModel | None" = None) -> None:
    with clean_exit():
        run(TrainProbeConfig.load(**parse_flags(TrainProbeConfig, argv)), model)


if __name__ == "__main__":
    main()
