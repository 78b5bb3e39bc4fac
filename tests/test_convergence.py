"""Default fits against exact and much longer ones."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LinearRegression

import train_probe
from models import load_model, wrap_model
from othello import generate_games, replay, unpack
from probing import ProbeConfig, define_control, define_target, load_scores, probe_model
from probing.analyses.probes import controls
from probing.fit import fit_probes
from probing.neighbourhood import NEIGHBOURHOOD, TRANSCRIPT, NeighbourhoodPositions
from probing.neighbourhood_probe import fit_neighbourhood
from probing.probe_results import best_of
from tests.helpers import Given, Knowing, flags, read_json, scrambled


def lead(states):
    return unpack(states.mine).sum(axis=-1) - unpack(states.yours).sum(axis=-1)


def test_a_linear_probe_of_numbers_is_least_squares_whatever_the_steps():
    define_target("two", None, lambda states: np.stack([lead(states)] * 2, axis=-1))
    torch.manual_seed(0)
    x = torch.randn(5000, 6) * torch.logspace(-2, 1, 6) + 3
    y = (x - 3) / x.std(dim=0) @ torch.randn(6, 2) + 0.01 * torch.randn(5000, 2) + 7
    (probe,) = fit_probes(Given(x, two=y), ProbeConfig(probe_steps=1)).values()
    peer = LinearRegression().fit(x.double(), y.double()).predict(x.double())
    np.testing.assert_allclose(probe.predict(x), peer, atol=0.005)  # half of the noise


@pytest.mark.parametrize("is_by_square", [False, True])
def test_the_neighbourhood_of_numbers_is_no_worse_than_least_squares_on_a_part(is_by_square):
    by_square = lambda states: unpack(states.mine) - 1.0 * unpack(states.yours)  # noqa: E731
    define_target("number", None, by_square if is_by_square else lead)
    source = NeighbourhoodPositions(generate_games(260), ["number"], 200, 0)
    (control,) = fit_neighbourhood(source, ProbeConfig()).values()

    def part(batches):
        summed = [each.activations[NEIGHBOURHOOD].sum(dim=0).T for each in batches]
        transcript = [each.activations[TRANSCRIPT] for each in batches]
        labels = torch.cat([each.labels["number"] for each in batches])
        return torch.cat([torch.cat(transcript), torch.cat(summed)], dim=1).double(), labels

    test = list(source.scoring())
    x, y = part(test)
    peer = LinearRegression().fit(*part(list(source.in_order(range(200))))).predict(x)
    ours = torch.cat([control.predict(each) for each in test])
    assert (ours - y).square().mean() < np.square(peer - y.numpy()).mean()


def test_an_mlp_goes_on_until_a_much_longer_fit_gains_nothing():
    torch.manual_seed(0)
    x = torch.randn(30_000, 8)
    labels = (x[:, :2].prod(dim=1, keepdim=True) + 0.3 * torch.randn(30_000, 1) > 0).long()
    source = Given(x[:25_000], mine_yours=labels[:25_000])

    def fit(**settings):
        config = ProbeConfig.load(probe="mlp", probe_hidden=32, probe_batch_size=128, **settings)
        (probe,) = fit_probes(source, config).values()
        return probe.convergence, (probe.predict(x[25_000:]) == labels[25_000:]).float().mean()

    convergence, accuracy = fit()
    assert convergence.converged
    assert fit(probe_steps=3 * convergence.n_steps)[1] < accuracy + 0.01
    cut_short, lower = fit(probe_steps=8)
    assert cut_short == (8, False)
    assert lower < accuracy - 0.05


@pytest.mark.parametrize(("n_games", "n_steps"), [(110, None), (450, 20)])
def test_a_lead_from_few_games_or_steps_is_not_judged(n_games, n_steps, tmp_path):
    model = wrap_model(Knowing(), ["board"])
    found = probe_model(model, generate_games(n_games), probe_batch_size=128, probe_steps=n_steps)
    lead = load_scores(found.save(tmp_path / "run")).query("metric == 'lead'")
    assert lead.verdict.item() == "cannot be judged"
    assert found.cell_accuracy > found.controls["neighbourhood"]["cell_accuracy"] + 0.05
    assert "cannot be judged" in found.verdict


def test_the_best_layer_is_chosen_on_games_of_the_train_split():
    found = probe_model(scrambled(), generate_games(450), probe_steps=3)
    rows = [row for row in found.results["probes"] if row["weights"] == "trained"]
    assert found.layer == max(rows, key=lambda row: row["check_score"])["layer"]
    assert best_of([rows[0] | {"cell_accuracy": 1, "check_score": 0}, rows[1]]) is rows[1]


def test_a_built_in_control_is_fitted_once_for_given_games(probed, monkeypatch):
    before = read_json(probed / "results/probes.json")["neighbourhood"]
    monkeypatch.setattr(controls, "_rows", None)
    train_probe.main(flags(load_dir=probed, layer=1, probe_steps=20))
    assert read_json(probed / "results/probes.json")["neighbourhood"] == before
    with pytest.raises(TypeError):
        train_probe.main(flags(load_dir=probed, layer=1, probe_steps=20, seed=1))


def test_a_corrected_control_loses_its_old_score(run_dir):
    model, games = load_model(run_dir), generate_games(40, seed=1)

    def saved_score(features, **settings):
        define_control("mine", features)
        probe_model(model, games, **settings).save(run_dir)
        scores = load_scores(run_dir).query("weights == 'mine' and metric == 'cell_accuracy'")
        return scores.value.item()  # of every set of probes

    leaking = saved_score(lambda games: replay(games).boards == 1, probe_steps=30)
    mended = saved_score(lambda games: games[:, :59, None] % 2, layer=1, probe_steps=20)
    assert mended < leaking - 0.1
