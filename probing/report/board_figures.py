"""Plots on the 8 x 8 board. A diagram is 64 symbols: X for black, O for white and . for empty."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.patches import Circle, Rectangle
from numpy.typing import ArrayLike

from othello import Board
from othello.engine.board import OFF_BOARD
from othello.engine.notation import CENTRE, NAMES, SQUARES
from othello.errors import require
from probing.report.captions import describe_probe
from probing.report.curves import curves
from probing.report.style import GREY, INK, RED, tidy


def plot_board(ax: Axes, diagram: Board | str, truth: Board | str | None = None) -> Axes:
    """With `truth`, the squares that differ from it are crossed."""
    shown, true = _symbols(diagram), _symbols(truth or diagram)
    _grid(ax).set_facecolor("#E3ECE6")
    _discs(ax, shown)
    wrong = [i for i in range(64) if shown[i] != true[i]]
    ax.plot(*_places(wrong), "X", color=RED, markeredgecolor="white", markersize=12, zorder=5)
    return ax


def plot_squares(
    ax: Axes, values: ArrayLike, board: Board | str | None = None, **options: Any
) -> Axes:
    """Any 64 values, a1 first, under the discs of any `board`. `options` go to `imshow`."""
    require(np.shape(values) in ((64,), (8, 8)), f"a board has 64 values, not {np.shape(values)}")
    _shade(ax, np.asarray(values, float), **colour_scale(values) | options)
    if board is not None:
        _discs(ax, board, radius=0.24)
    return ax


def colour_scale(values: ArrayLike) -> dict[str, Any]:
    """White is 0, red is above it and blue below."""
    finite = np.asarray(values, float)[np.isfinite(values)]
    top = float(np.abs(finite).max(initial=0)) or 1.0
    if (finite < 0).any():
        return {"cmap": "RdBu_r", "vmin": -top, "vmax": top}
    return {"cmap": "Reds", "vmin": 0, "vmax": top}


def plot_accuracy_by_square(
    ax: Axes, results: dict[str, Any], step: int | None = None, transcript: bool = False
) -> Axes:
    """The first probe in `probes.json`, at its best layer, or on the same scale its control."""
    curve = curves(results, step)[0]
    require(
        curve.transcript or not transcript, "there is no transcript control: run train_probe.py"
    )
    best = curve.best
    require("by_square" in best, f"these results have no scores by square for {curve.target}")
    both = 100 * np.array([x["by_square"]["mean"] for x in (best, curve.transcript or best)], float)
    values, source = (
        both[int(transcript)],
        "transcript alone" if transcript else f"layer {best['layer']}",
    )
    image = _shade(ax, values, cmap="cividis", vmin=np.nanmin(both), vmax=np.nanmax(both))
    shades = np.asarray(image.norm(values))
    for square in np.flatnonzero(np.isfinite(values)).tolist():
        _write(ax, square, f"{values[square]:.0f}", is_dark=shades[square] < 0.55)
    _cover(ax, np.flatnonzero(np.isnan(values)).tolist())
    ax.set_title(f"{describe_probe(best)}, {source}", fontsize=10)
    ax.figure.colorbar(image, ax=ax, label="Right (%)", shrink=0.85)
    return ax


def plot_move_probabilities(
    ax: Axes, position: dict[str, Any], edited: int | None = None, top: float | None = None
) -> Axes:
    """A position's `probabilities` in percent, on its `board`, with its `legal` moves framed."""
    values = 100 * np.array(position["probabilities"])
    highest = 100 * top if top else values.max()
    _shade(ax, values, cmap="Blues", vmin=0, vmax=1.8 * highest)  # light enough to show the frames
    _discs(ax, position["board"])
    for square in np.flatnonzero(values >= 0.5).tolist():
        _write(ax, square, f"{values[square]:.0f}", is_dark=position["board"][square] == "X")
    _frame(ax, position["legal"], edgecolor="black", linewidth=1.8)
    if edited is not None:
        _frame(ax, [edited], edgecolor=RED, linewidth=3, linestyle=(0, (1, 0.6)))
    return ax


