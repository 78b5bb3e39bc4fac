"""Generate or import games, and write them to a data folder as int8 .bin shards."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from othello.data.export import export_games
from othello.data.folder import DataFolder
from othello.data.generated import describe_generated, write_generated
from othello.data.shards import in_chunks
from othello.data.split import Split, distinct
from othello.data.writer import SKIPPED, require_writable, write_data_folder
from othello.engine.policies import PolicyName
from othello.engine.rules import Rules, RulesName, VariantName
from othello.records.importer import ImportReport, import_games, tally
from othello.records.record import Format, RecordNumbering
from othello.records.sources import checksum_sources
from othello.support.cli import clean_exit, parse_flags
from othello.support.config import Groups, Pairs, Settings
from othello.support.errors import notice, require

DEFAULT_GAMES = 1_000_000
PAPER_GAMES = 21_100_000
"""After the validation split, this leaves just over the 20 million training games of Li et al."""
LATER = ("tokens", "transpose", "mirror")
"""Settings that early manifests of format 1 lack. They are recorded only when they are set."""


@dataclass(frozen=True, kw_only=True)
class GamesConfig(Settings):
    """Which games a data folder holds."""

    ALTERNATIVES: ClassVar[Pairs] = (("n_games", "source"),)
    BARE_FLAGS = {"exclude_opening": "f5"}
    GROUPS: ClassVar[Groups] = {
        "game": (
            *("n_games", "rules", "board_size", "policy", "mix_with"),
            *("val_fraction", "exclude_opening"),
        ),
        "record": (
            *("source", "format", "moves_column", "tokens", "transpose", "mirror"),
            *("keep_duplicates", "skip_invalid"),
        ),
    }

    n_games: int | None = None
    """Games to generate, training and validation together. 1,000,000 if not given."""
    source: tuple[Path, ...] = ()
    """Files, archives or folders of game records to import, in place of random games."""
    format: Format | None = None
    """The format of every --source file. By default it is detected for each file."""
    moves_column: str | None = None
    """The CSV column (a name, or a number from 1) or the JSON field that holds the moves."""
    tokens: RecordNumbering | None = None
    """How moves are numbered, in records that give them as numbers. By default, the numbering
    under which the games are legal."""
    transpose: bool = False
    """Swap the records' rows and columns, as Li et al.'s code does in reading square names."""
    mirror: bool = False
    """Swap the records' left and right, for games whose first player starts on d4 and e5."""
    keep_duplicates: bool = False
    """Keep imported games that repeat another up to symmetry. All copies go to the same split."""
    skip_invalid: bool = False
    """Leave out illegal and garbled games, and list them in skipped.txt, rather than stop."""
    val_fraction: float = 0.05
    """The share of games kept for validation."""
    exclude_opening: Literal["d3", "c4", "f5", "e6"] | None = None
    """A first move that no training game may have (f5 if none is named): Li's skewed set."""
    rules: RulesName | None = None
    """The variant of the game, standard if not given. no_middle_flip flips only the two ends of a
    flanked run. In delete_flanked a move must touch one of the mover's discs, and flanked runs are
    removed. Later steps read the rules from the data folder."""
    board_size: int | None = None
    """The side of the board: 8 if not given, or 6 for the middle of the grid, b2 to g7."""
    policy: PolicyName | None = None
    """How both sides play, random if not given. After 8 random moves, greedy flips most discs,
    corners takes a corner when it can, and mobility leaves the other side fewest moves."""
    mix_with: VariantName | None = None
    """Play half of the games under the standard rules and half under this variant, with no token
    to say which."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(1, "n_games")
        require(
            self.source or not self._later_settings(),
            "--mirror, --tokens and --transpose go with --source",
        )
        require(
            0 <= self.val_fraction <= 1, f"--val_fraction must be 0 to 1, not {self.val_fraction}"
        )
        if self.mix_with:
            self._require_mixable()
        require(
            self.game_policy == "random" or not self.source,
            "--policy generates games and --source imports them: give one or the other",
        )
        require(
            self.game_rules.is_standard or not self.source,
            "--source reads standard games only: leave out --rules and --board_size",
        )

    def _require_mixable(self) -> None:
        require(
            not self.source,
            "--mix_with generates games and --source imports them: give one or the other",
        )
        require(
            self.rules in (None, "standard"),
            f"--mix_with mixes a variant with the standard rules: leave out --rules {self.rules}",
        )
        reason = "a mixture's exact posterior assumes that every legal move is equally likely"
        require(self.game_policy == "random", f"--mix_with cannot go with --policy: {reason}")
        require(not self.exclude_opening, f"--mix_with cannot go with --exclude_opening: {reason}")

    @property
    def game_rules(self) -> Rules:
        """The rules that --rules, --mix_with and --board_size ask for."""
        board_size = 8 if self.board_size is None else self.board_size
        if self.mix_with:
            return Rules.mixture(self.mix_with, board_size)
        return Rules(self.rules or "standard", board_size)

    @property
    def game_policy(self) -> PolicyName:
        """The policy that --policy asks for."""
        return self.policy or "random"

    @property
    def names_games(self) -> bool:
        """Whether any setting says which games are wanted."""
        if self.source or self.n_games or self.exclude_opening:
            return True
        return self.game_policy != "random" or not self.game_rules.is_standard

    def describe(self) -> dict[str, Any]:
        """The manifest's "source" entry for these settings.

        Source files are identified by a checksum of their content, not by their paths.
        """
        if not self.source:
            n_games = self.n_games or DEFAULT_GAMES
            return describe_generated(n_games, self.game_rules, self.game_policy)
        return {
            "kind": "records",
            "sha256": checksum_sources(self.source),
            "format": self.format,
            "moves_column": self.moves_column,
            "keep_duplicates": self.keep_duplicates,
            "skip_invalid": self.skip_invalid,
            **self._later_settings(),
        }

    def to_name(self) -> dict[str, Any]:
        """The settings whose checksum goes into the name of a default run folder.

        The `LATER` settings, the rules and the policy count only when they are not the defaults.
        """
        settings = GamesConfig.taken_from(self).to_json()
        for name in (*LATER, "rules", "board_size", "policy", "mix_with"):
            del settings[name]
        settings.update(self._later_settings())
        settings.update(self.game_rules.to_json())
        if self.game_policy != "random":
            settings["policy"] = self.policy
        return settings

    def _later_settings(self) -> dict[str, Any]:
        """The `LATER` settings that are set."""
        values = {name: getattr(self, name) for name in LATER}
        return {name: value for name, value in values.items() if value}


@dataclass(frozen=True, kw_only=True)
class PrepareConfig(GamesConfig):
    """Generate Othello games, or import records, into a data folder."""

    PRESETS = {
        "smoke": {"n_games": 4_000},
        "quick": {},
        "hour": {"n_games": 2_000_000},
        "gpt": {"n_games": 1_200_000},
        "gpt_long": {"n_games": 5_000_000},
        "latch": {},
        "latch_hour": {"n_games": 6_500_000},
        "stick_gpt": {},
        "stick_gpt_long": {"n_games": 2_200_000},
        "gpu": {"n_games": PAPER_GAMES},
        "paper": {"n_games": PAPER_GAMES},
    }

    data_dir: Path = Path("data")
    """The folder to write, or with --export the one to read."""
    seed: int = 0
    """The seed of the generated games and of the train/val split."""
    export: Path | None = None
    """Write the games of --data_dir to this file: .txt for transcripts, .npy for Li's tokens."""
    overwrite: bool = False
    """Replace the data folder, or the --export file, if it exists."""


