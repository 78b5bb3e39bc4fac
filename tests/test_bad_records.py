"""Bad files give a clear error, never other games."""

import gzip
import os
import pickle
import re
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from othello import Board, OthelloError, read_games, to_array
from othello.records.importer import import_games
from tests.record_writers import BINARY, TEXT, encode, npy, wthor
from tests.test_records import POOL

START = "-------- " * 3 + "---O*--- ---*O--- " + "-------- " * 3


def error_of(tmp_path, name, data, **options):
    (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
    with pytest.raises(OthelloError) as error:
        read_games(tmp_path / name, **options)
    assert name in str(error.value)
    return str(error.value)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.txt", "f5d6\n\nf5d6d6", "line 3: move 3: d6 is illegal: the square is occupied"),
        ("a.txt", "f5 pass d6", "line 1: move 2: the pass is illegal: White has a move"),
        ("a.txt", "pass f5 d6", "move 1: the pass is illegal"),
        ("a.txt", "f5 d6 --", "move 3: the pass is illegal"),
        ("a.txt", "d3 c3 b3 b2 f5 a3 a1 c1 -- -- e3", "move 9: the pass is illegal"),
        ("a.txt", "+f5+d6\n", "move 2: d6 is given to Black, but White is to play"),
        ("a.txt", "f5d6c", "move 3: 'c' is not a move"),
        ("a.txt", "f5d6c33", "move 4: '3' is not a move"),
        ("a.txt", "f5 d6 i9 d3", "move 3: 'i9 d3' is not a move"),
        ("a.txt", "f5 d6 b", "move 3: 'b' is not a move"),
        ("a.txt", "f5d6c3 D3", "'d3' stands apart"),
        ("a.txt", "f5d6\nhello there\nf5f6", "line 2: move 1: 'hello there' is not a move"),
        ("a.txt", "x5d6c3\nf5f6", "line 1"),
        ("a.txt", "1. f5 d6\n3. c4 e3\n4. c4 e3", "line 1"),
        ("a.txt", "# nothing\n", "no games"),
        ("a.csv", "id,moves\n1,f5,d6,c3\n2,f5d6", "line 2: the row has more cells than the header"),
        ("a.csv", "id,line\n1,???x\n2,f5d6", "line 2"),
        ("a.csv", "id,moves\n1,f5d6\n2\n", "line 3"),
        ("a.csv", 'id,moves\n1,f5d6\n2,"f5f6', "line 3: broken quoting"),
        ("a.csv", "1,Al,forfeit\n2,Bo,f5d6\n", "line 1"),
        ("a.csv", "opening,game\nf5d6,?\n", "only 'opening' reads as moves"),
        ("a.tsv", 'name\tmoves\n"Al\tf5d6\nBo"\tf5f6\n', "line 2: broken quoting"),
        ("a.json", '[{"opening": "f5d6", "game": 7}]', "only 'opening'"),
        ("a.csv", "f5d6c3,1\nf5f6,0\nf5d6,c3d3\n", "line 3: the moves seem to go on"),
        ("a.csv", 'id,moves\n1,f5d6\n2,"f5f6\n3,f5f4\n', "line 3: broken quoting"),
        (
            "a.pgn",
            '[Event "x"]\n1. f5 d6 {open\n[Event "y"]\n1. f5 f6',
            "game 1 (line 1): a comment",
        ),
        ("a.pgn", '[Event "x"]\n1. e4 e5 2. Nf3', "move 3: 'nf3' is not a move"),
        ("a.ggf", "(;GM[Othello]B[f5]B[d6];)", "game 1 (line 1): move 2: d6 is given to Black"),
        ("a.ggf", "(;GM[Othello]B[f5]W[d6]\n(;GM[Othello]B[f5];)", "no closing"),
        ("a.ggf", "(;GM[Othello]B[f5];)\nGM[Othello]B[f5];)", "no opening"),
        ("a.json", '["f5d6", "f5f6"', "cut short"),
        ("a.json", '[\n"f5d6",\n]', "comma"),
        ("a.json", "[[37, 43], [37, 299]]", "game 2: move 2: 299 is not a square"),
        ("a.json", "[[37, 43.5]]", "43.5 is not a square"),
        ("a.json", '[{"moves": "f5d6"}, {"id": 2}]', "game 2: it has no 'moves' field"),
        ("a.json", '[{"moves": "f5d6", "moves": "f5f6"}]', "same key twice"),
        ("a.jsonl", '{"moves": "f5d6"}\n{"moves": \n', "line 2: it is not valid JSON"),
        ("a.npy", npy(np.array([[37, 43 + 256]])), "game 1: move 2: 299 is not"),
        ("a.npy", npy(np.array([[37, -1, 43]])), "move 2: the pass is illegal"),
        ("a.npy", npy(np.array([[37, 43]]))[:-1], "cut short"),
        ("a.npy", npy(np.array([[37], None], object)), "could run code"),
        ("a.bin", to_array(POOL[:2]).tobytes()[:-1], "cut short"),
        ("a.wtb", wthor(POOL[:2])[:-5], "cut short"),
        ("a.wtb", wthor(POOL[:1])[:25] + b"\x13" + bytes(58), "game 1: move 2: 19 is not"),
        ("a.wtb", "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("a.gz", gzip.compress(b"f5d6\n" * 9)[:-6], "cannot be unpacked"),
        ("a.zip", b"PK\x03\x04 and no more", "cannot be unpacked"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_faults_are_named(tmp_path, name, data, message):
    assert message in error_of(tmp_path, name, data)


def test_games_that_cannot_be_imported_are_counted(tmp_path):
    boards = [f"8 {START}*", f"8 {START}O", "4 ---- -O*- -*O- ---- *"]
    ggf = "".join(f"(;GM[Othello]BO[{board}]B[f5];)" for board in boards) + "(;GM[Othello];)"
    (tmp_path / "a.ggf").write_text(ggf)
    fen = "-" * 27 + "XO------OX" + "-" * 27
    pgn = f'[Event "a"]\n\n[Event "b"]\n[FEN "{fen} X"]\n1. f5\n'
    pgn += '[Event "c"]\n[BoardSize "10"]\n1. j1\n'
    (tmp_path / "b.pgn").write_text(pgn)
    games, report = import_games(tmp_path)
    assert (len(games), report.read) == (1, 7)
    assert report.skipped == {"empty": 2, "random start": 2, "other board size": 2}


@pytest.mark.parametrize("protocol", range(6))
def test_a_pickle_never_runs_code(tmp_path, protocol):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    data = pickle.dumps([[37, 43], MakesAFolder()], protocol)
    assert "could run code" in error_of(tmp_path, "a.pkl", data, skip_invalid=True)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.txt", lambda: "f5d6\n" + "x" * 2**21, "line 2 is longer than the limit"),
        ("a.txt", lambda: "x" * 2**21, "line 1 is longer than the limit"),
        (
            "a.pgn",
            lambda: '[Event "x"]\n' + "f5 d6 c3 d3 c4 f4\n" * 80_000,
            "longer than the limit",
        ),
        ("a.json", lambda: "[" * 50 + "]" * 50, "nested deeper"),
        ("a.json", lambda: "[" * 100_000, "nested deeper"),
        ("a.pkl", lambda: b"\x80\x02" + b"]" * 10**5 + b"a" * (10**5 - 1) + b".", "nested deeper"),
        ("a.pkl", lambda: b"\x80\x02]q\x00h\x00a.", "nested deeper"),
        ("a.pkl", lambda: b"\x80\x04\x8d" + b"\xff" * 7 + b"\x0f", "cut short"),
        ("a.gz", lambda: gzip.compress(b"\n" * 2**26, 1), "unpacks to more than the limit"),
        (
            "a.gz",
            lambda: gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"f5")))),
            "nested deeper",
        ),
    ],
)
def test_limits(tmp_path, name, make, message):
    assert message in error_of(tmp_path, name, make(), skip_invalid=True)


