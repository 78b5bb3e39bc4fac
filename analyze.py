"""evaluate | intervene | saliency | report"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from othello.cli import clean_exit, parse_command
from othello.config import Settings
from othello.errors import require
from othello.held_out import AnalysisConfig, held_out_games
from othello.runs import Run, Step
from probing import results
from probing.interventions.config import CalibrationConfig, Edit, Method
from probing.report.table import evaluation_table, intervention_table, saliency_table


@dataclass(frozen=True, kw_only=True)
class EvaluateConfig(AnalysisConfig):
    """Score a model on held-out games: loss against its floor, and how legal its moves are."""

    n_games: int = 5000
    """Games to score."""
    n_sampled: int = 500
    """Games for the model to play by itself, and no more than --n_games."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(1, "n_games", "n_sampled")


@dataclass(frozen=True, kw_only=True)
class InterveneConfig(CalibrationConfig):
    """Flip or erase a disc inside a model, and score its moves against the edited board."""

    ALTERNATIVES = (("cases", "n_cases"),)

    cases: Path | None = None
    """A file of cases, such as Li's intervention_benchmark.pkl. By default they are generated."""
    n_cases: int | None = None
    """Games to generate cases from, one of each kind from each. 500 if not given."""
    edit: tuple[Edit, ...] = ("flip", "erase")
    """What happens to the disc."""
    method: tuple[Method, ...] = ()
    """Nanda's vector addition, Li's gradient descent through the probe, or the difference that a
    regression on the board finds. By default the first two, and for the latch all three."""
    play_on: tuple[int, ...] = (0,)
    """Score each edit after this many further legal moves on the edited board."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(1, "n_cases")
        self.at_least(0, "play_on")
        require(self.edit and self.play_on, "--edit and --play_on each need at least one value")


@dataclass(frozen=True, kw_only=True)
class SaliencyConfig(CalibrationConfig):
    """Map which discs, as a model holds them, make it choose a move in a position."""

    moves: str = ""
    """The game so far, such as f5d6c3."""
    move: str | None = None
    """The move to explain. By default, the model's likeliest."""
    method: Method | None = None
    """How each disc is flipped. By default gradient, and for the latch regression."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.moves.strip(), "give --moves, the game so far, such as f5d6c3")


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


Config = EvaluateConfig | InterveneConfig | SaliencyConfig | ReportConfig


def run(config: Config) -> dict[str, Any]:
    match config:
        case InterveneConfig():
            return intervene(config)
        case SaliencyConfig():
            return saliency(config)
        case ReportConfig():
            return report(config)
        case _:
            return evaluate(config)


def evaluate(config: EvaluateConfig) -> dict[str, Any]:
    from models import load_model
    from models.device import keep_freed_memory
    from models.evaluate import evaluate_in_depth
    from models.sampling import sample_games, score_whole_games

    keep_freed_memory()
    trained = Run.open(config.load_dir)
    folder, step = trained.analysis_dir(config.tag), trained.resolve_step(config.step)
    games, data = held_out_games(trained, config.n_games, config.seed, config.data_dir)
    model = load_model(trained.path, step, config.device)
    scores = evaluate_in_depth(model, games, config.seed)
    # It opens as these games do: a model of tournament records may know no first move but f5.
    n_sampled = min(config.n_sampled, config.n_games)
    played = score_whole_games(sample_games(model, n_sampled, config.seed, openings=games[:, 0]))
    result = {
        "format_version": results.FORMAT_VERSION,
        **scores | played,
        "intervals": scores["intervals"] | played["intervals"],
        **trained.describe_model(step),
        "data": data,
        "seed": config.seed,
        "settings": {"n_games": config.n_games, "n_sampled": config.n_sampled},
        "training_games": trained.training_games(),
        "history": trained.metrics(),
    }
    with results.locked(folder):
        results.write_evaluation(folder, result)
    print(f"{evaluation_table(result)}\nWrote {folder / results.EVALUATION}")
    return result


def intervene(config: InterveneConfig) -> dict[str, Any]:
    from models.device import keep_freed_memory
    from probing.interventions.study import Subject, run_interventions
    from probing.report.gallery import intervention_pictures, save_pictures

    keep_freed_memory()
    subject = Subject(config)
    rows = run_interventions(
        subject, config.edit, config.method, config.n_cases, config.cases, config.play_on
    )
    pictures = intervention_pictures([rows], subject.model.config.n_layers > 1)
    save_pictures(pictures, subject.folder / results.FIGURES)
    print(f"{intervention_table(rows)}\nWrote {subject.folder / results.INTERVENTIONS}")
    return {"results": rows}


def saliency(config: SaliencyConfig) -> dict[str, Any]:
    from probing.interventions.study import Subject
    from probing.report.gallery import saliency_pictures, save_pictures
    from probing.saliency import run_saliency

    subject = Subject(config)
    row = run_saliency(subject, config.moves, config.move, config.method)
    (picture,) = save_pictures(saliency_pictures([row]), subject.folder / results.FIGURES)
    print(f"{saliency_table(row)}\nWrote {subject.folder / results.SALIENCY} and {picture}")
    return row


def report(config: ReportConfig) -> dict[str, Any]:
    from probing.report.analyses import Analyses
    from probing.report.page import tables_folder, write_report

    opened = [Run.open(path) for path in config.load_dir] or [Run.open()]
    distinct = {each.path.resolve(): each for each in opened}.values()
    runs = [Analyses(each, config.step, config.tag, config.data_dir) for each in distinct]
    default = runs[0].folder / results.REPORT if len(runs) == 1 else Path("comparison.html")
    output = config.output or default
    write_report(runs, output)
    print(f"Wrote {output}, and its tables to {tables_folder(output)}")
    return {"output": output}


def main(argv: Sequence[str] | None = None) -> None:
    commands: dict[str, type[Config]] = {
        "evaluate": EvaluateConfig,
        "intervene": InterveneConfig,
        "saliency": SaliencyConfig,
        "report": ReportConfig,
    }
    with clean_exit():
        run(parse_command(commands, argv))


if __name__ == "__main__":
    main()
