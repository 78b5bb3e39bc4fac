"""Checkpoints, against the real transformer-lens and a minGPT forward pass written out here."""

import os
import sys
import types

import pytest
import torch
import torch.nn.functional as F

import analyze
import convert_model
import train
import train_probe
from models import load_model, load_pretrained
from models.config import LI_FORM
from models.runs import Run
from models.tensor_files import save_tensors
from othello import generate_games, to_xy
from tests.helpers import flags, read_json, refusal, scrambled
from tests.record_writers import LI_SQUARES, li_tokens

GAMES = generate_games(3, seed=9)
X, LI_X = torch.from_numpy(to_xy(GAMES)[0]), torch.from_numpy(li_tokens(GAMES.tolist()))[:, :59]
LI_COLUMNS = [0] + [square + 1 for square in LI_SQUARES]


def assert_same_probabilities(model, foreign_logits):
    wanted = foreign_logits.softmax(dim=-1)
    assert wanted.max() > 0.05  # far from uniform, so that a wrong weight shows
    torch.testing.assert_close(model(X).softmax(dim=-1)[..., LI_COLUMNS], wanted, atol=1e-5, rtol=0)


def run_of(model, path):
    run = Run(path)
    save_tensors(run.weights(0), model.state_dict())
    run.create(model.config.to_json(), model=model.config.to_json(), data=None)
    return path


def export(model, tmp_path, format):
    convert_model.main(
        [
            "export",
            *flags(
                load_dir=run_of(model, tmp_path / "own"), format=format, output=tmp_path / "out"
            ),
        ]
    )
    return torch.load(tmp_path / "out/model.pth", weights_only=True), read_json(
        tmp_path / "out/config.json"
    )


def imported(source, tmp_path, **values):
    if isinstance(source, dict):
        torch.save(source, tmp_path / "file.pth")
        source = tmp_path / "file.pth"
    convert_model.main(["import", *flags(source=source, run_dir=tmp_path / "imported", **values)])
    return load_model(tmp_path / "imported")


def mingpt_state(width=16):
    shapes = {"tok_emb.weight": (61, width), "pos_emb": (1, 59, width), "head.weight": (61, width)}
    layers = {"ln_f": (width,)}
    for block in ("blocks.0", "blocks.1"):
        layers |= {
            f"{block}.attn.{name}": (width, width) for name in ("key", "query", "value", "proj")
        }
        layers |= {f"{block}.ln1": (width,), f"{block}.ln2": (width,)}
        layers |= {f"{block}.mlp.0": (4 * width, width), f"{block}.mlp.2": (width, 4 * width)}
        shapes[f"{block}.attn.mask"] = (1, 1, 59, 59)
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    generator = torch.Generator().manual_seed(0)
    return {key: 0.5 * torch.randn(shape, generator=generator) for key, shape in shapes.items()}


def mingpt_logits(state, n_heads):
    def linear(name, x):
        return F.linear(x, state[f"{name}.weight"], state[f"{name}.bias"])

    def norm(name, x):
        return F.layer_norm(x, x.shape[-1:], state[f"{name}.weight"], state[f"{name}.bias"])

    x = state["tok_emb.weight"][LI_X] + state["pos_emb"]
    for block in ("blocks.0", "blocks.1"):
        parts = (
            linear(f"{block}.attn.{name}", norm(f"{block}.ln1", x))
            for name in ("query", "key", "value")
        )
        z = F.scaled_dot_product_attention(
            *(part.view(3, 59, n_heads, -1).transpose(1, 2) for part in parts), is_causal=True
        )
        x = x + linear(f"{block}.attn.proj", z.transpose(1, 2).flatten(2))
        x = x + linear(f"{block}.mlp.2", F.gelu(linear(f"{block}.mlp.0", norm(f"{block}.ln2", x))))
    return norm("ln_f", x) @ state["head.weight"].T


def boot(config, classic_state=None):
    pytest.importorskip("transformer_lens")
    from transformer_lens.config import TransformerBridgeConfig
    from transformer_lens.model_bridge import TransformerBridge
    from transformer_lens.utilities.tl_checkpoint_conversion import convert_tl_checkpoint

    config = TransformerBridgeConfig(**config)
    bridge = TransformerBridge.boot_native(config, device="cpu")
    if classic_state is not None:
        bridge.load_state_dict(convert_tl_checkpoint(classic_state, config), strict=True)
    return bridge.eval()


