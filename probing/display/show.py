"""Pictures for notebooks, each made by one call. Save the returned figure with `savefig`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from othello import Board, square_name
from othello.engine.notation import Moves, to_squares
from othello.support.errors import require
from probing.display.boards import colour_scale, plot_squares
from probing.display.style import NotebookFigure, as_text, heat_map, small_text

Titles = Sequence[object] | None

_MAX_PANELS = 256
# Sizes of a figure's parts, in inches.
_SINGLE_BOARD_SIZE = 3.6
_SMALL_BOARD_SIZE = 2.3
_MIN_ATTENTION_SIZE = 2.6
_ATTENTION_MARGIN = 0.8
_ATTENTION_SIZE_PER_MOVE = 0.13
_TITLE_HEIGHT = 0.25
_EXTRA_TITLE_LINE_HEIGHT = 0.2
_COLOUR_BAR_WIDTH = 1


def show_boards(
    values: Any,
    titles: Titles = None,
    *,
    board: Board | str | None = None,
    columns: int = 4,
    label: str = "",
    **options: Any,
) -> Figure:
    """Show 64 values as a shaded board, or several such boards on one colour scale.

    `values` is (..., 64), (..., 8, 8), or a dict of boards' values by title. The discs of `board`
    are drawn on top, `label` names the colour scale, and `options` go to `imshow`.
    """
    require(not isinstance(values, Board), "give 64 values first, and a Board as board=")
    if isinstance(values, Mapping):
        titles = titles or list(values)
        values = list(values.values())
    array = _as_array(values)
    panel_shape = _panel_shape(array.shape)
    if len(panel_shape) > 1:
        columns = panel_shape[-1]
    size = _SMALL_BOARD_SIZE if panel_shape else _SINGLE_BOARD_SIZE
    figure, axes = _panels(math.prod(panel_shape), columns, size, titles)

    imshow_options = colour_scale(array) | options
    for ax, square_values in zip(axes, array.reshape(-1, 64), strict=True):
        plot_squares(ax, square_values, board, **imshow_options)
    figure.colorbar(axes[0].images[0], ax=axes, label=as_text(label), shrink=0.8)
    return figure


def show_attention(pattern: Any, moves: Moves, titles: Titles = None, columns: int = 4) -> Figure:
    """Show one game's attention patterns, one panel a head, with the moves' squares on the axes.

    `pattern` is (T, T), (heads, T, T) or (1, heads, T, T). Padding after the moves is left out.
    """
    require(not hasattr(moves, "detach"), "give the moves as text or squares, not as tokens")
    array = _as_array(pattern)
    move_names = [square_name(square) for square in to_squares(moves)]
    n = len(move_names)
    if array.ndim == 4 and len(array) == 1:  # a batch of one game
        array = array[0]
    require(
        array.ndim in (2, 3) and array.shape[-1] == array.shape[-2] >= n > 0,
        f"expected one game's patterns over its {n} moves, (heads, {n}, {n}), not {array.shape}",
    )
    if not titles:
        titles = [f"Head {head}" for head in range(len(array))] if array.ndim == 3 else None

    heads = array[..., :n, :n].reshape(-1, n, n)
    size = max(_MIN_ATTENTION_SIZE, _ATTENTION_MARGIN + _ATTENTION_SIZE_PER_MOVE * n)
    figure, axes = _panels(len(heads), columns, size, titles)
    for ax, head in zip(axes, heads, strict=True):
        heat_map(ax, head, cmap="Reds", vmin=0, vmax=1, interpolation="nearest")
        ax.set_xticks(range(n), move_names, rotation=90, size=small_text(0.7))
        ax.set_yticks(range(n), move_names, size=small_text(0.7))
    figure.supxlabel("The move that is attended to", size="medium")
    figure.supylabel("The move that attends", size="medium")
    figure.colorbar(axes[0].images[0], ax=axes, label="Attention", shrink=0.8)
    return figure


def _panel_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The dimensions of a shape that come before the board's (64,) or (8, 8)."""
    if shape[-1:] == (64,):
        return shape[:-1]
    message = f"expected (..., 64) or (..., 8, 8) values, not {shape}"
    if shape[-1:] == (65,):
        message += ". Logits have padding first: give logits[..., 1:]"
    require(shape[-2:] == (8, 8), message)
    return shape[:-2]


def _panels(count: int, columns: int, size: float, titles: Titles) -> tuple[Figure, list[Axes]]:
    """A figure with a grid of `count` titled panels, each `size` inches wide."""
    require(1 <= count <= _MAX_PANELS, f"these are {count:,} panels: choose 1 to {_MAX_PANELS}")
    require(columns >= 1, f"columns must be at least 1, not {columns}")
    if titles is None:
        titles = [""] * count
    elif isinstance(titles, str):
        titles = [titles]
    require(len(titles) == count, f"there are {len(titles)} titles for {count} panels")

    n_rows = math.ceil(count / columns)
    n_columns = min(columns, count)
    extra_title_lines = max(str(title).count("\n") for title in titles)
    panel_height = size + _TITLE_HEIGHT + _EXTRA_TITLE_LINE_HEIGHT * extra_title_lines
    figure_size = (size * n_columns + _COLOUR_BAR_WIDTH, panel_height * n_rows)
    figure = NotebookFigure(figsize=figure_size, layout="constrained")
    axes = [figure.add_subplot(n_rows, n_columns, number) for number in range(1, count + 1)]
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(as_text(str(title)), fontsize=small_text())
    return figure, axes


def _as_array(values: Any) -> np.ndarray:
    """Numbers, arrays, tensors or nested lists of them, as one float64 array."""
    if isinstance(values, list | tuple):
        return np.array([_as_array(item) for item in values])
    if hasattr(values, "detach"):  # a tensor, recognised without importing torch
        values = values.detach().cpu().double()
    return np.asarray(values, float)
