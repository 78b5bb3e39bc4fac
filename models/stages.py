"""`stages.json`: which stages of a pipeline are done, so that a second call skips them."""

import json
from collections.abc import Callable
from typing import Any

from models.runs import Run
from othello.support.config import Settings
from othello.support.errors import notice
from othello.support.storage import checksum, read_json, write_json

_IGNORED_SETTINGS = ("load_dir", "device")
"""Changing these is no reason to run a stage again."""


def stage(
    run: Run, name: str, work: Callable[[Any], object], settings: Settings, state: Callable[[], Any]
) -> bool:
    """Call `work(settings)` unless this stage is already done. Returns whether the work ran.

    `state()` describes the stage's inputs and outputs, as JSON. The stage is done if it last ran
    with the same settings, and its state has not changed since.
    """
    path = run.path / "stages.json"
    done = read_json(path) if path.exists() else {}
    if done.get(name) == _entry(settings, state):
        notice(f"== {name}: skipped, done with the same settings")
        return False
    notice(f"== {name}")
    work(settings)
    done[name] = _entry(settings, state)
    write_json(path, done)
    return True


def _entry(settings: Settings, state: Callable[[], Any]) -> dict[str, Any]:
    """A stage's entry in `stages.json`, for its settings and its current state."""
    saved_settings = {
        key: value for key, value in settings.to_json().items() if key not in _IGNORED_SETTINGS
    }
    return {"settings": saved_settings, "state": checksum(json.dumps(state()).encode())}
