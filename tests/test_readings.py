"""Checkpoints that are mirrored, have a start token or a vocabulary, or play on 6 x 6."""

import argparse
import collections
import datetime
import json
import os
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import torch

import convert_model
import train
from models import evaluate_model, load_model, load_pretrained, sample_games, wrap_model
from models.exchange import common, transformer_lens
from models.exchange.vocabulary import read_vocabulary
from models.last_move import LastMove
from othello import OthelloError, generate_games, parse_square, square_name, to_xy
from othello.engine.rules import STANDARD, Rules
from probing import probe_model
from tests.helpers import Knowing, flags, read_json, refusal
from tests.test_exchange import assert_same_probabilities, imported, mingpt_logits, mingpt_state
from tests.test_imports import saved, scramble

SMALL = Rules(board_size=6)
NAMES = [square_name(square) for square in STANDARD.possible_moves]
SHUFFLED = np.random.default_rng(0).permutation(NAMES).tolist()


@pytest.fixture(autouse=True)
def few_games(monkeypatch):
    monkeypatch.setattr("models.exchange.readings.N_GAMES", 32)
    monkeypatch.setattr("models.exchange.misreading._SEARCH_GAMES", 6)


def mirrored(name):
    return "hgfedcba"["abcdefgh".index(name[0])] + name[1]


def own_probabilities(forward, names, games, start=None):
    """(games, moves, 60 or 32), by our squares, of a model whose token i is called `names[i]`."""
    rows = [[names.index(square_name(square)) for square in game] for game in games.tolist()]
    tokens = torch.tensor([row if start is None else [start, *row] for row in rows])
    squares = sorted(parse_square(name) for name in names if len(name) == 2)
    logits = forward(tokens)[:, -games.shape[1] :]
    return logits[..., [names.index(square_name(square)) for square in squares]].softmax(dim=-1)


def assert_plays_as(model, expected, games):
    tokens = torch.from_numpy(games).long() + 1
    squares = [1 + square for square in model.rules.possible_moves]
    assert expected.max() > 0.05
    found = model(tokens)[..., squares].softmax(dim=-1)
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=0)


def gpt2(n_tokens, n_positions):
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"n_positions": n_positions, "n_embd": 16, "n_layer": 2, "n_head": 2}
    config = GPT2Config(vocab_size=n_tokens, bos_token_id=0, eos_token_id=0, **sizes)
    return scramble(GPT2LMHeadModel(config))


@pytest.mark.parametrize("rules", [STANDARD, SMALL], ids=str)
def test_every_reading_at_once_is_exact_when_imported_wrapped_and_exported(rules, tmp_path, capsys):
    squares = [square_name(square) for square in rules.possible_moves]
    theirs = ["<pad>", "<s>", *np.random.default_rng(1).permutation(squares).tolist()]
    module = gpt2(len(theirs), rules.max_moves)
    module.save_pretrained(tmp_path / "a")
    (tmp_path / "tokens.json").write_text(json.dumps(theirs))
    reading = {"mirror": True, "start_token": 1, "vocabulary": tmp_path / "tokens.json"}
    games = generate_games(2, seed=3, rules=rules)[:, : rules.max_moves - 1]
    ours = [mirrored(name) if len(name) == 2 else name for name in theirs]
    expected = own_probabilities(lambda x: module(x).logits, ours, games, start=1)

    model = imported(tmp_path / "a", tmp_path, **reading, board_size=rules.board_size)
    wrapped = wrap_model(module, ["transformer.h.0"], rules=rules, **reading)
    assert "--" not in capsys.readouterr().err  # an untrained model raises no alarm
    for each in (model, wrapped):
        assert_plays_as(each, expected, games)
    x = torch.from_numpy(to_xy(generate_games(2, rules=rules))[0])
    layers = [each.run_with_cache(x)[1][each.point(1)] for each in (model, wrapped)]
    assert layers[0].shape == layers[1].shape == (2, 59, 16)
    torch.testing.assert_close(*(layer[:, : games.shape[1]] for layer in layers))

    def halve_move_3(activations, hook):
        activations[:, 2] /= 2

    edited = [each.run_with_hooks(x, [(each.point(1), halve_move_3)]) for each in (model, wrapped)]
    torch.testing.assert_close(*(logits[:, :9, 20] for logits in edited))
    assert not torch.allclose(edited[0], model(x))

    convert_model.main(["export", *flags(load_dir=tmp_path / "imported", output=tmp_path / "out")])
    assert read_json(tmp_path / "out/config.json")["d_vocab"] == len(squares) + 1
    (tmp_path / "b").mkdir()
    assert_plays_as(imported(tmp_path / "out", tmp_path / "b"), expected, games)


