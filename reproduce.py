"""Run the whole pipeline in one command: games, model, activations, probes, edits and report."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal, cast, get_args

import analyze
import create_data_probing
import prepare_data
import train
from models.recipe import INCIDENTAL, PRESETS, Bundled, Pretrained, Recipe
from models.runs import RUNS, Run, Step
from models.stages import stage
from othello.data.folder import DataFolder
from othello.data.generated import require_room
from othello.data.split import Split
from othello.engine.rules import Rules, RulesName
from othello.support.cli import clean_exit, parse_flags
from othello.support.config import Groups, Values, as_given
from othello.support.errors import OthelloError, notice, require
from othello.support.storage import checksum, exclusive, require_writable
from othello.support.sweep import Sweep, combinations
from probing.analyses.interventions.config import DEFAULT_CASES
from probing.analyses.mixture.config import games_for
from probing.analysis import ANALYSES, Analysis, NothingToMeasure
from probing.config import DEFAULT_GAMES, ProbeConfig, choose_layers
from probing.dump import FOLDER as DUMP
from probing.dump import Dump
from probing.probe_results import EXAMPLES, PROBES
from probing.store import REPORT, Store

_SMOKE_ANALYSIS = {
    "eval_games": 150,
    "total_games": 150,
    "n_cases": 30,
    "n_calibration": 20,
}
_CPU_GAMES_A_MINUTE = 150_000
_GPU_GAMES_A_MINUTE = 3_000_000
"""More games than the presets' models get through, for sizing the data of --max_minutes."""
Stage = Literal["data", "training", "evaluation", "probes", "edits", "report"]
_STAGE_ENDED_BY = {"evaluation": "evaluation", "probes": "probes", "interventions": "edits"}
"""By the name of an analysis."""
_NEVER_SWEPT = {"run_dir", "until"}
_DATA_WAIT_SECONDS = 3600
_TOO_FEW = (
    "{} leaves fewer than two validation games, to fit probes on and to score. "
    "Use more games or a larger --val_fraction."
)


@dataclass(frozen=True, kw_only=True)
class ReproduceConfig(ProbeConfig, Recipe, prepare_data.GamesConfig):
    """Make games, train a model, score it, probe it, edit it, and write a report.

    Stages that are already done with the same settings are skipped.
    """

    PRESETS = PRESETS | {"smoke": PRESETS["smoke"] | _SMOKE_ANALYSIS}
    ALTERNATIVES = Recipe.ALTERNATIVES + prepare_data.GamesConfig.ALTERNATIVES
    GROUPS: ClassVar[Groups] = {
        "analysis": (
            "step",
            "eval_games",
            "total_games",
            "checkpoints",
            "n_cases",
            "n_calibration",
        ),
    }
    BARE_FLAGS = prepare_data.GamesConfig.BARE_FLAGS | {"pretrained": "True"}

    run_dir: Path | None = None
    """The run folder. By default one in runs/ that is named after the training settings."""
    data_dir: Path | None = None
    """The data folder, made if it is missing. By default data/ in the run folder."""
    n_games: int | None = None
    """Games to generate. By default enough for training to repeat none."""
    step: Step | None = None
    """The checkpoint to study. By default the last, or with --patience the best."""
    eval_games: int = analyze.EvaluateConfig.n_games
    """Games on which to score loss and legality."""
    total_games: int = DEFAULT_GAMES
    """Games for the probes, fitting and scoring together. A mixture takes 2.5 times as many."""
    checkpoints: int = 4
    """Earlier checkpoints in which the best layer is probed too."""
    n_cases: int = DEFAULT_CASES
    """Games from which cases for the interventions are generated."""
    n_calibration: int = analyze.InterveneConfig.n_calibration
    """Further games, on whose cases the interventions' layers and scale are chosen."""
    pretrained: bool | Pretrained = False
    """Train nothing, and study a bundled model, gpt if none is named, or one of Li's from the
    Hugging Face hub. --no_pretrained undoes it."""
    until: Stage = "report"
    """Stop after this stage. The same command, without this flag, goes on from there."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least(2, "eval_games", "total_games")
        self.at_least(1, "n_cases", "n_calibration")
        self.at_least(0, "checkpoints")
        if self.pretrained:
            self._require_no_training_settings()
        else:
            choose_layers(self.layer, range(self.n_layers + 1))
        require(
            0 < self.val_fraction < 1, "--val_fraction must leave games to train and to score on"
        )
        is_random = self.game_policy == "random" and not (self.mix_with or self.source)
        require(
            self.targets == "next_move" or is_random or self.pretrained,
            "--targets legal_moves needs random games of one rule set, whose moves are uniform "
            "over the legal ones. With --source, --policy or --mix_with, pass --targets next_move.",
        )

    @property
    def bundled(self) -> Pretrained:
        """The name of the model that --pretrained asks for."""
        if isinstance(self.pretrained, bool):
            return "gpt"
        return self.pretrained

    def _require_no_training_settings(self) -> None:
        """A preset is allowed beside --pretrained, since it may set the analyses' sizes."""
        require(
            self.architecture in ("transformer", self.bundled),
            f"--pretrained trains nothing, so leave out --architecture {self.architecture}, "
            "or the preset that sets it. "
            f"The bundled models are {', '.join(get_args(Bundled))}.",
        )
        changes = min((self._flags_that_differ(preset) for preset in PRESETS), key=len)
        require(not changes, f"--pretrained trains nothing, so leave out {', '.join(changes)}")

    def _flags_that_differ(self, preset: str) -> list[str]:
        """The training flags whose values are not this preset's."""
        free = INCIDENTAL | {"seed"}
        recipe = Recipe.load(preset, architecture=self.architecture)
        return [
            f"--{name}"
            for name, value in vars(recipe).items()
            if name not in free and getattr(self, name) != value
        ]


