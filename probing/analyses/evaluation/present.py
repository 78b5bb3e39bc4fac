"""Presents saved evaluations: the report's finding and figures, and the printed summary."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING

from probing.analyses.evaluation import EVALUATION, figures
from probing.analyses.evaluation.headline import first_screen
from probing.analyses.evaluation.tables import comparison_entry, report_sheets
from probing.display.captions import describe_games, describe_model, percent
from probing.display.losses import masked_squares_warning
from probing.display.measurements import Measurement, measurements, told_apart
from probing.display.parts import Headline, Part, Picture
from probing.display.results import RunResults
from probing.display.style import single_figure
from probing.display.terminal import wrapped
from probing.result_file import Row

if TYPE_CHECKING:
    from probing.subject import Subject

_KINDS_WITH_A_FLOOR = ("random", "mixture")
"""Only in these games is the probability of each move known."""


def present(rows: list[Row], run: RunResults) -> Iterator[Part]:
    """Yield a part for the current evaluations, and another for any that are out of date."""
    found = measurements(EVALUATION, rows)
    current = [each for each in found if not each.rows[0].get("stale")]
    out_of_date = [each for each in found if each.rows[0].get("stale")]
    for group in (current, out_of_date):
        if group:
            yield _part(group, run)


def _part(group: list[Measurement], run: RunResults) -> Part:
    """These evaluations, the latest first, each beside any of step 0 on its own games."""
    shown = [each._replace(rows=[each.rows[-1], *_step_zero(each.rows[-1], run)]) for each in group]
    latest = shown[0]
    protocol = {}
    headline = Headline()
    if latest.number == 1:
        headline = first_screen(latest.rows[0])
        games = describe_games(latest.rows[0]["data"])
        protocol["Legality"] = f"Only a move of the side that really is to play counts. On {games}."
    pictures = (each.pictures(_pictures(each, run, each is latest)) for each in shown)
    return Part(
        [row for each in shown for row in each.rows],
        findings=[each.labelled(_finding(each.rows[0])) for each in shown],
        pictures=chain.from_iterable(pictures),
        sheets=report_sheets(shown, run),
        compared=told_apart([(each, comparison_entry(each.rows[0])) for each in shown]),
        protocol=protocol,
        headline=headline,
    )


def _step_zero(row: Row, run: RunResults) -> list[Row]:
    """The latest evaluation of the untrained model on this row's games, if there is one."""
    if run.step == 0:
        return []
    on_same_games = [
        other
        for other in run.all_rows(EVALUATION)
        if other["step"] == 0
        and other["data"]["sha256"] == row["data"]["sha256"]
        and other["stale"] == row.get("stale", "")
    ]
    return on_same_games[-1:]


def announce(rows: list[Row], subject: "Subject") -> tuple[str, Iterable[Picture]]:
    """The summary that `analyze.py evaluate` prints. That command saves no figures."""
    return recap(rows, subject.step), ()


def recap(rows: list[Row], step: int) -> str:
    """A summary of the latest evaluation of `step`, with one score on each line."""
    rows_of_step = [row for row in rows if row["step"] == step]
    row = rows_of_step[-1]
    lines = [
        f"{describe_model(row)}; {describe_games(row['data'])}",
        f"  loss               {row['loss']:.4f}{masked_squares_warning(row)}",
        f"  loss floor         {_loss_floor_text(row)}",
        f"  top move is legal  {_top_move_text(row)}",
        f"  legal mass         {row['legal_mass']:.2%}",
    ]
    if "random_games" in row:
        lines.append(f"  in random games    {_top_move_text(row['random_games'])}")
    if "whole_games_legal" in row:
        lines.append(f"  whole games legal  {_whole_games_text(row)}")
    if "kl_from_uniform" in row:
        lines.append(f"  KL from uniform    {row['kl_from_uniform']:z.4f}")
    if "logit_lens" in row:
        by_layer = " ".join(f"{100 * point['legal_top1']:.1f}" for point in row["logit_lens"])
        lines.append(f"  logit lens         {by_layer}  (% legal, from layer 0)")
    if "best_possible" in row:
        lines.append(wrapped(_legality_in_a_mixture(row)))
    return "\n".join(lines)


