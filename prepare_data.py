"""games -> int8 .bin shards"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from othello.data.export import export_games
from othello.data.folder import DataFolder
from othello.data.numberings import NumberingName
from othello.data.shards import in_chunks
from othello.data.split import Split, distinct
from othello.data.writer import SKIPPED, require_writable, write_data_folder
from othello.engine.rules import Rules, RulesName
from othello.records.importer import import_games, tally
from othello.records.record import Format
from othello.records.sources import checksum_sources
from othello.support.cli import clean_exit, parse_flags
from othello.support.config import Pairs, Settings
from othello.support.errors import notice, require

DEFAULT_GAMES = 1_000_000
PAPER_GAMES = 21_100_000
"""Leaves just over Li's 20 million for training."""
LATER = ("tokens", "transpose")
"""Settings that format 1 began without. They are recorded only where they are set."""


@dataclass(frozen=True, kw_only=True)
class GamesConfig(Settings):
    """Which games a data folder holds."""

    ALTERNATIVES: ClassVar[Pairs] = (("n_games", "source"),)
    BARE_FLAGS = {"exclude_opening": "f5"}

    n_games: int | None = None
    """Random games to generate, training and validation together. 1,000,000 if not given."""
    source: tuple[Path, ...] = ()
    """Files, archives or folders of game records to import, in place of random games."""
    format: Format | None = None
    """The format of every --source file. By default each file's own is detected."""
    moves_column: str | None = None
    """The CSV column (a name, or a number from 1) or the JSON field that holds the moves."""
    tokens: NumberingName | None = None
    """The numbering of games that are numbers. By default, the one that replays legally."""
    transpose: bool = False
    """Swap the records' rows and columns, as Li's code does in reading square names."""
    keep_duplicates: bool = False
    """Keep imported games that repeat another up to symmetry. Copies share a side of the split."""
    skip_invalid: bool = False
    """Leave out illegal and garbled games, and list them in skipped.txt, rather than stop."""
    val_fraction: float = 0.05
    """The share of games kept for validation."""
    exclude_opening: Literal["d3", "c4", "f5", "e6"] | None = None
    """A first move that no training game may have (f5 if none is named): Li's skewed set."""
    rules: RulesName | None = None
    """Standard if not given. no_middle_flip turns only the ends of a run. In delete_flanked a move
    touches a disc of its own side, and flanked runs are removed. Later steps follow the data."""
    board_size: int | None = None
    """8 if not given, or 6 for the middle of the grid, b2 to g7."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(1, "n_games")
        require(self.source or not self._later(), "--tokens and --transpose go with --source")
        require(
            0 <= self.val_fraction <= 1, f"--val_fraction must be 0 to 1, not {self.val_fraction}"
        )
        require(
            self.game_rules.is_standard or not self.source,
            "--source reads standard games only: leave out --rules and --board_size",
        )

    @property
    def game_rules(self) -> Rules:
        return Rules(self.rules or "standard", 8 if self.board_size is None else self.board_size)

    @property
    def names_games(self) -> bool:
        """Whether any setting says which games are wanted."""
        return bool(
            self.source or self.n_games or self.exclude_opening or self.game_rules.to_json()
        )

    def describe(self) -> dict[str, Any]:
        """What the manifest records of these settings. Records count by content, not by path."""
        if not self.source:
            return {"kind": "random", "n_games": self.n_games or DEFAULT_GAMES}
        options = ("format", "moves_column", "keep_duplicates", "skip_invalid")
        settings = {name: getattr(self, name) for name in options}
        return {
            "kind": "records",
            "sha256": checksum_sources(self.source),
            **settings | self._later(),
        }

    def to_name(self) -> dict[str, Any]:
        """What a default run folder is named after."""
        settings = GamesConfig.taken_from(self).to_json()
        first = {k: x for k, x in settings.items() if k not in (*LATER, "rules", "board_size")}
        return first | self._later() | self.game_rules.to_json()

    def _later(self) -> dict[str, Any]:
        return {name: value for name in LATER if (value := getattr(self, name))}


@dataclass(frozen=True, kw_only=True)
class PrepareConfig(GamesConfig):
    """Generate random Othello games, or import records, into a data folder."""

    PRESETS = {
        "smoke": {"n_games": 4_000},
        "quick": {},
        "hour": {"n_games": 2_000_000},
        "latch": {},
        "latch_hour": {"n_games": 6_500_000},
        "stick_gpt": {},
        "stick_gpt_long": {"n_games": 2_200_000},
        "gpu": {"n_games": 13_000_000},
        "gpt_large": {"n_games": 13_000_000},
        "paper": {"n_games": PAPER_GAMES},
    }

    data_dir: Path = Path("data")
    """The folder to write, or with --export the one to read."""
    seed: int = 0
    """Decides the random games and the split."""
    export: Path | None = None
    """Write the games of --data_dir to this file: .txt for transcripts, .npy for Li's tokens."""
    overwrite: bool = False
    """Replace the data folder, or the --export file, if it exists."""


