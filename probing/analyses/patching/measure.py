"""Patches a checkpoint between the two games that the user named."""

from probing.analyses.patching.config import PatchConfig
from probing.analyses.patching.patches import patch_games
from probing.result_file import Row
from probing.subject import Subject


def measure(subject: Subject, config: PatchConfig) -> list[Row]:
    """Return one row, from `patch_games`."""
    row = patch_games(subject.model, config.moves, config.other_moves, config.move, config.part)
    return [row | {"data": subject.describe_rules()}]  # --data_dir gives only the rules
