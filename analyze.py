"""Run one analysis of a model, write its report or the papers' figures, or play against it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from models.runs import Run, Step
from othello.support.cli import clean_exit, parse_command
from othello.support.config import Settings
from othello.support.errors import OthelloError, require
from probing.analyses.evaluation.config import EvaluateConfig
from probing.analyses.interventions.config import InterveneConfig
from probing.analyses.saliency.config import SaliencyConfig
from probing.analysis import ANALYSES, Analysis
from probing.config import AnalysisConfig
from probing.paper.config import FiguresConfig
from probing.playground.config import PlayConfig
from probing.store import REPORT

if TYPE_CHECKING:
    from models.base import SequenceModel
    from probing.report.run_report import RunReport

__all__ = [
    "EvaluateConfig",
    "FiguresConfig",
    "InterveneConfig",
    "PlayConfig",
    "ReportConfig",
    "SaliencyConfig",
    "main",
    "run",
]


@dataclass(frozen=True, kw_only=True)
class ReportConfig(Settings):
    """Write the findings, figures and tables of one run, or a comparison of several, as a page."""

    load_dir: tuple[Path, ...] = ()
    """The runs. By default, the newest in runs/."""
    output: Path | None = None
    """The page. By default report.html in the run, or for several runs comparison.html here."""
    step: Step = "last"
    """The checkpoint: a step, the last one, or the best by validation loss."""
    data_dir: Path | None = None
    """Show only what was measured on this folder's games."""
    tag: str | None = None
    """Report on the analysis under analyses/TAG in each run."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.output is None
            or (self.output.suffix.lower() in (".html", ".htm") and not self.output.is_dir()),
            f"--output {self.output} must be a file whose name ends in .html",
        )


def run(config: Settings, model: "SequenceModel | None" = None) -> dict[str, Any]:
    """Run the analysis that takes these settings. A run of a wrapped model needs that `model`.

    Returns the new rows under "results". If there is only one, its keys are at the top level too.
    """
    if isinstance(config, ReportConfig):
        return report(config)
    if isinstance(config, FiguresConfig):
        from probing.paper.command import make_figures

        return make_figures(config, model)
    if isinstance(config, PlayConfig):
        from probing.playground.server import play

        play(config, model)
        return {}
    analysis = _analysis_for(config)
    assert isinstance(config, AnalysisConfig)
    rows = analysis.run(config, model)
    if len(rows) == 1:
        return rows[0] | {"results": rows}
    return {"results": rows}


def _analysis_for(config: Settings) -> Analysis:
    """The one that is registered with the config's class, or with its nearest base class."""
    by_settings = {analysis.settings: analysis for analysis in ANALYSES.values()}
    for settings in type(config).__mro__:
        if settings in by_settings:
            return by_settings[settings]
    raise OthelloError(f"no analysis is registered with {type(config).__name__} as its settings")


def report(config: ReportConfig) -> dict[str, Any]:
    from probing.report.run_report import RunReport

    runs = [Run.open(path) for path in config.load_dir] or [Run.open()]
    distinct_runs = {run.path.resolve(): run for run in runs}.values()
    reports = [RunReport(run, config.step, config.tag, config.data_dir) for run in distinct_runs]
    if config.output:
        output = config.output
    elif len(reports) == 1:
        output = reports[0].store.folder / REPORT
    else:
        output = Path("comparison.html")
    write_page(reports, output)
    return {"output": output}


def write_page(reports: "Sequence[RunReport]", output: Path) -> None:
    from probing.report.page import tables_folder, write_report

    write_report(reports, output)
    print(f"Wrote {output}, and its tables to {tables_folder(output)}")


def main(argv: Sequence[str] | None = None, model: "SequenceModel | None" = None) -> None:
    commands: dict[str, type[Settings]] = {
        analysis.command: analysis.settings for analysis in ANALYSES.values()
    }
    commands["report"] = ReportConfig
    commands.setdefault("figures", FiguresConfig)  # a user's own analysis may have these names
    commands.setdefault("play", PlayConfig)
    with clean_exit():
        run(parse_command(commands, argv), model)


if __name__ == "__main__":
    main()
