"""The pictures of othello_mamba's README, which score whole boards."""

from collections.abc import Iterator

import numpy as np
from matplotlib.ticker import EngFormatter, NullFormatter

from othello.engine.notation import MAX_MOVES
from othello.intervals import estimate, paired_difference
from probing.analyses.probes.measure import evenly_spaced
from probing.analysis import NothingToMeasure
from probing.display.published import MAMBA, MAMBA_MODELS
from probing.display.sheets import Column
from probing.lead import Lead
from probing.paper import drawing
from probing.paper import published as theirs
from probing.paper.findings import (
    Finding,
    is_above,
    is_below,
    judged,
    of_lead,
    probe_finding,
    unjudged,
)
from probing.paper.item import Shown, item
from probing.paper.items.probe_rows import (
    POSITION_AXIS,
    POSITIONS,
    board_rows,
    boards_right,
    by_layer,
    example_position,
    mean_of,
    over,
    read_boards,
    strongest_control,
    transcript_at,
)
from probing.paper.measure.moves import evaluation
from probing.paper.measure.probes import Fit, Wanted
from probing.paper.rows import curve, point, published, saved, where
from probing.paper.studied import Models, Studied
from probing.paper.tables import Table
from probing.result_file import Row

_TARGET = "mine_yours"
_BOARDS = "board_accuracy"
_BOARDS_AXIS = "Whole boards right (%)"
_PROBES = (
    "They fit each probe on 10,000 games for 20,000 steps, and we on fewer games until "
    "convergence. Their models have 9 to 21 million parameters."
)
_NEEDS_BOTH = "This compares a Mamba with a transformer: name the other's run with --beside."
_UNMATCHED = "The runs may differ in more than their architecture."
_EARLIER_CHECKPOINTS = 4
_EXAMPLE_MOVES = 39
_LEAST_LOSS_GAP = 0.02
_LOSS_RANGE = 0.5
"""The plot shows this much above the highest final loss."""
_COLUMNS = {
    "cell_accuracy": Column("cell_accuracy", "Cell %", ".2%"),
    _BOARDS: Column(_BOARDS, "Board %", ".1%"),
    "loss": Column("loss", "Loss", ".3f"),
}


@item(
    "Validation loss",
    "A Mamba needs less data than a transformer.",
    "We plot against the games seen, since batch sizes differ. The published points were read by "
    "eye. Each curve is on its own run's validation games, and has no interval, so we ask "
    f"for a gap of {_LEAST_LOSS_GAP}.",
)
def mamba_figure_loss(models: Models) -> Shown:
    curves = {each.name: _loss_curve(each) for each in models.of_mamba}
    rows = [row for own in curves.values() for row in own]
    if not rows:
        raise NothingToMeasure("the run has no log of its training")
    highest_end = max(own[-1]["value"] for own in curves.values() if own)
    floor = saved(evaluation(models.main.setting), "loss_floor")
    kinds = {models.main.setting.data["kind"], *map(_trained_on, models.of_mamba)}
    if kinds == {"random"}:
        rows.append(point("floor", "val_loss", None, floor, role="control"))
    n_games = theirs.MAMBA_LOSS_STEP * theirs.MAMBA_BATCH
    for series, (low, high) in theirs.MAMBA_LOSS_RANGES.items():
        middle = [(low + high) / 2]
        rows += published(MAMBA, series, "val_loss", [n_games], middle, low=low, high=high)
    rows = models.comparable(rows)

    figure, ax = drawing.one_panel(models.width, rows, "Games seen", "Validation loss")
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.xaxis.set_minor_formatter(NullFormatter())
    lowest = min(row["value"] for row in rows)
    top = min(max(row["value"] for row in rows), highest_end + _LOSS_RANGE)
    ax.set_ylim(lowest - 0.02, top + 0.02)
    caption = "The loss on validation games. The floor is the best possible on random games."
    return Shown(rows, figure, _needs_less_data(models, curves), caption)