@pytest.mark.parametrize(
    ("prefix", "heads"), [("", None), ("module.", 2), ("module._orig_mod.", 4)]
)
def test_importing_mingpt(tmp_path, prefix, heads, capsys):
    state = mingpt_state()
    model = imported(
        {prefix + key: value for key, value in state.items()},
        tmp_path,
        **({"n_heads": heads} if heads else {}),
    )
    assert_same_probabilities(model, mingpt_logits(state, heads or 8))
    assert "assuming gelu" in capsys.readouterr().err


@pytest.mark.parametrize(
    "form", [{}, {"norm": "layer_folded", "head_bias": True, "bias": False, "d_model": 96}]
)
def test_exporting_mingpt(tmp_path, form):
    model = scrambled(**LI_FORM | form)
    state, config = export(model, tmp_path, "mingpt")
    expected = mingpt_state(model.config.d_model)
    assert {key: value.shape for key, value in state.items()} == {
        key: value.shape for key, value in expected.items()
    }
    assert_same_probabilities(model, mingpt_logits(state, config["n_head"]))
    assert_same_probabilities(imported(tmp_path / "out", tmp_path), model(X)[..., LI_COLUMNS])


@pytest.mark.xdist_group("transformer_lens")
@pytest.mark.parametrize(
    "form",
    [
        {},
        LI_FORM,
        LI_FORM | {"norm": "layer_folded", "head_bias": True},
        {"activation": "gelu_new", "d_head": 12},
        {"activation": "swiglu"},
    ],
)
def test_to_transformer_lens_and_back(tmp_path, form):
    model = scrambled(**form)
    state, config = export(model, tmp_path, "transformer_lens")
    logits, cache = boot(config, state).run_with_cache(LI_X)
    assert_same_probabilities(model, logits)
    name = "blocks.0.hook_resid_post"
    torch.testing.assert_close(model.run_with_cache(X)[1][name], cache[name], atol=1e-4, rtol=0)
    assert_same_probabilities(imported(tmp_path / "out", tmp_path), logits)


@pytest.mark.xdist_group("transformer_lens")
def test_the_bundled_gpt_gives_the_same_probabilities_in_transformer_lens(tmp_path):
    model = load_pretrained()
    state, config = export(model, tmp_path, "transformer_lens")
    assert_same_probabilities(model, boot(config, state)(LI_X))


@pytest.mark.xdist_group("transformer_lens")
@pytest.mark.parametrize("norm", ["LN", "LNPre"])
def test_importing_a_model_made_in_transformer_lens(tmp_path, norm):
    sizes = {
        "n_layers": 2,
        "d_model": 16,
        "n_heads": 4,
        "d_head": 4,
        "d_mlp": 24,
        "d_vocab": 61,
        "n_ctx": 59,
    }
    bridge = boot(sizes | {"act_fn": "gelu", "normalization_type": norm})
    torch.manual_seed(0)
    for parameter in bridge.parameters():
        parameter.data.normal_(std=0.5)
    assert_same_probabilities(
        imported(dict(bridge.state_dict()), tmp_path, n_heads=4), bridge(LI_X)
    )


def test_a_folded_file_with_buffers_and_no_config(tmp_path):
    model = scrambled(**LI_FORM | {"norm": "layer_folded", "head_bias": True})
    state, _ = export(model, tmp_path, "transformer_lens")
    buffers = {
        "blocks.0.attn.mask": torch.ones(59, 59).bool(),
        "blocks.0.attn.IGNORE": torch.tensor(-torch.inf),
    }
    assert_same_probabilities(imported(state | buffers, tmp_path), model(X)[..., LI_COLUMNS])


