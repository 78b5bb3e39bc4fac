"""Good files give the right games, however they were saved."""

import gzip
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from othello import OthelloError, generate_games, read_games, to_array, to_transcript
from othello.records.importer import import_games
from tests.helpers import read_json
from tests.record_writers import BINARY, TEXT, encode, npy, plies

POOL = [tuple(game[game >= 0].tolist()) for game in generate_games(12, seed=5)]
POOL += [POOL[0][:2], POOL[1][:7], (37, 43, 34, 45, 52, 29, 38, 44, 20)]
some_games = st.lists(st.sampled_from(POOL), min_size=1, max_size=5)


def read_text(tmp_path, text, name="games.txt", **options):
    (tmp_path / name).write_text(text)
    return [to_transcript(game) for game in read_games(tmp_path / name, **options)]


def test_the_pool_has_passes():
    assert sum(name is None for game in POOL for _, name in plies(game)) >= 3


@pytest.mark.parametrize("name", [*TEXT, *BINARY])
@settings(max_examples=12)
@given(
    games=some_games,
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    saved_as=st.sampled_from(["named", "unnamed", "gz", "zip"]),
)
def test_round_trip(tmp_path_factory, name, games, encoding, ending, saved_as):
    data = (
        BINARY[name](games)
        if name in BINARY
        else TEXT[name](games).replace("\n", ending).encode(encoding)
    )
    path = tmp_path_factory.mktemp("records") / (name if saved_as == "named" else "download")
    if saved_as == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(f"inner/{name}.gz", gzip.compress(data))
    else:
        path.write_bytes(gzip.compress(data) if saved_as == "gz" else data)
    assert np.array_equal(read_games(path), to_array(games))


@pytest.mark.parametrize(
    "text",
    [
        "F5 D6 C3 D3 C4",
        "f5-d6-c3-d3-c4",
        "f5 - d6 - c3 - d3 - c4",
        "f5d6 c3d3 c4",
        "f5d6,c3d3,c4",
        "f5;d6;c3;d3;c4;;;",
        "f5\td6\tc3\td3\tc4",
        "f5/d6/c3/d3/c4",
        "1.f5 2.d6 3.c3 4.d3 5.c4",
        "1) f5 d6 2) c3 d3 3) c4 *",
        "1 f5 d6 2 c3 d3 3 c4",
        "1. f5 1... d6 2. c3! d3?! 3. c4 1/2-1/2",
        "1. f5 d6\n2. c3 d3\n3. c4\n32-32",
        "1. f5 d6 2. c3\nd3 3.\nc4",
        "1,f5,d6\n2,c3,d3\n3,c4",
        "17. f5d6c3d3c4 % good",
        "17 f5d6c3d3c4 +12",
        "f5d6c3d3c4 black wins",
        "f5 d6 c3 {or c5} d3 (f4 is worse) c4 // f4 next",
        "['f5', 'd6', 'c3', 'd3', 'c4']",
        '"f5d6c3d3c4"',
        "\uff46\uff15\u00a0d6\u200b c3 d3 c4",
        "# f5f6\n; f5f6\n% f5f6\n\n,,,\nf5d6c3d3c4\n\x1a",
        "F5 openings of 2024\n=====\nmoves\nf5d6c3d3c4",
        "round,moves\nF4,f5d6c3d3c4\n,\nround,moves\n",
        "#,moves\n#1,f5d6c3d3c4",
        "f5d6c3d3c4,F1\n",
        "opening,moves\nf5d6,f5d6c3d3c4",
        "Club games, 2024\n\nid|n|game\n7|5|f5d6c3d3c4",
        'id,note,game\n1,"two\nlines, f4",f5d6c3d3c4',
        '[Event "x"] [Round "F4"]\n1. f5 d6 ; c5\n2. c3 (2. c5 (2. c4) f4) d3 $1 3. c4',
        'Games of round F1\n[Event "a [b] \\"c\\""]\n1. F5 D6 2. C3 D3 3. C4 0-1\nThe end',
        "(;GM[Othello]\nC[f4\nnext]B[F5]W[d6//1]\nB[c3]W[d3]B[c4];)",
        '{"moves": "f5d6c3d3c4", "opening": "f5d6"}',
        '["f5", "d6", "c3", "d3", "c4"]',
        "[37, 43, 18, 19, 26, -1, -1]",
        "f5//d6//c3//d3//c4 \u22124",
        "F5\nF5 D6 (Perpendicular)\nE6 - 2023\nGames opening f5 d6\nf5d6c3d3c4\nC4",
        "Game 1\n/*\nf5f6\n*/\nGame #1: f5d6c3d3c4 # Tiger, f5d6c3",
        "1. f5 d6\n2. c3 d3\n3. c4\nBlack wins 33-31",
        "Club games, 2024\nf5d6c3, d3c4",
        "Round,F5\nF5 D6 (Perpendicular)\nid,moves\n#N/A,f5d6c3d3c4",
        'opening,game\nf5d6,"[37 43 18 19 26]"',
        'name\tmoves\n"Al" Smith\tf5d6c3d3c4',
        'note,moves\n"one\n# two",f5d6c3d3c4',
        'F5\n[Event "x"]\n1. f5 d6; 2. c3 d3; 3. c4',
        "# (;GM[Othello]B[d3];)\n(;GM[Othello]B[f5]W[d6]B[c3]W[d3]B[c4];)",
        '{"opening": "f5d6", "mine": ["f5d6c3d3c4"], "results": [37, 27]}',
        '{"moves": "f5d6c3d3c4", "data": []}',
    ],
)
def test_spellings_of_one_game(tmp_path, text):
    assert read_text(tmp_path, text) == ["f5d6c3d3c4"]


