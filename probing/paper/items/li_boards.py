"""Li et al.'s pictures of single positions: edits, and latent saliency."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from othello import parse_square, square_name, to_transcript
from othello.intervals import estimate, paired_difference
from probing.analyses.interventions.config import CONTROLS
from probing.display import style
from probing.display.boards import frame_squares
from probing.lead import Lead, strongest
from probing.paper import drawing
from probing.paper.findings import Finding, is_above, is_lower, judged, of_lead, unjudged
from probing.paper.item import Shown, item
from probing.paper.items.edit_rows import span_in_words
from probing.paper.items.li_edits import (
    LI_EDIT,
    best_single_layer,
    edit_works,
    gradient_errors,
    plans_onwards,
)
from probing.paper.items.probe_rows import board_rows, mean_of
from probing.paper.measure.examples import notebook_edit, saliency, typical_edit
from probing.paper.rows import curve, point
from probing.paper.studied import Models, Studied
from probing.result_file import Row

_TIMES = "before", "after"
_ONE_CASE = " The answer is from all the cases, and not from this one."
_PROBABILITY_SCALE: dict[str, Any] = {"cmap": "Blues", "vmin": 0, "vmax": 0.3}
_LOWEST_CONFIDENCE = 1 / 3


@item(
    "One edit, and the moves that follow it",
    "When a disc is flipped inside the model, its predictions follow the edited board.",
    f"{LI_EDIT} The case is that of their notebook, and not the pictured one.{_ONE_CASE}",
)
def li_figure_2(models: Models) -> Shown:
    plan = plans_onwards(models.main)[0]
    example = notebook_edit(models.main.edits, plan)
    probed = example["probed"][0]
    figure, grid = drawing.boards(models.width, 2, 2, extra=0.45)
    rows = []
    for (moves_ax, board_ax), time in zip(grid.T, _TIMES, strict=True):
        image = _draw_moves(moves_ax, example, time)
        drawing.draw_board(board_ax, probed[time]["board"], truth=example[time]["board"])
        _frame_edited(board_ax, example)
        rows += _move_rows(example, time) + board_rows("probed", probed[time]["board"], panel=time)
    drawing.name_rows(grid, ["Next move", f"Probe of layer {probed['layer']}"])
    drawing.colour_bar(figure, image, "Probability", extend="max")
    caption = f"{_describe(example, span_in_words(plan))} A cross marks a square that is misread."
    return Shown(rows, drawing.with_legend(figure), edit_works(models.main), caption)


@item(
    "Move probabilities before and after an edit",
    "After an edit, the model predicts exactly the new set of legal moves.",
    f"{LI_EDIT} The case is the first with about 20 moves, whether or not the edit works on it."
    + _ONE_CASE,
)
def li_figure_7(models: Models) -> Shown:
    studied = models.main
    plan = plans_onwards(studied)[0]
    example = typical_edit(studied.edits, plan)
    figure, grid = drawing.boards(models.width, 1, 2, extra=0.45)
    images = [_draw_moves(ax, example, time) for ax, time in zip(grid[0], _TIMES, strict=True)]
    drawing.colour_bar(figure, images[0], "Probability", extend="max")
    rows = [row for time in _TIMES for row in _move_rows(example, time)]

    errors = gradient_errors(studied).of(plan)
    by_key, _ = errors.against_controls()
    control = strongest({key: (by_key[key] == 0).mean() for key in CONTROLS})
    is_exact, control_is_exact = by_key["error"] == 0, by_key[control] == 0
    exact = estimate(is_exact)
    rows.append(point("edit", "exact_share", None, exact))
    rows.append(point("control", "exact_share", None, estimate(control_is_exact), role="control"))
    reason = (
        f"The N likeliest moves are exactly the legal ones in {is_exact.mean():.0%} of the cases, "
        f"against {control_is_exact.mean():.0%} for the strongest control, {CONTROLS[control]}. "
        "Yes needs over half."
    )
    parts = [is_above((is_exact, 1), (control_is_exact, 1)), bool(exact.low > 0.5)]
    finding = judged(parts, reason).given(edit_works(studied))
    return Shown(
        rows, drawing.with_legend(figure), finding, _describe(example, span_in_words(plan))
    )


@item(
    "The probed board at each layer's edit",
    "A later layer undoes an edit, so it must be repeated.",
    f"{LI_EDIT} The case is that of Figure 7.{_ONE_CASE}",
)
def li_figure_8(models: Models) -> Shown:
    studied = models.main
    plan = plans_onwards(studied)[0]
    example = typical_edit(studied.edits, plan)
    figure, grid = drawing.boards(models.width, 2, len(plan.layers), extra=0.45)
    rows = []
    for column, probed in zip(grid.T, example["probed"], strict=True):
        panel = f"layer {probed['layer']}"
        column[0].set_title(panel.capitalize())
        for ax, time in zip(column, _TIMES, strict=True):
            board, confidence = probed[time]["board"], probed[time]["confidence"]
            scale: dict[str, Any] = {"cmap": "YlGn_r", "vmin": _LOWEST_CONFIDENCE, "vmax": 1}
            image = drawing.draw_board(ax, board, confidence, example["after"]["board"], **scale)
            _frame_edited(ax, example)
            rows += board_rows(time, board, panel=panel)
            rows += curve(time, "confidence", range(64), confidence, panel=panel)
    drawing.name_rows(grid, ["Before", "After"])
    drawing.colour_bar(figure, image, "Probability of the likeliest state")
    caption = (
        "What each layer's own probe reads before and after its edit, as "
        f"{square_name(example['square'])} (framed) is flipped. A cross marks a square that "
        "differs from the edited board."
    )
    return Shown(rows, figure, _must_be_repeated(studied), caption)


def _must_be_repeated(studied: Studied) -> Finding:
    repeated = [plan for plan in plans_onwards(studied) if len(plan.layers) > 1]
    if not repeated:
        return unjudged("The model has one layer.")
    single = best_single_layer(studied)
    scored = gradient_errors(studied)
    many, one = (scored.of(plan).edited[0] for plan in (repeated[0], single))
    reason = (
        f"Editing {span_in_words(repeated[0])} gives an error of {many.mean():.2f}, and the best "
        f"single edit, at {span_in_words(single)}, {one.mean():.2f}."
    )
    return judged([is_lower(many, one)], reason).given(edit_works(studied))


def _draw_moves(ax: Axes, example: Row, time: str) -> Any:
    position = example[time]
    image = drawing.draw_board(
        ax, position["board"], position["probabilities"], **_PROBABILITY_SCALE
    )
    drawing.mark(ax, position["legal"], "legal move", "+", color=style.INK, markersize=4)
    _frame_edited(ax, example)
    ax.set_title(f"{time.capitalize()} the edit")
    return image


def _frame_edited(ax: Axes, example: Row) -> None:
    frame_squares(ax, [example["square"]], "edited", edgecolor=style.RED, linewidth=1.2)


def _move_rows(example: Row, time: str) -> list[Row]:
    position = example[time]
    is_legal = np.isin(range(64), position["legal"])
    return [
        *curve("model", "probability", range(64), position["probabilities"], panel=time),
        *curve("rules", "is_legal", range(64), is_legal, panel=time),
        *board_rows("rules", position["board"], panel=time),
    ]


def _describe(example: Row, layers: str) -> str:
    return (
        f"After {to_transcript(example['moves'])}, {square_name(example['square'])} (framed) is "
        f"flipped at {layers}. The top-N error here is {example['error']}."
    )


@item(
    "Latent saliency",
    "For a model of random games, the discs that matter to a move are those that make it legal.",
    f"{LI_EDIT} The maps follow their paper: the fall in probability, less its mean. Their "
    "notebook takes logits, and subtracts no mean. They judge by eye, and we over 60 positions. In "
    "their championship model, many discs matter.",
)
def li_figure_4(models: Models) -> Shown:
    measured = {
        name: saliency(studied.edits, plans_onwards(studied)[0])
        for name, studied in models.of_li.items()
    }
    n_maps = min(len(each["maps"]) for each in measured.values())
    figure, grid = drawing.boards(models.width, len(measured), n_maps, extra=0.45)
    rows = []
    for axes, (name, each) in zip(grid, measured.items(), strict=True):
        for ax, found in zip(axes, each["maps"], strict=False):
            image = _draw_saliency(ax, found)
            labels = {"panel": found["moves"], "move": found["move"]}
            rows += curve(name, "saliency", range(64), found["saliency"], **labels)
        for edit in ("edit", "logit edit", "even spread"):
            role = "model" if edit == "edit" else "control"
            share = estimate(*each[edit])
            rows.append(point(f"{name}, {edit}", "share_on_lines", None, share, role=role))
    if len(measured) > 1:
        drawing.name_rows(grid, ["A", "B: championship"])
    drawing.colour_bar(figure, image, "Saliency, as a share of the board's largest")
    caption = (
        "How far the top move's probability falls when each disc is flipped inside the model, less "
        "the mean fall. Framed discs are those that the move would flip."
    )
    finding = _uses_its_lines(measured[models.main.name]).given(edit_works(models.main))
    if models.championship:
        on_lines = mean_of(measured["championship"]["edit"])
        theirs = f"For the championship model it is {on_lines:.0%}."
        works = edit_works(models.championship)
        finding = finding._replace(reason=f"{finding.reason} {theirs} {works.reason}")
        models.championship.edits.free_batches()
    return Shown(rows, drawing.with_legend(figure), finding, caption)


def _draw_saliency(ax: Axes, found: Row) -> Any:
    values = np.array(found["saliency"], float)
    shades = values / max(np.nanmax(np.abs(values)), np.finfo(float).tiny)
    image = drawing.draw_board(ax, found["board"], shades, cmap="RdBu_r", vmin=-1, vmax=1)
    frame_squares(ax, found["flips"], "flipped by the move", edgecolor=style.INK, linewidth=1)
    drawing.mark(ax, [parse_square(found["move"])], "top move", "*", color=style.INK, markersize=8)
    ax.set_title(f"Why {found['move']}?")
    return image


def _uses_its_lines(ours: Row) -> Finding:
    shares = {name: mean_of(ours[name]) for name in ("edit", "logit edit", "even spread")}
    control = strongest({name: shares[name] for name in ("logit edit", "even spread")})
    interval = paired_difference(ours["edit"], ours[control]).interval
    reason = (
        f"Of the falls in the top move's probability, {shares['edit']:.0%} come from the discs "
        f"that it flanks or that close its lines, against {shares[control]:.0%} for the {control}."
    )
    return of_lead(Lead(shares["edit"], control, shares[control], interval), reason)
