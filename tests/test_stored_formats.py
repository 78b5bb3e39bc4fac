"""Files of each released format version keep opening. The fixtures are never regenerated."""

import json
import shutil

import numpy as np
import pytest
import torch

import analyze
import prepare_data
import train
import train_probe
from models import LanguageModel, load_model
from models.runs import Run
from models.tensor_files import read_tensors, save_tensors
from othello import OthelloError, generate_games, to_xy
from othello.data.folder import DataFolder
from probing import ProbingDataset, load_probe, load_scores
from probing.analysis import ANALYSES
from probing.result_file import OLD_METHOD, OTHER_PROBES
from probing.store import Store
from tests.helpers import ARCHITECTURES, ROOT, contents, flags, read_json, refusal

FIXTURES = ROOT / "tests/fixtures/format_1"


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(FIXTURES / "run", tmp_path / "run")


def test_a_data_folder_opens_and_its_seed_still_makes_it(old, tmp_path):
    assert DataFolder(old / "data").fingerprint == Run.open(old).record()["data"]["fingerprint"]
    prepare_data.main(flags(data_dir=tmp_path / "new", n_games=12, val_fraction=0.3))
    for split in ("train", "val"):
        assert contents(tmp_path / "new" / split) == contents(old / "data" / split)


def test_a_run_scores_as_it_did_and_resumes(old):
    recorded = read_json(old / "results/evaluation.json")
    analyze.main(["evaluate", *flags(load_dir=old)])
    again = read_json(old / "results/evaluation.json")
    assert (again["loss"], again["legal_mass"]) == pytest.approx(
        (recorded["loss"], recorded["legal_mass"]), abs=1e-5
    )
    train.main(flags(run_dir=old, resume=True, max_steps=6))
    assert Run(old).steps() == [0, 4, 6]


@pytest.mark.parametrize("architecture", ARCHITECTURES[1:])
def test_each_architectures_weights_mean_what_they_did(architecture):
    x = torch.from_numpy(to_xy(generate_games(1))[0])
    logits = load_model(FIXTURES / architecture)(x)[0, -1, :8]
    assert logits.tolist() == pytest.approx(
        read_json(FIXTURES / architecture / "logits.json"), abs=1e-4
    )


def test_a_seed_gives_the_untrained_weights_that_it_did(old):
    stored = load_model(old, step=0)
    made = LanguageModel(stored.config, Run(old).settings()["seed"])
    torch.testing.assert_close(made.state_dict(), stored.state_dict())


def test_a_dump_a_probe_and_their_results_open(old):
    (recorded,) = (
        row
        for row in read_json(old / "results/probes.json")["probes"]
        if row["weights"] == "trained"
    )
    dataset = ProbingDataset(old / "data_probing/layer_1", old / "data_probing")
    activations, boards = dataset.read(dataset.rows[dataset.rows // 59 == 1])  # the scored game
    predicted = load_probe(old, layer=1)(torch.from_numpy(activations)).argmax(dim=-1).numpy()
    assert np.mean(predicted == boards) == pytest.approx(recorded["cell_accuracy"], abs=1e-3)
    train_probe.main(flags(load_dir=old, target="legal", probe_steps=2))
    upgraded = recorded | {
        "probe_files": {"probes/step_4/layer_1_mine_yours_linear.safetensors": None},
        "settings": recorded["settings"] | {"penalty": 0},
    }
    assert upgraded in read_json(old / "results/probes.json")["probes"]


@pytest.mark.parametrize(
    ("name", "script", "values"),
    [
        ("data/manifest.json", train, {"resume": True}),
        ("run.json", train, {"resume": True}),
        ("checkpoints/step_4/trainer.safetensors", train, {"resume": True}),
        ("data_probing/dump.json", train_probe, {}),
        ("data_probing/layer_1/layer.json", train_probe, {}),
        ("results/probes.json", train_probe, {"probe_steps": 1}),
    ],
)
def test_a_newer_version_gets_a_clear_message(old, name, script, values):
    bump(old / name)
    folder = {"run_dir" if script is train else "load_dir": old}
    assert f"{name} has format version 99, which is newer" in refusal(script, **folder, **values)


def test_interventions_saliency_and_examples_reach_the_report(tmp_path):
    run = shutil.copytree(FIXTURES / "studied", tmp_path / "run")
    analyze.main(["report", *flags(load_dir=run)])
    page, row = (run / "report.html").read_text(), read_json(run / "results/interventions.json")
    assert f"top-N error is {row['results'][0]['error']:.2f}" in page
    assert "Latent saliency for" in page
    assert "Step through a game" in page
    bump(run / "results/saliency.json")
    assert "format version 99, which is newer" in refusal(analyze, "report", load_dir=run)


def test_the_first_releases_edits_go_out_of_date_with_their_probes(tmp_path):
    run = shutil.copytree(FIXTURES / "studied", tmp_path / "run")

    def reasons():
        files = [ANALYSES[name].file for name in ("interventions", "saliency")]
        return {row["stale"] for file in files for row in Store(Run(run)).rows(file)}

    assert reasons() == {"", OLD_METHOD}
    bump(run / "probes/step_1/layer_1_mine_yours_linear.safetensors")
    assert reasons() == {OTHER_PROBES}


def test_a_newer_probe_gets_a_clear_message(old):
    bump(old / "probes/step_4/layer_1_mine_yours_linear.safetensors")
    with pytest.raises(OthelloError, match="newer than this code"):
        load_probe(old, layer=1)


def bump(path):
    if path.suffix == ".json":
        path.write_text(json.dumps(read_json(path) | {"format_version": 99}))
    else:
        tensors, record = read_tensors(path)
        save_tensors(path, tensors, record | {"format_version": 99})


def test_results_of_a_corrected_method_are_out_of_date_and_kept_when_measured_again(old):
    assert set(load_scores(old).query("analysis == 'probes'").stale) == {OLD_METHOD}
    before = load_probe(old, layer=1)
    train_probe.main(flags(load_dir=old, target="mine_yours", probe_steps=2))
    assert set(load_scores(old).query("analysis == 'probes'").stale) == {""}
    (earlier,) = (folder.name for folder in (old / "analyses").iterdir())
    assert set(load_scores(old, tag=earlier).stale) == {OLD_METHOD}
    assert load_probe(old, layer=1, tag=earlier).weight.equal(before.weight)
