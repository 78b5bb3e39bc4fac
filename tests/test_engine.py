import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from scipy.stats import chisquare

from othello import (
    BLACK,
    WHITE,
    Board,
    IllegalMoveError,
    OthelloError,
    generate_games,
    parse_square,
    replay,
    square_name,
    to_array,
    to_transcript,
    unpack,
)
from othello.engine.bitboard import START_BLACK, START_WHITE, flips, legal_moves
from othello.engine.replay import check_games
from othello.engine.symmetry import canonical, game_hashes, transform

PUBLISHED_PERFT = [4, 12, 56, 244, 1396, 8200, 55092, 390216, 3005288, 24571284]  # Aart Bik
SHORTEST = "f5d6c5f6e7f4g5e6e3"


@njit
def perft(me, opponent, depth):
    if depth == 0:
        return 1
    moves = legal_moves(me, opponent)
    if moves == 0:
        return perft(opponent, me, depth - 1) if legal_moves(opponent, me) else 1
    leaves = 0
    while moves:
        move = moves & (np.uint64(0) - moves)
        moves ^= move
        turned = flips(me, opponent, move)
        leaves += perft(opponent ^ turned, me | turned | move, depth - 1)
    return leaves


def squares(bitboard):
    return np.flatnonzero(unpack(np.uint64(bitboard))).tolist()


def bits(board, colour):
    return np.uint64(sum(1 << i for i, cell in enumerate(board.cells) if cell == colour))


def test_kernel_perft_to_depth_10():
    assert [perft(START_BLACK, START_WHITE, depth) for depth in range(1, 11)] == PUBLISHED_PERFT


def test_board_perft_to_depth_5():
    boards = [Board()]
    for expected in PUBLISHED_PERFT[:5]:
        boards = [board.play(move) for board in boards for move in board.legal_moves()]
        assert len(boards) == expected


def test_literal_squares():
    # A row/column mix-up is a symmetry of the game, so only literal values can catch one.
    assert [parse_square(name) for name in ("a1", "h1", "F5", "h8")] == [0, 7, 37, 63]
    assert square_name(37) == "f5"
    assert Board().legal_moves() == [19, 26, 37, 44]
    assert squares(START_BLACK) == [28, 35]
    assert Board.from_moves("f5d6") == Board.from_diagram("""
        . . . . . . . .
        . . . . . . . .
        . . . . . . . .
        . . . O X . . .
        . . . O X X . .
        . . . O . . . .
        . . . . . . . .
        . . . . . . . .""")


def test_a_move_flips_closed_lines_only_and_never_round_the_edge():
    board = Board.from_diagram("""
        . . . . . . . .
        X . X . . . . .
        O . O . . . . X
        O O . O O O O X
        . O O O . . . .
        X . . . O . . .
        . . . . . X . .
        . . . . . . . .""")
    expected = sorted(map(parse_square, ["c3", "d4", "e4", "f4", "g4", "b5", "d5", "e6"]))
    assert board.flips(parse_square("c4")) == expected
    assert squares(flips(bits(board, BLACK), bits(board, WHITE), np.uint64(1 << 26))) == expected


def test_a_forced_pass_hands_the_move_back():
    board = Board.from_diagram("X O . . . . . ." + ". " * 48 + "X O . . . . . .").play("c1")
    assert (board.to_play, board.legal_moves()) == (BLACK, [58])
    assert board.play("c8").is_over()


@pytest.mark.parametrize(
    ("moves", "message"),
    [
        (
            "f4",
            "move 1: f4 is illegal: it flips no disc for Black, who has a move and so may not pass",
        ),
        ("f5f5", "move 2: f5 is illegal: the square is occupied"),
        ("f5a1", "move 2: a1 is illegal: it flips no disc for White"),
        (SHORTEST + "a1", "move 10: a1 is illegal: the game is over"),
    ],
)
def test_illegal_moves_are_explained(moves, message):
    with pytest.raises(IllegalMoveError, match=f"game 2, {message}"):
        replay(["f5", moves])


