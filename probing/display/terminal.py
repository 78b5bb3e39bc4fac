"""The report's parts as plain text, for a command to print."""

import textwrap
from collections.abc import Sequence

from probing.display.captions import describe_model
from probing.display.parts import Part
from probing.display.results import RunResults
from probing.subject import Subject

_WIDTH = 100


def results_of(subject: Subject) -> RunResults:
    """The saved results of the subject's checkpoint."""
    return RunResults(subject.run, subject.step, subject.config.tag, subject.config.data_dir)


def parts_as_text(parts: Sequence[Part]) -> str:
    """The model's name, then the tables, and last the findings, where they stay on the screen."""
    blocks = [describe_model(parts[0].rows[0])]
    for part in parts:
        for sheet in part.sheets:
            if sheet.columns and sheet.rows:
                blocks.append(f"{sheet.title}\n{sheet.as_text()}".strip())
        blocks += map(wrapped, part.findings)
    return "\n\n".join(blocks)


def wrapped(finding: str) -> str:
    """Wrap the prose. An address stays whole, and so does a command on a line of its own."""
    prose, *to_copy = finding.split("\n")
    lines = textwrap.wrap(prose, _WIDTH, break_long_words=False, break_on_hyphens=False)
    return "\n  ".join(["\n".join(lines), *to_copy])
