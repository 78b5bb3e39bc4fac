"""Reading a data folder: `train/`, `val/` and, unless the shards are bare, a manifest."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from othello.data.shards import Shards, in_chunks
from othello.engine.replay import check_games, explain_fault
from othello.engine.rules import Rules
from othello.engine.symmetry import game_hashes
from othello.support.errors import OthelloError, require
from othello.support.storage import PathLike, checksum, list_files, read_versioned

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
SPLITS = ("train", "val")


class DataFolder:
    """A data folder whose shards match its manifest or, with no manifest, hold only legal games."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        require(self.path.is_dir(), f"{path}: no such data folder. Run prepare_data.py first.")
        self.manifest = None
        if (self.path / MANIFEST).exists():
            self.manifest = read_versioned(
                self.path / MANIFEST, FORMAT_VERSION, "source", "checksums"
            )
        self.rules = Rules.of(self.manifest)
        present = [split for split in SPLITS if list_files(self.path / split, "*.bin")]
        self.splits = {split: Shards(self.path / split) for split in present}
        checksums = {
            f"{split}/{file.name}": checksum(games)
            for split, shards in self.splits.items()
            for file, games in zip(shards.paths, shards.arrays, strict=True)
        }
        if self.manifest is None:
            self._require_legal()
        else:
            self._require_unchanged(checksums, self.manifest["checksums"])
        require(present, f"{path} holds no .bin shards in train/ or val/")
        lines = [f"{name.split('/')[0]} {digest}\n" for name, digest in checksums.items()]
        self.fingerprint = checksum("".join(lines).encode())
        """Changes with any game, with its side of the split, and with the games' order."""

    @property
    def train(self) -> Shards:
        require("train" in self.splits, f"{self.path / 'train'} holds no .bin shards")
        return self.splits["train"]

    @property
    def val(self) -> Shards | None:
        return self.splits.get("val")

    @property
    def kind(self) -> str:
        """ "random" for generated games, "records" for imported ones, "unknown" for bare shards."""
        return self.manifest["source"]["kind"] if self.manifest else "unknown"

    @property
    def excluded_opening(self) -> str | None:
        return self.manifest.get("exclude_opening") if self.manifest else None

    def chunks(self, *splits: str) -> Iterator[np.ndarray]:
        """The games of the given splits, in order, a shard's worth at a time."""
        for split in splits:
            for games in self.splits[split].arrays if split in self.splits else []:
                yield from in_chunks(games)

    def count_in_training(self, games: np.ndarray) -> int:
        """How many of `games` are training games of this folder, up to symmetry."""
        hashes = game_hashes(games)
        seen = np.zeros(len(games), bool)
        for chunk in self.chunks("train"):
            known = np.sort(game_hashes(chunk))
            seen |= known[np.searchsorted(known, hashes).clip(max=len(known) - 1)] == hashes
        return int(seen.sum())

    def _require_unchanged(self, found: dict[str, str], listed: dict[str, str]) -> None:
        for name in listed | found:
            file = self.path / name
            require(name in found, f"{file} is missing: the manifest lists it")
            require(name in listed, f"{file} is not in the manifest: it belongs to other data")
            require(
                found[name] == listed[name],
                f"{file} is cut short or altered: its checksum differs from the manifest's",
            )

    def _require_legal(self) -> None:
        for shards in self.splits.values():
            for file, games in zip(shards.paths, shards.arrays, strict=True):
                faults = np.concatenate([check_games(chunk).faults for chunk in in_chunks(games)])
                if (faults >= 0).any():
                    game = int(np.argmax(faults >= 0))
                    raise OthelloError(f"{file}, game {game + 1}, {explain_fault(games[game])}")
