"""The probes' table, sentence and figure in a comparison of several runs."""

from collections.abc import Iterator

from probing.analyses.probes.captions import describe_fitting
from probing.analyses.probes.curves import (
    CONTROL_NAMES,
    DEFINED_PREFIX,
    Curve,
    control_column,
    control_name,
)
from probing.analyses.probes.figures import plot_comparison
from probing.analyses.probes.probed import ProbeCurves
from probing.analyses.probes.scores import ACCURACIES
from probing.analyses.probes.sheets import published_best_probes
from probing.analyses.probes.verdict import judge, lead_of
from probing.display.captions import describe_layers
from probing.display.entries import games_of, listed, warning_of
from probing.display.parts import Comparison, Entry, Picture, Trend
from probing.display.sheets import Column, Sheet, columns_of
from probing.display.style import new_figure
from probing.lead import strongest
from probing.result_file import Row
from probing.scores import cells, labels_of, scores_in


def comparison_entries(probes: ProbeCurves) -> Iterator[Entry]:
    """One entry, for the linear mine/yours probe, if the run has it."""
    curve = probes.curve("mine_yours", "linear")
    if curve is None:
        return
    best = curve.best
    verdict = judge(curve)
    scores = cells(scores_in(best, ACCURACIES))
    for name, control in curve.strongest_fits.items():
        scores[control_column(name)] = control["cell_accuracy"]
    for layer, row in curve.trained.items():
        scores[f"layer_{layer}"] = row["cell_accuracy"]
    for layer, row in curve.untrained.items():
        scores[f"untrained_layer_{layer}"] = row["cell_accuracy"]
    scores |= labels_of(
        lead_of(verdict), "lead", "lead_low", "lead_high", "strongest_control_score"
    )

    data = probes.results["data"]
    protocol = (
        f"{data['n_fitting']:,} games, {_describe_fits(curve)}; {data['n_scored']:,} games scored"
    )
    text = {"protocol": protocol} | warning_of(data)
    doubt = verdict.warning
    if not doubt and not verdict.is_clear:
        doubt = "only a little ahead"
    yield Entry(_COMPARISON, games_of(data), text, scores, doubt)


def _describe_fits(curve: Curve) -> str:
    """How each layer and control was fitted. Runs are averaged only if this text is the same."""
    layers_by_fit: dict[str, list[int]] = {}
    for layer, row in sorted(curve.trained.items()):
        layers_by_fit.setdefault(describe_fitting(row), []).append(layer)
    phrases = [f"{fit}; layers {describe_layers(layers)}" for fit, layers in layers_by_fit.items()]
    for fit in curve.all_controls:
        if "settings" not in fit.row:
            continue
        probe = curve.trained.get(fit.row.get("layer", -1), curve.best)
        if describe_fitting(fit.row) != describe_fitting(probe):
            phrases.append(f"{control_name(fit.key)} in {describe_fitting(fit.row)}")
    return "; ".join(dict.fromkeys(phrases))


def _in_words(sheet: Sheet) -> str:
    shares = listed(sheet, "cell_accuracy", _against_strongest_control)
    return f"the share of squares that the best layer gets right is {shares}"


def _against_strongest_control(row: Row) -> str:
    columns = [key for key in row if key in CONTROL_NAMES or key.startswith(DEFINED_PREFIX)]
    column = strongest({column: row[column] for column in columns})
    name = control_name(column.removeprefix(DEFINED_PREFIX))
    return f" (against {row[column]:.2%} for {name})"


def _by_layer(sheet: Sheet) -> Picture:
    figure, (ax,) = new_figure(sheet.title, width=8.5)
    plot_comparison(ax, sheet.rows)
    caption = "Each model's probes by layer, with the controls."
    if any("cell_accuracy_sd" in row for row in sheet.rows):
        caption += " Bands are one standard deviation over seeds."
    return Picture(sheet.name, figure, caption)


def _published() -> list[Row]:
    return [
        row | {"model": f"{row['source']}: {row['probe']}", "cell_accuracy": row["score"]}
        for row in published_best_probes()
    ]


_COMPARISON = Comparison(
    "probes",
    "Linear mine/yours probes",
    (
        Column("protocol", "Fitted on"),
        Column("cell_accuracy", "Best layer: squares right %", ".2%"),
        Column("lead", "Lead over the strongest control", "+.2%"),
        Column("neighbourhood", "Neighbourhood %", ".2%"),
        Column("transcript", "Transcript alone %", ".2%"),
        Column("untrained", "Untrained, best layer %", ".2%"),
        Column("most_common", "Most common %", ".2%"),
        *columns_of(*ACCURACIES[1:]),
    ),
    finding=_in_words,
    picture=_by_layer,
    published=_published,
    trends=(
        Trend(
            "cell_accuracy",
            "Squares that the best layer's probe reads (%)",
            100,
            "strongest_control_score",
            "the probe's strongest control",
        ),
    ),
)