def _loss_floor_text(row: Row) -> str:
    floor = row["loss_floor"]
    if row["data"]["kind"] in _KINDS_WITH_A_FLOOR:
        return f"{floor:.4f}  ({row['loss'] - floor:+z.4f} over it)"
    # People do not choose uniformly among the legal moves, so a model of their games can go lower.
    return f"{floor:.4f}  (a floor only for random games)"


def _top_move_text(row: Row) -> str:
    text = f"{row['legal_top1']:.2%}"
    interval = row.get("intervals", {}).get("legal_top1")
    if interval:
        low, high = interval
        text += f"  (95% interval {low:.2%} to {high:.2%})"
    return text


def _whole_games_text(row: Row) -> str:
    details = f"of {row['n_sampled']:,} sampled"
    median = row["first_illegal_move"]["median"]
    if median:
        details += f"; the median first illegal move is number {median}"
    return f"{row['whole_games_legal']:.1%}  ({details})"


def _finding(row: Row) -> str:
    text = (
        f"The model's top move is legal {percent(row, 'legal_top1', 2)} of the time, on "
        f"{describe_games(row['data'])}, and it puts {row['legal_mass']:.1%} of its probability on "
        f"legal moves. Its loss is {row['loss']:.3f}"
    )
    if row["data"]["kind"] in _KINDS_WITH_A_FLOOR:
        text += f", {_against_the_floor(row['loss'] - row['loss_floor'])}"
    text += f".{masked_squares_warning(row)}"
    if "random_games" in row:
        share = percent(row["random_games"], "legal_top1", 2)
        text += f" In random games, its top move is legal {share} of the time."
    if "whole_games_legal" in row:
        text += (
            f" Of {row['n_sampled']:,} games that it plays by itself, "
            f"{percent(row, 'whole_games_legal')} are legal to their end."
        )
        median = row["first_illegal_move"]["median"]
        if median:
            text += f" Half of the games with an illegal move have made one by move {median}."
    if "best_possible" in row:
        text += f" {_legality_in_a_mixture(row)}"
    return text


def _legality_in_a_mixture(row: Row) -> str:
    best = row["best_possible"]
    return (
        "A move counts as legal only under its own game's rules, which the first moves do not "
        f"reveal. The best possible prediction's top move is legal {best['legal_top1']:.2%} "
        f"of the time, and its legal mass is {best['legal_mass']:.2%}. A game that the model plays "
        "by itself must keep to one rule set, which may be either."
    )


def _against_the_floor(excess: float) -> str:
    if excess < 0:
        return "which on this sample happens to be below the best that can be expected"
    return f"{excess:.3f} above the best possible"


def _pictures(measurement: Measurement, run: RunResults, with_loss: bool) -> Iterator[Picture]:
    """The loss through training is the same whatever games were scored, so it is drawn once."""
    row = measurement.rows[0]
    if "legal_by_move" not in row:
        return
    title = f"{describe_model(row)}; {describe_games(row['data'])}"

    if with_loss and row["history"]:
        figure = single_figure(describe_model(row), figures.plot_loss, row)
        caption = "Loss through training, at every position of a fixed sample of games."
        if row["data"].get("seen_share"):
            caption += " That counts the openings that they share, which the scores leave out."
        yield Picture("loss", figure, caption)

    figure = single_figure(title, figures.plot_legality_by_move, row)
    yield Picture("legality_by_move", figure, "How often the top move is legal, through the game.")

    if "first_illegal_move" in row:
        sampled_title = f"{describe_model(row, alone=True)}; {row['n_sampled']:,} games of its own"
        figure = single_figure(sampled_title, figures.plot_whole_games, row)
        caption = (
            "The model plays both sides, and each move is drawn from its probabilities. The band "
            "is a 95% Clopper-Pearson interval."
        )
        yield Picture("whole_games", figure, caption)

    if run.is_deep and "logit_lens" in row:
        figure = single_figure(title, figures.plot_logit_lens, row)
        caption = "The logit lens: what the model would play if it stopped at each layer."
        yield Picture("logit_lens", figure, caption)