@pytest.mark.parametrize(
    "games", [[[37, 64]], [[37, 293]], np.zeros((2, 61), int), np.zeros(60, int), "f5"]
)
def test_malformed_games_are_refused(games):
    with pytest.raises(OthelloError):
        replay(games)


def test_a_move_after_padding_is_illegal():
    with pytest.raises(IllegalMoveError, match="move 2"):
        replay([[37, -1, 43]])


@given(st.lists(st.sampled_from([0, 1, 2, 2, 2]), min_size=64, max_size=64))
def test_kernels_match_the_board_on_any_position(cells):
    board = Board(tuple(cells))
    me, opponent = bits(board, board.to_play), bits(board, 3 - board.to_play)
    assert squares(legal_moves(me, opponent)) == board.legal_moves()
    for square in (i for i in range(64) if not cells[i]):
        assert squares(flips(me, opponent, np.uint64(1 << square))) == board.flips(square)


def test_replay_matches_the_board_at_every_position():
    pool = generate_games(1500, seed=1)
    games = np.concatenate([pool[:25], pool[pool[:, -1] < 0], to_array([SHORTEST, "f5d6c3"])])
    states = replay(games)
    boards, passes = states.boards, 0
    for g, game in enumerate(games):
        board = Board()
        for t, move in enumerate(game[:59]):
            if move < 0:
                assert (boards[g, t] == -100).all()
                continue
            mover, turned, board = board.to_play, board.flips(move), board.play(move)
            passes += board.to_play == mover
            assert boards[g, t].tolist() == [
                0 if not c else 2 if c == mover else 1 for c in board.cells
            ]
            assert states.mover[g, t] == mover
            assert squares(states.flipped[g, t]) == turned
            assert squares(states.legal[g, t]) == board.legal_moves()
    assert passes > 10


@given(st.integers(0, 10**6), st.integers(0, 59), st.integers(0, 63))
def test_kernel_and_board_agree_on_damaged_games(seed, move, square):
    game = generate_games(1, seed)
    game[0, move] = square
    fault = check_games(game).faults[0]
    if fault < 0:
        assert Board.from_moves(game[0]).count(0) == 60 - (game >= 0).sum()
    else:
        with pytest.raises(IllegalMoveError, match=f"move {fault + 1}:"):
            Board.from_moves(game[0])


def test_a_seed_gives_the_same_games_on_any_number_of_threads():
    games = generate_games(10_000, seed=0, threads=1)
    for threads in (2, 3):
        assert np.array_equal(generate_games(10_000, seed=0, threads=threads), games)
    assert np.array_equal(generate_games(100, seed=0, start=777), games[777:877])
    assert not set(map(bytes, games)) & set(map(bytes, generate_games(10_000, seed=1)))


def test_random_games_are_finished_and_uniform():
    games = generate_games(30_000, seed=2)
    lengths = (games >= 0).sum(axis=1)
    assert not check_games(games).to_play[np.arange(len(games)), lengths].any()
    assert (lengths < 60).mean() == pytest.approx(0.0096, abs=0.002)
    legal = unpack(replay(games).legal)
    counts = legal.sum(axis=-1)
    assert np.log(counts[counts > 0]).mean() == pytest.approx(2.011, abs=0.003)
    played = games[:, 1:, None]
    ranks = (legal & (np.arange(64) < played)).sum(axis=-1)
    for n in (2, 3, 7, 13):
        assert chisquare(np.bincount(ranks[counts == n], minlength=n)).pvalue > 1e-3


def test_symmetric_games_are_legal_and_count_as_one():
    games = generate_games(500, seed=3)
    assert sorted(to_transcript(transform(to_array(["f5d6"]), k)[0]) for k in range(4)) == [
        "c4e3",
        "d3c5",
        "e6f4",
        "f5d6",
    ]
    assert len(set(game_hashes(games))) == 500
    for k in range(4):
        turned = transform(games, k)
        assert (check_games(turned).faults == -1).all()
        assert np.array_equal(canonical(turned), canonical(games))
        assert np.array_equal(game_hashes(turned, 5), game_hashes(games, 5))
