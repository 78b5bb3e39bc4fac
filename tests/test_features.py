"""Coverage and reconstruction, against planted features, noise and a slow reference."""

import threading

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score

import analyze
import prepare_data
from models import wrap_model
from models.runs import Run
from othello import OthelloError, generate_games, replay
from probing import load_results, probe_model, score_features, study_sae, train_sae
from probing.analyses.sae import activations
from probing.analyses.sae.config import SaeConfig
from probing.analyses.sae.present import present
from probing.analyses.sae.scores import score_board_features
from probing.display import published
from probing.report import comparison
from probing.report.groups import group_by_seed
from probing.report.run_report import RunReport
from tests.helpers import Knowing, Recurrent, flags, read_json, refusal, scrambled

pytestmark = pytest.mark.usefixtures("short_fits")

GAMES = generate_games(120, seed=4)


def properties(games):
    boards = replay(games).boards[:, 1:]
    boards = boards[boards[..., 0] >= 0]
    return np.concatenate([boards == 1, boards == 2], axis=1)


def blurred(games):
    """Some properties, and some pairs of them, under noise that is the same for the same games."""
    truth = properties(games)
    noise = np.random.default_rng(int(games.sum())).random((len(truth), 24))
    signal = np.concatenate([truth[:, 18:30], truth[:, 82:94] & truth[:, 40:52]], axis=1)
    return torch.from_numpy(np.maximum(0, signal + 0.9 * noise - 0.55)).float()


def test_the_scores_agree_with_a_slow_reference():
    fitting, scored = GAMES[:40], GAMES[40:60]
    x, test_x, y, test_y = (f(games) for f in (blurred, properties) for games in (fitting, scored))
    coverage, reconstruction = [], []
    for t in range(10):
        fires, test_fires = ((each / x.amax(dim=0) > t / 10).numpy() for each in (x, test_x))
        both = np.array([y[on].sum(axis=0) for on in fires.T])
        f1 = 2 * both / (fires.sum(axis=0)[:, None] + y.sum(axis=0))
        held_out = f1_score(test_y, test_fires[:, f1.argmax(axis=0)], average="macro")
        coverage.append((f1.max(axis=0).mean(), held_out))
        vouches = np.array([(y[on].mean(axis=0) >= 0.95) & (on.sum() >= 10) for on in fires.T])
        pairs = (y, fires), (test_y, test_fires)
        reconstruction.append([f1_score(a.ravel(), (b @ vouches).ravel()) for a, b in pairs])
    found = score_board_features(blurred, fitting, scored)
    assert 0.1 < found["reconstruction"] == pytest.approx(max(reconstruction)[1], abs=1e-6)
    assert found["coverage"] == pytest.approx(max(coverage)[1], abs=1e-6)


def test_planted_features_score_one_and_noise_no_more_than_a_constant():
    model = wrap_model(Knowing(), ["board"])
    planted = score_features(model, GAMES, lambda x: x, decode=lambda x: x)
    assert min(planted["coverage"], planted["reconstruction"]) > 0.999
    assert (planted["variance_explained"], planted["spliced_loss"]) == (1, planted["loss"])
    assert planted["controls"]["probe"]["reconstruction"] > 0.95
    assert planted["best"][0]["f1"] == 1

    torch.manual_seed(0)
    noise = score_board_features(
        lambda x: torch.rand(len(properties(x)), 50), GAMES[:60], GAMES[60:]
    )
    assert noise["reconstruction"] < 0.01
    assert noise["coverage"] == pytest.approx(planted["controls"]["constant"]["coverage"], abs=0.02)
    with pytest.raises(OthelloError, match="encode must take"):
        score_features(model, GAMES[:4], lambda x: x[:5])


def test_an_autoencoder_finds_a_planted_board_that_a_rotation_hides():
    torch.manual_seed(0)
    turn = torch.linalg.qr(torch.randn(128, 128))[0]
    model = wrap_model(Knowing(turn=turn), ["board"])
    games = generate_games(300, seed=1)[:, :20]
    (found,) = study_sae(model, games, n_scored=80, n_features=192, k=24, sae_steps=500)
    assert found["variance_explained"] > 0.9
    assert found["reconstruction"] > 0.6 > found["controls"]["activations"]["reconstruction"] + 0.3


def test_a_huge_first_position_earns_no_variance_explained():
    def keep_only_the_huge(x):
        return torch.where(x.norm(dim=1, keepdim=True) > 500, x, 0)

    model = scrambled()
    model.pos_embed.weight.data[0] *= 10_000
    first = model.run_with_cache(model.to_tokens("f5"))[1][model.point(1)][0]
    assert torch.equal(keep_only_the_huge(first), first)
    found = score_features(model, GAMES[:6], lambda x: x, layer=1, decode=keep_only_the_huge)
    assert found["variance_explained"] < 0


