"""The settings of `analyze.py mixture`."""

from dataclasses import dataclass

from probing.analyses.interventions.config import CalibrationConfig, Method
from probing.config import DEFAULT_GAMES, AnalysisConfig, ProbeConfig


def games_for(total_games: int) -> int:
    """How many mixed games give each rule set's probe about as much as one on `total_games`."""
    return 5 * total_games // 2


@dataclass(frozen=True, kw_only=True)
class MixtureConfig(AnalysisConfig):
    """On a mixture of rule sets: how near the best possible, and with one board or two?"""

    n_games: int = games_for(DEFAULT_GAMES)
    """Number of held-out games, of both rule sets together. Probes are fitted on 70%, layers and
    edits are chosen on 10%, and every score is from the other 20%."""
    layer: tuple[int, ...] = ()
    """The layers to probe and to edit. By default, every layer after the embeddings."""
    probe_steps: int | None = None
    """Number of Adam steps for each probe and control. By default, until each has converged."""
    probe_batch_size: int = ProbeConfig.probe_batch_size
    """Number of positions in each Adam step."""
    method: tuple[Method, ...] = ()
    """The edit methods, as in analyze.py intervene. The default is add, and for the latch
    architecture regression too."""
    scale: tuple[float, ...] = CalibrationConfig.scale
    """The edit sizes that calibration tries."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(1, "n_games", "probe_steps", "probe_batch_size")
        CalibrationConfig(layer=self.layer, scale=self.scale)  # it checks both

    @property
    def fitting(self) -> ProbeConfig:
        """The settings of each linear probe's fit."""
        return ProbeConfig(probe_steps=self.probe_steps, probe_batch_size=self.probe_batch_size)
