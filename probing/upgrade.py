"""Gives a result that an earlier release saved the keys that results have now.

`Store.read` calls `upgrade` on every row. A score that was never measured stays absent, and a
fact that was not recorded becomes None.
"""

from typing import Any

from probing.names import ProbeName


def upgrade(analysis: str, row: dict[str, Any]) -> dict[str, Any]:
    """A row of `results/<analysis>.json`, in its present form. A current row is unchanged."""
    if analysis == "probes":
        return _with_penalty(_with_own_file(row))
    if analysis == "interventions":
        return _with_calibration_count(_with_edited_files(row))
    if analysis == "saliency":
        return _with_edited_files(row)
    return row


def _with_own_file(row: dict[str, Any]) -> dict[str, Any]:
    """The first release kept no checksum of a probe's file."""
    if "probe_files" in row or row["step"] is None:
        return row
    return row | {"probe_files": {ProbeName.of(row).file: None}}


def _with_penalty(row: dict[str, Any]) -> dict[str, Any]:
    """Probes and controls were fitted with no penalty before one was recorded."""
    if "settings" not in row or "penalty" in row["settings"]:
        return row
    return row | {"settings": row["settings"] | {"penalty": 0}}


def _with_edited_files(row: dict[str, Any]) -> dict[str, Any]:
    """The first release listed the checksums of an edit's probes by layer, with no file names."""
    if "probe_files" in row or "probe_checksums" not in row:
        return row
    names = [ProbeName(row["step"], layer, "mine_yours", row["probe"]) for layer in row["layers"]]
    files = [name.file for name in names]
    return row | {"probe_files": dict(zip(files, row["probe_checksums"], strict=True))}


def _with_calibration_count(row: dict[str, Any]) -> dict[str, Any]:
    """Earlier releases did not record how many games calibrated an edit."""
    if "n_games" in row["calibration"]:
        return row
    return row | {"calibration": row["calibration"] | {"n_games": None}}
