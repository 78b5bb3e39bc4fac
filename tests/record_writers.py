"""Writes games in each format, from the formats' descriptions and the slow `Board` alone."""

import io
import json
import pickle
import struct
from functools import cache

import numpy as np

from othello import BLACK, Board, square_name, to_array

LI_SQUARES = [square for square in range(64) if square not in (27, 28, 35, 36)]


@cache
def plies(game):
    """(colour, name) for each move, and (colour, None) for each forced pass."""
    board, result = Board(), []
    for square in game:
        if result and result[-1][0] == board.to_play:
            result.append((3 - board.to_play, None))
        result.append((board.to_play, square_name(square)))
        board = board.play(square)
    return result


def names(game, written_pass=None):
    return [name or written_pass for _, name in plies(game) if name or written_pass]


def numbered(moves, stride=1):
    return [f"{1 + stride * i // 2}. {' '.join(moves[i : i + 2])}" for i in range(0, len(moves), 2)]


def lines(rows):
    return "".join(f"{row}\n" for row in rows)


def pgn(games):
    tags = '[Event "f5 d6 Café"]\n[Round "F1"]\n[Black "A\n B"]\n'
    return lines(
        tags + lines(numbered(names(game, "--"), 2)) + "{c4 was\nbetter} 37-27" for game in games
    )


def ggf(games):
    start = "-------- " * 3 + "---O*--- ---*O--- " + "-------- " * 3
    records = (
        "".join(
            f"{'B' if colour == BLACK else 'W'}[{name or 'PA'}/1.5/0.2]"
            for colour, name in plies(game)
        )
        for game in games
    )
    return lines(
        f"1 (;GM[Othello]PB[a1 ;)]KB[b3]RB[1720]BO[8 {start}*]{moves};)" for moves in records
    )


def wthor(games):
    header = struct.pack("<4BIHH4B", 20, 24, 1, 1, len(games), 0, 2024, 8, 0, 22, 0)
    codes = (bytes(10 * (square // 8 + 1) + square % 8 + 1 for square in game) for game in games)
    return header + b"".join(struct.pack("<HHHBB60s", 1, 2, 3, 32, 32, moves) for moves in codes)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def li_tokens(games):
    return np.array(
        [[LI_SQUARES.index(s) + 1 for s in game] + [0] * (60 - len(game)) for game in games]
    )


def compact(game):
    return "".join(names(game))


TEXT = {
    "compact.txt": lambda games: lines(map(compact, games)),
    "spaced.txt": lambda games: lines(
        " ".join(names(game, "pass")).upper() + " 1" for game in games
    ),
    "commas.txt": lambda games: lines(", ".join(names(game, "PA")) for game in games),
    "glued_passes.txt": lambda games: lines("".join(names(game, "ps")) for game in games),
    "titled.txt": lambda games: (
        "F1 round, Café\n\n" + lines(f"{compact(game)} # not d3\n" for game in games)
    ),
    "numbered.txt": lambda games: lines(
        " ".join(numbered(names(game, "--"))) + " 33-31" for game in games
    ),
    "columns.txt": lambda games: lines(lines(numbered(names(game))) for game in games),
    "logistello.gam": lambda games: lines(
        "".join("-+"[colour == BLACK] + name for colour, name in plies(game) if name) + ": -04 10"
        for game in games
    ),
    "games.pgn": pgn,
    "games.ggf": ggf,
    "games.csv": lambda games: (
        "Title\nround,kifu,who\n" + lines(f'F5,{compact(game)},"Émile, A"' for game in games)
    ),
    "games.tsv": lambda games: lines(
        f"{i}\t{' '.join(names(game))}\tF1" for i, game in enumerate(games)
    ),
    "semicolons.csv": lambda games: (
        "sep=;\nid;Züge\n" + lines(f"1,5;{','.join(names(game))}" for game in games)
    ),
    "lists.csv": lambda games: "id,moves\n" + lines(f'1,"{list(game)}"' for game in games),
    "strings.json": lambda games: json.dumps(list(map(compact, games))),
    "squares.json": lambda games: json.dumps(games, indent=1),
    "wrapped.json": lambda games: json.dumps(
        {"n": 1, "games": [{"line": names(game, "pass")} for game in games]}
    ),
    "objects.jsonl": lambda games: lines(
        json.dumps({"round": "F5", "moves": compact(game)}) for game in games
    ),
}
BINARY = {
    "games.wtb": wthor,
    "li.pickle": lambda games: pickle.dumps(list(map(list, games))),
    "old.pkl": lambda games: pickle.dumps(list(map(list, games)), protocol=0),
    "tuples.pkl": lambda games: pickle.dumps(tuple(games), protocol=2),
    "squares.npy": lambda games: npy(np.asfortranarray(to_array(games).astype(">i4"))),
    "tokens.npy": lambda games: npy(li_tokens(games)),
    "shard.bin": lambda games: to_array(games).tobytes(),
}


def encode(name, games):
    return BINARY[name](games) if name in BINARY else TEXT[name](games).encode()
