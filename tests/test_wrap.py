"""Other people's modules, studied through `wrap_model`."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import analyze
from models import evaluate_model, sample_games, wrap_model
from models.checkpoint import step_of, store_model
from models.runs import Run
from othello import OthelloError, generate_games, to_xy
from othello.engine.notation import CENTRE
from probing import probe_model
from probing.analyses.interventions.cases import arbitrary_cases
from probing.analyses.interventions.config import Plan
from probing.analyses.interventions.trial import Trial
from probing.analyses.saliency.latent import latent_saliency
from tests.helpers import Recurrent, flags, read_json, refusal, scrambled

GAMES = generate_games(30, seed=4)
X = torch.from_numpy(to_xy(GAMES[:5])[0])
PLAYABLE = [square for square in range(64) if square not in CENTRE]
TOKENS = {  # ours, for each of theirs
    "squares": [*range(1, 65)],
    "li": [0, *(square + 1 for square in PLAYABLE)],
    "from_zero": [*(square + 1 for square in PLAYABLE), 0],
    "ours": [*range(65)],
}


class Renumbered(nn.Module):
    def __init__(self, model, numbering):
        super().__init__()
        self.inner, self.ours = model, torch.tensor(TOKENS[numbering])

    def forward(self, tokens):
        return self.inner(self.ours[tokens])[..., self.ours]


@pytest.mark.parametrize("numbering", TOKENS)
def test_one_of_our_own_gives_the_same_numbers_when_wrapped(numbering):
    own = scrambled()
    with torch.no_grad():  # `squares` has no padding to give probability to
        own.head.weight[0] = 0
    layers = ["inner.blocks.0", "inner.blocks.1"]
    wrapped = wrap_model(Renumbered(own, numbering), layers, tokens=numbering)
    torch.testing.assert_close(*(model(X)[X > 0][:, TOKENS["li"][1:]] for model in (own, wrapped)))
    ours, theirs = (probe_model(x, GAMES, layer=1, probe_steps=10) for x in (own, wrapped))
    assert theirs.scores["by_game"] == ours.scores["by_game"]
    cases, plan = arbitrary_cases(GAMES[:6], "flip"), Plan("gradient", (1,), 0.5)
    edited = (Trial(x, ours.probes, cases).edited(plan).logits for x in (own, wrapped))
    torch.testing.assert_close(*(x[:, TOKENS["li"][1:]] for x in edited), atol=1e-3, rtol=1e-3)
    if numbering != "squares":
        losses = [evaluate_model(model, GAMES).loss for model in (own, wrapped)]
        assert losses[0] == pytest.approx(losses[1])
        maps = [latent_saliency(x, ours.probes, plan, "f5d6", "c3") for x in (own, wrapped)]
        np.testing.assert_allclose(*(np.array(x["saliency"], float) for x in maps), atol=1e-5)


@pytest.mark.parametrize("batch_first", [True, False])
def test_activations_come_game_first_and_the_module_is_left_as_it_was(batch_first):
    module = Recurrent(batch_first=batch_first).train()
    model = wrap_model(module, ["gru", "mlp"])
    expected = module.gru(module.embed(X if batch_first else X.T))[0]
    found = model.run_with_cache(X)[1][model.point(1)]
    torch.testing.assert_close(found, expected if batch_first else expected.transpose(0, 1))
    torch.testing.assert_close(model(X), model(X))  # its dropout is off
    silenced = model.run_with_hooks(X, [("mlp", lambda x, hook: 0 * x)])
    torch.testing.assert_close(silenced[2, 7, 1:], module.head.bias[1:])
    assert all(part.training and not part._forward_hooks for part in module.modules())
    assert sample_games(model, 3).shape == (3, 60)


def test_a_hugging_face_gpt2_goes_from_probes_to_a_report(tmp_path, capsys):
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"vocab_size": 61, "n_positions": 59, "n_embd": 16, "n_layer": 2, "n_head": 2}
    gpt2 = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)).eval()
    model = wrap_model(gpt2, ["transformer.h.0", "transformer.h.1"], tokens="li")
    hidden = gpt2(torch.tensor([[34, 40]]), output_hidden_states=True).hidden_states[1]  # f5 d6
    cache = model.run_with_cache(torch.tensor([[38, 44]]))[1]
    torch.testing.assert_close(cache[model.point(1)], hidden)
    assert probe_model(model, GAMES, layer=2, hook="mlp.act", probe_steps=2).probe.width == 64

    found = probe_model(model, GAMES, probe_steps=5)
    assert "no untrained model" in capsys.readouterr().err
    assert "untrained" not in found.controls
    run, few = found.save(tmp_path / "run"), {"n_calibration": 4, "scale": 0.5}
    for command, values in {
        "evaluate": {"n_games": 5},
        "intervene": {"n_cases": 4, "method": ["add", "gradient", "regression"], **few},
        "saliency": {"moves": "f5d6", **few},
    }.items():
        analyze.main([command, *flags(load_dir=run, **values)], model=model)
    analyze.main(["report", *flags(load_dir=run)])
    page = (run / "report.html").read_text()
    legal = read_json(run / "results/evaluation.json")["legal_top1"]
    for words in ("wrapped GPT2LMHeadModel", f"{found.cell_accuracy:.1%}", f"{legal:.2%}"):
        assert words in page
    assert "no untrained" in page
    assert "model=" in refusal(analyze, "evaluate", load_dir=run)


def test_a_run_takes_only_its_own_wrapped_model(tmp_path):
    module = Recurrent()
    model = wrap_model(module, ["gru"], untrained=Recurrent(seed=1))
    found = probe_model(model, GAMES, probe_steps=2)
    run = found.save(tmp_path / "run")
    other_layers = wrap_model(copy.deepcopy(module), ["mlp"])
    module.head.bias.data += 1
    for other in (model, other_layers):
        with pytest.raises(OthelloError, match="another model"):
            analyze.run(analyze.EvaluateConfig(load_dir=run), other)
    with pytest.raises(OthelloError, match="has changed since"):
        found.save(tmp_path / "other")


@pytest.mark.parametrize(
    ("form", "layers", "tokens", "message"),
    [
        ({}, ["gur"], "ours", "Did you mean 'gru'"),
        ({}, [], "ours", "at least one layer"),
        ({}, ["gru"], "lee", "no numbering"),
        ({"vocabulary": 61}, ["gru"], "ours", "the numberings are"),
        ({"bidirectional": True}, ["gru"], "ours", "depends on later moves"),
    ],
)
def test_mistakes(form, layers, tokens, message):
    with pytest.raises(OthelloError, match=message):
        wrap_model(Recurrent(**form), layers, tokens=tokens)


def test_games_that_mix_and_an_untrained_model_that_is_no_control_are_refused():
    module = Recurrent()
    with pytest.raises(OthelloError, match="own weights"):
        wrap_model(module, ["gru"], untrained=copy.deepcopy(module))
    module.gru.batch_first = False
    module.forward = lambda tokens: module.head(module.mlp(module.gru(module.embed(tokens))[0]))
    with pytest.raises(OthelloError, match="batch_first"):
        wrap_model(module, ["gru"])


class Returning(nn.Module):
    """A model whose logits pass through `change`."""

    def __init__(self, change=lambda logits: logits, inner=None):
        super().__init__()
        self.inner, self.change = inner or scrambled(), change

    def forward(self, tokens):
        return self.change(self.inner(tokens))


def test_a_run_knows_a_wrapped_model_by_what_it_computes(tmp_path, capsys):
    def wrapped(*arguments, **settings):
        return wrap_model(Returning(*arguments, **settings), ["inner.blocks.0"])

    run = Run(tmp_path / "run")
    store_model(wrapped(), run)
    assert step_of(wrapped(lambda logits: logits * (1 + 1e-5)), run) == 1  # as on another machine
    half_the_heads = wrapped(inner=scrambled(n_heads=1))
    for other in (half_the_heads, wrapped(lambda logits: logits * 1.05)):
        with pytest.raises(OthelloError, match="has the same weights, but its probabilities"):
            analyze.run(analyze.EvaluateConfig(load_dir=run.path), other)

    run.outputs(1).unlink()  # as in a run that was saved with no outputs
    assert step_of(wrapped(), run) == 1
    assert "only the weights are checked" in capsys.readouterr().err


def test_saving_a_study_records_what_its_model_computes(tmp_path):
    model = wrap_model(Recurrent(), ["gru"], untrained=Recurrent(seed=1))
    run = Run(probe_model(model, GAMES[:10], probe_steps=1).save(tmp_path / "run"))
    assert [run.outputs(step).is_file() for step in (0, 1)] == [True, True]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.softmax(dim=-1), "probabilities, not logits"),
        (lambda x: x.softmax(dim=-1).bfloat16(), "probabilities, not logits"),
        (lambda x: nn.functional.pad(x, (0, 50257 - 65)), "50,257 tokens, like a model of text"),
        (lambda x: x * torch.nan, "not finite"),
        (lambda x: x.long(), "torch.int64, not logits"),
        (lambda x: x.mT, "not logits"),
        (lambda x: x[:, -1], "last position only"),
        (lambda x: x[:, -1:], "last position only"),
        (lambda x: x.sigmoid(), "between 0 and 1"),
        (lambda x: nn.functional.dropout(x), "each time that it runs"),
    ],
)
def test_what_a_module_returns_is_checked(change, message):
    with pytest.raises(OthelloError, match=message):
        wrap_model(Returning(change), ["inner.blocks.0"])


@pytest.mark.parametrize(
    "change",
    [lambda x: {"logits": x.log_softmax(dim=-1)}, lambda x: x.masked_fill(x < -99, -torch.inf)],
)
def test_other_forms_of_logits_give_the_same_loss(change, capsys):
    found = evaluate_model(wrap_model(Returning(change), ["inner.blocks.0"]), GAMES)
    assert found.loss == pytest.approx(evaluate_model(scrambled(), GAMES).loss)
    assert not capsys.readouterr().err
