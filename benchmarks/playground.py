"""How long the playground takes to answer a move and a flip, over HTTP, on the bundled models."""

import json
import threading
import time
import urllib.request
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import tyro

from benchmarks.measure import ROOT, print_header, print_row, run_python
from othello import generate_games, square_name, to_transcript
from othello.engine.notation import CONTEXT, to_squares
from probing.playground.config import PlayConfig
from probing.playground.server import HOST, listen, make_playground_server
from probing.playground.session import Session

BUNDLED = "latch", "stick_gpt", "gpt"
_N_FLIPS = 3
_SALIENCY_EVERY = 20
"""Saliency is timed at every 20th position."""
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
"""It ignores any proxy, since the server is local."""

_Request = tuple[str, dict[str, Any]]


def main(
    runs: tuple[Path, ...] = (), folder: Path = ROOT / "runs/playground_benchmark", n_games: int = 3
) -> None:
    """Times every position of some random games. With no --runs, the bundled models' runs are made
    in the folder, unless they are there already. CPU time is the server's and the client's."""
    if not runs:
        runs = tuple(folder.resolve() / name for name in BUNDLED)
        for name, run in zip(BUNDLED, runs, strict=True):
            run_python("reproduce.py", "--pretrained", name, "--run_dir", run)
    print_header("Run", "Request", "Median ms", "95th percentile ms", "Slowest ms", "Mean CPU ms")
    for run in runs:
        _measure(run, n_games)


def _measure(run: Path, n_games: int) -> None:
    began = time.perf_counter()
    with listen(0) as listener, closing(Session(PlayConfig(load_dir=run))) as session:
        session.warm_up()
        start_up = 1000 * (time.perf_counter() - began)
        print_row(run.name, "starting, once", f"{start_up:.0f}", "", "", "")
        server = make_playground_server(session, listener)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://{HOST}:{server.port}/api/"
        for title, requests in _requests(generate_games(n_games, rules=session.rules)).items():
            cpu_began = time.process_time()
            times = [_milliseconds(address + name, body) for name, body in requests]
            cpu = 1000 * (time.process_time() - cpu_began) / len(requests)
            figures = [*np.percentile(times, [50, 95, 100]), cpu]
            print_row(run.name, title, *(f"{figure:.0f}" for figure in figures))
        server.shutdown()


def _requests(games: np.ndarray) -> dict[str, list[_Request]]:
    """The discs that are flipped are those of the latest moves."""
    moves: list[_Request] = []
    one_flip: list[_Request] = []
    several_flips: list[_Request] = []
    saliency: list[_Request] = []
    for game in games:
        squares = to_squares(game)
        for length in range(1, min(len(squares) - 1, CONTEXT) + 1):
            position: dict[str, Any] = {"moves": to_transcript(squares[:length])}
            discs = [square_name(square) for square in squares[:length][-_N_FLIPS:]]
            moves.append(("position", position))
            one_flip.append(("position", position | {"flips": discs[-1:]}))
            several_flips.append(("position", position | {"flips": discs}))
            if length % _SALIENCY_EVERY == _SALIENCY_EVERY - 1:
                saliency.append(("saliency", position))
    return {
        "a move": moves,
        "a flip": one_flip,
        f"{_N_FLIPS} flips": several_flips,
        "a saliency map": saliency,
    }


def _milliseconds(address: str, body: dict[str, Any]) -> float:
    began = time.perf_counter()
    with _OPENER.open(address, json.dumps(body).encode()) as response:
        json.load(response)
    return 1000 * (time.perf_counter() - began)


if __name__ == "__main__":
    tyro.cli(main)
