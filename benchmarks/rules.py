"""Each rule set: how fast its games are made, and what a short latch learns of it."""

from functools import partial
from pathlib import Path

import tyro

from benchmarks.measure import ROOT, calls_per_second, print_header, print_row, run_python
from models.runs import Run
from othello import Rules, generate_games
from probing.analyses import evaluation
from probing.analyses.probes.curves import CONTROL_NAMES
from probing.analyses.probes.probed import ProbeCurves
from probing.analyses.probes.verdict import judge
from probing.report.run_report import RunReport

RULES = Rules(), Rules("no_middle_flip"), Rules("delete_flanked"), Rules(board_size=6)


def main(folder: Path = ROOT / "runs/rules_benchmark", max_steps: int = 1500) -> None:
    """Runs that are already in the folder are not made again."""
    speeds = dict.fromkeys(RULES, 0.0)
    for rules in 10 * RULES:  # in turns, so that all meet the same noise
        make = partial(generate_games, 100_000, rules=rules)
        speeds[rules] = max(speeds[rules], 100_000 * calls_per_second(make, 0.2))
    print_header("Rules", "Games/s", "Legal %", "Probe %", "Strongest control %", "Untrained %")
    for rules in RULES:
        place = folder.resolve() / f"{rules.name}_{rules.board_size}"
        game = "--rules", rules.name, "--board_size", rules.board_size
        length = "--preset", "latch", "--max_steps", max_steps
        run_python("reproduce.py", *game, *length, "--checkpoints", 0, "--run_dir", place)
        found = RunReport(Run(place))
        curve = ProbeCurves(found).curve()
        assert curve is not None
        control = judge(curve).lead.control
        print_row(
            rules,
            f"{speeds[rules]:,.0f}",
            f"{100 * found.rows(evaluation.ANALYSIS.file)[-1]['legal_top1']:.2f}",
            f"{100 * curve.best['cell_accuracy']:.2f}",
            f"{100 * curve.controls[control]['cell_accuracy']:.2f}, {CONTROL_NAMES[control]}",
            f"{100 * curve.controls['untrained']['cell_accuracy']:.2f}",
        )


if __name__ == "__main__":
    tyro.cli(main)
