import numpy as np
import pytest

import prepare_data
import reproduce
from othello import OthelloError, Rules, generate_games, to_transcript
from othello.data import writer
from othello.data.folder import DataFolder
from othello.data.split import Split
from othello.engine.symmetry import canonical, transform
from othello.support.storage import atomic_folder
from tests.helpers import contents, flags, read_json, refusal, shard_games


def prepare(**values):
    prepare_data.main(flags(**values))
    return shard_games(values["data_dir"] / "train"), shard_games(values["data_dir"] / "val")


def write(path, games):
    path.write_text("".join(to_transcript(game) + "\n" for game in games))
    return path


def as_set(games):
    return set(map(bytes, games))


def test_generated_shards_hold_the_seeds_games(tmp_path):
    train, val = prepare(data_dir=tmp_path / "a", n_games=130_000, seed=0, val_fraction=0.1)
    assert sorted(map(bytes, [*train, *val])) == sorted(map(bytes, generate_games(130_000, 0)))
    assert len(val) == pytest.approx(13_000, abs=400)
    assert (tmp_path / "a/train/games_00000.bin").stat().st_size == 100_000 * 60
    assert read_json(tmp_path / "a/manifest.json")["counts"] == {
        "train": len(train),
        "val": len(val),
    }
    prepare(data_dir=tmp_path / "b", n_games=130_000, seed=0, val_fraction=0.1)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_the_split_follows_the_game_and_the_seed_alone(tmp_path):
    games = generate_games(400, 1)
    forward, backward = (
        write(tmp_path / "a.txt", games),
        write(tmp_path / "b.txt", transform(games[::-1], 2)),
    )
    _, one = prepare(data_dir=tmp_path / "1", source=forward, val_fraction=0.3)
    _, two = prepare(data_dir=tmp_path / "2", source=backward, val_fraction=0.3)
    _, other = prepare(data_dir=tmp_path / "3", source=forward, val_fraction=0.3, seed=1)
    assert as_set(canonical(one)) == as_set(canonical(two)) != as_set(canonical(other))


def test_duplicates_up_to_symmetry_are_dropped_or_kept_on_one_side(tmp_path, capsys):
    games = generate_games(100, 1)
    copies = np.concatenate([transform(games, k) for k in range(4)])
    source = write(tmp_path / "a.txt", copies)
    train, _ = prepare(data_dir=tmp_path / "1", source=source, val_fraction=0)
    assert np.array_equal(train, games)
    assert "400 read = 100 kept + 300 duplicates + 0 skipped" in capsys.readouterr().out
    train, val = prepare(
        data_dir=tmp_path / "2", source=source, val_fraction=0.5, keep_duplicates=True
    )
    assert (len(train) + len(val), len(val) > 100) == (400, True)
    assert not as_set(canonical(train)) & as_set(canonical(val))
    train, _ = prepare(data_dir=tmp_path / "3", source=source, val_fraction=0, keep_duplicates=True)
    assert np.array_equal(train, copies)


def test_skipped_games_are_listed_and_the_summary_adds_up(tmp_path, capsys):
    source = tmp_path / "games.csv"
    source.write_text("id,moves\n1,f5d6\n2,f5f5\n3,\n4,f5zz\n5,d3c5\n6,f5f6\n")
    assert "games.csv: line 3: move 2: f5 is illegal" in refusal(
        prepare_data, data_dir=tmp_path / "d", source=source
    )
    assert not (tmp_path / "d").exists()
    prepare(data_dir=tmp_path / "d", source=source, skip_invalid=True)
    summary = "6 read = 2 kept + 1 duplicates + 3 skipped (1 empty, 1 garbled, 1 illegal)"
    assert summary in capsys.readouterr().out
    listed = (tmp_path / "d/skipped.txt").read_text().splitlines()
    assert [line.split(": ")[1] for line in listed] == ["line 3", "line 4", "line 5"]


def test_an_excluded_opening_is_absent_from_training_only(tmp_path):
    train, val = prepare(data_dir=tmp_path / "d", n_games=2000, exclude_opening="c4")
    assert (set(train[:, 0]), set(val[:, 0])) == ({19, 37, 44}, {19, 26, 37, 44})
    assert len(train) + len(val) == 2000
    assert 37 not in prepare(data_dir=tmp_path / "e", exclude_opening=True, n_games=200)[0][:, 0]
    source = write(tmp_path / "f5.txt", canonical(train))
    assert "no training games" in refusal(
        prepare_data, data_dir=tmp_path / "f", source=source, exclude_opening="f5"
    )


@pytest.mark.parametrize("name", ["games.txt", "games.npy"])
def test_export_round_trip_is_exact(data_dir, tmp_path, name):
    prepare_data.main(flags(data_dir=data_dir, export=tmp_path / name))
    prepare(data_dir=tmp_path / "back", source=tmp_path / name, val_fraction=0.1)
    assert DataFolder(tmp_path / "back").fingerprint == DataFolder(data_dir).fingerprint
    assert "--overwrite" in refusal(prepare_data, data_dir=data_dir, export=tmp_path / name)


