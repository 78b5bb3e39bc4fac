"""`stages.json`: which stages of a pipeline are done, so that a second call skips them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from othello.config import Settings
from othello.errors import notice
from othello.runs import Run
from othello.storage import checksum, read_json, write_json


def stage(
    run: Run, name: str, work: Callable[[Any], object], settings: Settings, files: Sequence[Path]
) -> bool:
    """Do the work, unless it was done with these settings and its input and output `files` are as
    it left them. Returns whether it ran."""

    def state() -> dict[str, Any]:
        chosen = {
            key: value
            for key, value in settings.to_json().items()
            if key not in ("load_dir", "device")
        }
        return {
            "settings": chosen,
            "files": [checksum(file) if file.exists() else None for file in files],
        }

    ledger = run.path / "stages.json"
    done = read_json(ledger) if ledger.exists() else {}
    if done.get(name) == state():
        notice(f"== {name}: skipped, done with the same settings")
        return False
    notice(f"== {name}")
    work(settings)
    write_json(ledger, done | {name: state()})
    return True