@pytest.mark.parametrize(
    "word", ["pass", "PASS", "Pa", "ps", "p", "--", "-", "\u2014", "(pass)", "passe", "@@"]
)
def test_spellings_of_a_pass(tmp_path, word):
    assert read_text(tmp_path, f"d3 c3 b3 b2 f5 a3 a1 c1 {word} e3") == ["d3c3b3b2f5a3a1c1e3"]


def test_every_list_of_games_in_a_wrapper_is_read(tmp_path):
    assert read_text(tmp_path, '{"train": ["f5d6"], "test": [[37, 45]]}') == ["f5d6", "f5f6"]


def test_numbered_games_are_not_joined(tmp_path):
    assert read_text(tmp_path, "1. f5d6c3d3\n2. d3c5\n3. c4e3") == ["f5d6c3d3", "d3c5", "c4e3"]
    assert read_text(tmp_path, "1. f5d6c3\n2. d3c5f6") == ["f5d6c3", "d3c5f6"]
    assert read_text(tmp_path, "1. f5 d6\n1. d3 c5\nc4e3") == ["f5d6", "d3c5", "c4e3"]


@pytest.mark.parametrize("text", ["a,b\nf5d6,f5f6\n", '[{"a": "f5d6", "b": "f5f6"}]'])
def test_two_columns_of_games_need_a_choice(tmp_path, text):
    with pytest.raises(OthelloError, match=r"'a' and 'b' could each be.*--moves_column"):
        read_text(tmp_path, text)
    assert read_text(tmp_path, text, moves_column="b") == ["f5f6"]
    with pytest.raises(OthelloError, match=r"no (column|field) 'c'"):
        read_text(tmp_path, text, moves_column="c")


def test_format_and_column_number_settle_doubt(tmp_path):
    assert read_text(tmp_path, "f5d6,f5f6\n", moves_column="2") == ["f5f6"]
    assert read_text(tmp_path, "f5d6\n", "notes.md", format="transcripts") == ["f5d6"]
    assert read_text(tmp_path, "moves\nf5d6\n", "one.csv", format="csv") == ["f5d6"]


def test_a_mixed_folder_names_what_it_passes_over(tmp_path, capsys):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/2.wtb").write_bytes(encode("games.wtb", POOL[:1]))
    (tmp_path / "sub/10.pgn").write_bytes(encode("games.pgn", POOL[1:3]))
    others = {
        "README.md": b"For example:\nf5d6c3\n",
        "notes.txt": b"F1 was the best round\n",
        "players.csv": b"name,round\nAnn,F5\n",
        "settings.json": b'{"round": "F5", "sizes": [8, 10], "moves": 60}',
        "logo.png": b"\x89PNG\r\n\x1a\n" + bytes(range(256)),
        "WTHOR.JOU": bytes([20, 24, 1, 1, 0, 0, 0, 0, 1]) + bytes(27),
        "empty.txt": b"",
        "log.txt": b"Most games open f5 d6.\ncommit a1b2c3d4\nF5\n",
        "scores.json": b"[33, 31, 40]",
        "labels.npy": npy(np.arange(10)),
        "weights.bin": bytes(range(200, 256)),
        "._2.wtb": bytes(50),
    }
    for name, data in others.items():
        (tmp_path / name).write_bytes(data)
    games, report = import_games(tmp_path)
    assert np.array_equal(games, to_array(POOL[:3]))
    assert len(report.passed_over) == len(others)
    notices = capsys.readouterr().err
    assert all(name in notices for name in others)


def test_json_may_be_one_line_longer_than_the_line_limit(tmp_path):
    games = POOL * 1500
    (tmp_path / "a.json").write_bytes(encode("strings.json", games))
    assert (tmp_path / "a.json").stat().st_size > 2**21
    assert np.array_equal(read_games(tmp_path / "a.json"), to_array(games))


def test_real_samples(records):
    for name, expected in read_json(records / "samples/expected.json").items():
        games, report = import_games(records / "samples" / name)
        assert [to_transcript(game) for game in games] == expected["games"], name
        assert report.skipped.total() == expected["not_importable"], name


def test_lis_intervention_cases_are_legal_games(records):
    assert len(read_games(records / "intervention_benchmark.pkl")) == 1001


def test_json_may_be_fenced_commented_or_joined(tmp_path):
    text = '// club games\n```json\n{\n"games": ["f5d6", "f5f6"]\n}\n["f5f4", "c4e3"]\n```\n'
    assert read_text(tmp_path, text, "a.json") == ["f5d6", "f5f6", "f5f4", "c4e3"]
