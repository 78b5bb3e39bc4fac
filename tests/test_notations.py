"""Every notation in every container, and files that must not be lost or cost much."""

import csv
import gzip
import io
import json
import pickle

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import torch

import prepare_data
from othello import OthelloError, parse_square, read_games, to_array, to_transcript
from othello.records.importer import import_games
from tests.helpers import flags, read_json, shard_games
from tests.record_writers import LI_SQUARES, compact, lines, names, npy
from tests.test_bad_records import error_of
from tests.test_records import POOL, read_text

START = "-" * 27 + "OX------XO" + "-" * 27
NUMBERINGS = {  # a square's number, the padding and the pass
    "squares": (lambda square: square, -100, 64),
    "ours": (lambda square: square + 1, 0, 65),
    "li": (lambda square: LI_SQUARES.index(square) + 1, 0, 61),
    "from_zero": (LI_SQUARES.index, 60, 60),
}


def numbered(name, with_passes):
    number, padding, passing = NUMBERINGS[name]

    def write(game):
        moves = names(game, "pass" if with_passes else None)
        row = [passing if move == "pass" else number(parse_square(move)) for move in moves]
        return row + [padding] * (60 + 6 * with_passes - len(row))

    return write


NUMBERS = {f"{name}{'+' * x}": numbered(name, x) for name in NUMBERINGS for x in (False, True)}
NOTATIONS = NUMBERS | {
    "names": lambda game: names(game, "pass"),
    "rows_from_1": lambda game: [f"{x // 8 + 1}-{x % 8 + 1}" for x in game] + ["0-0"] * 2,
    "rows_from_0": lambda game: [divmod(square, 8) for square in game],
}
OBJECTS = {
    "moves": lambda game: [{"m": name, "t": 9} for name in names(game, "-")] + [{"s": "RESIGN"}],
    "cells": lambda game: [{"row": square // 8, "col": square % 8} for square in game],
}


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def saved(save, *content):
    file = io.BytesIO()
    save(*content, file)
    return file.getvalue()


def parquet(**columns):
    return saved(pyarrow.parquet.write_table, pyarrow.table(columns))


def spread(rows):
    header = ["", "black", *(f"move_{i}" for i in range(66)), "score"]
    return [header, *([i, "Al", *row, *[""] * (66 - len(row)), 33] for i, row in enumerate(rows))]


NESTED = {
    "list.json": lambda rows: json.dumps(rows).encode(),
    "field.jsonl": lambda rows: lines(json.dumps({"n": 37, "x": row}) for row in rows).encode(),
    "inner.json": lambda rows: json.dumps({"all": [{"at": {"moves": x}} for x in rows]}).encode(),
    "splits.json": lambda rows: json.dumps({"a": rows[:4], "b": {"games": rows[4:]}}).encode(),
    "pandas.json": lambda rows: json.dumps({"id": {"0": 7}, "x": dict(enumerate(rows))}).encode(),
    "list.pkl": pickle.dumps,
    "list.pt": lambda rows: saved(torch.save, rows),
    "column.parquet": lambda rows: parquet(id=range(len(rows)), x=rows),
}
FLAT = NESTED | {
    "cell.csv": lambda rows: as_csv([["id", "x"], *enumerate(rows)]),
    "spread.csv": lambda rows: as_csv(spread(rows)),
    "titled.csv": lambda rows: as_csv([["Club games", *[""] * 68], *spread(rows)]),
    "bare.csv": as_csv,
    "spaced.txt": lambda rows: lines(" ".join(map(str, row)) for row in rows).encode(),
}
ARRAYS = {
    "plain.npy": lambda rows: npy(np.array(rows, np.int8)),
    "deep.npy": lambda rows: npy(np.array(rows, np.float32)[..., None]),
    "tensor.pth": lambda rows: saved(torch.save, torch.tensor(rows)),
    "xy.pt": lambda rows: saved(
        torch.save, {"x": torch.tensor(rows), "y": torch.tensor(rows)[:, 1:]}
    ),
    "splits.pt": lambda rows: saved(torch.save, {"a": torch.tensor(rows[:4]), "b": rows[4:]}),
    "started.npy": lambda rows: npy(np.pad(rows, [(0, 0), (1, 0)], constant_values=rows[-1][-1])),
    "floats.csv": lambda rows: saved(lambda x, file: np.savetxt(file, x, delimiter=","), rows),
    "spread.parquet": lambda rows: parquet(**{str(i): x for i, x in enumerate(np.array(rows).T)}),
}


@pytest.mark.parametrize(
    ("notations", "containers"), [(NOTATIONS, FLAT), (OBJECTS, NESTED), (NUMBERS, ARRAYS)]
)
def test_each_notation_works_in_each_container(tmp_path, notations, containers):
    wrong = {}
    for notation, write in notations.items():
        for name, encode in containers.items():
            (tmp_path / name).write_bytes(encode(list(map(write, POOL))))
            try:
                if not np.array_equal(read_games(tmp_path / name), to_array(POOL)):
                    wrong[notation, name] = "other games"
            except OthelloError as error:
                wrong[notation, name] = str(error)
    assert wrong == {}


def test_a_doubt_between_numberings_needs_the_flag(tmp_path):
    both = "[[20, 21, 14, 27, 34]]"
    with pytest.raises(OthelloError, match=r"li and ours fit equally well.*--tokens"):
        read_text(tmp_path, both)
    found = {name: read_text(tmp_path, both, tokens=name)[0][-2:] for name in ("li", "ours")}
    assert found == {"li": "f5", "ours": "b5"}


@pytest.mark.parametrize(
    "text",
    [
        "(;GM[2]SZ[8]AB[de][ed]AW[dd][ee]C[a \\] b];B[fe];W[df](;B[cc];W[dc];B[cd])(;B[ce]))",
        f"{START} X;f5d6c3d3c4",
        f"{START.replace('X', '*')} * F5 D6 C3 D3 C4",
        f"board,moves\n{'X' * 64},f5d6c3d3c4",
        '[Event "a"]\n[Event "a"]\n[Date "1"]\n\n[Date "2"]\n\n1. f5 d6 2. c3 d3 3. c4',
        'id,game,tokens\n1,f5d6c3d3c4,"[34, 40, 19]"',
        '[{"line": "f5d6c3d3c4", "tokens": [34, 40, 19], "book": {"line": "f5d6"}}]',
        '{"tokens": [[34, 40, 19, 20, 27]], "games": ["f5d6c3d3c4"]}',
        '{"opening": "f5d6", "game": {"moves": "f5d6c3d3c4"}}',
    ],
)
def test_more_spellings_of_one_game(tmp_path, text):
    assert read_text(tmp_path, text) == ["f5d6c3d3c4"]
    assert import_games(tmp_path)[1].read == 1


@pytest.mark.parametrize(
    "text",
    [
        f"f5d6\n{START} O f5d6",
        f"f5d6\n{START.replace('OX------XO', 'XO------OX')} X f4",
        f"start,moves\n{START},f5d6\nX{START[1:]},f5d6c3",
        json.dumps([{"moves": "f5d6"}, {"board": "O" + START[1:], "moves": "f5d6"}]),
        "(;GM[2];B[f5];W[d6])(;GM[2]AB[e4][d5][a1]AW[d4][e5];B[f5])",
    ],
)
def test_another_start_is_counted_and_skipped(tmp_path, text):
    assert read_text(tmp_path, text) == ["f5d6"]
    assert import_games(tmp_path)[1].skipped == {"random start": 1}


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("a.csv", lambda games: as_csv([[7, *(f"sq{x}" for x in game)] for game in games])),
        ("a.json", lambda games: json.dumps([[x + 100 for x in game] for game in games]).encode()),
        ("a.npy", lambda games: npy(to_array(games) + 3)),
        ("b.npy", lambda games: npy(to_array(games).flatten())),
        ("a.xml", lambda games: lines(f"<g>{compact(game)}</g>" for game in games).encode()),
    ],
)
def test_games_in_an_unknown_form_stop_the_import(tmp_path, name, encode):
    (tmp_path / "readable.txt").write_text("f5d6")
    (tmp_path / name).write_bytes(encode(POOL))
    with pytest.raises(OthelloError, match=f"{name} seems to hold games"):
        read_games(tmp_path, skip_invalid=True)