@dataclass(frozen=True, kw_only=True)
class SweepConfig(ReproduceConfig):
    """Make games, train a model, score it, probe it, edit it, and write a report.

    Stages that are already done with the same settings are skipped.
    """

    GROUPS: ClassVar[Groups] = {"sweep": ("sweep", "sweep_index")}

    sweep: tuple[str, ...] = ()
    """Settings with their values, such as d_model=32,64 seed=0,1,2. Each combination gets a run
    inside --run_dir, and comparison.html compares them."""
    sweep_index: int | None = None
    """Run only this combination, counted from 0, as one job of an array."""


def run(config: ReproduceConfig) -> Run:
    """Run every stage that is not done yet, and return the run."""
    require(
        not (isinstance(config, SweepConfig) and config.sweep),
        "a sweep has many runs: call reproduce.sweep with its flags",
    )
    return _run(config, games=config)


def _run(config: ReproduceConfig, games: ReproduceConfig) -> Run:
    """`games` has the settings of the data folder, which the runs of a sweep may share."""
    folder = Run(config.run_dir or _default_run_dir(config))
    _check(config, folder)
    if config.pretrained:
        scoring_data = _pretrained_stage(games, folder)
    else:
        _require_same_training(config, folder)
        data_dir = _data_stage(games, folder)
        if config.until != "data":
            _training_stage(config, folder, data_dir)
        scoring_data = None  # the run's own
    if config.until not in ("data", "training"):
        _study(config, folder, scoring_data)
    return folder


def _study(config: ReproduceConfig, folder: Run, scoring_data: Path | None) -> None:
    """The stages that follow training."""
    rules = folder.rules if scoring_data is None else DataFolder(scoring_data).rules
    config = _with_rules(config, rules)
    step = _step_to_study(config, folder)
    layers = choose_layers(config.layer, range(folder.record()["model"]["n_layers"] + 1))
    shared: dict[str, Any] = {
        "load_dir": folder.path,
        "data_dir": scoring_data,
        "step": step,
        "seed": config.seed,
        "device": config.device,
    }
    if rules.is_mixture:
        notice(
            "Leaving out the analyses that need one board, which a mixture's moves do not give. "
            "To run one, give its command --data_dir with games of one rule set."
        )
    for analysis in ANALYSES.values():
        try:
            if analysis.applies_to(rules):
                if analysis.file is PROBES:
                    _activations_stage(config, folder, layers, shared)
                _analysis_stage(analysis, config, folder, shared)
        except NothingToMeasure as error:  # the report is still worth having
            notice(f"Leaving out the {analysis.name}: {error}")
        if _STAGE_ENDED_BY.get(analysis.name) == config.until:
            return
    _report_stage(folder, step)


def _with_rules(config: ReproduceConfig, rules: Rules) -> ReproduceConfig:
    """The config whose `game_rules` are these, for the analyses' stages to read."""
    name = "standard" if rules.is_mixture else cast(RulesName, rules.name)
    return replace(config, rules=name, mix_with=rules.mix_with, board_size=rules.board_size)


