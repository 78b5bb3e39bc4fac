"""Writing a data folder in constant memory. The folder appears whole or not at all."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from othello.data.folder import FORMAT_VERSION, MANIFEST, SPLITS
from othello.data.shards import SHARD_GAMES
from othello.data.split import Split
from othello.engine.rules import STANDARD, Rules
from othello.support.errors import require
from othello.support.storage import atomic_folder, list_files, write_json

SKIPPED = "skipped.txt"


def require_writable(path: Path, overwrite: bool) -> None:
    """Check that writing a data folder at `path` would lose nothing by accident.

    A data folder is replaced only with `overwrite`. A folder with other files is never replaced.
    """
    require(not path.is_file(), f"{path} is a file, not a data folder")
    replaceable = {path / name for name in (MANIFEST, SKIPPED, *SPLITS)}
    for split in SPLITS:
        replaceable.update(list_files(path / split, "*.bin"))
    entries = [*path.glob("*"), *path.glob("*/*")]
    present = [entry for entry in entries if entry.name != ".DS_Store"]  # macOS's Finder adds these
    for entry in present:
        require(
            entry in replaceable,
            f"{path} holds {entry.relative_to(path)}, which is not part of a data folder and "
            "would be lost, so even --overwrite does not replace it. Choose another --data_dir.",
        )
    require(overwrite or not present, f"{path} already holds data. Pass --overwrite to replace it.")


def write_data_folder(
    path: Path,
    chunks: Iterable[np.ndarray],
    split: Split,
    source: dict[str, Any],
    *,
    n_games: int | None = None,
    skipped: Sequence[str] = (),
    overwrite: bool = False,
    rules: Rules = STANDARD,
) -> dict[str, Any]:
    """Split chunks of legal games into shards, keeping their order, and return the manifest.

    `source` says where the games came from, and `n_games` sizes the progress bar. `skipped` holds
    the lines of skipped.txt, one for each record that could not be imported.
    """
    with atomic_folder(path) as folder:
        require_writable(path, overwrite)
        train = _ShardWriter(folder / "train")
        val = _ShardWriter(folder / "val")
        with tqdm(total=n_games, desc="games", unit_scale=True, disable=None, delay=1) as progress:
            for games in chunks:
                is_val = split.is_val(games)
                train.add(games[~is_val])
                val.add(games[is_val])
                progress.update(len(games))
        manifest = {
            "format_version": FORMAT_VERSION,
            "source": source,
            **rules.to_json(),
            **asdict(split),
            "counts": {"train": train.count, "val": val.count},
            "checksums": train.checksums() | val.checksums(),
        }
        write_json(folder / MANIFEST, manifest)
        if skipped:
            text = "".join(f"{line}\n" for line in skipped)
            (folder / SKIPPED).write_text(text, encoding="utf-8", errors="backslashreplace")
    return manifest


class _ShardWriter:
    """Appends games to the numbered shards of one split, and keeps each shard's checksum."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        self.count = 0
        self._digests: dict[str, Any] = {}

    def add(self, games: np.ndarray) -> None:
        while len(games):
            shard_number, games_in_shard = divmod(self.count, SHARD_GAMES)
            room = SHARD_GAMES - games_in_shard
            part = games[:room]
            games = games[room:]
            name = f"games_{shard_number:05d}.bin"
            with (self.folder / name).open("ab") as file:
                file.write(part.data)
            digest = self._digests.setdefault(name, hashlib.sha256())
            digest.update(part.data)
            self.count += len(part)

    def checksums(self) -> dict[str, str]:
        """Each shard's checksum, under its name in the manifest: "train/games_00000.bin"."""
        split = self.folder.name
        return {f"{split}/{name}": digest.hexdigest() for name, digest in self._digests.items()}
