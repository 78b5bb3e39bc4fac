"""Measures every table of `docs/results.md`, and writes it into that page."""

import contextlib
import io
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import get_args

import tyro

from benchmarks import (
    architectures,
    attribution,
    bundled,
    convergence,
    data,
    gpt,
    intervals,
    paper_size,
    presets,
    probes,
    text_model,
)
from benchmarks.measure import ROOT
from othello.support.cli import clean_exit
from othello.support.errors import require

PAGE = ROOT / "docs/results.md"


def tables(folder: Path, cases: Path | None) -> dict[str, Callable[[], None]]:
    """For each of the page's tables, a function that prints it."""
    printers: dict[str, Callable[[], None]] = {
        name: partial(bundled.main, (name,), folder, cases) for name in get_args(bundled.Table)
    }
    return printers | {
        "gpt": partial(gpt.main, ("ten_minutes", "preset"), (0,), folder),
        "targets": partial(gpt.main, ("legal_moves", "next_move"), (0, 1), folder),
        "presets": partial(presets.main, folder=folder),
        "architectures": architectures.main,
        "convergence": convergence.main,
        "intervals": intervals.main,
        "text_model": text_model.main,
        "attribution": attribution.main,
        "games": data.generation,
        "paper_size": paper_size.steps,
        "paper_size_figures": partial(paper_size.figures, folder),
        "probing": partial(probes.against_scikit_learn, folder / "gpt"),
    }


def with_table(page: str, name: str, table: str) -> str:
    """The page, with `table` between the comments `<!-- name -->` and `<!-- end -->`."""
    place = re.search(rf"<!-- {name} -->\n(.*?)<!-- end -->", page, re.DOTALL)
    require(place, f"the page has no place for the table {name}")
    assert place is not None
    return f"{page[: place.start(1)]}\n{table.strip()}\n\n{page[place.end(1) :]}"


def main(
    only: tuple[str, ...] = (), folder: Path = ROOT / "runs/benchmarks", cases: Path | None = None
) -> None:
    """Run it on an idle machine. --only names tables, as the page's comments do. Runs that are in
    the folder are not made again, so delete it after a change of method. --cases is Li et al.'s
    intervention_benchmark.pkl."""
    printers = tables(folder, cases)
    require(set(only) <= set(printers), f"--only takes {', '.join(printers)}")
    for name in only or printers:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            printers[name]()
        page = with_table(PAGE.read_text("utf-8"), name, printed.getvalue())
        PAGE.write_text(page, "utf-8")
        print(f"Wrote the table {name}", flush=True)


if __name__ == "__main__":
    with clean_exit():
        tyro.cli(main)