def _step_to_study(config: ReproduceConfig, folder: Run) -> int:
    if config.step is not None:
        return folder.resolve_step(config.step)
    if config.patience:
        return folder.resolve_step("best")
    return folder.resolve_step("last")


def _activations_stage(
    config: ReproduceConfig, folder: Run, layers: Sequence[int], shared: dict[str, Any]
) -> None:
    settings = create_data_probing.DumpConfig.load(
        layer=layers, total_games=config.total_games, **shared
    )
    stage(folder, "activations", create_data_probing.run, settings, partial(_dump_state, folder))


def _analysis_stage(
    analysis: Analysis, config: ReproduceConfig, folder: Run, shared: dict[str, Any]
) -> None:
    own_settings = analysis.stage(config)
    if own_settings is None:
        return
    settings = analysis.settings.load(**shared | own_settings)
    state = partial(_analysis_state, folder, analysis)
    if stage(folder, analysis.name, analysis.run, settings, state):
        return
    if recap := analysis.recap(Store(folder).rows(analysis.file), shared["step"]):
        print(recap)


def _report_stage(folder: Run, step: int) -> None:
    settings = analyze.ReportConfig(load_dir=(folder.path,), step=step)
    if not stage(folder, "report", analyze.run, settings, partial(_report_state, folder)):
        print(f"The report is {folder.path / REPORT}")


# A stage's state is a value that changes whenever its inputs or outputs do. See `stage`.


def _dump_state(folder: Run) -> list[Any]:
    place = folder.path / DUMP
    try:
        dump = Dump(place)
    except OthelloError:
        return []
    sizes = sorted(
        (file.relative_to(place).as_posix(), file.stat().st_size) for file in place.rglob("*.npy")
    )
    return [dump.record, Store(folder).why_stale(dump.made_from()), sizes]


def _analysis_state(folder: Run, analysis: Analysis) -> list[Any]:
    store = Store(folder)
    if analysis.file is PROBES:
        return [store.state(PROBES), _dump_state(folder), store.state(EXAMPLES)]
    return [store.state(analysis.file)]


def _report_state(folder: Run) -> list[Any]:
    page = folder.path / REPORT
    page_state = checksum(page) if page.exists() else False
    files = [EXAMPLES, *(analysis.file for analysis in ANALYSES.values())]
    return [page_state, *map(Store(folder).state, files)]


def _check(config: ReproduceConfig, folder: Run) -> None:
    """Refuse, before any work, what would fail later."""
    from models.device import choose_device
    from models.training.memory import require_room_to_train

    require_writable(folder.path)
    device = choose_device(config.device, config.architecture)
    if config.n_games:
        if _is_missing(_data_path(config, folder)):
            require_room(_data_path(config, folder), config.n_games, config.game_rules)
        require(
            config.n_games >= 2 / config.val_fraction,
            _TOO_FEW.format(f"--n_games {config.n_games}"),
        )
    if config.pretrained:
        return
    require_room_to_train(config, device)
    if isinstance(config.step, int) and config.max_steps and not config.patience:
        planned = range(0, config.max_steps, config.checkpoint_interval)
        require(
            config.step in planned or config.step in (config.max_steps, *folder.steps()),
            f"--step {config.step}: checkpoints are saved every {config.checkpoint_interval} "
            f"steps, and at step {config.max_steps}",
        )


def _pretrained_stage(config: ReproduceConfig, folder: Run) -> Path | None:
    """Returns the data folder to score on. With None, the analyses take fresh random games."""
    from models.pretrained import pretrained_run

    pretrained_run(folder.path, config.bundled)
    if config.bundled == "li_championship" and config.source:
        # Either the model or its records must be transposed, and an earlier import left the model.
        config = replace(config, transpose=not folder.record()["imported"]["transpose"])
    if config.data_dir or config.names_games:
        return _data_stage(config, folder)
    return None


def _require_same_training(config: ReproduceConfig, folder: Run) -> None:
    if not folder.exists():
        return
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
    """Named by a hash of the settings, so that the same command finds its run again."""
    recipe = {name: value for name, value in config.to_saved().items() if name not in INCIDENTAL}
    digest = checksum(json.dumps([recipe, config.to_name(), str(config.data_dir)]).encode())
    model = f"pretrained_{config.bundled}" if config.pretrained else config.architecture
    games = "records" if config.source else "games"
    return RUNS / f"{model}_{games}_{digest[:6]}"


def _data_path(config: ReproduceConfig, folder: Run) -> Path:
    return config.data_dir or folder.path / "data"


