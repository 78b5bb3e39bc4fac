"""Whether a file that could not be read holds games all the same, so that none is lost unsaid."""

import re
from collections.abc import Sequence
from typing import Any

from othello.engine.notation import SQUARES
from othello.records.notations.numbers import opens_legally
from othello.records.record import Source
from othello.records.text import sample

_RUN = 30
_TRANSCRIPT = re.compile(r"(?:[a-h][1-8]){20,}", re.IGNORECASE)


def resembles_games(source: Source, rows: Sequence[Any]) -> bool:
    """In any notation, games are long rows from a small alphabet that never repeat a move.

    `rows` are its first values, if a reader got so far. Otherwise its text is looked at.
    """
    text = "\n".join(map(str, rows)) if rows else sample(source)
    squares = [SQUARES[name] for name in re.findall(r"\b[a-h][1-8]\b", text.lower())]
    if sum(map(len, _TRANSCRIPT.findall(text))) > 200 or (
        squares[_RUN:] and opens_legally(squares)
    ):
        return True
    lines = (re.findall(r"""[^\s,;|\[\]"']+""", line) for line in re.split(r"[\n\]]", text))
    long = [words for words in lines if len(words) >= _RUN][:200]
    runs = list(filter(None, map(_first_run, long)))
    return (
        len(runs) > max(1, len(long) / 2)
        and len({word for run in runs for word in run}) <= 100
        and not any(re.search(r"\.[0-9]*[1-9][0-9]*(?![e0-9])|e-", word) for word in runs[0])
        and any(len(set(column)) <= 4 for column in zip(*long, strict=False))  # the openings
    )


def _first_run(words: list[str]) -> list[str]:
    """Different words, in no order. The last is looked for first, past any other columns."""
    for first in range(min(len(words) - _RUN, _RUN), -1, -1):
        run = words[first : first + _RUN]
        if len(set(run)) == _RUN and run != sorted(run, key=lambda word: (len(word), word)):
            return run
    return []