def test_an_import_is_an_ordinary_run(tmp_path, capsys):
    model, run = imported(mingpt_state(), tmp_path), tmp_path / "imported"
    assert Run(run).steps() == [0, 1]
    assert load_model(run, 0).embed.weight.std() < 0.03 < model.embed.weight.std()
    analyze.main(["evaluate", *flags(load_dir=run, n_games=10)])
    train_probe.main(flags(load_dir=run, stream=True, total_games=10, probe_steps=2))
    assert "fresh random games" in capsys.readouterr().err
    assert read_json(run / "results/evaluation.json")["step"] == 1
    assert "imported" in refusal(train, run_dir=run, resume=True)
    assert "already holds" in refusal(
        convert_model, "import", source=tmp_path / "file.pth", run_dir=run
    )


def test_importing_from_the_hub(tmp_path, monkeypatch):
    def download(repository, name, revision=None):
        if (repository, name, revision) != ("some/repo", "model.pth", "v2"):
            raise FileNotFoundError("Not found.\n\nAsk again.") from PermissionError("403")
        return tmp_path / name

    torch.save(mingpt_state(), tmp_path / "model.pth")
    errors = types.SimpleNamespace(EntryNotFoundError=FileNotFoundError)
    monkeypatch.setitem(
        sys.modules,
        "huggingface_hub",
        types.SimpleNamespace(hf_hub_download=download, errors=errors),
    )
    convert_model.main(
        [
            "import",
            *flags(
                hf_repo="some/repo", hf_file="model.pth", hf_revision="v2", run_dir=tmp_path / "run"
            ),
        ]
    )
    assert_same_probabilities(load_model(tmp_path / "run"), mingpt_logits(mingpt_state(), 8))
    assert "x from some/repo: Not found. Ask again. Cause: 403" in refusal(
        convert_model, "import", hf_repo="some/repo", hf_file="x"
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"blocks.1.mlp.2.bias": None}, "no 'blocks.1.mlp.2.bias'"),
        ({"blocks.0.extra": torch.ones(1)}, "unexpected key 'blocks.0.extra'"),
        ({"head.weight": torch.ones(65, 16)}, "'head.weight' has shape (65, 16), not (61, 16)"),
        (
            {"ln_f.bias": torch.full((16,), torch.nan)},
            "'ln_f.bias' holds values that are not finite",
        ),
        ({"epoch": 3}, "'epoch' is not a tensor"),
    ],
)
def test_a_file_that_does_not_fit_names_the_key(tmp_path, change, message):
    torch.save(
        {key: value for key, value in (mingpt_state() | change).items() if value is not None},
        tmp_path / "a.pth",
    )
    assert message in refusal(
        convert_model, "import", source=tmp_path / "a.pth", run_dir=tmp_path / "run"
    )
    assert not (tmp_path / "run").exists()


def test_a_checkpoint_never_runs_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"a": MakesAFolder()}, tmp_path / "a.pth")
    assert "could run code" in refusal(convert_model, "import", source=tmp_path / "a.pth")
    assert not (tmp_path / "ran").exists()


def test_a_form_that_would_be_misread_is_refused(tmp_path):
    state, config = export(scrambled(), tmp_path, "transformer_lens")
    torch.save(state, tmp_path / "bare.pth")
    assert "W_gate" in refusal(convert_model, "import", source=tmp_path / "bare.pth")
    assert "it has 2 heads" in refusal(convert_model, "import", source=tmp_path / "out", n_heads=4)
    text = (tmp_path / "out/config.json").read_text()
    (tmp_path / "out/config.json").write_text(text.replace(str(config["eps"]), "0.1"))
    assert "eps = 0.1" in refusal(convert_model, "import", source=tmp_path / "out")


@pytest.mark.parametrize(
    ("form", "format", "message"),
    [
        ({}, "mingpt", "--norm layer --activation gelu"),
        (LI_FORM | {"head_bias": True}, "mingpt", "its head has a bias"),
        ({"bias": True}, "transformer_lens", "no squared ReLU with biases"),
        ({"architecture": "mamba"}, "transformer_lens", "only express a transformer"),
    ],
)
def test_a_model_that_a_format_cannot_express(tmp_path, form, format, message):
    run = run_of(scrambled(**form), tmp_path / "run")
    assert message in refusal(
        convert_model, "export", load_dir=run, format=format, output=tmp_path / "out"
    )
    assert not (tmp_path / "out").exists()
