"""`stages.json`: which stages of a pipeline are done, so that a second call skips them."""

import json
from collections.abc import Callable
from typing import Any

from models.runs import Run
from othello.support.config import Settings
from othello.support.errors import notice
from othello.support.storage import checksum, read_json, write_json

_IGNORED_SETTINGS = ("load_dir", "device")
"""A change to these settings does not make a stage run again."""


def stage(
    run: Run, name: str, work: Callable[[Any], object], settings: Settings, state: Callable[[], Any]
) -> bool:
    """Call `work(settings)` unless this stage is already done. Returns whether the work ran.

    The stage is done if it last ran with the same settings, and its state has not changed since.

    `state()` describes the stage's inputs and outputs, as a value that JSON can hold. It is a
    function because the work changes the outputs: it is called before the work, to compare, and
    again afterwards, to record. `stages.json` stores only a checksum of the state.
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
    """A stage's entry in `stages.json`: its settings, and a checksum of its current state."""
    saved_settings = {
        key: value for key, value in settings.to_json().items() if key not in _IGNORED_SETTINGS
    }
    return {"settings": saved_settings, "state": checksum(json.dumps(state()).encode())}
