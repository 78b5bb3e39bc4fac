"""games -> model -> activations -> probes, in one command"""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import analyze
import create_data_probing
import prepare_data
import train
import train_probe
from models.recipe import CHANGEABLE, PRESETS, Recipe
from othello.cli import clean_exit, parse_flags
from othello.config import Settings
from othello.data.folder import DataFolder
from othello.data.split import Split
from othello.errors import notice, require
from othello.runs import RUNS, Run, Step
from othello.storage import checksum, read_json, write_json
from probing import dump, results
from probing.config import DEFAULT_GAMES, ProbeConfig, choose_layers
from probing.report.table import evaluation_table, probe_table

_SMOKE_ANALYSIS = {"eval_games": 150, "total_games": 150, "probe_steps": 50}
# What may differ between two calls on one run folder: how the training is run, not what it is.
_FREE = CHANGEABLE - {"max_steps", "epochs", "patience"}


@dataclass(frozen=True, kw_only=True)
class ReproduceConfig(ProbeConfig, Recipe, prepare_data.GamesConfig):
    """Make games, train a model, score it, probe it and plot the result.

    Stages that are already done with the same settings are skipped.
    """

    PRESETS = PRESETS | {"smoke": PRESETS["smoke"] | _SMOKE_ANALYSIS}
    ALTERNATIVES = Recipe.ALTERNATIVES + prepare_data.GamesConfig.ALTERNATIVES

    run_dir: Path | None = None
    """The run folder. By default one in runs/ that is named after the training settings."""
    data_dir: Path | None = None
    """The data folder, made if it is missing. By default data/ in the run folder."""
    n_games: int | None = None
    """Random games to generate. By default enough for training to repeat none."""
    step: Step | None = None
    """The checkpoint to study. By default the last, or with --patience the best."""
    eval_games: int = analyze.EvaluateConfig.n_games
    """Games on which to score loss and legality."""
    total_games: int = DEFAULT_GAMES
    """Games for the probes, fitting and scoring together."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(2, "eval_games", "total_games")
        choose_layers(self.layer, self.n_layers)
        require(
            0 < self.val_fraction < 1, "--val_fraction must leave games to train and to score on"
        )


def run(config: ReproduceConfig) -> Run:
    folder = Run(config.run_dir or _default_run_dir(config))
    if folder.exists():
        changes = config.changes_from(folder, _FREE)
        require(
            not changes,
            f"{folder.path} was trained with other settings ({', '.join(changes)}). "
            "Changed training settings need a new --run_dir.",
        )
    data = _data_stage(config, folder)
    _training_stage(config, folder, data)

    default_step: Step = "best" if config.patience else "last"
    step = folder.resolve_step(default_step if config.step is None else config.step)
    shared = {"load_dir": folder.path, "data_dir": None, "step": step}
    evaluation = analyze.EvaluateConfig.taken_from(config, n_games=config.eval_games, **shared)
    activations = create_data_probing.DumpConfig.taken_from(
        config, batch_size=create_data_probing.DumpConfig.batch_size, **shared
    )
    probes = train_probe.TrainProbeConfig.taken_from(config, total_games=None, **shared)
    weights, record = folder.weights(step), folder.path / dump.FOLDER / dump.RECORD
    scores, plot = (
        folder.path / results.EVALUATION,
        folder.path / results.FIGURE.with_suffix(".png"),
    )
    if not _stage(folder, "evaluation", analyze.run, evaluation, weights, scores):
        print(evaluation_table(read_json(scores)))
    _stage(folder, "activations", create_data_probing.run, activations, weights, record)
    if not _stage(
        folder, "probes", train_probe.run, probes, record, folder.path / results.PROBES, plot
    ):
        print(f"{probe_table(results.read_probe_results(folder.path), step)}\n\nThe plot is {plot}")
    return folder


def _default_run_dir(config: ReproduceConfig) -> Path:
    """The same command finds its run again, and another command gets another folder."""
    recipe = {name: value for name, value in config.to_saved().items() if name not in _FREE}
    games = prepare_data.GamesConfig.taken_from(config).to_json()
    digest = checksum(json.dumps([recipe, games, str(config.data_dir)]).encode())
    return RUNS / f"{config.architecture}_{'records' if config.source else 'games'}_{digest[:6]}"


def _data_stage(config: ReproduceConfig, folder: Run) -> Path:
    path = config.data_dir or folder.path / "data"
    wanted = prepare_data.PrepareConfig.taken_from(config, data_dir=path, n_games=_n_games(config))
    if not any((path / split).exists() for split in ("train", "val")):
        require(not folder.exists(), f"{path} is missing: name the run's data with --data_dir")
        notice("== games")
        prepare_data.run(wanted)
        return path
    data = DataFolder(path)
    require(data.val, f"{path} has no validation games to score on")
    # A folder that the user names is taken as it is, unless they also say what it should hold.
    if config.data_dir is None or config.source or config.n_games or config.exclude_opening:
        manifest = data.manifest or {"source": {}}
        split = asdict(Split(config.seed, config.val_fraction, config.exclude_opening))
        found, asked = manifest | manifest["source"], wanted.describe() | split
        if not (config.source or config.n_games):
            del asked["n_games"]  # the default follows the analysis settings too, which may change
        changed = [name for name, value in asked.items() if found.get(name) != value]
        require(
            not changed,
            f"{path} was made with other settings or records ({', '.join(changed)}). "
            f"Use a new --{'data_dir' if config.data_dir else 'run_dir'}.",
        )
    notice(f"== games: skipped, {path} is there")
    return path


def _n_games(config: ReproduceConfig) -> int | None:
    if config.source or config.n_games or config.max_steps is None:
        return config.n_games
    for_training = config.max_steps * config.batch_size / (1 - config.val_fraction)
    for_scoring = max(config.eval_games, config.total_games) / config.val_fraction
    return min(math.ceil(1.1 * max(for_training, for_scoring)) + 1000, prepare_data.PAPER_GAMES)


def _training_stage(config: ReproduceConfig, folder: Run, data: Path) -> None:
    if folder.exists():
        games, remembered = DataFolder(data), folder.record()["data"] or {}
        require(
            games.fingerprint == remembered.get("fingerprint"),
            f"{folder.path} was trained on other games than {data}. Use a new --run_dir.",
        )
        if remembered != folder.describe_data(games):  # the folder has been moved
            folder.update_record(data=folder.describe_data(games))
        if config.total_steps(len(games.train)) in folder.steps():
            notice(f"== training: skipped, {folder.path} is finished")
            return
    notice("== training")
    train.run(
        train.TrainConfig.taken_from(
            config, run_dir=folder.path, data_dir=data, resume=folder.exists()
        )
    )


def _stage(
    folder: Run, name: str, work: Callable[[Any], object], settings: Settings, *files: Path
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

    ledger = folder.path / "stages.json"
    done = read_json(ledger) if ledger.exists() else {}
    if done.get(name) == state():
        notice(f"== {name}: skipped, done with the same settings")
        return False
    notice(f"== {name}")
    work(settings)
    write_json(ledger, done | {name: state()})
    return True


def main(argv: Sequence[str] | None = None) -> None:
    with clean_exit():
        flags = parse_flags(ReproduceConfig, argv)
        config = ReproduceConfig.load(**flags)
        config.note_unused(flags)
        run(config)


if __name__ == "__main__":
    main()
