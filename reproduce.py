"""games -> model -> activations -> probes -> report, in one command"""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import analyze
import create_data_probing
import prepare_data
import train
import train_probe
from models.recipe import INCIDENTAL, PRESETS, Bundled, Recipe
from othello.cli import clean_exit, parse_flags
from othello.data.folder import DataFolder
from othello.data.split import Split
from othello.errors import notice, require
from othello.runs import RUNS, Run, Step
from othello.stages import stage
from othello.storage import checksum, read_json
from probing import dump, results
from probing.config import DEFAULT_GAMES, ProbeConfig, choose_layers
from probing.interventions.config import DEFAULT_CASES, TooFewCases
from probing.report.table import evaluation_table, probe_table

_SMOKE_ANALYSIS = {
    "eval_games": 150,
    "total_games": 150,
    "probe_steps": 50,
    "n_cases": 30,
    "n_calibration": 20,
}
_SALIENCY_MOVES = "f5d6c3d3c4f4f6f3e6e7"  # ten moves of a well-known opening


@dataclass(frozen=True, kw_only=True)
class ReproduceConfig(ProbeConfig, Recipe, prepare_data.GamesConfig):
    """Make games, train a model, score it, probe it, edit it, and write a report.

    Stages that are already done with the same settings are skipped.
    """

    PRESETS = PRESETS | {"smoke": PRESETS["smoke"] | _SMOKE_ANALYSIS}
    ALTERNATIVES = Recipe.ALTERNATIVES + prepare_data.GamesConfig.ALTERNATIVES
    BARE_FLAGS = prepare_data.GamesConfig.BARE_FLAGS | {"pretrained": "True"}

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
    checkpoints: int = 4
    """Earlier checkpoints in which the best layer is probed too."""
    n_cases: int = DEFAULT_CASES
    """Games from which cases for the interventions are generated."""
    n_calibration: int = analyze.InterveneConfig.n_calibration
    """Further games, on whose cases the interventions' layers and scale are chosen."""
    pretrained: bool | Bundled = False
    """Study a bundled model, gpt if none is named, and train nothing. --no_pretrained undoes it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(2, "eval_games", "total_games")
        self.at_least(1, "n_cases", "n_calibration")
        self.at_least(0, "checkpoints")
        if self.pretrained:  # a preset may set the analyses' sizes, but nothing may ask for a model
            require(
                self.architecture in ("transformer", self.bundled),
                f"--pretrained trains nothing, so leave out --architecture {self.architecture}, "
                "or the preset that sets it. The bundled models are --pretrained gpt and latch.",
            )
            changes = min((self._changes_from_preset(name) for name in PRESETS), key=len)
            require(not changes, f"--pretrained trains nothing, so leave out {', '.join(changes)}")
        else:
            choose_layers(self.layer, self.n_layers)
        require(
            0 < self.val_fraction < 1, "--val_fraction must leave games to train and to score on"
        )

    @property
    def bundled(self) -> Bundled:
        return "gpt" if isinstance(self.pretrained, bool) else self.pretrained

    def _changes_from_preset(self, preset: str) -> list[str]:
        free = INCIDENTAL | {"seed"}
        wanted = vars(Recipe.load(preset, architecture=self.architecture)).items()
        return [f"--{key}" for key, value in wanted if key not in free and vars(self)[key] != value]


def run(config: ReproduceConfig) -> Run:
    folder = Run(config.run_dir or _default_run_dir(config))
    if config.pretrained:
        data = _pretrained_stage(config, folder)
    else:
        _require_same_training(config, folder)
        _training_stage(config, folder, _data_stage(config, folder))
        data = None
    default_step: Step = "best" if config.patience else "last"
    step = folder.resolve_step(default_step if config.step is None else config.step)
    shared = {"load_dir": folder.path, "data_dir": data, "step": step}
    _probing_stages(config, folder, shared)
    _editing_stages(config, folder, shared)

    page = folder.path / results.REPORT
    inputs = sorted((folder.path / results.PROBES.parent).glob("*.json"))
    report = analyze.ReportConfig(load_dir=(folder.path,), step=step)
    if not stage(folder, "report", analyze.run, report, [*inputs, page]):
        print(f"The report is {page}")
    return folder


def _probing_stages(config: ReproduceConfig, folder: Run, shared: dict[str, Any]) -> None:
    evaluation = analyze.EvaluateConfig.taken_from(config, n_games=config.eval_games, **shared)
    activations = create_data_probing.DumpConfig.taken_from(
        config, batch_size=create_data_probing.DumpConfig.batch_size, **shared
    )
    probes = train_probe.TrainProbeConfig.taken_from(config, total_games=None, **shared)
    step, place = shared["step"], folder.path
    weights, record = folder.weights(step), place / dump.FOLDER / dump.RECORD
    scores, plot = place / results.EVALUATION, place / results.FIGURE.with_suffix(".png")
    if not stage(folder, "evaluation", analyze.run, evaluation, [weights, scores]):
        print(evaluation_table(read_json(scores)))
    stage(folder, "activations", create_data_probing.run, activations, [weights, record])
    if not stage(folder, "probes", train_probe.run, probes, [record, place / results.PROBES, plot]):
        print(probe_table(results.read_probe_results(place), step))


def _editing_stages(config: ReproduceConfig, folder: Run, shared: dict[str, Any]) -> None:
    if "mine_yours" not in config.target or "linear" not in config.probe or config.layer == (0,):
        notice("== interventions: skipped, they need linear mine_yours probes of a block")
        return
    chosen = shared | {name: getattr(config, name) for name in ("seed", "device", "n_calibration")}
    edits = analyze.InterveneConfig(n_cases=config.n_cases, **chosen)
    saliency = analyze.SaliencyConfig(moves=_SALIENCY_MOVES, **chosen)
    for name, settings, output in (
        ("interventions", edits, results.INTERVENTIONS),
        ("saliency", saliency, results.SALIENCY),
    ):
        files = [folder.path / results.PROBES, folder.path / output]
        try:
            stage(folder, name, analyze.run, settings, files)
        except TooFewCases as error:  # the report is still worth having
            notice(f"Leaving out the {name}: {error}")


def _pretrained_stage(config: ReproduceConfig, folder: Run) -> Path | None:
    """Returns the data to score on. With none, the scripts take fresh random games."""
    from models.pretrained import pretrained_run

    is_wanted = config.data_dir or config.source or config.n_games or config.exclude_opening
    pretrained_run(folder.path, config.bundled)
    return _data_stage(config, folder) if is_wanted else None


def _require_same_training(config: ReproduceConfig, folder: Run) -> None:
    if folder.exists():
        require(
            "pretrained" not in folder.record(),
            f"{folder.path} holds the bundled model. Pass --pretrained, or use a new --run_dir.",
        )
        changes = config.changes_from(folder, INCIDENTAL)
        require(
            not changes,
            f"{folder.path} was trained with other settings ({', '.join(changes)}). "
            "Changed training settings need a new --run_dir.",
        )


def _default_run_dir(config: ReproduceConfig) -> Path:
    """The same command finds its run again, and another command gets another folder."""
    recipe = {name: value for name, value in config.to_saved().items() if name not in INCIDENTAL}
    games = prepare_data.GamesConfig.taken_from(config).to_json()
    digest = checksum(json.dumps([recipe, games, str(config.data_dir)]).encode())
    label = config.architecture
    if config.pretrained:
        label = "pretrained" if config.bundled == "gpt" else f"pretrained_{config.bundled}"
    return RUNS / f"{label}_{'records' if config.source else 'games'}_{digest[:6]}"


def _data_stage(config: ReproduceConfig, folder: Run) -> Path:
    path = config.data_dir or folder.path / "data"
    wanted = prepare_data.PrepareConfig.taken_from(config, data_dir=path, n_games=_n_games(config))
    if not any((path / split).exists() for split in ("train", "val")):
        require(
            config.pretrained or not folder.exists(),
            f"{path} is missing: name the run's data with --data_dir",
        )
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
    for_studying = config.total_games + config.n_cases + config.n_calibration
    for_scoring = max(config.eval_games, for_studying) / config.val_fraction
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


def main(argv: Sequence[str] | None = None) -> None:
    with clean_exit():
        flags = parse_flags(ReproduceConfig, argv)
        config = ReproduceConfig.load(**flags)
        config.note_unused(flags)
        run(config)


if __name__ == "__main__":
    main()
