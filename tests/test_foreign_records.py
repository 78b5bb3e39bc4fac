"""Separate openings, mirrored games and two-digit squares in each container, and bad first rows."""

import json
import pickle

import numpy as np
import pytest
import torch

from othello import OthelloError, generate_games, read_games, to_array, to_transcript
from othello.records.importer import import_games
from tests.helpers import read_json
from tests.record_writers import compact, encode, lines, names, numbered, plies
from tests.test_bad_records import error_of
from tests.test_notations import ARRAYS, FLAT, NOTATIONS, NUMBERS, START, as_csv, parquet, saved
from tests.test_records import POOL, read_text

GAMES = [*POOL[:4], POOL[-1]]
MIRRORED_START = START.replace("OX------XO", "XO------OX")


def flip(square):
    row, column = divmod(square, 8)
    return 8 * row + 7 - column


def name(square):
    return "abcdefgh"[square % 8] + str(square // 8 + 1)


def two_digit(square, origin=1):
    return 10 * (square // 8 + origin) + square % 8 + origin


def mirrored_text(text):
    """A transcript in lower case, with left and right swapped."""
    return text.translate(str.maketrans("abcdefgh", "hgfedcba"))


def outcome(path, data, **options):
    """The games as tuples, or the message of the refusal."""
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    try:
        return [tuple(game[game >= 0].tolist()) for game in read_games(path, **options)]
    except OthelloError as error:
        return str(error)


def padded(numbers, padding):
    return numbers + [padding] * (60 - len(numbers))


# Each writes any squares, legal or not.
LISTS = {
    "names": lambda squares: list(map(name, squares)),
    "squares": lambda squares: padded(list(squares), -1),
    "ours": lambda squares: padded([square + 1 for square in squares], 0),
    "li": lambda squares: padded([x + 1 - 2 * (x > 28) - 2 * (x > 36) for x in squares], 0),
    "two_digit": lambda squares: padded(list(map(two_digit, squares)), 0),
    "from_zero": lambda squares: padded([two_digit(square, 0) for square in squares], -1),
    "pairs": lambda squares: [[square // 8 + 1, square % 8 + 1] for square in squares],
    "pairs_from_zero": lambda squares: [list(divmod(square, 8)) for square in squares],
}
TEXTS = {
    "compact": lambda squares: "".join(map(name, squares)),
    "joined": lambda squares: "".join(str(two_digit(square)) for square in squares),
    "joined_from_zero": lambda squares: "".join(f"{two_digit(x, 0):02}" for x in squares),
    "spaced": lambda squares: " ".join(str(two_digit(square)) for square in squares),
    "hyphens": lambda squares: "-".join(str(two_digit(square)) for square in squares),
}
ONE_VALUE = {key: FLAT[key] for key in ("field.jsonl", "splits.json", "list.pkl", "cell.csv")}
TEXT_ONLY = {
    "lines.txt": lines,
    "results.txt": lambda rows: lines(f"{row} 33-31" for row in rows),
    "no_header.csv": lambda rows: as_csv([["Al", row, 2322] for row in rows]),
    "tags.pgn": lambda rows: lines(f'[Event "x"]\n{row} 1-0\n' for row in rows),
}


def objects(first, second, rows):
    return [{"id": 2322, first: opening, second: moves} for opening, moves in rows]


def columns(first, second, rows):
    return {first: [opening for opening, _ in rows], second: [moves for _, moves in rows]}


def pandas_columns(*table):
    return {key: dict(enumerate(values)) for key, values in columns(*table).items()}


TWO_FIELDS = {
    "list.json": lambda *table: json.dumps(objects(*table)),
    "inner.json": lambda *table: json.dumps({"games": [{"at": x} for x in objects(*table)]}),
    "lines.jsonl": lambda *table: lines(map(json.dumps, objects(*table))),
    "columns.json": lambda *table: json.dumps(columns(*table)),
    "pandas.json": lambda *table: json.dumps(pandas_columns(*table)),
    "list.pkl": lambda *table: pickle.dumps(objects(*table)),
    "columns.pkl": lambda *table: pickle.dumps({"train": columns(*table)}),
    "a.parquet": lambda *table: parquet(**columns(*table)),
    "a.csv": lambda a, b, rows: as_csv([["who", a, b], *(["Al", *row] for row in rows)]),
    "after.csv": lambda a, b, rows: as_csv([[b, a], *(row[::-1] for row in rows)]),
}


@pytest.mark.parametrize("notation", ["compact", "joined", "names", "li", "pairs_from_zero"])
@pytest.mark.parametrize("fields", [("startPos", "moves"), ("opening", "game")])
def test_an_opening_comes_once_before_the_moves(tmp_path, notation, fields):
    write = (LISTS | TEXTS)[notation]
    apart = [(write(game[:6]), write(game[6:])) for game in GAMES]
    included = [(write(game[:6]), write(game)) for game in GAMES]
    found = {}
    for file, encode_rows in TWO_FIELDS.items():
        for kind, rows in {"apart": apart, "both": apart[:2] + included[2:]}.items():
            found[file, kind] = outcome(tmp_path / file, encode_rows(*fields, rows))
    assert {key: games for key, games in found.items() if games != GAMES} == {}


@pytest.mark.parametrize(
    "text",
    [
        '{"position": {"startPos": "f5d6", "moves": [{"m": "c3"}, {"m": "d3"}, {"m": "c4"}]}}',
        '{"opening": {"name": "Tiger", "moves": "f5d6"}, "moves": ["c3", "d3", "c4"]}',
        '{"opening": "f5d6c3", "moves": "d3c4"}',
        '{"opening": "f5d6", "moves": [18, 19, 26]}',
        '{"start_moves": [37, 43], "moves": "c3 d3 c4"}',
        '{"first_move": "f5", "moves": "d6c3d3c4"}',
        '{"prompt": "f5 d6 c3", "completion": " d3 c4"}',
        '{"a": "f5d6", "b": "c3d3c4"}',
        '{"opening": "d3c5", "moves": "f5d6c3d3c4"}',
        '{"opening": "f5d6", "moves": [34, 40, 19, 20, 27]}',
        '{"moves": "f5d6c3d3c4", "pv": "f4f6", "best": "f4"}',
        '{"opening": "f5d6", "moves": "c3d3c4", "mask": [0, 0, 0]}',
        "Al,f5d6,c3d3c4,33",
        "id,opening,m3,m4,m5,m6\n1,f5d6,c3,d3,c4,",
        "id,opening,m1,m2,m3,m4,m5\n1,f5d6,f5,d6,c3,d3,c4",
        '[Opening "f5d6"]\n2. c3 d3 3. c4 *',
        '[StartPos "F5 D6 C3"]\n1. d3 c4',
        '[Opening "f5d6"]\n1. f5 d6 2. c3 d3 3. c4',
        '[Opening "Tiger"]\n1. 56 64 2. 33 34 3. 43 33-31',
        '{"games": [5664333443]}',
        '{"moves": 5664333443}',
        "id,moves\n1,\uff15\uff16 64 33 34 43",
    ],
)
def test_more_ways_to_write_one_game(tmp_path, text):
    assert read_text(tmp_path, text) == ["f5d6c3d3c4"]


def test_openings_in_tensors(tmp_path):
    games = torch.tensor(list(map(LISTS["li"], GAMES)))
    data = saved(torch.save, {"openings": games[:, :6].clone(), "moves": games[:, 6:].clone()})
    assert outcome(tmp_path / "a.pt", data) == GAMES


def test_an_opening_may_first_appear_late_in_a_file(tmp_path):
    rows = [{"moves": "f5f6"}] * 1001 + [{"startPos": "f5d6", "moves": "c3"}]
    assert read_text(tmp_path, json.dumps(rows))[-2:] == ["f5f6", "f5d6c3"]


def test_an_opening_with_no_moves_is_a_game_only_where_openings_are_separate(tmp_path):
    assert read_text(tmp_path, "opening,moves\nf5d6,c3\nf5f6,") == ["f5d6c3", "f5f6"]
    assert read_text(tmp_path, "opening,moves\nf5d6,f5d6c3\nf5f6,") == ["f5d6c3"]


def test_an_opening_is_never_taken_for_the_game(tmp_path):
    rows = [{"startPos": "f5d6", "moves": "c3"}] * 2 + [{"startPos": "f5d6", "moves": "a1"}]
    assert "game 3: move 3: a1 is illegal" in error_of(tmp_path, "a.json", json.dumps(rows))
    broken = '[{"position": {"startPos": "f5d6", "moves": "a1a2"}}]'
    assert "only 'position.startPos'" in error_of(tmp_path, "a.json", broken)
    halves = '[{"a": "f5d6c3d3c4", "b": "f4f6"}]'
    assert "seem to go on in 'b'" in error_of(tmp_path, "a.json", halves)
    assert read_text(tmp_path, halves, moves_column="a") == ["f5d6c3d3c4"]
    assert read_text(tmp_path, halves, moves_column="b") == ["f5d6c3d3c4f4f6"]
    thirds = '[{"opening": "f5d6", "middle": "c3d3c4", "end": "f4f6"}]'
    assert "seem to go on in 'end'" in error_of(tmp_path, "a.json", thirds)


@pytest.mark.parametrize(
    ("notations", "containers"),
    [
        (LISTS, ONE_VALUE | {"spread.csv": FLAT["spread.csv"]}),
        (TEXTS, ONE_VALUE | TEXT_ONLY),
        (
            {key: LISTS[key] for key in ("squares", "li", "two_digit", "from_zero")},
            {key: (FLAT | ARRAYS)[key] for key in ("bare.csv", "spaced.txt", "plain.npy", "xy.pt")},
        ),
    ],
)
def test_each_notation_is_read_only_the_right_way_round(tmp_path, notations, containers):
    wrong = {}
    for notation, write in notations.items():
        for file, encode_rows in containers.items():
            for mirror, advice in ((False, "leave out --mirror"), (True, "Pass --mirror")):
                games = [tuple(map(flip, game)) for game in GAMES] if mirror else GAMES
                data = encode_rows(list(map(write, games)))
                found = outcome(tmp_path / file, data, mirror=mirror)
                if found != GAMES:
                    wrong[notation, file, mirror] = found
                refusal = outcome(tmp_path / file, data, mirror=not mirror)
                if advice not in refusal or "--skip_invalid" in refusal:
                    wrong[notation, file, mirror, "refusal"] = refusal
    assert wrong == {}


def ggf(game, board, colours):
    moves = (f"{colours[side - 1]}[{mirrored_text(x) if x else 'PA'}]" for side, x in plies(game))
    return f"(;GM[Othello]BO[8 {board}]{''.join(moves)};)"


MIRRORED_FILES = {
    "a.bin": lambda: to_array([list(map(flip, game)) for game in GAMES]).tobytes(),
    "a.txt": lambda: lines(f"{MIRRORED_START} X {mirrored_text(compact(x))}" for x in GAMES),
    "a.csv": lambda: as_csv([[MIRRORED_START, mirrored_text(compact(x))] for x in GAMES]),
    "a.ggf": lambda: lines(ggf(game, f"{MIRRORED_START} *", "BW") for game in GAMES),
    "white_first.ggf": lambda: lines(ggf(game, f"{START} O", "WB") for game in GAMES),
    "a.pgn": lambda: lines(
        f'[FEN "8/8/8/3XO3/3OX3/8/8/8 X"]\n{mirrored_text(" ".join(numbered(names(game, "--"))))}'
        for game in GAMES
    ),
    "openings.jsonl": lambda: lines(
        json.dumps({"startPos": text[:8], "x": text[8:]})
        for text in map(mirrored_text, map(compact, GAMES))
    ),
}


@pytest.mark.parametrize("file", MIRRORED_FILES)
def test_more_mirrored_files(tmp_path, file):
    data = MIRRORED_FILES[file]()
    assert outcome(tmp_path / file, data, mirror=True) == GAMES
    for skip_invalid in (False, True):
        assert "Pass --mirror" in outcome(tmp_path / file, data, skip_invalid=skip_invalid)


def test_mirror_with_transpose_and_among_other_games(tmp_path):
    assert read_text(tmp_path, "c5e6f3", mirror=True) == ["f5d6c3"]
    assert read_text(tmp_path, "c5e6f3", mirror=True, transpose=True) == ["e6f4c3"]
    assert "line 2: move 1: c5" in (message := error_of(tmp_path, "a.txt", "f5d6\nc5e6"))
    assert "--mirror" in message
    assert read_text(tmp_path, "f5d6\nc5e6\nc5c6", skip_invalid=True) == ["f5d6"]
    assert "leave out --mirror" in error_of(tmp_path, "a", encode("games.wtb", GAMES), mirror=True)


def test_two_digits_are_not_confused_with_other_numberings(tmp_path):
    for write in NUMBERS.values():
        assert outcome(tmp_path / "a.json", json.dumps(list(map(write, POOL)))) == POOL
    # 34 is f5 in Li's tokens, and d3 as a row and a column.
    assert "li and two_digit fit equally well" in error_of(tmp_path, "a.json", '[{"moves": [34]}]')
    assert read_text(tmp_path, '[{"moves": [34]}]', tokens="two_digit") == ["d3"]


def test_ratings_times_and_ids_are_not_games(tmp_path):
    assert read_text(tmp_path, "a,b,c,d\n2322,23:22:21,56643334,f5f6") == ["f5f6"]
    assert read_text(tmp_path, "2024\n20240105\n566433\n5664333443") == ["f5d6c3", "f5d6c3d3c4"]


@pytest.mark.parametrize("bad", ["#N/A", "#REF!", "#x", "NA", "oops", "999"])
@pytest.mark.parametrize("notation", ["names", "li"])
def test_a_bad_cell_in_the_first_game_is_reported(tmp_path, bad, notation):
    header = [f"move_{i}" for i in range(66)]
    for place in (0, 2, 30):
        rows = list(map(NOTATIONS[notation], GAMES))
        rows[0][place] = bad
        tables = {
            "bare": rows,
            "header": [header, *rows],
            "counted": [["", *range(66)], *([i, *row] for i, row in enumerate(rows))],
            "named": [["Al", *row] for row in rows],
        }
        for kind, table in tables.items():
            (tmp_path / "a.csv").write_bytes(as_csv(table))
            games, report = import_games(tmp_path, skip_invalid=True)
            assert np.array_equal(games, to_array(GAMES[1:])), (kind, place)
            assert report.skipped.total() == 1, (kind, place)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Al,#N/A\nBo,f5d6", "line 1: move 1: '#N/A' is not a move"),
        ("Al,37 43 x 19\nBo,37 43 18", "line 1: move 3: 'x' is not a move"),
        ("id,moves\n1,5.66433E+119", "line 2: move 1"),
        ("#N/A\nf5d6", "line 1: move 1: '#n/a' is not a move"),
        ("56 x 33 34\n56 64 33", "line 1: move 2: 'x' is not a move"),
        ("f5,d6,c3\nf5,d6,#N/A,d3", "line 2: move 3:"),
        ('{"n": 1}\n{"moves": "f5d6c3"\n', "line 1: it has no 'moves' field"),
        ("{\"n\": 1}\n{'x': [37, 43, 18]}\n", "line 1: it has no 'moves' field"),
        ("id,note,moves\n1,HUGE,f5d6\n2,,f5f6", "line 2: broken quoting or a huge cell"),
        ("HUGE,f5d6\nBo,f5f6", "line 1: broken quoting or a huge cell"),
        ("f5d6,HUGE\nf5f6,Bo", "line 1: broken quoting or a huge cell"),
        (f"{START} X " * 1000 + "f5d6\nf5f6", "line 1"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_first_record_hides_nothing(tmp_path, text, message):
    assert message in error_of(tmp_path, "a.csv", text.replace("HUGE", "x" * 140_000))


def test_the_fields_own_records(records):
    cases = records.with_name("more_cases")
    if not cases.is_dir():
        pytest.skip("the shared cases are absent")
    for file, expected in read_json(cases / "expected.json").items():
        if "games" in expected:
            games = read_games(cases / file, mirror=file.startswith("mirrored"))
            assert list(map(to_transcript, games)) == expected["games"], file


@pytest.mark.parametrize("tokens_first", [True, False])
def test_lists_in_different_notations_are_all_read_unless_one_is_a_copy(tokens_first, tmp_path):
    games = generate_games(12, seed=4)
    names = [to_transcript(game) for game in games]
    tokens = [[int(square) + 1 for square in game if square >= 0] for game in games]

    def read(lists):
        ordered = lists if tokens_first else dict(reversed(lists.items()))
        (tmp_path / "a.json").write_text(json.dumps(ordered))
        return sorted(map(to_transcript, read_games(tmp_path / "a.json")))

    for n_train in (6, 7):
        assert read({"train": tokens[:n_train], "test": names[n_train:]}) == sorted(names)
    assert read({"tokens": tokens, "transcripts": names}) == sorted(names)
    assert read({"tokens": tokens, "prompts": [name[:20] for name in names]}) == sorted(names)


def test_a_game_with_labelled_lines_below_it(tmp_path):
    games = generate_games(2, seed=4)
    labels = (
        "Round: F5\nPlayer 1: Ann, B.\nTournament: \nYear: 2026\nBlack disks: 37\n"
        "Notes: f5 d6\n\ne3 was bad, and then\nI lost on time"
    )
    (tmp_path / "a.txt").write_text("".join(f"{to_transcript(x)}\n{labels}\n" for x in games))
    np.testing.assert_array_equal(read_games(tmp_path / "a.txt"), games)
    (tmp_path / "a.txt").write_text("f5d6c3\nMoves: f5f6e6f4\n")
    with pytest.raises(OthelloError, match="line 2"):  # a game is never taken for a label
        read_games(tmp_path / "a.txt")


def test_othello_senseis_own_folder(records):
    cases = records.with_name("open_cases")
    expected = json.loads((cases / "expected.json").read_text())["moves_then_labels"]["games"]
    assert list(map(to_transcript, read_games(cases / "moves_then_labels"))) == expected
