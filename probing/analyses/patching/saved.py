"""The format of `patching.json`."""

from probing.store import ResultFile

PATCHING = ResultFile("patching", key=("moves", "other_moves", "move", "settings.part"))