def _is_missing(data_dir: Path) -> bool:
    return not any((data_dir / split).exists() for split in ("train", "val"))


def _data_stage(config: ReproduceConfig, folder: Run) -> Path:
    """Make the data folder, or check the one that is there. Returns its path."""
    path = _data_path(config, folder)
    wanted = prepare_data.PrepareConfig.taken_from(config, data_dir=path, n_games=_n_games(config))
    is_new = _is_missing(path)
    if is_new:
        require(
            config.pretrained or not folder.exists(),
            f"{path} is missing: name the run's data with --data_dir",
        )
        notice("== games")
        prepare_data.run(wanted)
    data = DataFolder(path)
    require(len(data.val or ()) >= 2, _TOO_FEW.format(path))
    if is_new:
        return path
    require(
        (config.rules is None or config.game_rules.name == data.rules.name)
        and config.board_size in (None, data.rules.board_size),
        f"{path} does not fit --rules or --board_size: it has {data.rules}",
    )
    require(
        config.policy != "random" or data.kind in ("random", "mixture"),
        f"{path} does not fit --policy random: the kind of its games is {data.kind}",
    )
    # A folder that the user names is taken as it is, unless they also say what it should hold.
    if config.data_dir is None or config.names_games:
        changed = _data_differences(config, wanted, data)
        flag = "--data_dir" if config.data_dir else "--run_dir"
        require(
            not changed,
            f"{path} was made with other settings or records ({', '.join(changed)}). "
            f"Use a new {flag}.",
        )
    notice(f"== games: skipped, {path} is there")
    return path


def _data_differences(
    config: ReproduceConfig, wanted: prepare_data.PrepareConfig, data: DataFolder
) -> list[str]:
    """The names of the settings in which an existing data folder differs from the wanted one."""
    manifest = data.manifest or {"source": {}}
    recorded = manifest | manifest["source"]
    asked: dict[str, Any] = dict.fromkeys(prepare_data.LATER)
    asked |= wanted.describe()
    asked |= asdict(Split(config.seed, config.val_fraction, config.exclude_opening))
    if not (config.source or config.n_games):
        del asked["n_games"]  # the default follows the analysis settings too, which may change
    differences = [name for name, value in asked.items() if recorded.get(name) != value]
    if data.rules != config.game_rules:
        differences.append(f"it has {data.rules}")
    return differences


def _n_games(config: ReproduceConfig) -> int | None:
    """By default, enough for training to repeat no game and for every analysis, with a margin."""
    if config.source or config.n_games or config.epochs is not None:
        return config.n_games
    for_training = _games_to_be_seen(config) / (1 - config.val_fraction)
    for_studying = config.total_games + config.n_cases + config.n_calibration
    if config.mix_with:
        for_studying = games_for(config.total_games)
    for_scoring = max(config.eval_games, for_studying) / config.val_fraction
    with_margin = math.ceil(1.1 * max(for_training, for_scoring)) + 1000
    return min(with_margin, prepare_data.PAPER_GAMES)


def _games_to_be_seen(config: ReproduceConfig) -> float:
    from models.device import choose_device

    if config.max_minutes is None:
        return (config.max_steps or 0) * config.batch_size
    if choose_device(config.device, config.architecture).type == "cuda":
        return config.max_minutes * _GPU_GAMES_A_MINUTE
    return config.max_minutes * _CPU_GAMES_A_MINUTE


def _is_trained(config: ReproduceConfig, folder: Run, data: DataFolder) -> bool:
    if config.max_minutes:
        return bool(folder.record().get("clock"))
    return config.total_steps(len(data.train)) in folder.steps()


def _training_stage(config: ReproduceConfig, folder: Run, data_dir: Path) -> None:
    """Start training, resume it, or skip it if it is finished."""
    if folder.exists():
        data = DataFolder(data_dir)
        remembered = folder.record()["data"] or {}
        require(
            data.fingerprint == remembered.get("fingerprint"),
            f"{folder.path} was trained on other games, not on {data_dir}. Use a new --run_dir.",
        )
        if remembered != folder.describe_data(data):  # the folder has been moved
            folder.update_record(data=folder.describe_data(data))
        if _is_trained(config, folder, data):
            notice(f"== training: skipped, {folder.path} is finished")
            return
    notice("== training")
    settings = train.TrainConfig.taken_from(
        config, run_dir=folder.path, data_dir=data_dir, resume=folder.exists()
    )
    train.run(settings)