def test_mambas_start_token_against_mambapy(tmp_path):
    from mambapy.mamba import Mamba, MambaConfig, RMSNorm

    parts = {"embedding": torch.nn.Embedding(61, 16), "out_norm": RMSNorm(16, 1e-5)}
    lm = scramble(torch.nn.ModuleDict(parts | {"core": Mamba(MambaConfig(16, 2, d_state=4))}))

    def forward(tokens):
        return lm.out_norm(lm.core(lm.embedding(tokens))) @ lm.embedding.weight.T

    games = generate_games(2, seed=3)[:, :59]
    model = imported(dict(lm.state_dict()), tmp_path, start_token=60, tokens="from_zero")
    assert_plays_as(model, own_probabilities(forward, [*NAMES, "start"], games, 60), games)


def test_a_start_token_reaches_the_shortcuts_and_a_new_run(tmp_path):
    state = mingpt_state()
    assert "59 positions, too few" in refusal(
        convert_model, "import", source=saved(tmp_path / "a", state, {}), start_token=0
    )
    state["pos_emb"] = torch.cat([state["pos_emb"], state["pos_emb"][:, :1]], dim=1)
    model = imported(state, tmp_path, start_token=0, n_heads=2)
    games = generate_games(10)
    x = torch.from_numpy(to_xy(games)[0])
    logits, cache = model.run_with_cache(x)
    pattern = cache["blocks.1.attn.hook_pattern"]
    on_start = cache["blocks.1.attn.hook_start_pattern"]
    assert pattern.shape == (10, 2, 59, 59)
    torch.testing.assert_close(pattern.sum(dim=-1, keepdim=True), 1 - on_start)
    cut = np.where(np.arange(60) < 9, games, -1)
    torch.testing.assert_close(LastMove(model, cut).logits([0]), logits[:, 8], atol=1e-4, rtol=0)
    played = sample_games(model, 2)
    with model.hooks([("hook_embed", lambda x, hook: None)]):
        assert np.array_equal(sample_games(model, 2), played)
    again = load_model(probe_model(model, games, layer=1, probe_steps=1).save(tmp_path / "new"))
    torch.testing.assert_close(again(x), logits)


@pytest.fixture(scope="module")
def bundled():
    return load_pretrained()


def exported(model, folder, names):
    """The model as a TransformerLens folder, with the square `names[i]` at token i + 1."""
    order = [0, *(1 + NAMES.index(name) for name in names)]
    state = common.to_li_vocabulary(model.state_dict())
    state = {key: x[order] if key in common.BY_TOKEN else x for key, x in state.items()}
    state = transformer_lens.to_foreign(state, model.config)
    return saved(folder, state, transformer_lens.write_config(model.config))


def test_a_mirrored_model_is_refused_until_the_flag_is_given(bundled, tmp_path):
    source = exported(bundled, tmp_path / "a", [mirrored(name) for name in NAMES])
    assert "Pass --mirror." in refusal(convert_model, "import", source=source)
    x = bundled.to_tokens("f5d6c3")
    torch.testing.assert_close(imported(source, tmp_path, mirror=True)(x), bundled(x))


