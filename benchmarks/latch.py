"""The latch's quality at each length of training, by the commands that users run."""

from pathlib import Path

import tyro

from benchmarks.measure import ROOT, print_header, print_row, run_python
from models.runs import Run
from probing.analyses import evaluation, interventions
from probing.analyses.interventions.present import headline_intervention
from probing.analyses.probes.probed import ProbeCurves
from probing.report.run_report import RunReport

RUNS = {
    "short": "--architecture latch --max_steps 2000",
    "preset": "--preset latch",
    "bundled": "--pretrained latch",
}


def main(folder: Path = ROOT / "runs/latch_benchmark", cases: Path | None = None) -> None:
    """Runs that are already in the folder are not made again. The flips are scored on --cases,
    such as Li's intervention_benchmark.pkl, or else on generated arbitrary boards."""
    print_header(
        *("`reproduce.py`", "Games", "Legal %", "Whole games %"),
        *("Probe %", "Transcript %", "Untrained %", "Flip error", "No edit", "Random direction"),
    )
    for name, flags in RUNS.items():
        place = folder.resolve() / name
        run_python("reproduce.py", *flags.split(), "--run_dir", place)
        if cases:
            given = "--cases", cases.resolve(), "--edit", "flip"
            run_python("analyze.py", "intervene", "--load_dir", place, *given)
        found = RunReport(Run(place))
        curve, kind = ProbeCurves(found).curve(), "file" if cases else "arbitrary"
        assert curve is not None
        flip = headline_intervention(
            [row for row in found.rows(interventions.ANALYSIS.file) if row["cases"] == kind]
        )
        played = found.rows(evaluation.ANALYSIS.file)[-1]
        probes = curve.best, curve.controls["transcript"], curve.controls["untrained"]
        print_row(
            f"`{flags}`",
            f"{found.games_seen:,}",
            f"{100 * played['legal_top1']:.2f}",
            f"{100 * played['whole_games_legal']:.1f}",
            *(f"{100 * row['cell_accuracy']:.2f}" for row in probes),
            *(f"{flip[key]:.2f}" for key in ("error", "null_error", "random_error")),
        )


if __name__ == "__main__":
    tyro.cli(main)
