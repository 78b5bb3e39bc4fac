"""Plots on the 8 x 8 board. A diagram is 64 symbols: X for black, O for white, . for empty."""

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
from probing.display.plotted import record
from probing.display.style import GREY, RED, heat_map, line_width, marker_size, points, small_text

_BOARD_COLOUR = "#E3ECE6"
_SMALL_DISC_RADIUS = 0.24  # leaves the square's shading visible around the disc
_MIN_PERCENT_WRITTEN = 0.5
_SHADING_HEADROOM = 1.8
"""The colour scale of probabilities ends this many times above the highest, which keeps the
squares light enough for their frames to show."""


def plot_board(ax: Axes, diagram: Board | str, truth: Board | str | None = None) -> Axes:
    """Draw a board with its discs. With `truth`, the squares that differ from it are crossed."""
    draw_grid(ax)
    ax.set_facecolor(_BOARD_COLOUR)
    draw_discs(ax, diagram)
    mark_wrong(ax, diagram, truth or diagram)
    return ax


def mark_wrong(ax: Axes, diagram: Board | str, truth: Board | str) -> None:
    """Cross the squares at which two boards differ."""
    shown_symbols = _symbols(diagram)
    true_symbols = _symbols(truth)
    wrong = [square for square in range(64) if shown_symbols[square] != true_symbols[square]]
    cross: dict[str, Any] = {
        "marker": "X",
        "linestyle": "none",
        "markeredgecolor": "white",
        "markeredgewidth": marker_size(1 / 6),
        "markersize": marker_size(2),
    }
    points(ax, *coordinates(wrong), "wrong", color=RED, zorder=5, **cross)


def plot_squares(
    ax: Axes, values: ArrayLike, board: Board | str | None = None, **options: Any
) -> Axes:
    """Shade the squares by 64 values, a1 first, and draw the discs of `board` on top if given.

    `options` go to `imshow`.
    """
    require(np.shape(values) in ((64,), (8, 8)), f"a board has 64 values, not {np.shape(values)}")
    imshow_options = colour_scale(values) | options
    shade_squares(ax, np.asarray(values, float), **imshow_options)
    if board is not None:
        draw_discs(ax, board, radius=_SMALL_DISC_RADIUS)
    return ax


def colour_scale(values: ArrayLike) -> dict[str, Any]:
    """Options for `imshow` that cover these values: 0 is white, positive red and negative blue."""
    finite = np.asarray(values, float)[np.isfinite(values)]
    top = float(np.abs(finite).max(initial=0))
    if top == 0:
        top = 1.0
    if (finite < 0).any():
        return {"cmap": "RdBu_r", "vmin": -top, "vmax": top}
    return {"cmap": "Reds", "vmin": 0, "vmax": top}


def plot_move_probabilities(
    ax: Axes, position: dict[str, Any], edited: int | None = None, top: float | None = None
) -> Axes:
    """Draw a position's `probabilities` in percent on its `board`, with its `legal` moves framed.

    The square `edited` gets a dotted red frame. `top` is the probability that sets the colour
    scale, so that several panels can share one. By default it is this position's highest.
    """
    percentages = 100 * np.array(position["probabilities"])
    highest = 100 * top if top else percentages.max()
    shade_squares(ax, percentages, cmap="Blues", vmin=0, vmax=_SHADING_HEADROOM * highest)
    draw_discs(ax, position["board"])
    for square in np.flatnonzero(percentages >= _MIN_PERCENT_WRITTEN).tolist():
        has_black_disc = position["board"][square] == "X"
        write_on_square(ax, square, f"{percentages[square]:.0f}", is_dark=has_black_disc)
    frame_squares(ax, position["legal"], "legal move", edgecolor="black", linewidth=line_width(1.2))
    if edited is not None:
        dots = (0, (1, 0.6))
        frame_squares(
            ax, [edited], "edited", edgecolor=RED, linewidth=line_width(2), linestyle=dots
        )
    return ax


def draw_grid(ax: Axes) -> Axes:
    """Draw the board's lines and its labels, a to h and 1 to 8, with a1 at the top left."""
    ax.set(xlim=(-0.5, 7.5), ylim=(7.5, -0.5), aspect="equal")
    ax.set_xticks(range(8), list("abcdefgh"))
    ax.set_yticks(range(8), list("12345678"))
    ax.tick_params(length=0)
    ax.hlines(np.arange(0.5, 7), -0.5, 7.5, color="0.7", linewidth=0.5)
    ax.vlines(np.arange(0.5, 7), -0.5, 7.5, color="0.7", linewidth=0.5)
    return ax


def shade_squares(ax: Axes, values: np.ndarray, **options: Any) -> AxesImage:
    """Colour each square by one of 64 values. Returns the image, for a colour bar."""
    image = heat_map(ax, values.reshape(8, 8), interpolation="nearest", **options)
    draw_grid(ax)
    return image


def coordinates(squares: Sequence[int]) -> tuple[list[int], list[int]]:
    """The x coordinates and the y coordinates of the squares' centres."""
    x = [square % 8 for square in squares]
    y = [square // 8 for square in squares]
    return x, y


def _centre(square: int) -> tuple[int, int]:
    return square % 8, square // 8


def _symbols(board: Board | str) -> str:
    """A board or a diagram as exactly 64 symbols, with no white space."""
    if not isinstance(board, Board):
        board = Board.from_diagram("".join(map(str, board)))
    return "".join(board.diagram().split())


def draw_discs(ax: Axes, board: Board | str, radius: float = 0.38) -> None:
    """Draw a board's discs, and cover any squares that are off the board."""
    symbols = _symbols(board)
    cover_squares(ax, [square for square in range(64) if symbols[square] == OFF_BOARD])
    for square, symbol in enumerate(symbols):
        if symbol in "XO":
            fill = "0.1" if symbol == "X" else "white"
            disc = Circle(_centre(square), radius, facecolor=fill, edgecolor=GREY, zorder=3)
            x, y = _centre(square)
            record(ax, "black disc" if symbol == "X" else "white disc", x=x, y=y)
            ax.add_artist(disc)


def cover_squares(ax: Axes, squares: Collection[int]) -> None:
    """Paint squares grey, to show that they are off the board."""
    for square in squares:
        x, y = _centre(square)
        corner = (x - 0.5, y - 0.5)
        ax.add_artist(Rectangle(corner, 1, 1, facecolor="0.8", linewidth=0, zorder=2.5))


def frame_squares(ax: Axes, squares: Collection[int], name: str = "framed", **style: Any) -> None:
    """Draw a frame just inside each square. `style` goes to matplotlib's `Rectangle`."""
    for square in squares:
        x, y = _centre(square)
        record(ax, name, x=x, y=y)
        corner = (x - 0.46, y - 0.46)
        ax.add_artist(Rectangle(corner, 0.92, 0.92, fill=False, zorder=4, **style))


def write_on_square(ax: Axes, square: int, text: str, is_dark: bool) -> None:
    """Write text in the middle of a square: in white if its background `is_dark`."""
    colour = "white" if is_dark else "black"
    x, y = _centre(square)
    ax.text(x, y, text, ha="center", va="center", color=colour, size=small_text(), zorder=5)