def test_exported_tokens_are_lis(tmp_path):
    (tmp_path / "a.txt").write_text("f5d6c3\n")
    prepare(data_dir=tmp_path / "d", source=tmp_path / "a.txt")
    prepare_data.main(flags(data_dir=tmp_path / "d", export=tmp_path / "a.npy"))
    assert np.load(tmp_path / "a.npy").tolist() == [[34, 40, 19] + [0] * 57]


def test_data_is_replaced_only_when_asked_and_other_files_never(tmp_path):
    folder = tmp_path / "d"
    prepare(data_dir=folder, n_games=100)
    before = contents(folder)
    assert "--overwrite" in refusal(prepare_data, data_dir=folder, n_games=50)
    assert "no such" in refusal(
        prepare_data, data_dir=folder, source=tmp_path / "x", overwrite=True
    )
    assert contents(folder) == before
    assert sum(map(len, prepare(data_dir=folder, n_games=50, overwrite=True))) == 50
    (folder / "notes.txt").write_text("mine")
    assert "notes.txt" in refusal(prepare_data, data_dir=folder, n_games=9, overwrite=True)
    assert list(tmp_path.iterdir()) == [folder]


def test_a_failure_halfway_leaves_the_old_folder(tmp_path):
    def failing():
        yield generate_games(10)
        raise KeyboardInterrupt

    prepare(data_dir=tmp_path / "d", n_games=100)
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        writer.write_data_folder(tmp_path / "d", failing(), Split(0, 0.1), {}, overwrite=True)
    assert contents(tmp_path) == before


def test_a_swap_cut_by_a_kill_is_undone_and_a_second_writer_is_refused(tmp_path):
    (tmp_path / ".d.partial/old").mkdir(parents=True)
    (tmp_path / ".d.partial/old/kept").touch()
    with atomic_folder(tmp_path / "d"):
        assert (tmp_path / "d/kept").exists()
        with pytest.raises(OthelloError, match="another process"), atomic_folder(tmp_path / "d"):
            pass


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"n_games": 0}, "at least 1"),
        ({"val_fraction": 2}, "0 to 1"),
        ({"n_games": 5, "source": "x"}, "not both"),
    ],
)
def test_bad_flags(tmp_path, values, message):
    assert message in refusal(prepare_data, data_dir=tmp_path / "d", **values)


@pytest.mark.parametrize("n_games", [10**15, 10**20, 10**400], ids=["1e15", "1e20", "1e400"])
def test_more_games_than_would_fit_are_refused_before_any_work(tmp_path, n_games):
    assert "GB of disk" in refusal(prepare_data, data_dir=tmp_path / "d", n_games=n_games)
    assert "GB of disk" in refusal(reproduce, run_dir=tmp_path / "run", n_games=n_games)
    assert not list(tmp_path.iterdir())
    for rules in (Rules(), Rules.mixture("no_middle_flip")):
        with pytest.raises(OthelloError, match="GB of memory"):
            generate_games(n_games, rules=rules)
    with pytest.raises(OthelloError, match="must be below"):
        generate_games(1, start=10**5 * n_games)


def test_mirrored_records_are_imported_and_the_flag_is_recorded_only_when_set(tmp_path):
    (tmp_path / "mirrored.txt").write_text("c5e6f3\n")
    (tmp_path / "plain.txt").write_text("f5d6c3\n")
    prepare(data_dir=tmp_path / "a", source=tmp_path / "mirrored.txt", mirror=True)
    prepare(data_dir=tmp_path / "b", source=tmp_path / "plain.txt")
    mirrored, plain = DataFolder(tmp_path / "a"), DataFolder(tmp_path / "b")
    assert mirrored.fingerprint == plain.fingerprint
    assert mirrored.manifest["source"]["mirror"] is True
    assert "mirror" not in plain.manifest["source"]
    assert "go with --source" in refusal(prepare_data, data_dir=tmp_path / "c", mirror=True)


def test_a_folder_is_checked_against_its_manifest_or_else_the_rules(tmp_path):
    prepare(data_dir=tmp_path / "d", n_games=100)
    shard = tmp_path / "d/train/games_00000.bin"
    shard.write_bytes(b"\0" + shard.read_bytes()[1:])
    with pytest.raises(OthelloError, match=r"games_00000\.bin is cut short or altered"):
        DataFolder(tmp_path / "d")
    (tmp_path / "d/manifest.json").unlink()
    with pytest.raises(OthelloError, match="game 1, move 1: a1 is illegal"):
        DataFolder(tmp_path / "d")


def test_all_of_wthor(records, tmp_path, capsys):
    train, val = prepare(data_dir=tmp_path / "d", source=records / "wthor", keep_duplicates=True)
    assert (train >= 0).sum() + (val >= 0).sum() == 8_056_718
    assert set(train[:, 0]) == {37}
    prepare(data_dir=tmp_path / "e", source=records / "wthor")
    assert "134,628 read = 134,589 kept + 39 duplicates" in capsys.readouterr().out
