"""`Item`: one published figure or table, and what is made of it for a run."""

from collections.abc import Callable
from typing import NamedTuple

from matplotlib.figure import Figure

from probing.paper.findings import Finding
from probing.paper.studied import Models
from probing.paper.tables import Table
from probing.result_file import Row


class Shown(NamedTuple):
    rows: list[Row]
    """For the CSV file: see `probing.paper.rows`."""
    drawn: Figure | Table
    finding: Finding
    caption: str


class Item(NamedTuple):
    name: str
    """The stem of its files, such as li_figure_3."""
    title: str
    claim: str
    """The paper's finding."""
    differences: str
    """How our protocol differs from the paper's."""
    inferred: str
    """Whatever the paper and its code leave open, and how it was read."""
    make: Callable[[Models], Shown]
    """It raises `NothingToMeasure`, with the reason, for a model that cannot have this item."""


def item(
    title: str, claim: str, differences: str, inferred: str = ""
) -> Callable[[Callable[[Models], Shown]], Item]:
    """Make an item of a function, whose name is the item's."""
    return lambda make: Item(make.__name__, title, claim, differences, inferred, make)
