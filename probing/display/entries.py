"""Helps an analysis to write its entries in a comparison of several runs."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from othello.data.folder import DataFolder
from othello.support.errors import OthelloError
from probing.display.captions import KINDS, under
from probing.display.sheets import Sheet
from probing.store import Row


def games_of(data: dict[str, Any]) -> tuple[str, str]:
    """The population that a result's games are a sample of, and its name. All random games are of
    one population, and so are the splits of one import."""
    if data["kind"] == "random":
        return f"random{under(data)}", f"random games{under(data)}"
    population = mark = str(data["fingerprint"] or data["sha256"])
    with suppress(OthelloError):
        folder = data["dir"] and DataFolder(data["dir"])
        if folder and folder.manifest and folder.fingerprint == mark:
            population = str(folder.manifest["source"])
    return population, f"the {KINDS.get(data['kind'], '')}games {mark[:8]}{under(data)}"


def warning_of(data: dict[str, Any]) -> Row:
    overlap, text = data["overlap_with_training"], ""
    if overlap:
        text = f"{overlap:,} of its {data['n_games']:,} games are training games"
    elif overlap is None and (data["dir"] or data["kind"] == "given"):
        text = "the overlap with its training games is unknown"
    foreign = data.get("trained_under") and f"trained under {data['trained_under']}"
    return {"warning": "; ".join(filter(None, [text, foreign]))}


def listed(sheet: Sheet, key: str, beside: Callable[[Row], str] = lambda _: "") -> str:
    """Each row's share, in words."""

    def in_words(row: Row) -> str:
        spread = f" ± {100 * row[f'{key}_sd']:.2f}" if f"{key}_sd" in row else ""
        warning = f" ({row['warning']})" if row["warning"] else ""
        return f"{row[key]:.2%}{spread} for {row['model']}{beside(row)}{warning}"

    return "; ".join(map(in_words, sheet.rows))


def picked(row: Row, *names: str) -> Row:
    return {name: row[name] for name in names if name in row}