def test_a_zip_is_refused_by_its_declared_size(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", b"\n" * 2**26)
    with pytest.raises(OthelloError, match="unpacks to more"):
        read_games(tmp_path / "a.zip")


@pytest.mark.parametrize("name", [*TEXT, *BINARY])
@settings(max_examples=25)
@given(where=st.floats(0, 1), byte=st.integers(0, 255), cut=st.booleans(), packed=st.booleans())
def test_damage_gives_right_games_or_a_clear_error(
    tmp_path_factory, name, where, byte, cut, packed
):
    games = POOL[:3]
    data = bytearray(gzip.compress(encode(name, games), mtime=0) if packed else encode(name, games))
    at = int(where * (len(data) - 1))
    data[at:] = b"" if cut else bytes([byte]) + data[at + 1 :]
    path = tmp_path_factory.mktemp("damaged") / (name + ".gz" * packed)
    path.write_bytes(data)
    try:
        read = [tuple(game[game >= 0].tolist()) for game in read_games(path)]
    except OthelloError as error:
        message = str(error)
    else:
        # Without a checksum, a cut or a new comment mark can leave a sound file of shorter games.
        assert read == games or not packed
        for game in read:
            Board.from_moves(game)
            assert any(game == whole[: len(game)] for whole in games)
        return
    assert name in message


def test_the_real_broken_files(records):
    expected = {
        "cut_short.wtb": "cut short",
        "lfs_pointer.wtb": "Git LFS",
        "white_opens.txt": "line 2: move 1",
        "occupied_square.txt": "line 3: move 21",
    }
    for name, message in expected.items():
        with pytest.raises(OthelloError, match=f"{re.escape(name)}: .*{message}"):
            read_games(records / "broken" / name)