def plot_saliency(ax: Axes, row: dict[str, Any]) -> Axes:
    """A row of `saliency.json`. The star is the move, and the discs that it turns are framed."""
    values = 100 * np.array(row["saliency"], float)
    limit = max(np.nanmax(np.abs(values)), 1e-6)
    image = _shade(ax, values, cmap="RdBu_r", vmin=-limit, vmax=limit)
    _discs(ax, row["board"], radius=0.24)
    _frame(ax, row["flips"], edgecolor="black", linewidth=1.8)
    ax.plot(*_places([SQUARES[row["move"]]]), "*", color="black", markersize=16)
    legal = "" if row["is_legal"] else ", illegal"
    ax.set_title(f"Why {row['move']}? (probability {row['probability']:.0%}{legal})", fontsize=10)
    label = "Fall in its probability when the disc\nis flipped, less the mean (points)"
    ax.figure.colorbar(image, ax=ax, label=label, shrink=0.85)
    return ax


def plot_probe_directions(ax: Axes, directions: dict[str, Any]) -> Axes:
    """One layer's `directions` in `examples.json`. Lines join squares that are neighbours."""
    points = np.array(directions["points"], float)
    grid = points.reshape(8, 8, 2)
    ax.plot(grid[..., 0].T, grid[..., 1].T, color=INK, linewidth=0.8, alpha=0.55)
    ax.plot(grid[..., 0], grid[..., 1], color=GREY, linewidth=0.8, alpha=0.55, linestyle="--")
    ax.plot([], [], color=INK, linewidth=0.8, label="along a row")
    ax.plot([], [], color=GREY, linewidth=0.8, linestyle="--", label="along a column")
    backing = {"boxstyle": "round,pad=0.1", "facecolor": "white", "alpha": 0.8, "linewidth": 0}
    for square in np.flatnonzero(np.isfinite(points[:, 0])).tolist():
        x, y = points[square]
        weight = "bold" if square in CENTRE else "normal"
        ax.text(x, y, NAMES[square], ha="center", va="center", size=7, weight=weight, bbox=backing)
    first, second = (
        f"Component {number} ({share:.0%} of the variance)"
        for number, share in enumerate(directions["explained"], start=1)
    )
    shown = sum(directions["explained"])
    ax.set_title(f"This plane shows {shown:.0%} of the directions' variance", fontsize=10)
    tidy(ax, first, second, legend=True).grid(False)
    ax.set(xticks=[], yticks=[])
    return ax


def _grid(ax: Axes) -> Axes:
    ax.set(xlim=(-0.5, 7.5), ylim=(7.5, -0.5), aspect="equal")
    ax.set_xticks(range(8), list("abcdefgh"))
    ax.set_yticks(range(8), list("12345678"))
    ax.tick_params(length=0)
    ax.hlines(np.arange(0.5, 7), -0.5, 7.5, color="0.7", linewidth=0.5)
    ax.vlines(np.arange(0.5, 7), -0.5, 7.5, color="0.7", linewidth=0.5)
    return ax


def _shade(ax: Axes, values: np.ndarray, **options: Any) -> AxesImage:
    image = ax.imshow(values.reshape(8, 8), interpolation="nearest", **options)
    _grid(ax)
    return image


def _places(squares: Sequence[int]) -> tuple[list[int], list[int]]:
    return [square % 8 for square in squares], [square // 8 for square in squares]


def _symbols(board: Board | str) -> str:
    board = board if isinstance(board, Board) else Board.from_diagram("".join(map(str, board)))
    return "".join(board.diagram().split())


def _discs(ax: Axes, board: Board | str, radius: float = 0.38) -> None:
    symbols = _symbols(board)
    _cover(ax, [square for square in range(64) if symbols[square] == OFF_BOARD])
    for square, symbol in enumerate(symbols):
        if symbol in "XO":
            fill, centre = "0.1" if symbol == "X" else "white", (square % 8, square // 8)
            ax.add_artist(Circle(centre, radius, facecolor=fill, edgecolor=GREY, zorder=3))


def _cover(ax: Axes, squares: Collection[int]) -> None:
    """Those that are off the board."""
    for square in squares:
        corner = square % 8 - 0.5, square // 8 - 0.5
        ax.add_artist(Rectangle(corner, 1, 1, facecolor="0.8", linewidth=0, zorder=2.5))


def _frame(ax: Axes, squares: Collection[int], **style: Any) -> None:
    for square in squares:
        corner = square % 8 - 0.46, square // 8 - 0.46
        ax.add_artist(Rectangle(corner, 0.92, 0.92, fill=False, zorder=4, **style))


def _write(ax: Axes, square: int, text: str, is_dark: bool) -> None:
    colour = "white" if is_dark else "black"
    ax.text(square % 8, square // 8, text, ha="center", va="center", color=colour, size=9, zorder=5)
