"""Results as text."""

import textwrap
from typing import Any

from probing.config import PHASES
from probing.report.captions import (
    describe_cases,
    describe_games,
    describe_layers,
    describe_model,
    describe_plan,
    probes_caption,
)
from probing.report.curves import CONTROL_NAMES, Row, curves
from probing.report.verdict import judge

_COLUMNS = {
    "cell_accuracy": "cell %",
    "occupied_accuracy": "occupied %",
    "board_accuracy": "board %",
    "f1": "F1 %",
}


def evaluation_table(results: dict[str, Any]) -> str:
    loss, floor = results["loss"], results["loss_floor"]
    # People do not choose uniformly among the legal moves, so a model of their games can go lower.
    remark = (
        f"{loss - floor:+.4f} over it"
        if results["data"]["kind"] == "random"
        else "a floor only for random games"
    )
    ends = results.get("intervals", {}).get("legal_top1")
    interval = f"  (95% interval {ends[0]:.2%} to {ends[1]:.2%})" if ends else ""
    depth = []
    if "logit_lens" in results:
        lens = " ".join(f"{100 * row['legal_top1']:.1f}" for row in results["logit_lens"])
        depth = [
            f"  KL from uniform    {results['kl_from_uniform']:.4f}",
            f"  logit lens         {lens}  (% legal, from layer 0)",
        ]
    if "whole_games_legal" in results:
        median = results["first_illegal_move"]["median"]
        fault = f"; the median first illegal move is number {median}" if median else ""
        share = f"{results['whole_games_legal']:.1%}  (of {results['n_sampled']:,} sampled{fault})"
        depth.insert(0, f"  whole games legal  {share}")
    return "\n".join(
        [
            f"{describe_model(results)}; {describe_games(results['data'])}",
            f"  loss               {loss:.4f}",
            f"  loss floor         {floor:.4f}  ({remark})",
            f"  top move is legal  {results['legal_top1']:.2%}{interval}",
            f"  legal mass         {results['legal_mass']:.2%}",
            *depth,
        ]
    )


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

        lines += ["", *heading(f"{curve.target}, {curve.probe}", "trained", "untrained")]
        lines += [
            line(f"layer {i}", row, curve.untrained[i]) for i, row in sorted(curve.trained.items())
        ]
        lines += [
            line(CONTROL_NAMES[key].removeprefix("the "), row)
            for key, row in curve.controls.items()
            if key != "untrained"
        ]
        if "by_phase" in best and "by_phase" in verdict.row:
            lines += heading("", f"layer {best['layer']}", CONTROL_NAMES[verdict.control])[:1]
            lines += [
                line("moves {} to {}".format(*PHASES[phase]), row, verdict.row["by_phase"][phase])
                for phase, row in best["by_phase"].items()
            ]
        lines += textwrap.wrap(
            f"Layer {best['layer']} is best. {verdict.in_words()}",
            96,
            initial_indent="  ",
            subsequent_indent="  ",
        )
    return "\n".join(lines)


def intervention_table(rows: list[Row]) -> str:
    """Rows of one file of cases, or set of games."""
    width = 2 + max(len(describe_cases(row)) for row in rows)
    lines = [
        f"{describe_model(rows[0])}; top-N error against the edited board's legal moves",
        f"  {'edit':<7}{'method':<12}{'cases':<{width}}{'layers':<9}"
        "scale  error  no edit  random  real board",
    ]
    lines += [
        f"  {row['edit']:<7}{row['method']:<12}{describe_cases(row):<{width}}"
        f"{describe_layers(row['layers']):<9}{row['scale']:5g}{row['error']:7.2f}"
        f"{row['null_error']:9.2f}{row['random_error']:8.2f}"
        + (f"{row['unedited_error']:12.2f}" if "unedited_error" in row else "")
        for row in rows
    ]
    return "\n".join(lines)


def saliency_table(row: Row) -> str:
    cells = [
        f"{'.':>6} " if value is None else f"{100 * value:+6.1f}{disc}"
        for value, disc in zip(row["saliency"], row["board"], strict=True)
    ]
    return "\n".join(
        [
            f"{describe_model(row)}; {describe_plan(row)}",
            f"{row['move']} has probability {row['probability']:.1%}. Its fall in points when each "
            "disc (X black, O white) is flipped, less the mean:",
            "  " + "".join(f"{column:>6} " for column in "abcdefgh"),
            *(f"{i + 1} " + "".join(cells[8 * i : 8 * i + 8]) for i in range(8)),
        ]
    )


def _cells(row: Row, names: list[str]) -> str:
    return "".join(f"{100 * row[name]:11.2f}" if name in row else " " * 11 for name in names)
