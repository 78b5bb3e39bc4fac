"""The probes' table, sentence and figure in a comparison of several runs."""

from collections.abc import Iterator

from probing.analyses.probes.curves import CONTROL_NAMES
from probing.analyses.probes.figures import plot_comparison
from probing.analyses.probes.probed import ProbeCurves
from probing.analyses.probes.verdict import judge, lead_of
from probing.display.captions import describe_layers
from probing.display.entries import games_of, listed, picked, warning_of
from probing.display.parts import Comparison, Entry, Picture
from probing.display.sheets import Column, Sheet
from probing.display.style import new_figure
from probing.store import Row


def comparison_entries(probes: ProbeCurves) -> Iterator[Entry]:
    """One entry, for the linear mine/yours probe, if the run has it."""
    curve = probes.curve("mine_yours", "linear")
    if curve is None:
        return
    best = curve.best
    verdict = judge(curve)
    scores = picked(best, "cell_accuracy", "occupied_accuracy", "board_accuracy")
    for name, row in curve.controls.items():
        scores[name] = row["cell_accuracy"]
    for layer, row in curve.trained.items():
        scores[f"layer_{layer}"] = row["cell_accuracy"]
    for layer, row in curve.untrained.items():
        scores[f"untrained_layer_{layer}"] = row["cell_accuracy"]
    scores |= picked(lead_of(verdict), "lead", "lead_low", "lead_high")

    data = probes.results["data"]
    settings = best["settings"]
    protocol = (
        f"{data['n_fitting']:,} games, {settings['probe_steps']} steps of "
        f"{settings['probe_batch_size']}; "
        f"layers {describe_layers(sorted(curve.trained))}; {data['n_scored']:,} games scored"
    )
    text = {"protocol": protocol} | warning_of(data)
    yield Entry(_COMPARISON, games_of(data), text, scores, verdict.warning)


def _in_words(sheet: Sheet) -> str:
    shares = listed(sheet, "cell_accuracy", _against_strongest_control)
    return f"the share of squares that the best layer gets right is {shares}"


def _against_strongest_control(row: Row) -> str:
    strongest = max(CONTROL_NAMES, key=lambda name: row.get(name, 0))
    return f" (against {row[strongest]:.2%} for {CONTROL_NAMES[strongest]})"


def _by_layer(sheet: Sheet) -> Picture:
    figure, (ax,) = new_figure(sheet.title, width=8.5)
    plot_comparison(ax, sheet.rows)
    return Picture(sheet.name, figure, "Bands are one standard deviation over seeds.")


_COMPARISON = Comparison(
    "probes",
    "Linear mine/yours probes",
    (
        Column("protocol", "Fitted on"),
        Column("cell_accuracy", "Best layer: squares right %", ".2%"),
        Column("lead", "Lead over the strongest control", "+.2%"),
        Column("transcript", "Transcript alone %", ".2%"),
        Column("untrained", "Untrained %", ".2%"),
        Column("most_common", "Most common %", ".2%"),
        Column("occupied_accuracy", "Occupied squares %", ".1%"),
        Column("board_accuracy", "Whole boards %", ".1%"),
    ),
    finding=_in_words,
    picture=_by_layer,
)
