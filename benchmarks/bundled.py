"""The bundled models' scores beside the published ones. Every table is from `load_scores`."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import pandas as pd
import tyro

from benchmarks.measure import ROOT, print_header, print_row, run_python
from probing import load_scores
from probing.display import published

Table = Literal["headline", "probes", "training", "edits", "errors", "neurons", "sae", "coherence"]
_MODELS = ("gpt", "stick_gpt", "latch")
_BESIDE_THE_PAPERS = ("gpt", "latch")
"""The models that get the slower analyses too."""
_SLOWER = (
    "train_probe.py --target parity flipped legal",
    "train_probe.py --target black_white --probe mlp",
    "analyze.py neurons",
    "analyze.py sae",
    "analyze.py coherence",
)
_BOARD = "analysis == 'probes' and target == 'mine_yours'"
_CONTROLS = "logit_edit_error", "null_error", "random_error", "wrong_disc_error"


def measure(run: Path, name: str, cases: Path | None) -> None:
    """Run each command that this folder has not had yet."""
    commands = [f"reproduce.py --pretrained {name}", "analyze.py errors"]
    if name in _BESIDE_THE_PAPERS:
        commands += _SLOWER
    if cases:
        commands.append("analyze.py intervene --cases")
    log = run / "commands.txt"
    for command in commands:
        if log.exists() and command in log.read_text():
            continue
        words = command.split() + ([str(cases)] if command.endswith("--cases") else [])
        usage = run_python(*words, "--run_dir" if "--pretrained" in words else "--load_dir", run)
        with log.open("a") as file:
            print(f"{usage.seconds:.0f} s: {command}", file=file)


def cell(scores: pd.DataFrame, query: str, form: str = ".1%", interval: bool = False) -> str:
    """The highest of the scores that fit the query, which for a control is its best layer's."""
    found = scores.query(query).dropna(subset="value")
    if found.empty:
        return ""
    best = found.loc[found.value.idxmax()]
    text = format(best.value, form)
    if interval:
        text += f" ({best.low:{form}} to {best.high:{form}})".replace("%", "")
    return text