def run(config: PrepareConfig) -> None:
    if config.export is not None:
        require(
            not config.names_games,
            "--export writes out an existing --data_dir: make that folder first",
        )
        count = export_games(DataFolder(config.data_dir), config.export, overwrite=config.overwrite)
        print(f"Wrote {count:,} games to {config.export}")
        return
    require_writable(config.data_dir, config.overwrite)
    split = Split(config.seed, config.val_fraction, config.exclude_opening)
    counts = (_import if config.source else _generate)(config, split)["counts"]
    print(
        f"Wrote {counts['train']:,} training and {counts['val']:,} validation games "
        f"to {config.data_dir}"
    )
    for side, use in (("train", "training"), ("val", "scoring")):
        if not counts[side]:
            notice(f"{config.data_dir / side} has no games, so this folder is of no use for {use}")


def _generate(config: PrepareConfig, split: Split) -> dict[str, Any]:
    source = config.describe()
    n_games = source["n_games"]
    chunks = split.random_games(n_games, config.game_rules)
    return write_data_folder(
        config.data_dir,
        chunks,
        split,
        source,
        n_games=n_games,
        overwrite=config.overwrite,
        rules=config.game_rules,
    )


def _import(config: PrepareConfig, split: Split) -> dict[str, Any]:
    legal, report = import_games(
        config.source,
        format=config.format,
        moves_column=config.moves_column,
        skip_invalid=config.skip_invalid,
        tokens=config.tokens,
        transpose=config.transpose,
    )
    allowed = split.without_excluded(legal)
    require(
        not config.exclude_opening or not split.is_val(allowed).all(),
        f"--exclude_opening {config.exclude_opening} leaves no training games",
    )
    games = allowed if config.keep_duplicates else distinct(allowed)
    skipped = report.skipped + Counter({"excluded opening": len(legal) - len(allowed)})
    duplicates = len(allowed) - len(games)
    source = config.describe() | {
        "files": report.files,
        "passed_over": report.passed_over,
        "n_passed_over": len(report.passed_over),
        "read": report.read,
        "kept": len(games),
        "duplicates": duplicates,
        "skipped": skipped,
    }
    manifest = write_data_folder(
        config.data_dir,
        in_chunks(games),
        split,
        source,
        skipped=report.skipped_lines,
        overwrite=config.overwrite,
    )
    print(
        f"{report.read:,} read = {len(games):,} kept + {duplicates:,} duplicates + "
        f"{skipped.total():,} skipped" + (f" ({tally(skipped)})" if skipped else "")
    )
    if count := len(report.passed_over):
        print(f"{count:,} file{'s' * (count > 1)} passed over, as named above and in the manifest")
    if report.skipped_lines:
        print(f"The skipped records are listed in {config.data_dir / SKIPPED}")
    return manifest


def main(argv: Sequence[str] | None = None) -> None:
    with clean_exit():
        run(PrepareConfig.load(**parse_flags(PrepareConfig, argv)))


if __name__ == "__main__":
    main()
