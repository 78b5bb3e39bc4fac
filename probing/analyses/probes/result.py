"""What fitting probes gives, before any of it is saved."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from probing.metrics import Scores
from probing.names import ProbeName
from probing.probes import Probe
from probing.result_file import Row


@dataclass(frozen=True, kw_only=True)
class ScoredProbe:
    """One fitted probe, with its scores on the test games."""

    layer: int
    target: str
    kind: str
    """Linear or MLP."""
    probe: Probe
    scores: Scores
    shuffled: Scores | None
    """The scores of the same probe fitted on shuffled labels, if that control was run."""
    transfer: dict[int, Scores]
    """The scores of this probe, unchanged, on each layer that it was tried on."""
    model: dict[str, Any]
    """The model that was probed: see `Run.describe_model`. It may add `weights` and `hook`."""
    fitting: dict[str, Any]
    """How it was fitted: the seed, the settings, the games' checksum and the target's meaning."""
    checkpoint: dict[str, Any] = field(default_factory=dict)
    """For a model that was probed in memory: the checkpoint that it has since been saved as."""

    @property
    def name(self) -> ProbeName:
        return ProbeName.of(self._name_keys())

    def to_row(self) -> Row:
        """As a row of `probes.json`, but for the description of the games."""
        name = self._name_keys()
        row = {**name, **self.scores, **self.model, **self.fitting}
        row["transfer"] = [
            {**name, "on_layer": layer, **scores} for layer, scores in self.transfer.items()
        ]
        if self.shuffled is not None:
            row["shuffled"] = self.shuffled
        return row | self.checkpoint

    def _name_keys(self) -> Row:
        keys = {
            "layer": self.layer,
            "target": self.target,
            "probe": self.kind,
            "weights": "trained",
        }
        for key in ("step", "weights", "hook"):
            if key in self.model:
                keys[key] = self.model[key]
        return keys


@dataclass(frozen=True, kw_only=True)
class ProbeResult:
    """The probes of one model and their controls, all on one train and test split."""

    games: np.ndarray
    """The games to fit on, and then the games to score."""
    selected: np.ndarray
    """(N, 59) booleans: the positions that were fitted or scored."""
    data: dict[str, Any]
    """The description of those games. `n_fitting` is where the split is."""
    probes: list[ScoredProbe]
    """Those of the trained model, of the untrained one, and of any earlier checkpoints."""
    controls: list[Row]
    """The scores of the controls that need no model."""

    def to_rows(self) -> list[Row]:
        """As rows of `probes.json`: one for each probe, in order, and then the controls."""
        rows = [probe.to_row() for probe in self.probes] + self.controls
        return [row | {"data": self.data} for row in rows]
