"""`stages.json`: which stages of a pipeline are done, so that a second call skips them."""

import json
from collections.abc import Callable
from typing import Any

from models.runs import Run
from othello.support.config import Settings
from othello.support.errors import notice
from othello.support.storage import checksum, read_json, write_json


def stage(
    run: Run, name: str, work: Callable[[Any], object], settings: Settings, state: Callable[[], Any]
) -> bool:
    """Do the work, unless it was done with these settings and the `state` of its inputs and
    outputs is as it left it. Returns whether it ran."""

    def entry() -> dict[str, Any]:
        chosen = settings.to_json().items()
        return {
            "settings": {key: x for key, x in chosen if key not in ("load_dir", "device")},
            "state": checksum(json.dumps(state()).encode()),
        }

    ledger = run.path / "stages.json"
    done = read_json(ledger) if ledger.exists() else {}
    if done.get(name) == entry():
        notice(f"== {name}: skipped, done with the same settings")
        return False
    notice(f"== {name}")
    work(settings)
    write_json(ledger, done | {name: entry()})
    return True
