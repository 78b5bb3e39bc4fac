"""Helpers with which an analysis writes its `Entry` and its finding for a comparison of runs."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from othello.data.folder import DataFolder
from othello.support.errors import OthelloError
from probing.display.captions import KINDS, overlap_is_unknown, under
from probing.display.sheets import Sheet
from probing.result_file import Row

_FINGERPRINT_DIGITS_SHOWN = 8


def games_of(data: dict[str, Any]) -> tuple[str, str]:
    """A key for the population that a result's games are a sample of, and a name for readers.

    All random games under the same rules are one population. So are all the splits of one import.
    """
    if data["kind"] == "random":
        return f"random{under(data)}", f"random games{under(data)}"

    fingerprint = str(data["fingerprint"] or data["sha256"])
    population = fingerprint
    if data["dir"]:
        with suppress(OthelloError):
            folder = DataFolder(data["dir"])
            if folder.manifest and folder.fingerprint == fingerprint:
                population = str(folder.manifest["source"])
    kind = KINDS.get(data["kind"], "")
    name = f"the {kind}games {fingerprint[:_FINGERPRINT_DIGITS_SHOWN]}{under(data)}"
    return population, name


def warning_of(data: dict[str, Any]) -> Row:
    """The "warning" column for a result's games: overlap with training, and a change of rules."""
    warnings = []
    overlap = data["overlap_with_training"]
    if overlap:
        warnings.append(f"{overlap:,} of its {data['n_games']:,} games are training games")
    elif overlap_is_unknown(data):
        warnings.append("the overlap with its training games is unknown")
    if data.get("trained_under"):
        warnings.append(f"trained under {data['trained_under']}")
    return {"warning": "; ".join(warnings)}


def listed(sheet: Sheet, key: str, beside: Callable[[Row], str] = lambda _: "") -> str:
    """The column `key` of a comparison table as percentages in a sentence, model by model.

    For example: "98.10% ± 0.05 for d_model 64; 99.20% for d_model 128". `beside` gives further text
    to put after a row's model.
    """
    phrases = []
    for row in sheet.rows:
        phrase = f"{row[key]:.2%}"
        if f"{key}_sd" in row:
            deviation = row[f"{key}_sd"]
            phrase += f" ± {100 * deviation:.2f}"
        phrase += f" for {row['model']}{beside(row)}"
        if row["warning"]:
            phrase += f" ({row['warning']})"
        phrases.append(phrase)
    return "; ".join(phrases)
