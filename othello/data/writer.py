"""Writing a data folder in constant memory. The folder appears whole or not at all."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from othello.data.folder import FORMAT_VERSION, MANIFEST, RULES_SUFFIX, SPLITS
from othello.data.shards import SHARD_GAMES
from othello.data.split import Split
from othello.engine.generate import MixedGames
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
        for shard in list_files(path / split, "*.bin"):
            replaceable.update((shard, shard.with_suffix(RULES_SUFFIX)))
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
    chunks: Iterable[np.ndarray | MixedGames],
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
    the lines of skipped.txt, one for each record that could not be imported. The chunks of a
    mixture are `MixedGames`.
    """
    with atomic_folder(path) as folder:
        require_writable(path, overwrite)
        train = _ShardWriter(folder / "train")
        val = _ShardWriter(folder / "val")
        with tqdm(total=n_games, desc="games", unit_scale=True, disable=None, delay=1) as progress:
            for chunk in chunks:
                contents = _by_suffix(chunk, rules)
                is_val = split.is_val(contents[".bin"])
                train.add(contents, ~is_val)
                val.add(contents, is_val)
                progress.update(len(is_val))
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


def _by_suffix(chunk: np.ndarray | MixedGames, rules: Rules) -> dict[str, np.ndarray]:
    """A chunk's arrays, each under the suffix of the files that it goes to."""
    require(
        isinstance(chunk, MixedGames) == rules.is_mixture,
        "games come with their rule sets, as MixedGames, if and only if the rules are a mixture",
    )
    if isinstance(chunk, MixedGames):
        return {".bin": chunk.games, RULES_SUFFIX: chunk.rule_indices.astype(np.int8)}
    return {".bin": chunk}


class _ShardWriter:
    """Appends games to the numbered shards of one split, and keeps each file's checksum."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        self.count = 0
        self._digests: dict[str, Any] = {}

    def add(self, contents: dict[str, np.ndarray], is_wanted: np.ndarray) -> None:
        for suffix, rows in contents.items():
            self._append(rows[is_wanted], suffix)
        self.count += int(is_wanted.sum())

    def _append(self, rows: np.ndarray, suffix: str) -> None:
        """Write a row for each new game, going on to the next file when one is full."""
        n_written = self.count
        while len(rows):
            shard_number, games_in_shard = divmod(n_written, SHARD_GAMES)
            room = SHARD_GAMES - games_in_shard
            part = rows[:room]
            rows = rows[room:]
            name = f"games_{shard_number:05d}{suffix}"
            with (self.folder / name).open("ab") as file:
                file.write(part.data)
            digest = self._digests.setdefault(name, hashlib.sha256())
            digest.update(part.data)
            n_written += len(part)

    def checksums(self) -> dict[str, str]:
        """Each file's checksum, under its name in the manifest: "train/games_00000.bin"."""
        split = self.folder.name
        return {f"{split}/{name}": digest.hexdigest() for name, digest in self._digests.items()}
