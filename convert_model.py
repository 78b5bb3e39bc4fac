"""Import another toolkit's checkpoint as a run, or export a run as such a checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from models.config import Activation
from models.runs import Run, Step
from othello.data.numberings import NumberingName
from othello.engine.rules import BOARD_SIZES
from othello.support.cli import clean_exit, parse_command
from othello.support.config import Groups, Settings
from othello.support.errors import require


@dataclass(frozen=True, kw_only=True)
class ImportConfig(Settings):
    """Make a run from a checkpoint of minGPT, nanoGPT, GPT-2, TransformerLens or othello_mamba."""

    ALTERNATIVES = (("source", "hf_repo"),)
    GROUPS: ClassVar[Groups] = {
        "download": ("hf_repo", "hf_file", "hf_revision"),
        "reading": (
            *("n_heads", "activation", "tokens", "vocabulary", "start_token"),
            *("transpose", "mirror", "board_size", "trust_reading"),
        ),
    }

    source: Path | None = None
    """A state dict file, or a folder with one. A config.json beside the weights is read too."""
    hf_repo: str | None = None
    """A Hugging Face repository to download from, in place of --source."""
    hf_file: str | None = None
    """The weights file in that repository."""
    hf_revision: str | None = None
    """A branch, tag or commit of that repository."""
    run_dir: Path | None = None
    """The run folder to make. By default a new folder in runs/."""
    n_heads: int | None = None
    """The number of heads, for a file that does not say. 8 by default, as in Li's model."""
    tokens: NumberingName | None = None
    """The model's numbering of the moves. By default li for 61 tokens, and ours for 65 or more."""
    transpose: bool = False
    """Swap the board's rows and columns. Use it for a model that was trained on game records whose
    square names were read in Li's way."""
    seed: int = 0
    """The seed for the weights of the untrained model, which is saved as step 0."""
    mirror: bool = False
    """Reflect the board left to right, for a model whose first player starts on d4 and e5."""
    start_token: int | None = None
    """The token that the model was trained to read before the first move."""
    vocabulary: Path | None = None
    """A vocab.json or tokenizer.json that gives each square's token, in place of a numbering."""
    board_size: int | None = None
    """The size of the model's board: 8, as by default, or 6."""
    activation: Activation | None = None
    """The MLP's activation, for a file that does not say. By default, the GELU of its layout."""
    trust_reading: bool = False
    """Import the model as these flags read it, even if another reading plays better."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(1, "n_heads")
        self.at_least(0, "start_token")
        require(
            self.board_size in (None, *BOARD_SIZES),
            f"--board_size must be 8 or 6, not {self.board_size}",
        )
        require(self.source or self.hf_repo, "give --source, or --hf_repo and --hf_file")
        require(bool(self.hf_repo) == bool(self.hf_file), "--hf_repo and --hf_file go together")
        require(self.hf_repo or not self.hf_revision, "--hf_revision goes with --hf_repo")


@dataclass(frozen=True, kw_only=True)
class ExportConfig(Settings):
    """Write a run's transformer as a folder that minGPT or TransformerLens can load."""

    load_dir: Path | None = None
    """The run to export. By default, the newest in runs/."""
    step: Step = "last"
    """The checkpoint: a step, the last one, or the best by validation loss."""
    format: Literal["mingpt", "transformer_lens"] = "transformer_lens"
    """The layout of the weights."""
    output: Path | None = None
    """The folder to make."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.output, "give --output, the folder to make")


def run(config: ImportConfig | ExportConfig) -> None:
    """Import or export a model, as the type of `config` says."""
    if isinstance(config, ExportConfig):
        _export(config)
    else:
        _import(config)


def _export(config: ExportConfig) -> None:
    # These modules load torch, which --help should not wait for.
    from models.exchange import files
    from models.exchange.convert import export_model

    assert config.output is not None
    export_model(Run.open(config.load_dir), config.format, config.output, config.step)
    print(f"Wrote {config.output / files.WEIGHTS} and {config.output / files.CONFIG}")


def _import(config: ImportConfig) -> None:
    from models.exchange import files
    from models.exchange.convert import import_model

    if config.source is not None:
        path = files.find_weights(config.source)
        source = str(config.source)
    else:
        path = files.download(str(config.hf_repo), str(config.hf_file), config.hf_revision)
        source = f"{config.hf_repo}/{config.hf_file}"
        if config.hf_revision:
            source += f"@{config.hf_revision}"
    imported = import_model(
        path,
        config.run_dir,
        n_heads=config.n_heads,
        seed=config.seed,
        source=source,
        tokens=config.tokens,
        transpose=config.transpose,
        mirror=config.mirror,
        start_token=config.start_token,
        vocabulary=config.vocabulary,
        board_size=config.board_size,
        activation=config.activation,
        trust_reading=config.trust_reading,
    )
    print(
        f"Imported {source} as {imported.path}: step 1 is the model, and step 0 an untrained model"
    )


def main(argv: Sequence[str] | None = None) -> None:
    commands: dict[str, type[ImportConfig | ExportConfig]] = {
        "import": ImportConfig,
        "export": ExportConfig,
    }
    with clean_exit():
        run(parse_command(commands, argv))


if __name__ == "__main__":
    main()
