"""Probes' scores as a text table."""

import textwrap
from typing import Any

from probing.analyses.probes.captions import describe_place, describe_probe, probes_caption
from probing.analyses.probes.curves import CONTROL_NAMES, curves
from probing.analyses.probes.verdict import judge
from probing.config import PHASES
from probing.store import Row

_COLUMNS = {
    "cell_accuracy": "cell %",
    "occupied_accuracy": "occupied %",
    "board_accuracy": "board %",
    "f1": "F1 %",
}


def probe_table(results: dict[str, Any], step: int | None = None) -> str:
    lines = [probes_caption(results, step)]
    for curve in curves(results, step):
        shown = [name for name in _COLUMNS if name in curve.most_common or name in curve.best]
        titles, best, verdict = (
            "".join(f"{_COLUMNS[name]:>11}" for name in shown),
            curve.best,
            judge(curve),
        )

        def line(label: str, *rows: Row, shown: list[str] = shown) -> str:
            return f"  {label:<22}" + "    ".join(_cells(row, shown) for row in rows)

        def heading(label: str, left: str, right: str, titles: str = titles) -> list[str]:
            return [
                f"{label:<24}{left:>{len(titles)}}    {right:>{len(titles)}}",
                f"{'':<24}{titles}    {titles}",
            ]

        lines += ["", *[f"{describe_probe(best)}:"] * bool(curve.hook)]
        lines += heading(f"{curve.target}, {curve.probe}", "trained", "untrained")
        lines += [
            line(describe_place(row), row, curve.untrained.get(i, {}))
            for i, row in sorted(curve.trained.items())
        ]
        lines += [
            line(CONTROL_NAMES[key].removeprefix("the "), row)
            for key, row in curve.controls.items()
            if key != "untrained"
        ]
        if "by_phase" in best and "by_phase" in verdict.row:
            lines += heading("", describe_place(best), CONTROL_NAMES[verdict.control])[:1]
            lines += [
                line("moves {} to {}".format(*PHASES[phase]), row, verdict.row["by_phase"][phase])
                for phase, row in best["by_phase"].items()
            ]
        lines += textwrap.wrap(
            f"Layer {best['layer']} is best. " * (len(curve.trained) > 1) + verdict.in_words(),
            96,
            initial_indent="  ",
            subsequent_indent="  ",
        )
    return "\n".join(lines)


def _cells(row: Row, names: list[str]) -> str:
    return "".join(f"{100 * row[name]:11.2f}" if name in row else " " * 11 for name in names)
