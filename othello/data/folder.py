"""Reading a data folder: the shards in `train/` and `val/`, and the manifest if there is one."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from othello.data.rows import Rows
from othello.data.shards import Shards, in_chunks
from othello.engine.generate import MixedGames
from othello.engine.notation import to_array
from othello.engine.replay import check_games, explain_fault
from othello.engine.rules import Rules
from othello.engine.symmetry import game_hashes, shared_moves
from othello.support.errors import OthelloError, require
from othello.support.storage import PathLike, checksum, list_files, read_versioned

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
SPLITS = ("train", "val")
RULES_SUFFIX = ".rules"
"""Of the file beside each shard of a mixture. It has a byte for each game: its rule set's index."""


class DataFolder:
    """A data folder, checked when it is opened.

    The shards must match the manifest's checksums. With no manifest, every game must be legal.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        require(self.path.is_dir(), f"{path}: no such data folder. Run prepare_data.py first.")
        self.manifest = _read_manifest(self.path / MANIFEST)
        self.rules = Rules.of(self.manifest)
        self.splits: dict[str, Shards] = {}
        """The shards of "train" and "val". A split with no shards is left out."""
        for split in SPLITS:
            if list_files(self.path / split, "*.bin"):
                self.splits[split] = Shards(self.path / split)

        checksums = self._shard_checksums()
        if self.manifest is None:
            self._require_legal()
        else:
            self._require_unchanged(checksums, self.manifest["checksums"])
        require(self.splits, f"{path} holds no .bin shards in train/ or val/")
        self.fingerprint = _fingerprint(checksums)
        """A checksum that changes with any game, with its split or rules, and with their order."""

    @property
    def train(self) -> Shards:
        require("train" in self.splits, f"{self.path / 'train'} holds no .bin shards")
        return self.splits["train"]

    @property
    def val(self) -> Shards | None:
        return self.splits.get("val")

    @property
    def kind(self) -> str:
        """The games' origin. Only in "random" games is each move uniform over one legal set.

        The other kinds are a built-in policy's name, "custom" (a user's function), "mixture",
        "records" (imported) and, if there is no manifest, "unknown".
        """
        if not self.manifest:
            return "unknown"
        return self.manifest["source"]["kind"]

    @property
    def excluded_opening(self) -> str | None:
        """The first move that was kept out of the training games, if any."""
        if not self.manifest:
            return None
        return self.manifest.get("exclude_opening")

    def chunks(self, *splits: str) -> Iterator[np.ndarray]:
        """The games of the given splits, in order, a shard's worth at a time."""
        for split in splits:
            if split not in self.splits:
                continue
            for games in self.splits[split].arrays:
                yield from in_chunks(games)

    def is_in_training(self, games: np.ndarray) -> np.ndarray:
        """(N,) booleans: which of `games` are training games of this folder, up to symmetry."""
        hashes = game_hashes(games)
        seen = np.zeros(len(games), bool)
        for chunk in self.chunks("train"):
            train_hashes = np.sort(game_hashes(chunk))
            places = np.searchsorted(train_hashes, hashes).clip(max=len(train_hashes) - 1)
            seen |= train_hashes[places] == hashes
        return seen

    def moves_in_training(self, games: np.ndarray) -> np.ndarray:
        """(N,): how many first moves each game shares with a training game, up to symmetry."""
        shared = np.zeros(len(games), int)
        for chunk in self.chunks("train"):
            shared = np.maximum(shared, shared_moves(games, chunk))
        return shared

    def mixed_games(self, split: str, indices: np.ndarray | None = None) -> MixedGames:
        """A mixture's games at these indices of a split, or all of them, with their rule sets."""
        require(self.rules.is_mixture, f"{self.path} holds no mixture: it has {self.rules}")
        require(split in self.splits, f"{self.path / split} holds no .bin shards")
        shards = self.splits[split]
        indices = np.arange(len(shards)) if indices is None else np.asarray(indices)
        files = [path.with_suffix(RULES_SUFFIX) for path in shards.paths]
        rule_indices = Rows([np.fromfile(file, np.int8) for file in files])
        return MixedGames(shards.take(indices), rule_indices.take(indices))

    def with_rules(self, games: np.ndarray, split: str = "val") -> MixedGames:
        """Look up the rule sets of games that were drawn from a split of a mixture.

        The moves alone do not always tell: a short game may be legal under both rule sets. If the
        split holds it under both, its first copy counts.
        """
        games = to_array(games)
        stored = self.mixed_games(split)
        stored_hashes, firsts = np.unique(game_hashes(stored.games), return_index=True)
        hashes = game_hashes(games)
        places = np.searchsorted(stored_hashes, hashes).clip(max=len(stored_hashes) - 1)
        n_missing = int((stored_hashes[places] != hashes).sum())
        require(not n_missing, f"{n_missing:,} of these games are not in {self.path / split}")
        return MixedGames(games, stored.rule_indices[firsts[places]])

    def _shard_checksums(self) -> dict[str, str]:
        """Each file's checksum, under its name in the manifest: "train/games_00000.bin"."""
        checksums = {}
        for split, shards in self.splits.items():
            for file, games in zip(shards.paths, shards.arrays, strict=True):
                checksums[f"{split}/{file.name}"] = checksum(games)
                rules_file = file.with_suffix(RULES_SUFFIX)
                if rules_file.is_file():
                    require(
                        self.rules.is_mixture,
                        f"{rules_file} belongs to a mixture of rule sets, but "
                        f"{self.path / MANIFEST} is missing or names none",
                    )
                    checksums[f"{split}/{rules_file.name}"] = checksum(rules_file)
        return checksums

    def _require_unchanged(self, on_disk: dict[str, str], in_manifest: dict[str, str]) -> None:
        for name in in_manifest | on_disk:
            file = self.path / name
            require(name in on_disk, f"{file} is missing: the manifest lists it")
            require(name in in_manifest, f"{file} is not in the manifest: it belongs to other data")
            require(
                on_disk[name] == in_manifest[name],
                f"{file} is cut short or altered: its checksum differs from the manifest's",
            )

    def _require_legal(self) -> None:
        for shards in self.splits.values():
            for file, games in zip(shards.paths, shards.arrays, strict=True):
                faults = np.concatenate([check_games(chunk).faults for chunk in in_chunks(games)])
                is_illegal = faults >= 0
                if is_illegal.any():
                    game = int(np.argmax(is_illegal))
                    raise OthelloError(f"{file}, game {game + 1}, {explain_fault(games[game])}")


def _read_manifest(path: Path) -> dict[str, Any] | None:
    if not path.exists():
        return None
    return read_versioned(path, FORMAT_VERSION, "source", "checksums")


def _fingerprint(shard_checksums: dict[str, str]) -> str:
    """One checksum of the shards' splits and contents, in order. File names are left out."""
    lines = []
    for name, digest in shard_checksums.items():
        split = name.split("/")[0]
        lines.append(f"{split} {digest}\n")
    return checksum("".join(lines).encode())
