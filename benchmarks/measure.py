"""Clocks and memory gauges. Memory is read from /proc, so it needs Linux."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]


class Usage(NamedTuple):
    seconds: float
    peak_mb: float
    """The greatest resident size, mapped files included."""
    own_mb: list[float]
    """The resident size without mapped files, 20 times a second."""
    output: str
    core_seconds: float


def run_python(*arguments: object, code: Path = ROOT) -> Usage:
    """Run a whole command, start-up and all, in the folder of some version of the code."""
    used_before = _core_seconds_of_children()
    with tempfile.TemporaryFile("w+") as log:
        began, peak, own = time.perf_counter(), 0.0, []
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, cwd=code, stdout=log, stderr=log)
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            if sizes := re.findall(r"(?:VmHWM|RssAnon):\s*(\d+)", status):
                peak = int(sizes[0]) * 1024 / 1e6
                own.append(int(sizes[1]) * 1024 / 1e6)
            time.sleep(0.05)
        seconds = time.perf_counter() - began
        log.seek(0)
        output = log.read()
    if process.returncode:
        raise RuntimeError(f"{command} failed:\n{output}")
    return Usage(seconds, peak, own, output, _core_seconds_of_children() - used_before)


def _core_seconds_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


def calls_per_second(work: Callable[[], object], seconds: float, warm_up: int = 1) -> float:
    for _ in range(warm_up):
        work()
    began, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds:
        work()
        calls += 1
    return calls / elapsed


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))