def by_model(scores: pd.DataFrame, rows: dict[str, tuple[str, str, bool]], first: str = "") -> None:
    """A column for each model that has any of the scores. A row is a query, a format and whether
    to give intervals."""
    columns = {
        name: [cell(own, *row) for row in rows.values()]
        for name, own in scores.groupby("run", sort=False)
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    print_header(first, *(f"`{name}`" for name in columns))
    for title, *cells in zip(rows, *columns.values(), strict=True):
        print_row(title, *cells)


def headline(scores: pd.DataFrame) -> None:
    played = "analysis == 'evaluation' and slice == 'all' and metric =="
    probe = f"{_BOARD} and is_final and weights == 'trained' and is_best_layer"
    rows = {
        "Top move is legal": (f"{played} 'legal_top1'", ".2%", True),
        "Probability on legal moves": (f"{played} 'legal_mass'", ".2%", False),
        "Its own games that are legal to the end": (f"{played} 'whole_games_legal'", ".1%", True),
        "Loss": (f"{played} 'loss'", ".3f", False),
        "... its floor": (f"{played} 'loss_floor'", ".3f", False),
    }
    squares = "slice == 'all' and metric == 'cell_accuracy'"
    rows["Squares that the best layer's probe reads"] = (f"{probe} and {squares}", ".2%", True)
    for control in ("neighbourhood", "transcript", "untrained", "most_common"):
        query = f"{_BOARD} and weights == '{control}' and {squares}"
        rows[f"... control: {control.replace('_', ' ')}"] = (query, ".2%", False)
    for title, query in {
        "Whole boards": "slice == 'all' and metric == 'board_accuracy'",
        "Squares after move 40": "slice == 'end' and metric == 'cell_accuracy'",
    }.items():
        rows[title] = (f"{probe} and {query}", ".1%", False)
        control = f"{_BOARD} and weights == 'neighbourhood' and {query}"
        rows[f"... the neighbourhood's {title.lower()}"] = (control, ".1%", False)
    by_model(scores, rows)


def probes(scores: pd.DataFrame) -> None:
    print_header("Probe", "Model", "Strongest control", *map(str, range(1, 9)))
    final = scores.query("analysis == 'probes' and slice == 'all' and is_final")
    for (target, kind), of_probe in final.query("weights == 'trained'").groupby(
        ["target", "probe"], sort=False
    ):
        is_f1 = "f1" in set(of_probe.metric)
        title = f"`{target}`, {kind}" + (", F1" if is_f1 else "")
        for name, own in of_probe.groupby("run", sort=False):
            by_layer = own[own.metric == ("f1" if is_f1 else "cell_accuracy")].set_index("layer")
            (lead,) = own[own.metric == "lead"].itertuples()
            control = f"{100 * (by_layer.value[lead.layer] - lead.value):.1f}, {lead.control}"
            values = [by_layer.value.get(layer) for layer in range(1, 9)]
            print_row(title, f"`{name}`", control, *(f"{100 * x:.1f}" if x else "" for x in values))
            title = ""
        if (target, kind) in published.NANDA_PERCENT:
            percentages = published.NANDA_PERCENT[target, kind]
            print_row("", f"Published, {published.NANDA}", "", *percentages)
        if target == "black_white":
            wrong = published.LI_ERROR_PERCENT[kind, "synthetic"]
            print_row("", f"Published, {published.LI}", "", *(f"{100 - x:.1f}" for x in wrong))


def training(scores: pd.DataFrame) -> None:
    print_header("Model", "Step: squares read at the best layer, %")
    query = (
        "weights == 'trained' and is_best_layer and slice == 'all' and metric == 'cell_accuracy'"
    )
    for name, own in scores.query(f"{_BOARD} and {query}").groupby("run", sort=False):
        steps = own.sort_values("step").itertuples()
        print_row(f"`{name}`", "; ".join(f"{x.step:,.0f}: {100 * x.value:.1f}" for x in steps))


def edits(scores: pd.DataFrame) -> None:
    measured = scores.query("analysis == 'interventions' and slice == 'all'")
    methods = "add", "gradient", "regression"
    controls = "Logit edit", "No edit", "Random", "Wrong disc"
    print_header("Model", "Edit", "Cases", *(f"`{x}`" for x in methods), *controls, "Real board")
    for (name, edit, cases), own in measured.groupby(["run", "edit", "cases"], sort=False):
        errors = [cell(own, f"metric == 'error' and method == '{x}'", ".2f") for x in methods]
        lowest = [own.value[own.metric == key].min() for key in (*_CONTROLS, "unedited_error")]
        cases = "Li's" if cases == "file" else cases
        print_row(f"`{name}`", edit, cases, *errors, *(f"{value:.2f}" for value in lowest))
    for result in published.INTERVENTIONS:
        error = f"{result.error:.2f}"
        cells = (error, "") if result.source == published.NANDA else ("", error)
        source = f"Published, {result.source}"
        no_edit = f"{result.null_error:.2f}"
        print_row(source, result.edit, result.cases, *cells, "", "", no_edit, "", "", "")


def errors(scores: pd.DataFrame) -> None:
    rows = {}
    for title, name in {
        "Illegal top moves, before any pass": "before_any_pass",
        "... after a pass": "after_pass",
        "... with one legal move": "legal_moves_1",
    }.items():
        rows[title] = (f"metric == 'illegal_top1' and slice == '{name}'", ".2%", True)
    for title, name in {
        "after an odd number of passes": "odd_passes",
        "among discs just flipped at distance 6": "distance_6",
    }.items():
        for metric, who in (("probe_error", "Misread"), ("control_error", "... by the control,")):
            rows[f"{who} {title}"] = (f"metric == '{metric}' and slice == '{name}'", ".0%", False)
    for opponent in ("search", "random"):
        query = f"opponent == '{opponent}' and metric =="
        rows[f"Games broken: {opponent}"] = (f"{query} 'success_rate'", ".0%", False)
        cost = f"{query} 'positions_per_success'"
        rows[f"Positions tried for each: {opponent}"] = (cost, ",.0f", False)
    by_model(scores.query("analysis == 'errors'"), rows)


def neurons(scores: pd.DataFrame) -> None:
    metrics = "n_neurons", "n_explained", "n_lines"
    print_header("Model", "Neurons", "That vary", "Explained by a tree", "Match a flanking line")
    studied = scores.query("analysis == 'neurons'")
    for (name, hook, weights), own in studied.groupby(["run", "hook", "weights"], sort=False):
        counts = [cell(own, f"metric == '{metric}'", ",.0f") for metric in metrics]
        model = f"`{name}`" if weights == "trained" else "... untrained, a sample"
        print_row(model, f"`{hook}`", *counts)


def sae(scores: pd.DataFrame) -> None:
    features = {
        "trained": "autoencoder",
        "untrained": "the untrained model's",
        "activations": "raw activations",
        "probe": "linear probe",
        "transcript": "the transcript's probe",
    }
    rows = {
        f"{metric.capitalize()}: {title}": (
            f"metric == '{metric}' and weights == '{key}'",
            ".2f",
            False,
        )
        for metric in ("coverage", "reconstruction")
        for key, title in features.items()
    }
    by_model(scores.query("analysis == 'sae'"), rows)


def coherence(scores: pd.DataFrame) -> None:
    metrics = "compression_precision", "distinction_precision", "distinction_recall"
    rows = {f"`{metric}`": (f"metric == '{metric}'", ".1%", True) for metric in metrics}
    by_model(scores.query("analysis == 'coherence' and slice == 'all'"), rows)


_TABLES: dict[Table, Callable[[pd.DataFrame], None]] = {
    "headline": headline,
    "probes": probes,
    "training": training,
    "edits": edits,
    "errors": errors,
    "neurons": neurons,
    "sae": sae,
    "coherence": coherence,
}


def main(
    tables: tuple[Table, ...] = tuple(_TABLES),
    folder: Path = ROOT / "runs/benchmarks",
    cases: Path | None = None,
) -> None:
    """What is already in the folder is not measured again. --cases is Li et al.'s
    intervention_benchmark.pkl."""
    runs = [folder.resolve() / name for name in _MODELS]
    for run in runs:
        measure(run, run.name, cases.resolve() if cases else None)
    scores = load_scores(runs, slices=True).query("tag == ''")
    scores["is_final"] = scores.step == scores.groupby("run").step.transform("max")
    leads = scores.query(f"{_BOARD} and metric == 'lead' and is_final")
    scores["is_best_layer"] = scores.layer == scores.run.map(leads.set_index("run").layer)
    for table in tables:
        _TABLES[table](scores)


if __name__ == "__main__":
    tyro.cli(main)
