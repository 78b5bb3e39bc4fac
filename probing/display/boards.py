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
from othello.support.errors import require
from probing.display.style import GREY, RED


def plot_board(ax: Axes, diagram: Board | str, truth: Board | str | None = None) -> Axes:
    """With `truth`, the squares that differ from it are crossed."""
    shown, true = _symbols(diagram), _symbols(truth or diagram)
    draw_grid(ax).set_facecolor("#E3ECE6")
    draw_discs(ax, shown)
    wrong = [i for i in range(64) if shown[i] != true[i]]
    ax.plot(*coordinates(wrong), "X", color=RED, markeredgecolor="white", markersize=12, zorder=5)
    return ax


def plot_squares(
    ax: Axes, values: ArrayLike, board: Board | str | None = None, **options: Any
) -> Axes:
    """Any 64 values, a1 first, under the discs of any `board`. `options` go to `imshow`."""
    require(np.shape(values) in ((64,), (8, 8)), f"a board has 64 values, not {np.shape(values)}")
    shade_squares(ax, np.asarray(values, float), **colour_scale(values) | options)
    if board is not None:
        draw_discs(ax, board, radius=0.24)
    return ax


def colour_scale(values: ArrayLike) -> dict[str, Any]:
    """White is 0, red is above it and blue below."""
    finite = np.asarray(values, float)[np.isfinite(values)]
    top = float(np.abs(finite).max(initial=0)) or 1.0
    if (finite < 0).any():
        return {"cmap": "RdBu_r", "vmin": -top, "vmax": top}
    return {"cmap": "Reds", "vmin": 0, "vmax": top}


def plot_move_probabilities(
    ax: Axes, position: dict[str, Any], edited: int | None = None, top: float | None = None
) -> Axes:
    """A position's `probabilities` in percent, on its `board`, with its `legal` moves framed."""
    values = 100 * np.array(position["probabilities"])
    highest = 100 * top if top else values.max()
    shade_squares(
        ax, values, cmap="Blues", vmin=0, vmax=1.8 * highest
    )  # light enough to show the frames
    draw_discs(ax, position["board"])
    for square in np.flatnonzero(values >= 0.5).tolist():
        write_on_square(
            ax, square, f"{values[square]:.0f}", is_dark=position["board"][square] == "X"
        )
    frame_squares(ax, position["legal"], edgecolor="black", linewidth=1.8)
    if edited is not None:
        frame_squares(ax, [edited], edgecolor=RED, linewidth=3, linestyle=(0, (1, 0.6)))
    return ax


def draw_grid(ax: Axes) -> Axes:
    ax.set(xlim=(-0.5, 7.5), ylim=(7.5, -0.5), aspect="equal")
    ax.set_xticks(range(8), list("abcdefgh"))
    ax.set_yticks(range(8), list("12345678"))
    ax.tick_params(length=0)
    ax.hlines(np.arange(0.5, 7), -0.5, 7.5, color="0.7", linewidth=0.5)
    ax.vlines(np.arange(0.5, 7), -0.5, 7.5, color="0.7", linewidth=0.5)
    return ax


def shade_squares(ax: Axes, values: np.ndarray, **options: Any) -> AxesImage:
    image = ax.imshow(values.reshape(8, 8), interpolation="nearest", **options)
    draw_grid(ax)
    return image


def coordinates(squares: Sequence[int]) -> tuple[list[int], list[int]]:
    return [square % 8 for square in squares], [square // 8 for square in squares]


def _symbols(board: Board | str) -> str:
    board = board if isinstance(board, Board) else Board.from_diagram("".join(map(str, board)))
    return "".join(board.diagram().split())


def draw_discs(ax: Axes, board: Board | str, radius: float = 0.38) -> None:
    symbols = _symbols(board)
    cover_squares(ax, [square for square in range(64) if symbols[square] == OFF_BOARD])
    for square, symbol in enumerate(symbols):
        if symbol in "XO":
            fill, centre = "0.1" if symbol == "X" else "white", (square % 8, square // 8)
            ax.add_artist(Circle(centre, radius, facecolor=fill, edgecolor=GREY, zorder=3))


def cover_squares(ax: Axes, squares: Collection[int]) -> None:
    """Those that are off the board."""
    for square in squares:
        corner = square % 8 - 0.5, square // 8 - 0.5
        ax.add_artist(Rectangle(corner, 1, 1, facecolor="0.8", linewidth=0, zorder=2.5))


def frame_squares(ax: Axes, squares: Collection[int], **style: Any) -> None:
    for square in squares:
        corner = square % 8 - 0.46, square // 8 - 0.46
        ax.add_artist(Rectangle(corner, 0.92, 0.92, fill=False, zorder=4, **style))


def write_on_square(ax: Axes, square: int, text: str, is_dark: bool) -> None:
    colour = "white" if is_dark else "black"
    ax.text(square % 8, square // 8, text, ha="center", va="center", color=colour, size=9, zorder=5)
