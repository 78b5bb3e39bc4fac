"""Li et al.'s weights, rehearsed on a stand-in of their layout that a mock hub serves."""

import sys
import types

import pytest
import torch

import analyze
import reproduce
from benchmarks.stand_in import save_as_published, stand_in
from models import load_model, load_pretrained
from models.pretrained import published
from othello import OthelloError, replay, unpack
from tests.helpers import flags, read_json, refusal

pytestmark = pytest.mark.xdist_group("published")


@pytest.fixture(scope="module")
def model():
    return stand_in(d_model=192, n_layers=6, n_heads=6, mlp_ratio=10.0)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    def download(repository, name, revision):
        assert (repository, revision[:7]) == ("NeelNanda/Othello-GPT-Transformer-Lens", "905ca1a")
        if not (tmp_path / name).exists():
            raise FileNotFoundError("404")
        return tmp_path / name

    errors = types.SimpleNamespace(EntryNotFoundError=FileNotFoundError)
    client = types.SimpleNamespace(hf_hub_download=download, errors=errors)
    monkeypatch.setitem(sys.modules, "huggingface_hub", client)
    monkeypatch.setattr("models.exchange.readings.N_GAMES", 4)
    return tmp_path


def test_the_published_top_moves_are_legal_in_the_published_game():
    game, top_moves = map(published._squares, (published._GAME, published._TOP_MOVES))
    assert (len(game), game[0]) == (59, 19)
    assert unpack(replay([game.tolist()]).legal[0])[range(59), top_moves].all()


@pytest.mark.parametrize("name", published.FILES)
def test_each_model_is_read_in_our_own_orientation(name, model, hub, capsys):
    save_as_published(model, hub / published.FILES[name], transpose=name == "li_championship")
    tokens = model.to_tokens("f5d6c3d3c4f4")
    found, expected = (each(tokens).softmax(-1) for each in (load_pretrained(name=name), model))
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)
    printed = capsys.readouterr().out
    assert "top moves in the published game are legal" in printed
    assert ("SHA-256 is not the one" in printed) == (name == "li_synthetic")


def test_lis_model_goes_to_a_report_and_to_figures(model, hub):
    save_as_published(model, hub / "synthetic_model.pth")
    run = hub / "run"
    few = {"total_games": 4, "n_cases": 2, "n_calibration": 2, "probe_steps": 1}
    reproduce.main(flags(pretrained="li_synthetic", run_dir=run, layer=6, eval_games=2, **few))
    assert load_model(run).blocks[5].mlp.up.weight.equal(model.blocks[5].mlp.up.weight)
    assert read_json(run / "results/evaluation.json")["trained_on"] == "next_move"
    assert "6 layers, width 192" in (run / "report.html").read_text()
    assert "another model" in refusal(reproduce, pretrained="li_championship", run_dir=run)

    analyze.main(["figures", *flags(pretrained="li_synthetic", load_dir=run, paper="mamba", **few)])
    items = read_json(run / "paper/items.json")["items"]
    assert "no log of its training" in items["mamba_figure_loss"]["reason"]
    assert (run / "paper/mamba_table_1.tex").exists()


@pytest.mark.parametrize("name", published.FILES)
def test_weights_that_play_illegal_moves_are_refused_and_leave_no_run(name, model, hub):
    save_as_published(model, hub / "weights.pth")
    state = torch.load(hub / "weights.pth")
    state["embed.W_E"] = state["embed.W_E"].roll(1, 0)
    torch.save(state, hub / published.FILES[name])
    assert "or was misread" in refusal(reproduce, pretrained=name, run_dir=hub / "run")
    assert not (hub / "run").exists()
    with pytest.raises(OthelloError, match="or was misread"):
        load_pretrained(name=name)


def test_a_failed_download_says_what_to_do(hub, monkeypatch):
    missing = {"pretrained": "li_championship", "run_dir": hub / "run"}
    advice = "import --source championship_model.pth --activation gelu --transpose"
    assert advice in refusal(reproduce, **missing)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert "pip install huggingface_hub" in refusal(reproduce, **missing)
