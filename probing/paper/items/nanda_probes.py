"""Nanda et al.'s probes: of mine and yours, and of flipped discs."""

import numpy as np
import torch
import torch.nn.functional as F
from matplotlib.axes import Axes

from othello.intervals import estimate
from probing.analysis import NothingToMeasure
from probing.config import PHASES
from probing.display import style
from probing.display.published import (
    FIRST_LAYER_CAVEAT,
    NANDA,
    NANDA_MOST_COMMON_PERCENT,
    NANDA_PERCENT,
)
from probing.paper import drawing
from probing.paper.config import LI_HIDDEN
from probing.paper.findings import is_above, judged, probe_finding
from probing.paper.item import Shown, item
from probing.paper.items.probe_rows import (
    POSITION_AXIS,
    POSITIONS,
    by_layer,
    mean_of,
    over,
    squares_right,
    strongest_control,
)
from probing.paper.measure.probes import Fit
from probing.paper.published import LAYERS, NANDA_COSINES, NANDA_UNTRAINED_PERCENT
from probing.paper.rows import curve, point, published, saved
from probing.paper.studied import Models
from probing.paper.tables import Table
from probing.result_file import Row

PARITY = (
    "Mine and yours go by the move number, as theirs do: our parity target. Our probes have a bias "
    "and a small penalty, and are fitted until convergence."
)
_ACCURACY = "cell_accuracy"
_PROBES = {
    "linear, mine/yours": ("parity", 0),
    "linear, black/white": ("black_white", 0),
    "MLP, black/white": ("black_white", LI_HIDDEN),
}
_SHARED_COSINE = 0.5
_MOST_LAYERS_WRITTEN = 8


@item(
    "Probes by layer",
    "A linear probe reads the board, once discs are labelled mine and yours.",
    f"{PARITY} Their untrained row is below the most common state, so it is not comparable with "
    f"ours. {FIRST_LAYER_CAVEAT}",
)
def nanda_table_1(models: Models) -> Shown:
    studied = models.main
    probes = studied.probes
    rows = []
    for series, (target, hidden) in _PROBES.items():
        rows += by_layer(series, probes.by_layer(target, hidden), _ACCURACY)
        theirs = NANDA_PERCENT[target, "mlp" if hidden else "linear"]
        rows += published(NANDA, series, _ACCURACY, LAYERS, theirs, 100)
    rows += by_layer("untrained", probes.untrained("parity"), _ACCURACY, role="control")
    most_common = saved(probes.controls("parity")["most common"], _ACCURACY)
    rows.append(point("most common", _ACCURACY, None, most_common, role="control"))
    rows.append(strongest_control(studied, "parity", _ACCURACY))
    rows += published(NANDA, "untrained", _ACCURACY, LAYERS, NANDA_UNTRAINED_PERCENT, 100)
    rows += published(NANDA, "most common", _ACCURACY, [None], [NANDA_MOST_COMMON_PERCENT], 100)
    rows = models.comparable(rows)
    caption = "Squares right, in percent, by layer. The controls are of mine and yours."
    return Shown(rows, Table.of(rows, "Layer"), probe_finding(probes, "parity"), caption)


@item(
    "Probes of flipped discs",
    "A linear probe reads which discs the last move flipped.",
    "Our probes have a bias and a small penalty, and are fitted until convergence.",
    "That their F1 is that of the flipped class.",
)
def nanda_table_3(models: Models) -> Shown:
    probes = models.main.probes
    rows = models.comparable(
        [
            *by_layer("linear, flipped", probes.by_layer("flipped"), "f1"),
            *by_layer("untrained", probes.untrained("flipped"), "f1", role="control"),
            strongest_control(models.main, "flipped", "f1"),
            *published(
                NANDA, "linear, flipped", "f1", LAYERS, NANDA_PERCENT["flipped", "linear"], 100
            ),
        ]
    )
    caption = "F1 for the discs that the last move flipped, in percent, by layer."
    return Shown(rows, Table.of(rows, "Layer"), probe_finding(probes, "flipped"), caption)


