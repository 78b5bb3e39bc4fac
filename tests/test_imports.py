"""Other projects' checkpoints, and the check that keeps one from being misread."""

import json
import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import convert_model
from models import evaluate_model, load_model, load_pretrained
from models.exchange import common, transformer_lens
from othello import generate_games, parse_square, to_array, to_xy
from tests.helpers import flags, read_json, refusal
from tests.test_exchange import (
    GAMES,
    LI_COLUMNS,
    LI_X,
    X,
    assert_same_probabilities,
    imported,
    mingpt_logits,
    mingpt_state,
)


def saved(folder, state, config, name="model.pth"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    torch.save(state, folder / name)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def scramble(module):
    torch.manual_seed(0)
    for parameter in module.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return module.eval()


@pytest.fixture(scope="module")
def bundled():
    model = load_pretrained()
    state = transformer_lens.to_foreign(common.to_li_vocabulary(model.state_dict()), model.config)
    return model, state, transformer_lens.write_config(model.config)


@pytest.mark.parametrize("size", [60, 61])
def test_tokens_from_zero_are_caught_and_then_read(bundled, size, tmp_path, capsys):
    model, state, config = bundled
    order = [*range(1, 61), 0][:size]
    state = state | {key: state[key][order] for key in ("embed.W_E", "unembed.b_U")}
    source = saved(tmp_path / "a", state | {"unembed.W_U": state["unembed.W_U"][:, order]}, config)
    if size == 61:
        assert "Pass --tokens from_zero." in refusal(convert_model, "import", source=source)
    found = imported(source, tmp_path, **{"tokens": "from_zero"} if size == 61 else {})
    torch.testing.assert_close(
        *(x(X)[..., 1:].softmax(-1) for x in (found, model)), atol=1e-4, rtol=0
    )
    printed = float(re.search(r"legal ([\d.]+)%", capsys.readouterr().out)[1])
    expected = evaluate_model(model, generate_games(300)).legal_top1
    assert printed == pytest.approx(100 * expected, abs=0.5)


def test_a_vocabulary_that_starts_later_is_refused(bundled, tmp_path):
    _, state, config = bundled
    order = [0, *range(61)]
    state = state | {key: state[key][order] for key in ("embed.W_E", "unembed.b_U")}
    source = saved(tmp_path / "a", state | {"unembed.W_U": state["unembed.W_U"][:, order]}, config)
    assert "if a1 is token 2" in refusal(convert_model, "import", source=source)


def test_a_trained_model_with_another_number_of_heads_is_caught(bundled, tmp_path):
    model, _, config = bundled
    own = common.to_li_vocabulary(model.state_dict())
    state = transformer_lens._layout(own, {}, model.config)  # version 4's names hold no heads
    source = saved(tmp_path / "a", state, config | {"n_heads": None})
    wrong = {"n_heads": 4} if model.config.n_heads == 8 else {}
    message = refusal(convert_model, "import", source=source, **wrong)
    assert f"Pass --n_heads {model.config.n_heads}." in message


def test_heads_come_from_a_config_in_any_projects_words(tmp_path, capsys):
    config = {"n_heads": 2, "act_fn": "gelu", "normalization_type": "LN"}
    model = imported(saved(tmp_path / "a", mingpt_state(), config), tmp_path)
    assert_same_probabilities(model, mingpt_logits(mingpt_state(), 2))
    inside = {"state_dict": {f"model.{k}": x for k, x in mingpt_state().items()}, "cfg": config}
    (tmp_path / "b").mkdir()
    assert imported(inside, tmp_path / "b").config.n_heads == 2
    assert "No config" not in capsys.readouterr().err


def test_a_transposed_import_plays_the_mirrored_game(tmp_path):
    mirror = np.arange(64).reshape(8, 8).T.flatten()
    model = imported(mingpt_state(), tmp_path, transpose=True)
    logits = model(torch.from_numpy(to_xy(mirror[GAMES])[0]))[..., [0, *(mirror + 1)]]
    torch.testing.assert_close(logits[..., LI_COLUMNS], mingpt_logits(mingpt_state(), 8))


@pytest.mark.parametrize("project", ["hugging_face", "nanogpt"])
def test_gpt2_against_transformers(project, tmp_path):
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"vocab_size": 61, "n_positions": 64, "n_embd": 16, "n_layer": 2, "n_head": 2}
    form = {"n_inner": 48} if project == "hugging_face" else {"activation_function": "gelu"}
    gpt2 = scramble(GPT2LMHeadModel(GPT2Config(**sizes | form, bos_token_id=0, eos_token_id=0)))
    gpt2.save_pretrained(source := tmp_path / "a")
    if project == "nanogpt":
        linear = {k: x.T for k, x in gpt2.state_dict().items() if re.search(r"c_\w+\.weight", k)}
        source = {"model": gpt2.state_dict() | linear, "model_args": sizes, "iter_num": 9}
    assert_same_probabilities(imported(source, tmp_path), gpt2(LI_X).logits)