def run(config: PrepareConfig) -> None:
    """Write the data folder that `config` describes or, with --export, export an existing one."""
    if config.export is not None:
        _export(config, config.export)
        return
    require_writable(config.data_dir, config.overwrite)
    split = Split(config.seed, config.val_fraction, config.exclude_opening)
    manifest = _import(config, split) if config.source else _generate(config, split)
    _print_counts(config.data_dir, manifest["counts"])


def _export(config: PrepareConfig, path: Path) -> None:
    require(
        not config.names_games,
        "--export writes out an existing --data_dir: make that folder first",
    )
    n_games = export_games(DataFolder(config.data_dir), path, overwrite=config.overwrite)
    print(f"Wrote {n_games:,} games to {path}")


def _print_counts(data_dir: Path, counts: dict[str, int]) -> None:
    print(
        f"Wrote {counts['train']:,} training and {counts['val']:,} validation games to {data_dir}"
    )
    for split, use in (("train", "training"), ("val", "scoring")):
        if not counts[split]:
            notice(f"{data_dir / split} has no games, so this folder is of no use for {use}")


def _generate(config: PrepareConfig, split: Split) -> dict[str, Any]:
    """Write a data folder of generated games, and return its manifest."""
    return write_generated(
        config.data_dir,
        config.n_games or DEFAULT_GAMES,
        split,
        config.game_rules,
        config.game_policy,
        overwrite=config.overwrite,
    )


def _import(config: PrepareConfig, split: Split) -> dict[str, Any]:
    """Write a data folder of the games in --source, and return its manifest."""
    legal, report = import_games(
        config.source,
        format=config.format,
        moves_column=config.moves_column,
        skip_invalid=config.skip_invalid,
        tokens=config.tokens,
        transpose=config.transpose,
        mirror=config.mirror,
    )
    allowed = split.without_excluded(legal)
    if config.exclude_opening:
        require(
            not split.is_val(allowed).all(),
            f"--exclude_opening {config.exclude_opening} leaves no training games",
        )
    games = allowed if config.keep_duplicates else distinct(allowed)
    n_excluded = len(legal) - len(allowed)
    n_duplicates = len(allowed) - len(games)
    skipped = report.skipped + Counter({"excluded opening": n_excluded})  # + drops a count of 0
    source = {
        **config.describe(),
        "files": report.files,
        "passed_over": report.passed_over,
        "n_passed_over": len(report.passed_over),
        "read": report.read,
        "kept": len(games),
        "duplicates": n_duplicates,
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
    _print_import_totals(report.read, len(games), n_duplicates, skipped)
    _print_left_out(report, config.data_dir)
    return manifest


def _print_import_totals(
    n_read: int, n_kept: int, n_duplicates: int, skipped: Counter[str]
) -> None:
    line = (
        f"{n_read:,} read = {n_kept:,} kept + {n_duplicates:,} duplicates + "
        f"{skipped.total():,} skipped"
    )
    if skipped:
        line += f" ({tally(skipped)})"
    print(line)


def _print_left_out(report: ImportReport, data_dir: Path) -> None:
    """Say where to find the files that were passed over and the records that were skipped."""
    n_files = len(report.passed_over)
    if n_files:
        noun = "file" if n_files == 1 else "files"
        print(f"{n_files:,} {noun} passed over, as named above and in the manifest")
    if report.skipped_lines:
        print(f"The skipped records are listed in {data_dir / SKIPPED}")


def main(argv: Sequence[str] | None = None) -> None:
    with clean_exit():
        run(PrepareConfig.load(**parse_flags(PrepareConfig, argv)))


if __name__ == "__main__":
    main()
