"""The report's game viewer, in Chromium, on a page that holds two."""

import io

import jinja2
import pytest
from matplotlib.image import imread

from othello import BLACK, WHITE, Board, to_array, to_transcript
from probing.analyses.probes.examples import example_games
from tests.chromium import chromium, discs, game_with_a_pass, marked
from tests.helpers import ROOT, read_json, scrambled

pytestmark = pytest.mark.xdist_group("viewer")

TITLE = "</script><img src=x onerror=alert(1)>"
PAGE = """<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<body style="font: 16px/1.5 sans-serif"><div style="height: 2000px"></div>
{% for viewer in viewers %}{% include "viewer.html" %}<div style="height: 2000px"></div>{% endfor %}
"""
STORED = read_json(ROOT / "tests/fixtures/format_1/studied/results/examples.json")["results"][0]


@pytest.fixture(scope="module")
def page_file(tmp_path_factory):
    """The first viewer has an earlier release's results. The second has no probes."""
    moves, before_pass = game_with_a_pass()
    (game,) = example_games(scrambled(), {}, to_array([moves]))
    viewers = [
        {"games": STORED["games"], "layers": [1], "best": 1},
        {"games": [game | {"title": TITLE, "start": before_pass}, game | {"start": 59}]},
    ]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ROOT / "probing/report/templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    file = tmp_path_factory.mktemp("viewer") / "page.html"
    file.write_text(environment.from_string(PAGE).render(viewers=viewers), encoding="utf-8")
    file.with_name("other.html").write_text("Another page")
    return file


@pytest.fixture(scope="module")
def tab():
    with chromium() as browser:
        yield browser.new_page(viewport={"width": 390, "height": 700}, offline=True)


@pytest.fixture
def page(tab, page_file):
    trouble = []
    tab.on("pageerror", lambda error: trouble.append(error))
    tab.goto(page_file.as_uri())
    yield tab
    assert trouble == []


def move_of(viewer):
    return int(viewer.locator(".status").inner_text().split(":")[0].removeprefix("Move "))


def test_it_shows_the_game_and_agrees_with_its_controls_after_back(page, page_file):
    viewer = page.locator(".viewer").first
    viewer.locator("[name=move]").fill("30")
    viewer.get_by_role("button", name="Next move").click()
    game = STORED["games"][0]
    board = Board.from_moves(game["moves"][:31])
    read = Board.from_diagram(game["positions"][30]["probed"]["1"])
    assert discs(viewer.locator("[data-show=true]")) == board.cells
    assert marked(viewer.locator("[data-show=moves]"), "legal") == board.legal_moves()
    misread = [square for square in range(64) if read.cells[square] != board.cells[square]]
    assert marked(viewer.locator("[data-show=probed]"), "wrong") == misread
    assert repr(board).splitlines()[-1] in viewer.locator(".status").inner_text()
    assert viewer.locator(".transcript code").inner_text() == to_transcript(game["moves"][:31])

    controls = viewer.locator(".controls").bounding_box()
    boards = viewer.locator(".boards").bounding_box()
    assert boards["y"] + boards["height"] - controls["y"] < 667  # a small phone's height
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    page.goto(page_file.with_name("other.html").as_uri())
    page.go_back()
    assert move_of(viewer) == int(viewer.locator("[name=move]").input_value())


def test_a_game_opens_at_its_start_and_a_pass_is_named(page):
    moves, before_pass = game_with_a_pass()
    viewer = page.locator(".viewer").last
    assert viewer.locator("option").first.text_content() == TITLE
    assert move_of(viewer) == before_pass
    passer = {BLACK: "White", WHITE: "Black"}[Board.from_moves(moves[:before_pass]).to_play]
    assert f"{passer} has no move and passes" in viewer.locator(".status").inner_text()

    viewer.locator("[name=game]").select_option(index=1)
    assert move_of(viewer) == 59
    turn = repr(Board.from_moves(moves[:59])).splitlines()[-1]
    assert turn in viewer.locator(".status").inner_text()


def test_arrow_keys_move_only_a_viewer_in_sight(page):
    first, second = page.locator(".viewer").all()
    start = move_of(second)
    page.keyboard.press("ArrowRight")
    assert (move_of(first), move_of(second)) == (20, start)
    first.locator("[name=move]").press("ArrowRight")
    assert (move_of(first), move_of(second)) == (21, start)
    second.scroll_into_view_if_needed()
    page.keyboard.press("ArrowLeft")  # the first viewer's slider still has the focus
    assert (move_of(first), move_of(second)) == (21, start - 1)
    assert first.locator("[name=move]").input_value() == "21"


def test_black_and_white_discs_differ_in_forced_dark_colours(page):
    page.emulate_media(color_scheme="dark", forced_colors="active")
    board = page.locator("[data-show=true]").first
    brightness = {}
    for colour in "black", "white":
        disc = board.locator(f".{colour}:not(.last)").first
        assert disc.evaluate("e => getComputedStyle(e).printColorAdjust") == "exact"
        pixels = imread(io.BytesIO(disc.screenshot()))
        brightness[colour] = pixels[len(pixels) // 2, len(pixels) // 2, :3].mean()
    assert brightness["black"] < 0.2
    assert brightness["white"] > 0.9