def _trained_on(studied: Studied) -> str:
    return studied.run.training_games()["kind"]


def _loss_curve(studied: Studied) -> list[Row]:
    logged = [row for row in studied.run.metrics() if row.get("examples") and "val_loss" in row]
    return [
        point(studied.name, "val_loss", row["examples"], row["val_loss"], step=row["step"])
        for row in logged
        if row["step"] <= studied.step
    ]


def _rivals(models: Models) -> tuple[Studied, Studied] | None:
    """The first Mamba and the first transformer, if both are scored on one kind of games."""

    def of_kind(*architectures: str) -> Iterator[Studied]:
        return (each for each in models.of_mamba if each.facts["architecture"] in architectures)

    mamba, transformer = next(of_kind("mamba", "mamba2"), None), next(of_kind("transformer"), None)
    if mamba and transformer and mamba.setting.data["kind"] == transformer.setting.data["kind"]:
        return mamba, transformer
    return None


def _needs_less_data(models: Models, curves: dict[str, list[Row]]) -> Finding:
    rivals = _rivals(models)
    if rivals is None:
        return unjudged(_NEEDS_BOTH)
    if len(set(map(_trained_on, rivals)) - {"unknown"}) != 1:
        return unjudged("The two runs are not known to have trained on one kind of games.")
    pair = [curves[each.name] for each in rivals]
    if not all(pair) or max(own[0]["x"] for own in pair) > min(own[-1]["x"] for own in pair):
        return unjudged("The two logs have no amount of training in common.")
    n_games = min(own[-1]["x"] for own in pair)
    mamba, transformer = (
        np.interp(np.log(n_games), np.log([row["x"] for row in own]), [row["value"] for row in own])
        for own in pair
    )
    reason = (
        f"After {n_games:,} games the Mamba's loss is {mamba:.3f}, and the transformer's "
        f"{transformer:.3f}. {_UNMATCHED}"
    )
    if any(own[-1]["x"] > 2 * n_games for own in pair):
        return unjudged(f"{reason} Only the shorter run has lowered its learning rate by then.")
    return judged([mamba < transformer - _LEAST_LOSS_GAP], reason)


@item("Cells, boards and loss", "A Mamba's boards are better than a transformer's.", _PROBES)
def mamba_table_1(models: Models) -> Shown:
    rows = []
    for each in models.of_mamba:
        scores = each.probes.best(_TARGET).scores
        prefix = f"{each.name}, " if models.beside else ""
        for metric in ("cell_accuracy", _BOARDS):
            rows.append(
                point(each.name, metric, None, saved(scores, metric), layer=scores["layer"])
            )
        rows.append(point(each.name, "loss", None, saved(evaluation(each.setting), "loss")))
        for metric in ("cell_accuracy", _BOARDS):
            rows.append(strongest_control(each, _TARGET, metric, prefix=prefix))
    for series, values in MAMBA_MODELS.items():
        for metric, value, unit in zip(_COLUMNS, values, (100, 100, 1), strict=True):
            rows += published(MAMBA, series, metric, [None], [value], unit)
    rows = models.comparable(rows)

    finding = unjudged(_NEEDS_BOTH)
    if rivals := _rivals(models):
        mamba, transformer = (where(rows, series=each.name, metric=_BOARDS)[0] for each in rivals)
        reason = (
            f"The Mamba's probe reads {mamba['value']:.1%} of boards, and the transformer's "
            f"{transformer['value']:.1%}. {_UNMATCHED}"
        )
        finding = judged([is_below(transformer, mamba)], reason)
        finding = finding.given(probe_finding(rivals[0].probes, _TARGET))
    caption = "The best layer's linear probe of mine and yours, and the loss on the test games."
    return Shown(rows, Table.of(rows, "Model", _COLUMNS), finding, caption)


