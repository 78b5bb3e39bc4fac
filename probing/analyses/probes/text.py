"""The plain-text table of probe scores that `train_probe.py` prints."""

import textwrap
from typing import Any

from probing.analyses.probes.captions import (
    describe_place,
    describe_positions,
    describe_probe,
    probes_caption,
)
from probing.analyses.probes.curves import Curve, control_name, curves
from probing.analyses.probes.verdict import Verdict, judge
from probing.config import PHASES
from probing.result_file import Row

_METRIC_TITLES = {
    "cell_accuracy": "cell %",
    "occupied_accuracy": "occupied %",
    "board_accuracy": "board %",
    "f1": "F1 %",
    "r2": "R² %",
}
_INDENT = "  "
_LABEL_WIDTH = 26
_CELL_WIDTH = 11
_GAP = "    "
"""Separates the left group of columns from the right group."""
_TEXT_WIDTH = 96


def probe_table(results: dict[str, Any], step: int | None = None) -> str:
    """For each probe in `probes.json`: its scores by layer and phase, its controls, a verdict."""
    lines = [probes_caption(results, step)]
    for curve in curves(results, step):
        metrics = [
            metric
            for metric in _METRIC_TITLES
            if metric in curve.most_common or metric in curve.best
        ]
        verdict = judge(curve)
        lines.append("")
        if curve.hook or "where" in curve.best:
            lines.append(f"{describe_probe(curve.best)}{describe_positions(curve.best)}:")
        lines += _layer_lines(curve, metrics)
        lines += _phase_lines(curve, verdict, metrics)
        lines += _verdict_lines(curve, verdict)
    return "\n".join(lines)


def _layer_lines(curve: Curve, metrics: list[str]) -> list[str]:
    """Each layer of the trained model beside the untrained model's, and then the other controls."""
    titles = "".join(_METRIC_TITLES[metric].rjust(_CELL_WIDTH) for metric in metrics)
    lines = [
        _heading(f"{curve.target}, {curve.probe}", "trained", "untrained", metrics),
        _heading("", titles, titles, metrics),
    ]
    for layer, trained in sorted(curve.trained.items()):
        untrained = curve.untrained.get(layer, {})
        lines.append(_line(describe_place(trained), [trained, untrained], metrics))
    for name, control in curve.controls.items():
        if name != "untrained":
            label = control_name(name, control).removeprefix("the ")
            lines.append(_line(label, [control], metrics))
    return lines


def _phase_lines(curve: Curve, verdict: Verdict, metrics: list[str]) -> list[str]:
    """The best layer beside the strongest control, in each phase of the game."""
    best = curve.best
    control = verdict.row
    if "by_phase" not in best or "by_phase" not in control:
        return []
    lines = [_heading("", describe_place(best), verdict.control_name, metrics)]
    for phase, scores in best["by_phase"].items():
        first_move, last_move = PHASES[phase]
        label = f"moves {first_move} to {last_move}"
        lines.append(_line(label, [scores, control["by_phase"][phase]], metrics))
    return lines


def _verdict_lines(curve: Curve, verdict: Verdict) -> list[str]:
    text = verdict.in_words()
    if len(curve.trained) > 1:
        text = f"Layer {curve.best['layer']} is best. {text}"
    return textwrap.wrap(text, _TEXT_WIDTH, initial_indent=_INDENT, subsequent_indent=_INDENT)


def _heading(label: str, left: str, right: str, metrics: list[str]) -> str:
    """A line with a title over each of the two groups of columns."""
    group_width = _CELL_WIDTH * len(metrics)
    return label.ljust(_LABEL_WIDTH) + left.rjust(group_width) + _GAP + right.rjust(group_width)


def _line(label: str, rows: list[Row], metrics: list[str]) -> str:
    """A line with one group of columns for each row."""
    groups = [_cells(row, metrics) for row in rows]
    return (_INDENT + label).ljust(_LABEL_WIDTH) + _GAP.join(groups)


def _cells(row: Row, metrics: list[str]) -> str:
    """The row's scores in percent. A metric that the row lacks is left blank."""
    cells = [f"{100 * row[metric]:.2f}" if metric in row else "" for metric in metrics]
    return "".join(cell.rjust(_CELL_WIDTH) for cell in cells)
