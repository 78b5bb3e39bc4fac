"""The format of `patching.json`, its metrics, and its rows as scores."""

from collections.abc import Iterator

from probing.scores import Metric, Score, labels_of
from probing.store import ResultFile, Row

PATCHING = ResultFile("patching", key=("moves", "other_moves", "move", "settings.part"))

RESTORED = Metric("restored", "Restored", "+z.2f")


def to_scores(rows: list[Row]) -> Iterator[Score]:
    """`place` is a position or a head, counted from 0. A patch of a whole layer has none."""
    for row in rows:
        for part, patched in row["parts"].items():
            for layer, restored in zip(patched["layers"], patched["restored"], strict=True):
                labels = labels_of(row, "moves", "other_moves", "move")
                labels |= {"part": part, "layer": layer}
                if not isinstance(restored, list):
                    yield Score(row, labels, RESTORED, restored)
                    continue
                for place, value in enumerate(restored):
                    yield Score(row, labels | {"place": place}, RESTORED, value)