@item(
    "Whole boards through training",
    "The share of whole boards is still rising late in training.",
    f"{_PROBES} We probe the final best layer in up to four earlier checkpoints, "
    "and judge by the last of them, if that is in the second half of the run.",
    "That they fit a new probe for each checkpoint.",
)
def mamba_figure_training(models: Models) -> Shown:
    by_run = {each.name: _through_training(each) for each in models.of_mamba}
    rows = [
        point(name, _BOARDS, n_tokens, saved(fit.scores, _BOARDS))
        for name, fits in by_run.items()
        for n_tokens, fit in fits.items()
    ]
    if not rows:
        raise NothingToMeasure("the run has no log of its training")
    rows.append(_strongest_of_any_run(models))
    n_tokens = [10**6 * millions for millions in theirs.MAMBA_MILLION_TOKENS]
    for series, percentages in theirs.MAMBA_BOARDS_IN_TRAINING.items():
        rows += published(MAMBA, series, _BOARDS, n_tokens, percentages, 100)
    rows = models.comparable(rows)
    figure, ax = drawing.one_panel(models.width, rows, "Tokens seen", _BOARDS_AXIS, 100)
    ax.locator_params(axis="x", nbins=5)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))

    fits = by_run[models.main.name]
    second_half = [n_tokens for n_tokens in fits if n_tokens and n_tokens >= max(fits) / 2]
    late = second_half[-2:]
    finding = unjudged("The run has no earlier checkpoint in its second half.")
    if len(late) == 2:
        before, last = (over(boards_right(fits[each], models.main.setting)) for each in late)
        reason = (
            f"At {late[0] / late[1]:.0%} of the run the probe reads {mean_of(before):.1%} of "
            f"boards, and at its end {mean_of(last):.1%}."
        )
        finding = judged([is_above(last, before)], reason)
        finding = finding.given(probe_finding(models.main.probes, _TARGET))
    caption = "Boards that are read without a mistake, by a new probe at each checkpoint."
    return Shown(rows, figure, finding, caption)


def _strongest_of_any_run(models: Models) -> Row:
    controls = [strongest_control(each, _TARGET, _BOARDS) for each in models.of_mamba]
    return max(controls, key=lambda row: row["value"])


