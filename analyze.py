"""evaluate | probe | intervene | saliency | patch | neurons | sae | coherence | report"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from models.runs import Run, Step
from othello.support.cli import clean_exit, parse_command
from othello.support.config import Settings
from othello.support.errors import require
from probing.analyses.evaluation.config import EvaluateConfig
from probing.analyses.interventions.config import InterveneConfig
from probing.analyses.saliency.config import SaliencyConfig
from probing.analysis import ANALYSES
from probing.config import AnalysisConfig
from probing.store import REPORT

if TYPE_CHECKING:
    from models.base import SequenceModel

__all__ = ["EvaluateConfig", "InterveneConfig", "ReportConfig", "SaliencyConfig", "main", "run"]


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
    """Returns the new rows under "results", and a lone row's keys too. A run that holds a wrapped
    model needs that `model`."""
    if isinstance(config, ReportConfig):
        return report(config)
    by_settings = {analysis.settings: analysis for analysis in ANALYSES.values()}
    known = [by_settings[kind] for kind in type(config).__mro__ if kind in by_settings]
    require(known, f"no analysis is registered with {type(config).__name__} as its settings")
    assert isinstance(config, AnalysisConfig)
    rows = known[0].run(config, model)
    return (rows[0] if len(rows) == 1 else {}) | {"results": rows}


def report(config: ReportConfig) -> dict[str, Any]:
    from probing.report.page import tables_folder, write_report
    from probing.report.run_report import RunReport

    opened = [Run.open(path) for path in config.load_dir] or [Run.open()]
    distinct = {each.path.resolve(): each for each in opened}.values()
    runs = [RunReport(each, config.step, config.tag, config.data_dir) for each in distinct]
    default = runs[0].store.folder / REPORT if len(runs) == 1 else Path("comparison.html")
    output = config.output or default
    write_report(runs, output)
    print(f"Wrote {output}, and its tables to {tables_folder(output)}")
    return {"output": output}


evaluate = intervene = saliency = run


def main(argv: Sequence[str] | None = None, model: "SequenceModel | None" = None) -> None:
    commands: dict[str, type[Settings]] = {x.command: x.settings for x in ANALYSES.values()}
    with clean_exit():
        run(parse_command(commands | {"report": ReportConfig}, argv), model)


if __name__ == "__main__":
    main()
