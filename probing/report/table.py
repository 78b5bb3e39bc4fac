"""Results as text."""

from typing import Any

from probing.report.captions import (
    describe_cases,
    describe_games,
    describe_layers,
    describe_model,
    describe_plan,
    probes_caption,
)
from probing.report.curves import Row, curves

_COLUMNS = {"cell_accuracy": "cell %", "board_accuracy": "board %", "f1": "F1 %"}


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
        shown = [title for name, title in _COLUMNS.items() if name in curve.most_common]
        titles, name = "".join(f"{title:>9}" for title in shown), f"{curve.target}, {curve.probe}"
        lines += [
            "",
            f"{name:<20}{'trained':>{len(titles)}}    {'untrained':>{len(titles)}}",
            f"{'':<20}{titles}    {titles}",
            *(
                f"{f'  layer {layer}':<20}{_cells(row)}    {_cells(curve.untrained[layer])}"
                for layer, row in sorted(curve.trained.items())
            ),
            f"{'  most common state':<20}{_cells(curve.most_common)}",
        ]
        if shuffled := curve.best.get("shuffled"):
            lines.append(f"{'  shuffled labels':<20}{_cells(shuffled)}")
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


def _cells(row: Row) -> str:
    return "".join(f"{100 * row[name]:9.2f}" for name in _COLUMNS if name in row)
