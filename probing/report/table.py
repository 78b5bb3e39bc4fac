"""Results as text."""

from typing import Any

from probing.report.captions import describe_games, describe_model, probes_caption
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
    return "\n".join(
        [
            f"{describe_model(results)}; {describe_games(results['data'])}",
            f"  loss               {loss:.4f}",
            f"  loss floor         {floor:.4f}  ({remark})",
            f"  top move is legal  {results['legal_top1']:.2%}",
            f"  legal mass         {results['legal_mass']:.2%}",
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
    return "\n".join(lines)


def _cells(row: Row) -> str:
    return "".join(f"{100 * row[name]:9.2f}" for name in _COLUMNS if name in row)