@pytest.mark.parametrize("inner_norms", [False, True])
def test_othello_mambas_mamba_against_mambapy(inner_norms, tmp_path):
    from mambapy.mamba import Mamba, MambaConfig, RMSNorm

    parts = {"embedding": torch.nn.Embedding(65, 32), "out_norm": RMSNorm(32, 1e-5)}
    parts["core"] = Mamba(MambaConfig(32, 2, d_state=8, inner_layernorms=inner_norms))
    lm = scramble(torch.nn.ModuleDict(parts))
    logits = lm.out_norm(lm.core(lm.embedding(X))) @ lm.embedding.weight.T
    state = lm.state_dict() | {"lm_head.weight": lm.embedding.weight.data}
    config = {"architecture": "Mamba", "d_model": 32, "n_layers": 2, "norm_eps": 1e-5}
    source = saved(tmp_path / "a", {"model": state, "scaler": {}}, config)
    torch.save({"probe": {}}, source / "probe_1.pth")
    found = imported(source, tmp_path)(X).softmax(-1)[..., LI_COLUMNS]
    torch.testing.assert_close(found, logits[..., LI_COLUMNS].softmax(-1), atol=1e-4, rtol=0)


def test_othello_mambas_transformer_from_an_earlier_checkpoint(tmp_path):
    block, torch_seed = "core.layers.0", torch.manual_seed(0)
    shapes = {"embedding": (65, 16), "core.PE": (60, 16), "out_norm": (16,)}
    shapes |= {f"{block}.{x}_norm": (16,) for x in ("attention", "mlp")}
    shapes |= {f"{block}.sa.{x}_proj": (16, 16) for x in ("query", "key", "value", "c")}
    shapes |= {f"{block}.mlp.fc_{i}": (16, 64) if i == 2 else (64, 16) for i in (1, 2, 3)}
    w = {name: 0.5 * torch.randn(shape, generator=torch_seed) for name, shape in shapes.items()}

    x = w["embedding"][X] + w["core.PE"][:59]
    h = F.rms_norm(x, (16,), w[f"{block}.attention_norm"], 1e-5)
    qkv = (h @ w[f"{block}.sa.{name}_proj"].T for name in ("query", "key", "value"))
    heads = (each.view(3, 59, 4, 4).transpose(1, 2) for each in qkv)
    z = F.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2)
    x = x + z @ w[f"{block}.sa.c_proj"].T
    h = F.rms_norm(x, (16,), w[f"{block}.mlp_norm"], 1e-5)
    gate, out, up = (w[f"{block}.mlp.fc_{i}"].T for i in (1, 2, 3))
    x = x + (F.silu(h @ gate) * (h @ up)) @ out
    logits = F.rms_norm(x, (16,), w["out_norm"], 1e-5) @ w["embedding"].T

    state = {f"_orig_mod.{name}.weight": value for name, value in w.items()}
    run = saved(tmp_path / "a", {"model": state}, {"n_heads": 4}, "ckpt_500/model.pth")
    assert_same_probabilities(imported(run / "ckpt_500", tmp_path), logits[..., LI_COLUMNS])
    jamba = saved(tmp_path / "b", {f"{block}.moe.experts.0.up_proj.weight": up}, {})
    assert "mixture of experts" in refusal(convert_model, "import", source=jamba)


def test_the_fields_own_checkpoints(records, tmp_path):
    cases = records.with_name("cases")
    for name, expected in read_json(cases / "expected.json").items():
        if wanted := expected.get("next_move_probabilities"):
            convert_model.main(["import", *flags(source=cases / name, run_dir=tmp_path / name)])
            x = torch.from_numpy(to_xy(to_array([expected["moves"]]))[0])
            found = load_model(tmp_path / name)(x)[x > 0][-1].softmax(-1)[1:].tolist()
            by_name = {square: found[parse_square(square)] for square in wanted}
            assert by_name == pytest.approx(wanted, abs=expected["tolerance"]), name
