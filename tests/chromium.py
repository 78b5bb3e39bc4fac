"""What the tests of the viewer and of the playground share."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from othello import BLACK, WHITE, Board, generate_games, replay
from othello.engine.notation import NAMES, to_squares


@contextmanager
def chromium():
    names = os.environ.get("CHROMIUM"), "chromium", "chromium-browser", "google-chrome"
    path = next(filter(None, map(shutil.which, filter(None, names))), None)
    if path is None and "CHROMIUM" not in os.environ:
        pytest.skip("no Chromium on the PATH; set CHROMIUM to name one")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


def marked(board, mark):
    """The squares of a board on the page that have this class, by their accessible names."""
    labels = board.locator(f".square.{mark}").evaluate_all("all => all.map(e => e.ariaLabel)")
    return [NAMES.index(label[:2]) for label in labels]


def discs(board):
    """A board on the page, as the `cells` of a `Board`."""
    cells = [0] * 64
    for mark, colour in ("black", BLACK), ("white", WHITE):
        for square in marked(board, mark):
            cells[square] = colour
    return tuple(cells)


def game_with_a_pass():
    """A game of 60 moves, and the number of the first move that forces a pass."""
    games = generate_games(40)
    has_pass = replay(games).passes[:, -1] > 0
    moves = to_squares(next(game for game in games[has_pass] if game[-1] >= 0))
    board = Board()
    for number, square in enumerate(moves, start=1):
        mover = board.to_play
        board = board.play(square)
        if board.to_play == mover:
            return moves, number
    raise AssertionError("the replay counted a pass that the board does not find")
