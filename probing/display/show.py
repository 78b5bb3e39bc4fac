"""One call for a picture in a notebook. Each returns a figure, which `savefig` saves."""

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
from probing.display.style import NotebookFigure, as_text

Titles = Sequence[object] | None


def show_boards(
    values: Any,
    titles: Titles = None,
    *,
    board: Board | str | None = None,
    columns: int = 4,
    label: str = "",
    **options: Any,
) -> Figure:
    """64 values as a board, or several on one scale: (..., 64), (..., 8, 8), or a dict by title.

    `board` adds its discs, `label` names the scale, and `options` go to `imshow`.
    """
    require(not isinstance(values, Board), "give 64 values first, and a Board as board=")
    if isinstance(values, Mapping):
        values, titles = list(values.values()), titles or list(values)
    array = _as_array(values)
    lead = array.shape[:-1] if array.shape[-1:] == (64,) else array.shape[:-2]
    require(
        array.shape[len(lead) :] in ((64,), (8, 8)),
        f"expected (..., 64) or (..., 8, 8) values, not {array.shape}"
        + ". Logits have padding first: give logits[..., 1:]" * (array.shape[-1:] == (65,)),
    )
    size = 2.3 if lead else 3.6
    figure, axes = _panels(math.prod(lead), lead[-1] if len(lead) > 1 else columns, size, titles)
    for ax, each in zip(axes, array.reshape(-1, 64), strict=True):
        plot_squares(ax, each, board, **colour_scale(array) | options)
    figure.colorbar(axes[0].images[0], ax=axes, label=as_text(label), shrink=0.8)
    return figure


def show_attention(pattern: Any, moves: Moves, titles: Titles = None, columns: int = 4) -> Figure:
    """One game's attention patterns, (T, T), (heads, T, T) or (1, heads, T, T), with each move's
    square on the axes. Padding after the moves is left out."""
    require(not hasattr(moves, "detach"), "give the moves as text or squares, not as tokens")
    array, names = _as_array(pattern), list(map(square_name, to_squares(moves)))
    array, n = array[0] if array.shape[:-3] == (1,) else array, len(names)
    require(
        array.ndim in (2, 3) and array.shape[-1] == array.shape[-2] >= n > 0,
        f"expected one game's patterns over its {n} moves, (heads, {n}, {n}), not {array.shape}",
    )
    titles = titles or ([f"Head {i}" for i in range(len(array))] if array.ndim == 3 else None)
    heads = array[..., :n, :n].reshape(-1, n, n)
    figure, axes = _panels(len(heads), columns, max(2.6, 0.8 + 0.13 * n), titles)
    for ax, head in zip(axes, heads, strict=True):
        ax.imshow(head, cmap="Reds", vmin=0, vmax=1, interpolation="nearest")
        ax.set_xticks(range(n), names, rotation=90, size=7)
        ax.set_yticks(range(n), names, size=7)
    figure.supxlabel("The move that is attended to", size=10)
    figure.supylabel("The move that attends", size=10)
    figure.colorbar(axes[0].images[0], ax=axes, label="Attention", shrink=0.8)
    return figure


def _panels(count: int, columns: int, size: float, titles: Titles) -> tuple[Figure, list[Axes]]:
    require(1 <= count <= 256, f"these are {count:,} panels: choose 1 to 256")
    require(columns >= 1, f"columns must be at least 1, not {columns}")
    titles = [titles] if isinstance(titles, str) else [""] * count if titles is None else titles
    require(len(titles) == count, f"there are {len(titles)} titles for {count} panels")
    columns, rows = min(columns, count), math.ceil(count / columns)
    height = size + 0.25 + 0.2 * max(str(title).count("\n") for title in titles)
    figure = NotebookFigure(figsize=(size * columns + 1, height * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(as_text(str(title)), fontsize=9)
    return figure, axes


def _as_array(values: Any) -> np.ndarray:
    if isinstance(values, list | tuple):
        return np.array(list(map(_as_array, values)))
    is_tensor = hasattr(values, "detach")
    return np.asarray(values.detach().cpu().double() if is_tensor else values, float)
