"""The runs whose figures are made, each with its measurements."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from models.base import SequenceModel
from models.pretrained import pretrained_run
from models.runs import RUNS, Run
from othello.support.errors import require
from othello.support.storage import checksum, require_writable
from probing.analyses.interventions import INTERVENTIONS
from probing.paper.config import LI_HIDDEN, FiguresConfig, Paper, Width
from probing.paper.measure.edits import Edits
from probing.paper.measure.probes import Probes, Wanted
from probing.paper.measure.setting import Setting
from probing.paper.rows import MEASURED, where
from probing.result_file import Row
from probing.subject import Subject

_TARGETS: dict[Paper, tuple[str, ...]] = {
    "li": ("black_white", "mine_yours"),
    "nanda": ("parity", "black_white", "flipped", "mine_yours"),
    "mamba": ("mine_yours",),
}


class Studied:
    """One run's checkpoint."""

    def __init__(self, name: str, config: FiguresConfig, model: SequenceModel | None) -> None:
        subject = Subject(config, model)
        subject.model.rules.require_single()
        require_writable(subject.store.folder)
        self.name = name
        self.run = subject.run
        self.step = subject.step
        self.facts = subject.facts
        self.setting = Setting(subject, config)
        self.layers = self.setting.layers
        require(self.layers, f"{self.run.path} has no layer after its embeddings")
        self.probes = Probes(self.setting)
        self.edits = Edits(self.probes)

    @property
    def inputs(self) -> Row:
        """All that its measurements depend on, but for the command's settings."""
        return {
            **self.setting.kept_at().inputs,
            **self.probes.fitting,
            "controls": self.probes.own_controls,
            "editor": INTERVENTIONS.version,
            "checkpoints": [checksum(self.run.weights(step)) for step in self.run.steps()],
        }

    def fit_probes(self) -> None:
        """Fit all that its papers need, with one pass of each model over the games."""
        config = self.setting.config
        targets = {target for paper in config.paper for target in _TARGETS[paper]}
        widths = [LI_HIDDEN] if "black_white" in targets else []

        def fit_layers(step: int, widths: list[int]) -> None:
            kinds = [(0, each) for each in targets] + [(each, "black_white") for each in widths]
            self.probes.fit(
                Wanted(step, layer, hidden, 0, target)
                for layer in self.layers
                for hidden, target in kinds
            )

        self.probes.fit_controls(targets)
        fit_layers(self.step, config.hidden_widths if "li" in config.paper else widths)
        if "li" in config.paper:
            self.probes.repeats("black_white", self.probes.best("black_white").layer)
            best_layer = self.probes.best("black_white", LI_HIDDEN).layer
            for hidden in config.hidden_widths:
                self.probes.repeats("black_white", best_layer, hidden)
        if self.setting.untrained:
            fit_layers(0, widths)
        self.probes.free_activations()


class Models(NamedTuple):
    main: Studied
    championship: Studied | None
    beside: list[Studied]

    @classmethod
    def open(cls, config: FiguresConfig, model: SequenceModel | None = None) -> "Models":
        """Any other run is studied at its last checkpoint, for the one paper that shows it."""
        if config.pretrained:
            main = pretrained_run(
                config.load_dir or RUNS / config.pretrained, config.pretrained
            ).path
        else:
            main = Run.open(config.load_dir).path
        beside = {Run.open(path).path.resolve(): path for path in config.beside}
        beside.pop(main.resolve(), None)
        require(
            not beside or "mamba" in config.paper, "--beside needs mamba among the --paper names"
        )
        require(
            not config.championship or "li" in config.paper,
            "--championship needs li among the --paper names",
        )
        require(
            not config.championship or config.championship.resolve() != main.resolve(),
            "--championship must be another run than --load_dir",
        )
        paths = [main, *beside.values()]
        names = [path.resolve().name for path in paths]
        if len(set(names)) < len(names):
            names = [path.as_posix() for path in paths]

        def other(name: str, path: Path, paper: Paper) -> Studied:
            return Studied(name, replace(config, load_dir=path, step="last", paper=(paper,)), None)

        championship = config.championship
        models = cls(
            Studied(names[0], replace(config, load_dir=main), model),
            other(championship.resolve().name, championship, "li") if championship else None,
            [other(name, path, "mamba") for name, path in zip(names[1:], paths[1:], strict=True)],
        )
        for each in models.all:
            require(
                each.setting.rules == models.main.setting.rules,
                f"{each.run.path} is scored under {each.setting.rules}, and {main} under "
                f"{models.main.setting.rules}: one figure cannot show both",
            )
        return models

    @property
    def width(self) -> Width:
        return self.main.setting.config.width

    def comparable(self, rows: list[Row]) -> list[Row]:
        """Without the published values, unless the games are standard, as the papers' are."""
        if self.main.setting.rules.is_standard:
            return rows
        return where(rows, source=MEASURED)

    @property
    def all(self) -> list[Studied]:
        return [self.main, *filter(None, [self.championship]), *self.beside]

    @property
    def of_li(self) -> dict[str, Studied]:
        """The models of Li et al.'s rows, by their names there."""
        if self.championship is None:
            return {self.main.name: self.main}
        return {self.main.name: self.main, "championship": self.championship}

    @property
    def of_mamba(self) -> list[Studied]:
        return [self.main, *self.beside]