@item(
    "Accuracy through the game",
    "The probes' accuracy falls late in the game.",
    f"{PARITY} Their values were not found.",
)
def nanda_figure_11(models: Models) -> Shown:
    probes, setting = models.main.probes, models.main.setting
    rows = []
    for fit in probes.by_layer("parity"):
        by_position = estimate(*squares_right(fit, setting))
        rows += curve(f"layer {fit.layer}", _ACCURACY, POSITIONS, by_position)
    control = squares_right(probes.neighbourhood("parity"), setting)
    rows += curve("neighbourhood", _ACCURACY, POSITIONS, estimate(*control), role="control")
    figure, _ = drawing.one_panel(models.width, rows, POSITION_AXIS, "Squares right (%)", 100)

    best = probes.best("parity")
    opening, end = (slice(PHASES[name][0] - 1, PHASES[name][1]) for name in ("opening", "end"))
    if not setting.is_scored[:, end].any():
        end = slice(opening.stop, None)
    early, late = (over(squares_right(best, setting), span) for span in (opening, end))
    reason = (
        f"Layer {best.layer} reads {mean_of(early):.1%} in the first 20 moves, and "
        f"{mean_of(late):.1%} after move {end.start}. The neighbourhood control goes from "
        f"{mean_of(over(control, opening)):.1%} to {mean_of(over(control, end)):.1%}."
    )
    finding = judged([is_above(early, late)], reason).given(probe_finding(probes, "parity"))
    caption = "Each layer's probe of mine and yours, beside the neighbourhood control."
    return Shown(rows, figure, finding, caption)


@item(
    "Cosines between the layers' probes",
    "The layers hold the board in much the same directions.",
    f"{PARITY} We first subtract each square's mean over its classes, which no prediction depends "
    f"on. We ask for a cosine above {_SHARED_COSINE}, and above the untrained model's, by "
    "intervals over squares.",
    "The published values were recomputed from their released probes.",
)
def nanda_figure_12(models: Models) -> Shown:
    studied = models.main
    fits = studied.probes.by_layer("parity")
    if len(fits) < 2 or len({fit.weights.width for fit in fits}) > 1:
        raise NothingToMeasure("this needs two layers or more, all of one width")
    squares = list(studied.setting.rules.squares)
    ours = _cosines(fits, squares)
    rows = _cosine_rows(ours, "model")
    untrained = studied.probes.untrained("parity")
    control = _cosines(untrained, squares) if untrained else {}
    rows += [row | {"panel": "untrained"} for row in _cosine_rows(control, "control")]
    for layer, theirs in enumerate(NANDA_COSINES, start=2):
        earlier = range(1, layer)
        rows += published(NANDA, f"layer {layer}", "cosine", earlier, theirs, layer=layer)
    rows = models.comparable(rows)

    figure, axes = drawing.draw_panels(models.width, rows, _draw_triangle, height=1.75)
    drawing.colour_bar(figure, axes[0].images[0], "Mean cosine")

    mean = np.mean(list(ours.values()), axis=0)
    reason = f"Two layers' directions for one square have a mean cosine of {mean.mean():.2f}"
    parts = [bool(estimate(mean).low > _SHARED_COSINE)]
    if control:
        control_mean = np.mean(list(control.values()), axis=0)
        reason += f", against {control_mean.mean():.2f} in the untrained model"
        parts.append(bool(estimate(mean - control_mean).low > 0))
    finding = judged([all(parts)], f"{reason}.").given(probe_finding(studied.probes, "parity"))
    caption = "The cosine between two layers' probe vectors, averaged over squares and classes."
    return Shown(rows, figure, finding, caption)


def _cosines(fits: list[Fit], squares: list[int]) -> dict[tuple[int, int], np.ndarray]:
    """For each layer and each earlier layer, every square's mean cosine over its classes."""
    weights = torch.stack([fit.weights.weight[:, squares] for fit in fits]).double()
    units = F.normalize(weights - weights.mean(dim=-1, keepdim=True), dim=1)
    return {
        (fits[later].layer, fits[earlier].layer): (units[later] * units[earlier])
        .sum(0)
        .mean(-1)
        .numpy()
        for later in range(len(fits))
        for earlier in range(later)
    }


def _cosine_rows(cosines: dict[tuple[int, int], np.ndarray], role: str) -> list[Row]:
    return [
        point(f"layer {layer}", "cosine", earlier, estimate(by_square), role=role, layer=layer)
        for (layer, earlier), by_square in cosines.items()
    ]


def _draw_triangle(ax: Axes, rows: list[Row]) -> None:
    n_layers = max(row["layer"] for row in rows)
    grid = np.full((n_layers - 1, n_layers - 1), np.nan)
    for row in rows:
        grid[row["layer"] - 2, row["x"] - 1] = row["value"]
    extent = 0.5, n_layers - 0.5, n_layers + 0.5, 1.5
    style.heat_map(ax, grid, cmap="Blues", vmin=0, vmax=1, extent=extent, aspect="auto")
    if n_layers <= _MOST_LAYERS_WRITTEN:
        for row in rows:
            drawing.write_in_cell(ax, row["x"], row["layer"], row["value"], row["value"] > 0.6)
    style.tidy(ax, "Earlier layer", "Layer")
    ax.grid(False)
    ax.locator_params(axis="y", integer=True, min_n_ticks=1)