def test_an_epoch_of_the_stream_is_every_position_once(monkeypatch):
    monkeypatch.setattr(activations, "_BUFFERED_BYTES", 1)
    source = activations.Activations(scrambled(), 1)
    stream = activations.ActivationStream(source, GAMES, seed=0)
    (first,), (second,) = (stream.batch(np.arange(len(stream)) + i * len(stream)) for i in (0, 1))
    for epoch in (first, second):
        assert torch.equal(epoch[:, 0].sort().values, source(GAMES)[:, 0].sort().values)
    assert not torch.equal(first, second)
    assert torch.equal(stream.batch(np.arange(2900, 3000))[0], first[2900:3000])


def test_the_commands_join_the_report_the_comparison_and_the_frame(run_dir):
    analyze.main(["sae", *flags(load_dir=run_dir, n_games=12, sae_steps=3, n_features=40)])
    analyze.main(["coherence", *flags(load_dir=run_dir, n_trials=3, n_suffixes=2, epsilon=0.5)])
    rows = read_json(run_dir / "results/sae.json")["results"]
    assert [(row["layer"], row["weights"]) for row in rows] == [(2, "trained"), (2, "untrained")]
    analyze.main(["report", *flags(load_dir=run_dir)])
    page = (run_dir / "report.html").read_text()
    assert all(x in page for x in ("Karvonen et al. <span", "undefined, since every set is empty"))
    _, sae, coherence = comparison.comparison_sheets(group_by_seed([RunReport(Run(run_dir))]))
    assert sae.rows[0]["untrained_coverage"] == rows[1]["coverage"]
    assert sae.rows[0]["probe_reconstruction"] == rows[0]["controls"]["probe"]["reconstruction"]
    assert coherence.rows[0]["distinction_recall"] == 0
    assert load_results(run_dir, "sae").k.tolist() == [32, 32]
    assert "is over" in refusal(analyze, "sae", load_dir=run_dir, n_features=8)


def test_the_published_coverage_is_on_our_scale():
    """The paper's mean is over 192 slots. Its untrained 0.27 is what always firing gives."""
    always = score_board_features(lambda x: torch.ones(len(properties(x)), 1), GAMES[:9], GAMES[9:])
    best, probe, untrained = (row["coverage"] for row in published.AUTOENCODERS)
    assert [best, untrained] == pytest.approx([0.52 * 192 / 128, 0.27 * 192 / 128], abs=0.006)
    assert always["coverage"] == pytest.approx(untrained, abs=0.01)
    assert probe == 0.99


def test_the_model_runs_on_the_callers_thread_alone(monkeypatch):
    monkeypatch.setattr(activations, "_CACHED_BYTES", 0)
    model = scrambled()
    threads = set()
    with model.hooks([("hook_embed", lambda x, hook: threads.add(threading.get_ident()))]):
        train_sae(model, GAMES[:4], sae_steps=5)
    assert threads == {threading.get_ident()}


def test_a_diverging_autoencoder_names_its_own_flag():
    with pytest.raises(OthelloError, match=r"diverged at step \d+\. Try a lower --sae_lr"):
        train_sae(scrambled(), GAMES[:4], sae_steps=20, sae_lr=1e30)


def test_an_autoencoder_is_never_shown_beside_another_studys_control(tmp_path):
    def study(**untrained):
        model = wrap_model(Recurrent(), ["gru"], **untrained)
        config = SaeConfig(load_dir=tmp_path, n_games=4, sae_steps=1, n_features=32)
        return analyze.run(config, model)["results"]

    def shown(rows):
        (part,) = present(rows, RunReport(Run(tmp_path)))
        return part.findings[0]

    probe_model(wrap_model(Recurrent(), ["gru"]), GAMES[:4], probe_steps=1).save(tmp_path)
    first, control = study(untrained=Recurrent(seed=1))
    (second,) = study()
    assert read_json(tmp_path / "results/sae.json")["results"] == [second]
    assert "that control is absent" not in shown([first, control])
    assert "that control is absent" in shown([control, second])  # as an older file has them


def test_a_loss_on_squares_that_the_model_cannot_play_comes_with_a_warning(
    run_dir, tmp_path, capsys
):
    data = tmp_path / "data"
    prepare_data.main(flags(data_dir=data, n_games=9, val_fraction=1, rules="delete_flanked"))
    analyze.main(["sae", *flags(load_dir=run_dir, data_dir=data, n_games=4, sae_steps=1)])
    assert "The loss means little" in " ".join(capsys.readouterr().out.split())
