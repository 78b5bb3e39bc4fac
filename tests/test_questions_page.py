"""Every example of `docs/questions.md`, with fewer games and steps."""

import importlib
import re
import shlex
from pathlib import Path

import pytest

import create_data_probing
import train_probe
from benchmarks.text_model import example
from models.pretrained import pretrained_run
from tests.helpers import ROOT, flags, read_json

BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/questions.md").read_text(), re.DOTALL)
SMALLER = {
    "prepare_data": {"n_games": 400},
    "analyze": {"n_games": 10, "layer": 4},
    "reproduce": {
        "max_steps": 2,
        "n_games": 400,
        "eval_games": 10,
        "total_games": 10,
        "until": "evaluation",
    },
}


def test_the_examples_run(tmp_path, monkeypatch, short_fits):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("probing.analyses.interventions.chosen.QUICK_GAMES", 4)
    pretrained_run("runs/demo")
    create_data_probing.main(flags(load_dir="runs/demo", total_games=20, layer=[4, 5]))
    train_probe.main(flags(load_dir="runs/demo", target="mine_yours"))
    scope = {}
    for language, code in BLOCKS:
        if language == "sh":
            for _, script, *words in map(shlex.split, code.splitlines()):
                name = script.removesuffix(".py")
                smaller = {
                    key: value
                    for key, value in SMALLER.get(name, {}).items()
                    if key != "until" or "--until" not in words
                }
                importlib.import_module(name).main([*words, *flags(**smaller)])
        elif code != example():
            exec(code.replace("generate_games(200", "generate_games(20"), scope)

    assert scope["logits"].shape == (65,)
    assert len(scope["heads"]) == 30
    assert not scope["heads"].query("layer > 4").effect.any()
    assert scope["moved"].layer == 5
    assert len(read_json(Path("runs/demo/results/transfer.json"))["results"]) == 2
    assert Path("runs/demo/figures/accuracy_by_layer_and_step.png").is_file()
    assert Path("runs/widths/comparison.html").is_file()
    assert len(scope["frame"]) == 4


@pytest.mark.xdist_group("transformer_lens")
def test_a_model_of_english_reads_games(short_fits):
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download("distilbert/distilgpt2", "model.safetensors")
    except OSError as error:
        pytest.skip(f"distilgpt2 cannot be downloaded: {error}")
    scope = {}
    exec(example().replace("generate_games(1000", "generate_games(10"), scope)
    last_tokens = scope["tokenizer"].batch_decode(scope["tokens"][0, 1::2, None])
    assert last_tokens == [move[1] for move in scope["texts"][0].split()]
    found = scope["found"]
    assert list(found.probes) == list(range(7))
    assert found.cell_accuracy != found.controls["untrained"]["cell_accuracy"]
