"""The settings that have an effect on a run's model, and the report's table of them."""

from typing import Any

from models.architectures import ARCHITECTURES
from models.config import ModelConfig
from models.recipe import INCIDENTAL
from probing.display.results import RunResults
from probing.display.sheets import Column, Sheet

_MUON_SETTINGS = ("momentum", "embed_lr_scale", "head_lr_scale")


def settings_in_use(run: RunResults) -> dict[str, Any]:
    """The run's rules, and the settings that affect its model.

    A run also records settings that its architecture or its optimizer ignores.
    """
    recorded = run.record["settings"]
    ignored = INCIDENTAL | _settings_of_other_architectures(run)
    if recorded.get("optimizer") == "adamw":
        ignored |= set(_MUON_SETTINGS)
    settings = {name: value for name, value in recorded.items() if name not in ignored}
    for name in sorted(own_settings(run) - ignored - settings.keys()):
        if hasattr(ModelConfig, name):  # a run does not record some settings that are off
            settings[name] = getattr(ModelConfig, name)
    if "max_steps" in settings:
        settings.setdefault("max_minutes", None)
    settings["rules"] = run.run.rules.name
    settings["board_size"] = run.run.rules.board_size
    return settings


def own_settings(run: RunResults) -> set[str]:
    """The names of the settings that the run's architecture has, and some others may lack."""
    design = ARCHITECTURES.get(run.model["architecture"])
    return design.settings if design else set()


def settings_sheet(run: RunResults) -> Sheet:
    """A row for each setting that is in use and has a value."""
    rows = [
        {"setting": name, "value": str(value)}
        for name, value in settings_in_use(run).items()
        if value is not None
    ]
    return Sheet("settings", "", rows, (Column("setting", "Setting"), Column("value", "Value")))


def _settings_of_other_architectures(run: RunResults) -> set[str]:
    if run.model["architecture"] not in ARCHITECTURES:
        return set()
    names = {name for design in ARCHITECTURES.values() for name in design.settings}
    return names - own_settings(run)