def test_other_files_are_counted_and_games_can_be_transposed(tmp_path, capsys):
    source, data = tmp_path / "source", tmp_path / "data"
    source.mkdir()
    (source / "games.txt").write_text("f5d6c3")
    torch.save({"probe": {"weight": torch.randn(192, 8)}}, source / "probe_1.pth")
    torch.save(torch.nn.Linear(2, 2), source / "whole_module.pt")
    np.save(source / "boards.npy", np.random.default_rng(0).integers(3, size=(9, 59, 64)))
    np.savetxt(source / "losses.csv", np.random.default_rng(0).random((2, 40)), delimiter=",")
    prepare_data.main(flags(source=source, data_dir=data, val_fraction=0, transpose=True))
    assert "4 files passed over" in capsys.readouterr().out
    assert read_json(data / "manifest.json")["source"]["n_passed_over"] == 4
    assert to_transcript(shard_games(data / "train")[0]) == "e6f4c3"


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.txt", lambda: "f5d6" + "{" * 500_000, "is not a move"),
        ("a.pkl", lambda: pickle.dumps([[[*POOL[0]]] * 20_000] * 20_000), "more than the limit"),
        ("a.pt", lambda: saved(torch.save, [[[*POOL[0]]] * 2000] * 2000), "more than the limit"),
        ("a.gz", lambda: gzip.compress(b"\x80\x02](" + b"]" * 30_000_000 + b"e."), "the limit"),
        ("a.gz", lambda: gzip.compress(b'["f5d6"' + b",[]" * 10**7 + b"]"), "the limit"),
        ("a.gz", lambda: gzip.compress(b'["f5d6"' + b",[]" * 120_000 + b"]"), "are no games"),
    ],
)
def test_small_files_that_would_cost_much(tmp_path, name, make, message):
    assert message in error_of(tmp_path, name, make())


def test_a_short_line_beside_the_games_is_not_taken_for_them(tmp_path):
    text = json.dumps([{"best": "f5d6", "x": NUMBERS["li"](POOL[0])}])
    with pytest.raises(OthelloError, match="'best' and 'x' could each be"):
        read_text(tmp_path, text)


def test_a_stray_byte_after_a_byte_order_mark(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"\xef\xbb\xbff5d6 # Caf\xe9\nf5f6\n")
    assert list(map(to_transcript, read_games(tmp_path))) == ["f5d6", "f5f6"]


def test_the_fields_own_forms(records):
    cases = records.with_name("cases")
    for name, expected in read_json(cases / "expected.json").items():
        if "games" in expected:
            games, report = import_games(cases / name)
            assert list(map(to_transcript, games)) == expected["games"], name
            assert report.skipped.total() == expected.get("skipped", 0), name