def sweep(**flags: Any) -> list[Run]:
    """Run each combination of the flag `sweep`, and compare the runs. Returns them.

    It takes flags and not a config, since a default such as `n_heads` follows the swept settings.
    If a run fails, the others go on, and the error is raised at the end.
    """
    given = _checked_flags(flags)
    chosen = combinations(given.get("sweep", ()), ReproduceConfig)
    swept = sorted(chosen[0].values)
    _require_sweepable(swept, given)
    folder = given.get("run_dir") or _default_sweep_dir(swept, given)
    require(not Run(folder).exists(), f"{folder} is a run: a sweep needs a folder of its own")
    require_writable(folder)
    runs = Sweep(chosen, flags, lambda own, name: _configure(own, run_dir=folder / name))
    only = None if given.get("sweep_index") is None else runs.at(given["sweep_index"])

    def run_one(config: ReproduceConfig) -> Run:
        import torch

        torch.compiler.reset()  # or torch stops compiling after a few shapes
        return _run(config, _with_shared_data(config, list(runs.configs.values()), folder))

    if only is not None:
        finished = [(only, run_one(only))]
        print("Once every index has run, the same command without --sweep_index compares them.")
    else:
        finished = runs.run_each(run_one)
        _compare(finished, folder)
        runs.require_no_failure()
    return [each for _, each in finished]


def _configure(flags: Values, **changes: Any) -> ReproduceConfig:
    config = ReproduceConfig.taken_from(SweepConfig.load(**flags), **changes)
    config.note_unused(flags)
    return config


def _checked_flags(flags: Values) -> dict[str, Any]:
    """The settings that the user gave, as flags or in a file, each with its right type."""
    given = as_given(flags)
    given.pop("config", None)
    preset = given.pop("preset", None)
    return SweepConfig.checked(given) | {"preset": preset}


def _require_sweepable(swept: list[str], given: Values) -> None:
    of_games = {field.name for field in fields(prepare_data.GamesConfig)}
    for name in swept:
        require(name not in _NEVER_SWEPT, f"{name} cannot be swept")
        require(
            name not in of_games or not (given.get("data_dir") or "data_dir" in swept),
            f"each value of {name} needs its own games, so leave out --data_dir",
        )


def _default_sweep_dir(swept: list[str], given: Values) -> Path:
    """Named by a hash of the settings. The swept values are left out, so that more can be added."""
    left_out = (INCIDENTAL - {"data_dir"}) | {"sweep", "sweep_index", "until"}
    fixed = {name: str(value) for name, value in given.items() if name not in left_out}
    settings = [swept, sorted(fixed.items())]
    return RUNS / f"sweep_{checksum(json.dumps(settings).encode())[:6]}"


def _with_shared_data(
    config: ReproduceConfig, configs: list[ReproduceConfig], folder: Path
) -> ReproduceConfig:
    """The settings of the run's games. Runs of any seed may share a --data_dir.

    If that is missing, it is made with the first such run's seed, and enough games for any of them.
    """
    if config.data_dir is None:
        return config
    sharing = [each for each in configs if each.data_dir == config.data_dir]
    seed = sharing[0].seed
    folder.mkdir(parents=True, exist_ok=True)
    busy = f"another job is making {config.data_dir}"
    with exclusive(folder / ".data.lock", busy, wait=_DATA_WAIT_SECONDS):
        if not _is_missing(config.data_dir):
            seed = (DataFolder(config.data_dir).manifest or {}).get("seed", seed)
        elif not config.pretrained:
            largest = max(sharing, key=lambda each: _n_games(each) or 0)
            _data_stage(replace(largest, seed=seed), Run(folder))
    return replace(config, seed=seed)


def _compare(finished: list[tuple[ReproduceConfig, Run]], folder: Path) -> None:
    """Write the comparison, if the runs have any results."""
    from probing.report.run_report import RunReport

    reports = [
        RunReport(each, _step_to_study(config, each))
        for config, each in finished
        if config.until not in ("data", "training")
    ]
    if reports:
        analyze.write_page(reports, folder / "comparison.html")


def main(argv: Sequence[str] | None = None) -> None:
    with clean_exit():
        flags = parse_flags(SweepConfig, argv)
        given = _checked_flags(flags)
        if "sweep" in given:
            sweep(**flags)
            return
        require(given.get("sweep_index") is None, "--sweep_index goes with --sweep")
        run(_configure(flags))


if __name__ == "__main__":
    main()
