"""The settings of `analyze.py figures`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from models.recipe import Pretrained
from othello.support.errors import require
from probing.config import DEFAULT_GAMES, AnalysisConfig, ProbeConfig

Paper = Literal["li", "nanda", "mamba"]
Width = Literal["column", "page"]
FOLDER = "paper"
LI_HIDDEN = ProbeConfig.probe_hidden
"""The width of the MLP probes in the papers' tables."""


@dataclass(frozen=True, kw_only=True)
class FiguresConfig(AnalysisConfig):
    """Make the papers' figures and tables for this model, in the run's paper/ folder.

    Whatever has been measured is kept, so an interrupted command goes on where it stopped.
    """

    ALTERNATIVES = (("cases", "n_cases"),)

    pretrained: Pretrained | None = None
    """Study a bundled model, or one of Li's from the Hugging Face hub. Its run is made in
    --load_dir, by default runs/NAME."""
    paper: tuple[Paper, ...] = ("li", "nanda", "mamba")
    """Whose figures to make: Li et al.'s, Nanda et al.'s, or those of othello_mamba's README."""
    width: Width = "column"
    """Draw for one column of a two-column paper (3.25 inches), or for the page (6.5 inches)."""
    cases: Path | None = None
    """A file of discs to flip, such as Li's intervention_benchmark.pkl. By default they are
    generated."""
    championship: Path | None = None
    """A run that was trained on tournament games, for Li et al.'s other rows."""
    beside: tuple[Path, ...] = ()
    """More runs to overlay in othello_mamba's figures."""
    total_games: int = DEFAULT_GAMES
    """Games for the probes, fitting and scoring together."""
    n_cases: int | None = None
    """Games from which the edits' cases are generated, 1,000 by default."""
    n_calibration: int = 200
    """Further games, on whose cases the edits' layers and scales are chosen."""
    probe_widths: tuple[int, ...] = (8, 32)
    """Widths of MLP probe for Li et al.'s Figure 6, besides 128. The paper has 2, 4, ..., 512."""
    probe_seeds: int = 3
    """How many seeds the best layer's black_white probes are fitted with, for their spread."""
    probe_steps: int | None = None
    """Adam steps for each probe and control. By default, until each has converged."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(2, "total_games")
        self.at_least(1, "n_cases", "n_calibration", "probe_widths", "probe_seeds", "probe_steps")
        require(self.paper, "--paper needs at least one of li, nanda and mamba")

    @property
    def hidden_widths(self) -> list[int]:
        return sorted({*self.probe_widths, LI_HIDDEN})
