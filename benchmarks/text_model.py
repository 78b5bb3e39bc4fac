"""Runs the manual's example of distilgpt2 as it stands, and gives its scores as a table."""

import contextlib
import re
import sys
from typing import Any

from benchmarks.measure import ROOT, print_header, print_row
from probing.analyses.probes.curves import control_name, curves


def example() -> str:
    page = (ROOT / "docs/questions.md").read_text("utf-8")
    (code,) = (
        each for each in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "distilgpt2" in each
    )
    return code


def main() -> None:
    scope: dict[str, Any] = {}
    with contextlib.redirect_stdout(sys.stderr):
        exec(example(), scope)
    (curve,) = curves(scope["found"].results)
    print_header("Squares right %", *(f"Layer {layer}" for layer in curve.trained))
    for name, by_layer in (("distilgpt2", curve.trained), ("Untrained", curve.untrained)):
        print_row(name, *(f"{100 * row['cell_accuracy']:.1f}" for row in by_layer.values()))
    for key in ("transcript", "neighbourhood"):
        score = f"{100 * curve.controls[key]['cell_accuracy']:.1f}"
        print_row(control_name(key).capitalize(), *[score] * len(curve.trained))


if __name__ == "__main__":
    main()