def _through_training(studied: Studied) -> dict[int, Fit]:
    """By the number of tokens seen, at 60 to a game."""
    n_games = {row["step"]: row["examples"] for row in studied.run.metrics() if "examples" in row}
    per_step = max((games // step for step, games in n_games.items() if step), default=0)
    if not per_step:
        return {}
    between = [step for step in studied.run.steps() if 0 < step < studied.step]
    steps = dict.fromkeys([0, *evenly_spaced(between, _EARLIER_CHECKPOINTS), studied.step])
    layer = studied.probes.best(_TARGET).layer
    fits = studied.probes.fit(Wanted(step, layer, 0, 0, _TARGET) for step in steps)
    studied.probes.free_activations()
    return {MAX_MOVES * per_step * step: fit for step, fit in zip(steps, fits, strict=True)}


@item("Whole boards by layer", "The board is built up, and dropped in the last layers.", _PROBES)
def mamba_figure_layers(models: Models) -> Shown:
    rows = []
    for each in models.of_mamba:
        rows += by_layer(each.name, each.probes.by_layer(_TARGET), _BOARDS)
    rows.append(_strongest_of_any_run(models))
    for series, percentages in theirs.MAMBA_BOARDS_BY_LAYER.items():
        rows += published(MAMBA, series, _BOARDS, range(1, len(percentages) + 1), percentages, 100)
    rows = models.comparable(rows)
    figure, _ = drawing.one_panel(models.width, rows, "Layer", _BOARDS_AXIS, 100)

    probes = models.main.probes
    fits, best = probes.by_layer(_TARGET), probes.best(_TARGET)
    first, peak, last = (
        over(boards_right(fit, models.main.setting)) for fit in (fits[0], best, fits[-1])
    )
    reason = (
        f"The first layer has {mean_of(first):.1%} of boards, layer {best.layer} "
        f"{mean_of(peak):.1%}, and the last {mean_of(last):.1%}."
    )
    finding = judged([is_above(peak, first), is_above(peak, last)], reason)
    finding = finding.given(probe_finding(probes, _TARGET))
    if len(fits) < 3:
        finding = unjudged(f"{reason} The model has no middle layer.")
    return Shown(rows, figure, finding, "Boards that each layer's probe reads without a mistake.")


@item(
    "A board and its reading",
    "A probe can read a whole board late in a game.",
    f"{_PROBES} The game is the first test game, and the answer is from them all.",
)
def mamba_figure_boards(models: Models) -> Shown:
    studied = models.main
    setting = studied.setting
    best = studied.probes.best(_TARGET)
    game, position = example_position(setting, _EXAMPLE_MOVES)
    truth, (board,) = read_boards(setting, [best], game, position, _TARGET)
    figure, ((left, right),) = drawing.boards(models.width, 1, 2)
    drawing.draw_board(left, truth)
    left.set_title("The true board")
    drawing.draw_board(right, board, truth=truth)
    right.set_title(f"Read from layer {best.layer}")

    name, control_fit = _strongest_at_boards(studied)
    ours, control = (over(boards_right(fit, setting), [position]) for fit in (best, control_fit))
    rows = [
        *board_rows("rules", truth),
        *board_rows("probed", board),
        point("probed", _BOARDS, position, estimate(*ours)),
        point(name, _BOARDS, position, estimate(*control), role="control"),
    ]
    reason = (
        f"After {position + 1} moves, {mean_of(ours):.1%} of boards are read whole, against "
        f"{mean_of(control):.1%} for the {name} control."
    )
    lead = Lead(mean_of(ours), name, mean_of(control), paired_difference(ours, control).interval)
    finding = of_lead(lead, reason).given(probe_finding(studied.probes, _TARGET))
    caption = f"After {transcript_at(setting, game, position)}. A cross marks a misread square."
    return Shown(rows, figure, finding, caption)


def _strongest_at_boards(studied: Studied) -> tuple[str, Fit]:
    """The neighbourhood, or the untrained model's best layer if that reads more whole boards."""
    controls = [("neighbourhood", studied.probes.neighbourhood(_TARGET))]
    controls += [("untrained", fit) for fit in studied.probes.untrained(_TARGET)]
    return max(controls, key=lambda control: control[1].scores[_BOARDS])


@item(
    "Whole boards through the game",
    "Late boards are harder to read.",
    f"{_PROBES} The published points were read by eye.",
)
def mamba_figure_game(models: Models) -> Shown:
    rows = []
    for each in models.of_mamba:
        right = boards_right(each.probes.best(_TARGET), each.setting)
        rows += curve(each.name, _BOARDS, POSITIONS, estimate(*right))
    studied = models.main
    name, control_fit = _strongest_at_boards(studied)
    control = estimate(*boards_right(control_fit, studied.setting))
    rows += curve(f"control: {name}", _BOARDS, POSITIONS, control, role="control")
    by_position = theirs.MAMBA_BOARDS_BY_POSITION
    rows += published(MAMBA, "Mamba 17M", _BOARDS, by_position, by_position.values())
    rows = models.comparable(rows)
    figure, _ = drawing.one_panel(models.width, rows, POSITION_AXIS, _BOARDS_AXIS, 100)

    right = boards_right(studied.probes.best(_TARGET), studied.setting)
    half = studied.setting.rules.max_moves // 2
    early, late = over(right, slice(half)), over(right, slice(half, None))
    reason = (
        f"{mean_of(early):.1%} of boards are read whole in the first {half} moves, and "
        f"{mean_of(late):.1%} after."
    )
    finding = judged([is_above(early, late)], reason).given(probe_finding(studied.probes, _TARGET))
    return Shown(
        rows, figure, finding, "Boards that the best layer's probe reads without a mistake."
    )
