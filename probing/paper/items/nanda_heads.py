"""Nanda et al.'s heads, which report the moves of one side.

A head is chosen on one half of the games and judged on the other, since of many heads some will
lean to one side by chance. Here, as in their figures, "mine" is the side that has just moved.
"""

import numpy as np
from matplotlib.axes import Axes

from othello import square_name
from othello.intervals import Estimate, estimate
from probing.display import style
from probing.display.published import NANDA
from probing.paper import drawing
from probing.paper.findings import Finding, is_above, judged
from probing.paper.item import Shown, item
from probing.paper.items.probe_rows import mean_of
from probing.paper.measure.heads import (
    attention_by_side,
    attention_layer,
    empty_by_head,
    studied_square,
)
from probing.paper.published import NANDA_EMPTY_BY_HEAD
from probing.paper.rows import curve, point, published, where
from probing.paper.studied import Models
from probing.result_file import Row

_SIDES = "mine", "yours"
_CHOOSING, _JUDGING = slice(0, None, 2), slice(1, None, 2)
_LEAST_EFFECT = 0.1
_LEAST_SHARE = 0.75
_MOST_HEADS_WRITTEN = 8


@item(
    'Each head\'s part in "empty"',
    "Some heads of the first block report only one side's moves, and others only the other's.",
    "Our probe has a bias, so we leave that out and centre each head's output on its mean. A head "
    f"counts if its effect for one side is over {_LEAST_EFFECT}, and over twice that for the "
    "other. As in their figure, mine is the side that has just moved.",
)
def nanda_figure_3(models: Models) -> Shown:
    studied = models.main
    ours = empty_by_head(studied.probes, studied.step)
    rows = _effect_rows(ours, "", "model")
    if studied.setting.untrained:
        rows += _effect_rows(empty_by_head(studied.probes, 0), "untrained", "control")
    for side, theirs in NANDA_EMPTY_BY_HEAD.items():
        rows += published(NANDA, side, "effect", range(1, 9), theirs)
    rows = models.comparable(rows)

    figure, axes = drawing.draw_panels(models.width, rows, _draw_effects, height=0.9)
    drawing.colour_bar(figure, axes[0].images[0], 'Rise in the probability of "empty"')
    caption = (
        f"Each head of block {attention_layer(studied.setting.model)} alone, through that layer's "
        f"probe of {square_name(studied_square(studied.setting.rules))}: how much likelier "
        '"empty" is in a game that played elsewhere, by who played the square.'
    )
    return Shown(rows, figure, _one_sided(ours, where(rows, panel="untrained")), caption)


def _effect_rows(measured: Row, panel: str, role: str) -> list[Row]:
    rows = []
    for index, side in enumerate(_SIDES):
        sums, counts = measured["sums"][:, index], measured["counts"][:, [index]]
        heads = range(1, sums.shape[1] + 1)
        rows += curve(side, "effect", heads, estimate(sums, counts), panel=panel, role=role)
    return rows


def _draw_effects(ax: Axes, rows: list[Row]) -> None:
    n_heads = max(row["x"] for row in rows)
    grid = np.full((len(_SIDES), n_heads), np.nan)
    for row in rows:
        grid[_SIDES.index(row["series"]), row["x"] - 1] = row["value"]
    extent = 0.5, n_heads + 0.5, 1.5, -0.5
    style.heat_map(ax, grid, cmap="RdBu", vmin=-1, vmax=1, extent=extent, aspect="auto")
    if n_heads <= _MOST_HEADS_WRITTEN:
        for (side, head), value in np.ndenumerate(grid):
            drawing.write_in_cell(ax, head + 1, side, value, abs(value) > 0.6)
    style.tidy(ax, "Head", "")
    ax.grid(False)
    ax.set_yticks(range(len(_SIDES)), _SIDES)


def _one_sided(measured: Row, untrained: list[Row]) -> Finding:
    sums, counts = measured["sums"], measured["counts"]
    means = sums[_CHOOSING].sum(axis=0) / np.maximum(1, counts[_CHOOSING].sum(axis=0))[:, None]
    parts = []
    reasons = []
    for side, other in ((0, 1), (1, 0)):
        head = int((means[side] - 2 * np.abs(means[other])).argmax())
        own, others = (
            (sums[_JUDGING, each, head], counts[_JUDGING, each]) for each in (side, other)
        )
        is_large = estimate(*own).low > _LEAST_EFFECT
        parts.append(bool(is_large) and is_above(own, (2 * others[0], others[1])))
        reasons.append(
            f"Head {head + 1} gives {mean_of(own):z.2f} for {_SIDES[side]} and "
            f"{mean_of(others):z.2f} for {_SIDES[other]}."
        )
    if untrained:
        by_side = ([row["value"] for row in where(untrained, series=side)] for side in _SIDES)
        largest = max(abs(mine - yours) for mine, yours in zip(*by_side, strict=False))
        reasons.append(f"Untrained, no head's two sides differ by more than {largest:.2f}.")
    return judged(parts, " ".join(reasons))


@item(
    "The mine and yours heads",
    "One head attends to one side's moves, and another to the other's.",
    f"We show the mean over games. A head counts if over {_LEAST_SHARE:.0%} of its attention to "
    "earlier moves goes to one side, and that is more than any untrained head gives. The move "
    "itself, the previous one and the game's first are left out of that share.",
    "There is no code for this figure. We take it to be of the first block with attention.",
)
def nanda_figure_4(models: Models) -> Shown:
    setting = models.main.setting
    ours = attention_by_side(setting, models.main.step)
    untrained = attention_by_side(setting, 0) if setting.untrained else None
    figure, grid = drawing.boards(models.width, 1, 2, extra=0.7)
    rows = []
    parts = []
    reasons = []
    for ax, side in zip(grid[0], (1, 0), strict=True):
        name = _SIDES[side]
        head, share = _most_attentive(ours["by_side"], side)
        pattern = ours["pattern"][head]
        image = style.heat_map(ax, pattern, cmap="Blues", vmin=0, vmax=0.2, interpolation="nearest")
        ax.set(title=f"{name.capitalize()}: head {head + 1}", xlabel="Key position")
        for query, weights in enumerate(pattern):
            keys = range(query + 1)
            labels = {"panel": name, "query": query}
            rows += curve(f"head {head + 1}", "attention", keys, weights[: query + 1], **labels)
        rows.append(point(f"head {head + 1}", "share", None, share, panel=name))
        reason = f"Head {head + 1} gives {share.mean:.0%} of its attention to {name}"
        least = _LEAST_SHARE
        if untrained:
            _, control = _most_attentive(untrained["by_side"], side)
            rows.append(point("untrained", "share", None, control, panel=name, role="control"))
            reason += f", against {control.mean:.0%} for the most one-sided untrained head"
            least = max(least, float(control.high))
        parts.append(bool(share.low > least))
        reasons.append(f"{reason}.")
    drawing.name_rows(grid, ["Query position"])
    drawing.colour_bar(figure, image, "Mean attention", extend="max")
    caption = (
        f"The heads of block {attention_layer(setting.model)} that attend most to moves an odd "
        "number ago (yours) and an even number ago (mine)."
    )
    return Shown(rows, figure, judged(parts, " ".join(reasons)), caption)


def _most_attentive(by_side: np.ndarray, side: int) -> tuple[int, Estimate]:
    """The head that favours one side by the most attention, and that side's share of it."""
    totals = by_side[_CHOOSING].sum(axis=0)
    head = int((totals[side] - totals[1 - side]).argmax())
    return head, estimate(by_side[_JUDGING, side, head], by_side[_JUDGING, :, head].sum(axis=1))
