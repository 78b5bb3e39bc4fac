"""The report's first screen: whether the model holds the board, with two figures and a picture."""

from functools import partial

from othello.engine.rules import Rules
from probing.analyses.probes.captions import probes_caption
from probing.analyses.probes.curves import Curve
from probing.analyses.probes.probed import ProbeCurves
from probing.analyses.probes.verdict import Verdict, judge, strongest_fit
from probing.display.captions import under
from probing.display.entries import games_of, warning_of
from probing.display.headline import NOT_JUDGED, Answer, KeyFigure
from probing.display.parts import Headline, Picture
from probing.display.style import (
    BLUE,
    GREY,
    as_text,
    legend_below,
    line,
    line_width,
    new_figure,
    tidy,
)
from probing.result_file import Row


def first_screen(probes: ProbeCurves) -> Headline:
    """Only the linear mine/yours probe can give the answer. Without it, the headline is empty."""
    curve = probes.curve("mine_yours", "linear")
    if curve is None:
        return Headline()
    verdict = judge(curve)
    data = probes.results["data"]
    key_figures = [_squares(curve, verdict, data), *_whole_boards(curve, data)]
    picture = None
    if "by_move" in curve.best and "by_move" in verdict.row:
        picture = partial(_against_control, probes, curve, verdict)
    return Headline(key_figures, answer(curve, verdict, data), picture)


def answer(curve: Curve, verdict: Verdict, data: Row) -> Answer:
    """One sentence. It says "holds the board" only of a clear lead with no reason for doubt."""
    scores = (
        f"a linear probe reads {curve.best['cell_accuracy']:.1%} of squares right{_rules(data)}, "
        f"against {verdict.row['cell_accuracy']:.1%} for "
    )
    if not verdict.is_complete:
        return Answer(NOT_JUDGED, f"{scores}{verdict.control_name}, but {verdict.warning}")

    scores += f"its strongest control, {verdict.control_name.removesuffix(' control')}"
    if not verdict.lead.is_ahead:
        evidence = scores
        if verdict.lead.margin > 0:
            evidence += ", which is not a clear lead"
        elif verdict.lead.verdict == "behind":
            evidence += ", so it is clearly behind"
        if verdict.unconverged:
            evidence += ", though a fit has not converged"
        return Answer("is not shown to hold the board", evidence)
    doubt = verdict.warning or _doubt_of_games(curve, data)
    if doubt:
        return Answer(NOT_JUDGED, f"{scores}, but {doubt}")
    if not verdict.is_clear:
        share = f"which removes only {verdict.lead.errors_removed:.0%} of that control's errors"
        return Answer("is only a little ahead of its control", f"{scores}, {share}")
    return Answer("holds the board", scores)


def _rules(data: Row) -> str:
    """A phrase for the games' rules, unless they are standard and the model's own."""
    if data.get("trained_under"):
        return f" under {Rules.of(data)} (the model was trained under {data['trained_under']})"
    return under(data)


def _doubt_of_games(curve: Curve, data: Row) -> str:
    if curve.best.get("where"):
        return "it was scored on chosen positions only"
    overlap = data["overlap_with_training"]
    if overlap:
        return f"{overlap:,} of the {data['n_games']:,} games are training games"
    return ""


def _squares(curve: Curve, verdict: Verdict, data: Row) -> KeyFigure:
    warnings = [verdict.warning, warning_of(data)["warning"]]
    if not verdict.has_untrained:
        warnings.append("no untrained model was probed")
    return KeyFigure(
        name="Squares read right",
        value=curve.best["cell_accuracy"],
        control=verdict.row["cell_accuracy"],
        control_name=verdict.control_name,
        detail=f"as empty, mine or yours; layer {curve.best['layer']}, {data['n_scored']:,} games",
        warning="; ".join(filter(None, warnings)),
        games=games_of(data),
    )


def _whole_boards(curve: Curve, data: Row) -> list[KeyFigure]:
    """The strongest control at whole boards need not be the strongest at squares."""
    controls = [fit for fit in curve.all_controls if "board_accuracy" in fit.row]
    if "board_accuracy" not in curve.best or not controls:
        return []
    strongest = strongest_fit(controls, lambda row: row["board_accuracy"])
    figure = KeyFigure(
        name="Whole boards right",
        value=curve.best["board_accuracy"],
        control=strongest.row["board_accuracy"],
        control_name=strongest.name,
        detail="every square right",
        games=games_of(data),
    )
    return [figure]


def _against_control(probes: ProbeCurves, curve: Curve, verdict: Verdict) -> Picture:
    figure, (ax,) = new_figure(probes_caption(probes.results, probes.step), width=5.0, height=3.3)
    best = curve.best
    moves = range(1, len(best["by_move"]["mean"]) + 1)
    label = f"the probe of layer {best['layer']}"
    line(ax, moves, best["by_move"], color=BLUE, linewidth=line_width(1.3), label=label)
    label = as_text(verdict.control_name)
    line(ax, moves, verdict.row["by_move"], color=GREY, linestyle="--", label=label)
    tidy(ax, "Moves played", "Squares read right (%)")
    caption = "The probe and its strongest control through the game, with 95% bands."
    return Picture("probe_and_control", legend_below(figure, 2), caption)