def test_a_shuffled_vocabulary_is_refused_unless_it_is_trusted(bundled, tmp_path):
    source = exported(bundled, tmp_path / "a", SHUFFLED)
    assert "look like a shuffled vocabulary" in refusal(convert_model, "import", source=source)
    model = imported(source, tmp_path, trust_reading=True)
    assert evaluate_model(model, generate_games(5)).legal_top1 < 0.5
    (source / "vocab.json").write_text(json.dumps(["<pad>", *SHUFFLED]))
    assert f"Pass --vocabulary {source / 'vocab.json'}." in refusal(
        convert_model, "import", source=source
    )


class Foreign(torch.nn.Module):
    """The engine, with the square `names[i]` as its token i, and perhaps a start token to skip."""

    def __init__(self, names, n_starts=0, engine=None):
        super().__init__()
        self.engine = Knowing() if engine is None else engine
        self.last = torch.nn.Identity()
        self.n_starts = n_starts
        self.ours = torch.tensor([1 + parse_square(x) if len(x) == 2 else 0 for x in names])

    def forward(self, tokens):
        logits = self.engine(self.ours[tokens[:, self.n_starts :]])[..., self.ours]
        return self.last(torch.nn.functional.pad(logits, (0, 0, self.n_starts, 0)))


@pytest.mark.parametrize(
    ("module", "wrong", "right"),
    [
        (Foreign(["pad", *map(mirrored, NAMES)]), {"tokens": "li"}, {"mirror": True}),
        (Foreign(["pad", *NAMES], n_starts=1), {"tokens": "li"}, {"start_token": 0}),
        (Foreign([*NAMES, "pad"]), {"tokens": "li"}, {"tokens": "from_zero"}),
        (
            Foreign(["pad", *map(mirrored, NAMES)], n_starts=1),
            {"tokens": "li"},
            {"mirror": True, "start_token": 0},
        ),
        (Foreign(["pad", *NAMES]), {"tokens": "li", "mirror": True}, {"mirror": False}),
    ],
)
def test_wrapping_names_the_argument_that_reads_a_module_rightly(module, wrong, right, capsys):
    arguments = ", ".join(f"{name}={value!r}" for name, value in right.items())
    with pytest.raises(OthelloError, match=f"Pass {arguments} to wrap_model"):
        wrap_model(module, ["last"], **wrong)
    trusted = wrap_model(module, ["last"], **wrong, trust_reading=True)
    assert evaluate_model(trusted, generate_games(3)).legal_top1 < 0.5
    model = wrap_model(module, ["last"], **wrong | right)
    assert not capsys.readouterr().err
    assert evaluate_model(model, generate_games(3)).legal_top1 == 1


def test_two_swapped_tokens_are_named(bundled):
    names = [{"b4": "g6", "g6": "b4"}.get(name, name) for name in NAMES]
    with pytest.raises(OthelloError, match="it plays b4 when g6 is legal"):
        wrap_model(Foreign(["pad", *names], engine=bundled), ["last"], tokens="li")


BY_NAME = {name: 2 + index for index, name in enumerate(SHUFFLED)}
SPECIAL = {"<s>": 0, "[PAD]": 1}


@pytest.mark.parametrize(
    "content",
    [
        SPECIAL | BY_NAME,
        SPECIAL | {f"Ġ{name.upper()}": str(token) for name, token in BY_NAME.items()},
        [*SPECIAL, *SHUFFLED],
        {str(token): name for name, token in (SPECIAL | BY_NAME).items()},
        {"stoi": SPECIAL | BY_NAME, "vocab_size": 62},
        {"model": {"vocab": BY_NAME}, "added_tokens": [{"id": 1, "content": "[PAD]"}]},
        {"model": {"vocab": [[f"▁{name}", 0.0] for name in (*SPECIAL, *SHUFFLED)]}},
        {"-100": 1} | {str(parse_square(name)): token for name, token in BY_NAME.items()},
        [*SPECIAL, *(1 + parse_square(name) for name in SHUFFLED)],
        [*SPECIAL, *(1 + NAMES.index(name) for name in SHUFFLED)],
        [*SPECIAL, *(f"{name[1]}{1 + 'abcdefgh'.index(name[0])}" for name in SHUFFLED)],
    ],
)
def test_vocabularies_in_the_forms_that_people_have(content, tmp_path):
    (tmp_path / "vocab.json").write_text(json.dumps(content), encoding="utf-16")
    found = read_vocabulary(tmp_path / "vocab.json", STANDARD)
    assert {square_name(square): token for square, token in found.squares} == BY_NAME
    assert found.padding == 1


