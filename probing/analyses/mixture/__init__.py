"""Mixtures of rule sets: whether one model keeps one board, or two."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from probing.analyses.mixture.config import MixtureConfig, games_for
from probing.analyses.mixture.saved import MIXTURE
from probing.built_in import BuiltIn
from probing.result_file import Row
from probing.scores import Score

if TYPE_CHECKING:
    from models.base import SequenceModel


class Mixture(BuiltIn):
    """Its result holds probes as well as a row, so it has a `run` of its own."""

    name = "mixture"
    settings = MixtureConfig
    title = "Two rule sets in one model"
    layout = MIXTURE
    tables = r"mixture_(alpha|probes|layers|differing|cosines|edits|rules)(_\d+)?"
    rule_sets = "mixture"

    def run(self, config: Any, model: SequenceModel | None = None) -> list[Row]:
        """Measure, save the row together with its board probes, and print."""
        from models.base import in_eval_mode
        from probing.analyses.mixture.measure import study_mixture
        from probing.analyses.mixture.probe_files import save_with_probes

        subject = self.open(config, model)
        with in_eval_mode(subject.model):
            result = study_mixture(subject, config)
        rows = [save_with_probes(subject, result.row, result.probes)]
        text, pictures = self.announce(rows, subject)
        self.print_result(subject, text, pictures)
        return rows

    def stage(self, config: Any) -> dict[str, Any]:
        return {
            "n_games": games_for(config.total_games),
            "layer": config.layer,
            "probe_steps": config.probe_steps,
            "probe_batch_size": config.probe_batch_size,
        }

    def scores(self, rows: list[Row]) -> Iterable[Score]:
        from probing.analyses.mixture.scores import to_scores

        return to_scores(rows)


ANALYSIS = Mixture()
