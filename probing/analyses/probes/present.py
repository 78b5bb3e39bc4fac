"""What the report and the command line show of the probes."""

from collections.abc import Iterable, Iterator

from probing.analyses.probes.captions import describe_fitting, probes_caption
from probing.analyses.probes.compared import comparison_entries
from probing.analyses.probes.figures import accuracy_figure
from probing.analyses.probes.findings import on_one_probe, probe_findings
from probing.analyses.probes.headline import first_screen
from probing.analyses.probes.layer_by_step import layer_by_step_pictures
from probing.analyses.probes.pictures import (
    example_pictures,
    probe_pictures,
)
from probing.analyses.probes.probed import ProbeCurves
from probing.analyses.probes.sheets import best_probes, probe_sheets
from probing.analyses.probes.text import probe_table
from probing.display.captions import describe_games
from probing.display.parts import Part, Picture
from probing.display.results import RunResults
from probing.probe_results import PROBES
from probing.result_file import Row


def present(rows: list[Row], run: RunResults) -> Iterator[Part]:
    """The scores, and then the example games. Probes also need the rows of other steps, for the
    untrained control and the curve through training, so they are taken from `run`."""
    probes = ProbeCurves(run)
    if not probes.curves:
        return
    if run.is_earlier:
        yield _earlier_part(probes)
        return
    yield _scores_part(probes)
    if probes.example_layer is not None:
        yield _examples_part(probes)


def _scores_part(probes: ProbeCurves) -> Part:
    data = probes.results["data"]
    protocol = (
        f"Mine/yours follows passes. The split is by game. {describe_games(data)}, of which "
        f"{data['n_scored']:,} are scored."
    )
    if probes.has_training_curve:
        shown = probes.rows
    else:
        shown = [row for row in probes.rows if row["step"] in (None, 0, probes.step)]
    return Part(
        shown,
        findings=probe_findings(probes),
        pictures=probe_pictures(probes),
        sheets=probe_sheets(probes),
        compared=comparison_entries(probes),
        protocol={"Probes": protocol},
        headline=first_screen(probes),
    )


def _earlier_part(probes: ProbeCurves) -> Part:
    """A sentence and a table. A report with the set's own `--tag` has the rest."""
    tag = probes.run.store.tag
    first = probes.curves[0]
    finding = (
        f"Other probes are under --tag {tag}: {probes_caption(probes.results, probes.step)}. "
        f"{on_one_probe(first)} That probe had {describe_fitting(first.best)}."
    )
    sheet = best_probes(probes)
    sheet = sheet._replace(
        name=f"{sheet.name}_{tag}",
        title=f"{sheet.title} ({tag})",
        rows=[row for row in sheet.rows if not row["published"]],
        published_note="",
    )
    return Part(probes.rows, [finding], sheets=[sheet], compared=comparison_entries(probes))


def _examples_part(probes: ProbeCurves) -> Part:
    viewer = {
        "games": probes.examples["games"],
        "layers": [int(layer) for layer in probes.examples["directions"]],
        "best": probes.example_layer,
    }
    return Part([probes.examples], pictures=example_pictures(probes), viewer=viewer)


def summarise(rows: list[Row], step: int) -> tuple[str, Iterable[Picture]]:
    """The table and the figures of one step, from all the rows of `probes.json`. All are marked if
    any row is out of date."""
    results = PROBES.content(rows)
    pictures = list(layer_by_step_pictures(results, probes_caption(results, step)))
    pictures.append(Picture("accuracy_by_layer", accuracy_figure(results, step), ""))
    part = Part(rows, findings=[probe_table(results, step)], pictures=pictures).marked()
    return part.findings[0], part.pictures


def recap(rows: list[Row], step: int) -> str:
    return probe_table(PROBES.content(rows), step)