def test_a_small_board_may_be_named_from_a1():
    inner = [square_name(square - 9) for square in SMALL.possible_moves]
    expected = tuple(zip(SMALL.possible_moves, range(32), strict=True))
    assert read_vocabulary(inner, SMALL).squares == expected
    with pytest.raises(OthelloError, match="--board_size 6"):
        read_vocabulary(inner, STANDARD)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (NAMES[1:], "no token for 1 of the squares that can be played, such as a1"),
        ([*NAMES, "A1"], "'a1' has two tokens, 0 and 60"),
        (BY_NAME | {"a1": BY_NAME["b1"]}, "are both token"),
        (BY_NAME | {"a1": 0.5}, "'a1' has 0.5 for its id"),
        (list(range(61)), "li or from_zero"),
        (["the", "of"], "neither squares' names nor"),
        (7, "no list or table"),
    ],
)
def test_a_vocabulary_that_cannot_be_read_exactly_is_refused(content, message):
    with pytest.raises(OthelloError, match=message):
        read_vocabulary(content, STANDARD)


class Leaves:
    """Pickles as a call that would leave a file behind."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("is_zip", [True, False])
def test_harmless_objects_beside_the_weights_are_passed_over(is_zip, tmp_path):
    checkpoint = {
        "net": mingpt_state(),
        "args": argparse.Namespace(n_head=np.int64(2), eps=1e-8, out=tmp_path),
        "loss": np.float32(2.5),
        "rng": np.random.get_state(),
        "history": collections.defaultdict(list, loss=[np.float64(3)]),
        "saved": datetime.datetime(2024, 1, 2),
    }
    if is_zip:
        checkpoint["recent"] = collections.deque([1.0, 2.0])
        checkpoint["call"] = Leaves(np.save, str(tmp_path / "ran.npy"), 1)
    torch.save(checkpoint, tmp_path / "a.pt", _use_new_zipfile_serialization=is_zip)
    assert_same_probabilities(
        imported(tmp_path / "a.pt", tmp_path), mingpt_logits(mingpt_state(), 2)
    )
    assert not (tmp_path / "ran.npy").exists()


def test_code_beside_the_weights_is_refused_and_not_run(tmp_path):
    marker = str(tmp_path / "ran")
    for call in (
        Leaves(os.mkdir, marker),
        Leaves(exec, f"open({marker!r}, 'w')"),
        Leaves(subprocess.call, ["touch", marker]),
    ):
        torch.save({"model": mingpt_state(), "extra": call}, tmp_path / "a.pt")
        assert "could run code" in refusal(
            convert_model, "import", source=tmp_path / "a.pt", run_dir=tmp_path / "run"
        )
    assert not os.path.exists(marker)


@pytest.mark.parametrize(
    ("path", "reading", "flag"),
    [
        ("more_cases/gpt2_mirrored_start", {"mirror": True}, "Pass --mirror."),
        ("more_cases/gpt2_start_token", {"start_token": 0}, "Pass --start_token 0."),
        ("more_cases/gpt2_six_by_six", {"board_size": 6}, "--board_size 6."),
        ("more_cases/checkpoint_numpy_scalar.pt", {}, None),
        ("open_cases/gpt2_names_relu.pt", {"activation": "relu"}, "Pass --activation relu."),
        ("open_cases/gpt2_names_tanh_gelu", {}, None),
    ],
)
def test_the_fields_own_checkpoints(path, reading, flag, records, tmp_path, monkeypatch):
    monkeypatch.undo()  # these models are weak, and need the usual number of games
    source = records.parent / path
    name = source.name
    if flag:
        assert flag in refusal(convert_model, "import", source=source)
    model = imported(source, tmp_path, **reading)
    expected = read_json(source.with_name("expected.json"))[name]
    wanted = expected["next_move_probabilities"]
    logits = model(model.to_tokens(expected["moves"]))[0, -1, 1:]
    found = logits[[parse_square(square) for square in wanted]].softmax(dim=-1)
    assert found.tolist() == pytest.approx(list(wanted.values()), abs=expected["tolerance"])


def test_an_activation_that_no_file_states_is_found_by_the_loss(bundled, tmp_path):
    assert bundled.config.activation == "relu2"
    state = common.to_li_vocabulary(bundled.state_dict())
    theirs = transformer_lens.to_foreign(state, replace(bundled.config, activation="gelu"))
    config = transformer_lens.write_config(replace(bundled.config, activation="gelu"))
    source = saved(tmp_path / "stated", theirs, config)
    assert "not --activation relu" in refusal(
        convert_model, "import", source=source, activation="relu"
    )
    del config["act_fn"]
    source = saved(tmp_path / "a", theirs, config)
    assert "Pass --activation relu2." in refusal(convert_model, "import", source=source)
    x = bundled.to_tokens("f5d6c3")
    torch.testing.assert_close(imported(source, tmp_path, activation="relu2")(x), bundled(x))


def test_a_weak_model_is_accepted_as_it_is_and_refused_when_shuffled(data_dir, tmp_path):
    settings = {"data_dir": data_dir, "run_dir": tmp_path / "run", "max_steps": 300}
    weak = load_model(train.run(train.configure(preset="smoke", **settings)).path)
    assert 0.5 < evaluate_model(weak, generate_games(50, seed=1)).legal_top1 < 0.75
    wrap_model(Foreign(["pad", *NAMES], engine=weak), ["last"], tokens="li")
    for seed in range(3):
        names = np.random.default_rng(seed).permutation(NAMES).tolist()
        with pytest.raises(OthelloError, match="shuffled vocabulary"):
            wrap_model(Foreign(["pad", *names], engine=weak), ["last"], tokens="li")


@pytest.mark.parametrize("key", ["itos", "id_to_token"])
def test_a_table_of_numbers_goes_the_way_that_its_key_says(key):
    squares = [parse_square(name) for name in SHUFFLED]
    table = {key: {str(token): square for token, square in enumerate(squares)}}
    found = dict(read_vocabulary(table, STANDARD).squares)
    assert [found[square] for square in squares] == list(range(60))


def test_a_model_of_text_is_refused_before_any_search(tmp_path, monkeypatch):
    gpt2(5000, 64).save_pretrained(tmp_path / "a")
    monkeypatch.setattr("models.exchange.misreading.diagnose", None)
    assert "like a model of text" in refusal(convert_model, "import", source=tmp_path / "a")
    torch.save({"rnn.weight": torch.zeros(2)}, tmp_path / "other.pt")
    assert "wrap_model" in refusal(convert_model, "import", source=tmp_path / "other.pt")


def test_probes_leave_out_a_move_that_a_model_has_no_position_for(tmp_path):
    module = gpt2(33, 31)
    module.save_pretrained(tmp_path / "a")
    wrapped = wrap_model(module, ["transformer.h.0"], tokens="li", rules=SMALL)
    for model in (imported(tmp_path / "a", tmp_path, board_size=6), wrapped):
        found = probe_model(model, generate_games(20, rules=SMALL), layer=1, probe_steps=1)
        assert [score is None for score in found.scores["by_move"]["mean"][30:32]] == [False, True]
